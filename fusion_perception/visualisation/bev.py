"""A frame in BEV, with the vehicle heading up."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import CalibratedFrame, Occupancy, TrackedFrame, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.visualisation.overlay import SHOWN_MPS, colour_of, plain_image, put_text

BACKGROUND = (16, 18, 24)
_FREE = (24, 36, 40)
_OCCUPIED = (120, 62, 52)
_RING = (44, 48, 58)
_LOW = (62, 70, 88)
_HIGH = (205, 212, 225)
_RADAR = (220, 110, 255)
_TEXT = (150, 155, 165)
ALARM = (255, 80, 110)
MIN_SIDE_M = 20.0
STEP_M = 5.0  # the view's edges aim for multiples of this, so that they do not tremble
OUTLIER_PERCENT = 0.5  # of the points, beyond each edge
SHRINK_SHARE = 0.03  # of the room to spare, in each frame
SAMPLED_POINTS = 10_000  # enough for a percentile
LOW_M = 0.5  # points up to this height are drawn as ground


class Viewport:
    """A square round the vehicle, the boxes and the points. It grows at once, and shrinks slowly."""

    def __init__(self, range_m: float) -> None:
        self._range_m = range_m
        self._low_m: Array | None = None
        self._high_m = np.zeros(2)
        self.center_m = np.zeros(2)
        self.side_m = 2 * range_m

    def fit(self, result: TrackedFrame) -> None:
        extents = [np.zeros((1, 2))]
        for table in (result.frame.points, result.frame.radar):
            sample = table[:: len(table) // SAMPLED_POINTS + 1, :2]
            xy = sample[(abs(sample) <= self._range_m).all(axis=1)]
            if len(xy):
                extents.append(np.percentile(xy, (OUTLIER_PERCENT, 100 - OUTLIER_PERCENT), axis=0))
        if result.seen:
            extents.append(result.seen.boxes.corners()[:, :4, :2].reshape(-1, 2))
        wanted = np.vstack(extents)
        low = np.floor((wanted.min(axis=0) - 1) / STEP_M) * STEP_M
        high = np.ceil((wanted.max(axis=0) + 1) / STEP_M) * STEP_M
        if self._low_m is not None:
            low = np.minimum(low, self._low_m + SHRINK_SHARE * (low - self._low_m))
            high = np.maximum(high, self._high_m + SHRINK_SHARE * (high - self._high_m))
        self._low_m = low
        self._high_m = high
        self.center_m = (low + high) / 2
        self.side_m = max(float((high - low).max()), MIN_SIDE_M)

    def pixels(self, xy: Array, side_px: int) -> Array:
        """Columns and rows. x points up and y to the left."""
        scale = side_px / self.side_m
        columns, rows = (side_px / 2 + scale * (float(self.center_m[axis]) - xy[..., axis]) for axis in (1, 0))
        return np.rint(np.stack([columns, rows], axis=-1)).astype(np.int32)


def draw_bev(result: TrackedFrame, side_px: int, viewport: Viewport) -> Array:
    image = plain_image(side_px, side_px, BACKGROUND)
    if result.obstacles and result.obstacles.occupancy:
        _draw_occupancy(image, viewport, result.obstacles.occupancy)
    _draw_rings(image, viewport)
    _draw_points(image, viewport, result.frame)
    vehicle = viewport.pixels(np.zeros(2), side_px).tolist()
    cv2.drawMarker(image, vehicle, (255, 255, 255), cv2.MARKER_TRIANGLE_UP, 9)
    if result.seen is None:
        put_text(image, "BLIND: no usable sweep", (12, 28), ALARM, 0.7)
        return image
    _draw_boxes(image, viewport, result.seen)
    if result.tracks is None:
        put_text(image, "PARTLY BLIND: nothing goes to a planner", (12, 28), ALARM, 0.7)
    return image


def _draw_occupancy(image: Array, viewport: Viewport, grid: Occupancy) -> None:
    """What is unseen keeps the background's colour."""
    pixel_m = viewport.side_m / len(image)
    front_m, left_m = viewport.center_m + viewport.side_m / 2
    states = grid.resampled(np.array([[0, -pixel_m, front_m], [-pixel_m, 0, left_m]]), len(image))
    for state, colour in ((Occupancy.FREE, _FREE), (Occupancy.OCCUPIED, _OCCUPIED)):
        _paint(image, states == state, colour)


def _paint(image: Array, mask: Array, colour: tuple[int, int, int]) -> None:
    cv2.copyTo(plain_image(len(image), len(image), colour), mask.view(np.uint8), image)


def _draw_rings(image: Array, viewport: Viewport) -> None:
    side_px = len(image)
    u, v = viewport.pixels(np.zeros(2), side_px).tolist()
    step_m = 20 if viewport.side_m > 80 else 10 if viewport.side_m > 40 else 5
    for radius_m in range(step_m, int(1.5 * viewport.side_m), step_m):
        radius_px = round(radius_m * side_px / viewport.side_m)
        cv2.circle(image, (u, v), radius_px, _RING, 1, cv2.LINE_AA)
        diagonal_px = round(radius_px / 2**0.5)  # beside the road, where fewer points hide it
        put_text(image, f"{radius_m} m", (u + diagonal_px, v - diagonal_px), _TEXT, 0.35)


def _draw_points(image: Array, viewport: Viewport, frame: CalibratedFrame) -> None:
    side_px = len(image)
    u, v = viewport.pixels(frame.points[:, :2], side_px).T
    inside = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < side_px)
    if inside.any():
        z = frame.points[:, 2][inside]
        high = z > np.percentile(z[:: len(z) // SAMPLED_POINTS + 1], 15) + LOW_M
        places = (v * side_px + u)[inside]
        for chosen, colour in ((~high, _LOW), (high, _HIGH)):
            marked = np.zeros((side_px, side_px), bool)
            marked.put(places[chosen], True)
            _paint(image, marked, colour)
    for pixel in viewport.pixels(frame.radar[:, :2], side_px).tolist():
        cv2.circle(image, pixel, 2, _RADAR, -1)


def _draw_boxes(image: Array, viewport: Viewport, seen: Tracks) -> None:
    side_px = len(image)
    boxes = seen.boxes
    corners = boxes.corners()[:, :4, :2]
    center = corners.mean(axis=1)
    outlines = viewport.pixels(corners, side_px)
    headings = viewport.pixels(np.stack([center, corners[:, [0, 3]].mean(axis=1)], axis=1), side_px)
    for outline, heading, label in zip(outlines, headings, boxes.label.tolist(), strict=True):
        lines = [outline] if label == UNKNOWN else [outline, heading]
        cv2.polylines(image, lines, True, colour_of(label), 1, cv2.LINE_AA)
    for row in np.flatnonzero(np.hypot(*seen.velocity.T) > SHOWN_MPS).tolist():  # to where it will be in a second
        start, end = viewport.pixels(np.stack([center[row], center[row] + seen.velocity[row]]), side_px).tolist()
        cv2.arrowedLine(image, start, end, colour_of(boxes.label[row]), 1, cv2.LINE_AA, tipLength=0.15)
    for row, label in enumerate(np.unique(boxes.label).tolist()[::-1]):
        put_text(image, boxes.classes.names[label], (10, side_px - 10 - 18 * row), colour_of(label))
