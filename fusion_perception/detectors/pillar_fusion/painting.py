"""Early fusion: each camera's class scores, put on the LiDAR points that it sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.heads import CLASSES, TYPICAL_SIZE_M
from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform

# A box's height in pixels tells how far a typical object would be. Paint fades outside these multiples of that.
NEAR_FACTOR = 0.6
FAR_FACTOR = 1.4
FADE = 0.25
FAR_LENGTHS = 0.7  # the window also reaches this part of a typical length farther
# A box within this part of the top or bottom may be cut off, and so very near.
EDGE = 0.02
CUT_OFF_NEAR_M = 0.01
# The points in a box's middle show where the object's surface is. What lies over a length behind that gets no paint.
MIDDLE = 0.6
MIN_SURFACE_POINTS = 4
DEPTH_BINS = 64
RETURN_HEIGHT_M = 0.8  # a radar knows heights poorly, or not at all


@dataclass(frozen=True, eq=False)
class Detections2D:
    """What one camera found, and from where."""

    intrinsics: CameraModel
    camera_from_cloud: Transform
    boxes: ImageBoxes


def paint_points(points: Array, all_detections_2d: Sequence[Detections2D], returns: int = 0) -> Array:
    """(N, 1 + classes): 1 where any camera sees the point, then the best score for each class.

    The last `returns` points are radars', which hide nothing. Put them `RETURN_HEIGHT_M` above the ground first.
    """
    paint = np.zeros((len(points), 1 + len(CLASSES)), np.float32)
    for detections_2d in all_detections_2d if len(points) else ():
        intrinsics = detections_2d.intrinsics
        corners = detections_2d.boxes.corners_px
        scores = detections_2d.boxes.scores
        optical = detections_2d.camera_from_cloud.apply(points)
        depth_m = np.linalg.norm(optical, axis=1) if intrinsics.model == "equidistant" else optical[:, 2]
        length_m = TYPICAL_SIZE_M[scores.argmax(axis=1), 0]
        boxes = np.column_stack([corners, *depth_window_m(detections_2d), length_m, scores]).astype(np.float32)
        pixels = intrinsics.project(optical)
        _paint(paint, np.flatnonzero(intrinsics.sees(pixels)), pixels, depth_m, len(points) - returns, boxes)
    return paint


def depth_window_m(detections_2d: Detections2D) -> tuple[Array, Array]:
    """How near and how far each box's object can be."""
    intrinsics = detections_2d.intrinsics
    corners = detections_2d.boxes.corners_px
    typical = TYPICAL_SIZE_M[detections_2d.boxes.scores.argmax(axis=1)]
    expected_m = typical[:, 2] * intrinsics.fy / np.maximum(corners[:, 3] - corners[:, 1], 1)
    cut_off = (corners[:, 1] < EDGE * intrinsics.height) | (corners[:, 3] > (1 - EDGE) * intrinsics.height)
    near_m = np.where(cut_off, CUT_OFF_NEAR_M, NEAR_FACTOR * expected_m)
    return near_m, FAR_FACTOR * expected_m + FAR_LENGTHS * typical[:, 0]


@njit(cache=True, nogil=True)
def _paint(paint: Array, seen: Array, pixels: Array, depth_m: Array, first_return: int, boxes: Array) -> None:
    """Boxes are rows of left, top, right, bottom, nearest and farthest depth, typical length, and the scores."""
    # A point in the middle of several boxes tells the depth of the one that stands lowest in the image.
    counts = np.zeros((len(boxes), DEPTH_BINS), np.int32)
    for i in seen[seen < first_return]:
        u = pixels[i, 0]
        v = pixels[i, 1]
        owner = -1
        for j in range(len(boxes)):
            inside = boxes[j, 0] <= u <= boxes[j, 2] and boxes[j, 1] <= v <= boxes[j, 3]
            if inside and boxes[j, 4] <= depth_m[i] < boxes[j, 5] and (owner < 0 or boxes[j, 3] > boxes[owner, 3]):
                owner = j
        if owner >= 0:
            left, top, right, bottom, near, far = boxes[owner, :6]
            if abs(2 * u - left - right) < MIDDLE * (right - left) and abs(2 * v - top - bottom) < MIDDLE * (
                bottom - top
            ):
                counts[owner, min(int((depth_m[i] - near) / (far - near) * DEPTH_BINS), DEPTH_BINS - 1)] += 1
    back_m = np.full(len(boxes), np.inf)
    for j in range(len(boxes)):
        below = counts[j].cumsum()
        if below[-1] >= MIN_SURFACE_POINTS:
            median = np.argmax(2 * below >= below[-1]) + 1
            back_m[j] = boxes[j, 4] + (boxes[j, 5] - boxes[j, 4]) * median / DEPTH_BINS + boxes[j, 6]

    for i in seen:
        u = pixels[i, 0]
        v = pixels[i, 1]
        depth = depth_m[i]
        paint[i, 0] = 1
        for j in range(len(boxes)):
            if boxes[j, 0] <= u <= boxes[j, 2] and boxes[j, 1] <= v <= boxes[j, 3] and depth < back_m[j]:
                weight = 1 - max(0.0, 1 - depth / boxes[j, 4], depth / boxes[j, 5] - 1) / FADE
                for k in range(1, paint.shape[1]):
                    paint[i, k] = max(paint[i, k], weight * boxes[j, 6 + k])
