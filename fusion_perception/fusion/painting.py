"""Early fusion: each camera's class scores, put on the LiDAR points that it sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, TYPICAL_SIZE_M
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import Transform

# A box's height in pixels tells how far a typical object would be. Paint fades outside these multiples of that.
NEAR_FACTOR, FAR_FACTOR = 0.6, 1.4
FADE = 0.25


@dataclass(frozen=True, eq=False)
class Sighting:
    """What one camera found, and from where."""

    lens: Lens
    camera_from_cloud: Transform
    boxes: ImageBoxes


def paint_points(points: Array, sightings: Sequence[Sighting]) -> Array:
    """(N, 1 + classes): 1 where any camera sees the point, then the best score for each class."""
    paint = np.zeros((len(points), 1 + len(CLASSES)), np.float32)
    for sighting in sightings:
        lens, corners, scores = sighting.lens, sighting.boxes.corners_px, sighting.boxes.scores
        optical = sighting.camera_from_cloud.apply(points)
        depth_m = np.linalg.norm(optical, axis=1) if lens.model == "equidistant" else optical[:, 2]
        typical = TYPICAL_SIZE_M[scores.argmax(axis=1)]
        expected_m = typical[:, 2] * lens.fy / np.maximum(corners[:, 3] - corners[:, 1], 1)
        cut_off = (corners[:, 1] < 0.02 * lens.height) | (corners[:, 3] > 0.98 * lens.height)
        near_m, far_m = np.where(cut_off, 0.01, NEAR_FACTOR * expected_m), FAR_FACTOR * expected_m + 0.7 * typical[:, 0]
        boxes = np.column_stack([corners, near_m, far_m, scores]).astype(np.float32)
        _paint(paint, lens.project(optical), depth_m, lens.width, lens.height, boxes)
    return paint


@njit(cache=True, nogil=True)
def _paint(paint: Array, pixels: Array, depth_m: Array, width: int, height: int, boxes: Array) -> None:
    for i in range(len(pixels)):
        u, v, depth = pixels[i, 0], pixels[i, 1], depth_m[i]
        if not (0 <= u < width and 0 <= v < height):
            continue
        paint[i, 0] = 1
        for j in range(len(boxes)):
            if boxes[j, 0] <= u <= boxes[j, 2] and boxes[j, 1] <= v <= boxes[j, 3]:
                weight = 1 - max(0.0, 1 - depth / boxes[j, 4], depth / boxes[j, 5] - 1) / FADE
                for k in range(1, paint.shape[1]):
                    paint[i, k] = max(paint[i, k], weight * boxes[j, 5 + k])
