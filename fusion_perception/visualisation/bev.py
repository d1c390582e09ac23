"""A frame in BEV, with the vehicle in the middle, heading up."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import TrackedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.visualisation.overlay import SHOWN_MPS, colour_of, put_text

BACKGROUND = (16, 18, 24)
_RING = (44, 48, 58)
_LOW = (62, 70, 88)
_HIGH = (205, 212, 225)
_RADAR = (220, 110, 255)
_TEXT = (150, 155, 165)
_ALARM = (255, 80, 110)
RING_M = 20


def draw_bev(detected: TrackedFrame, side_px: int, range_m: float) -> Array:
    image = np.full((side_px, side_px, 3), BACKGROUND, np.uint8)
    middle = side_px // 2
    px_per_m = side_px / (2 * range_m)

    def pixels(xy: Array) -> Array:
        return np.asarray(np.round(middle - xy[..., 1::-1] * px_per_m).astype(np.int32))

    for radius_m in range(RING_M, int(range_m * 1.4), RING_M):
        cv2.circle(image, (middle, middle), round(radius_m * px_per_m), _RING, 1, cv2.LINE_AA)
        put_text(image, f"{radius_m} m", (middle + round(radius_m * px_per_m) + 4, middle), _TEXT, 0.35)
    points = detected.frame.points
    points = points[(abs(points[:, :2]) < range_m - 0.5).all(axis=1)]
    if len(points):
        high = points[:, 2] > np.percentile(points[:, 2], 15) + 0.5
        for chosen, colour in ((~high, _LOW), (high, _HIGH)):
            u, v = pixels(points[chosen, :2]).clip(0, side_px - 1).T
            image[v, u] = colour
    for at in pixels(detected.frame.radar[:, :2]).tolist():
        cv2.circle(image, at, 2, _RADAR, -1)
    cv2.drawMarker(image, (middle, middle), (255, 255, 255), cv2.MARKER_TRIANGLE_UP, 9)
    if detected.seen is None:
        put_text(image, "BLIND: no usable sweep", (12, 28), _ALARM, 0.7)
        return image
    boxes = detected.seen.boxes
    for corners, label, velocity in zip(boxes.corners()[:, :4, :2], boxes.label, detected.seen.velocity, strict=True):
        centre = corners.mean(axis=0)
        front = corners[[0, 3]].mean(axis=0)
        lines = [corners] if label == UNKNOWN else [corners, np.stack([centre, front])]
        cv2.polylines(image, [pixels(line) for line in lines], True, colour_of(label), 1, cv2.LINE_AA)
        if np.hypot(*velocity) > SHOWN_MPS:  # to where it will be in a second
            start, end = pixels(np.stack([centre, centre + velocity])).tolist()
            cv2.arrowedLine(image, start, end, colour_of(label), 1, cv2.LINE_AA, tipLength=0.15)
    if detected.tracks is None:
        put_text(image, "PARTLY BLIND: nothing goes to a planner", (12, 28), _ALARM, 0.7)
    for row, label in enumerate(np.unique(boxes.label).tolist()[::-1]):
        put_text(image, boxes.classes.names[label], (10, side_px - 10 - 18 * row), colour_of(label))
    return image
