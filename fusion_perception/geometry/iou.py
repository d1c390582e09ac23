"""Intersection over union (IoU), of image rectangles and of rotated boxes.

A rectangle is a row of left, top, right and bottom. A footprint is a row of x, y, length, width and yaw.
"""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

MAX_VERTICES = 16  # Two rectangles share at most eight, and rounding may add some.
_MIN_UNION = 1e-9
_UNIT_FOOTPRINT = np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]])


def areas(rectangles: Array) -> Array:
    return np.asarray((rectangles[..., 2] - rectangles[..., 0]) * (rectangles[..., 3] - rectangles[..., 1]))


def paired_shared_areas(first: Array, second: Array) -> Array:
    """The area that each rectangle shares with its partner. The leading axes broadcast."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))


def paired_iou_2d(first: Array, second: Array) -> Array:
    """The IoU of each rectangle with its partner. The leading axes broadcast."""
    return _iou(paired_shared_areas(first, second), areas(first), areas(second))


def covered_share(first: Array, second: Array) -> Array:
    """The share of each rectangle in `first` that its partner covers. The leading axes broadcast."""
    return np.asarray(paired_shared_areas(first, second) / np.maximum(areas(first), _MIN_UNION))


def shared_areas(first: Array, second: Array) -> Array:
    """The area that every pair of rectangles shares, with a row for each of `first`."""
    return paired_shared_areas(first[:, None], second)


def iou_2d(first: Array, second: Array) -> Array:
    """The IoU of every pair of rectangles, with a row for each of `first`."""
    return paired_iou_2d(first[:, None], second)


def paired_box_iou(first: Boxes, second: Boxes) -> tuple[Array, Array]:
    """The BEV IoU and the 3D IoU of each box with its partner."""
    if len(first) != len(second):
        raise ValueError(f"cannot pair {len(first)} boxes with {len(second)}")
    shared_area = _shared_footprint_areas(footprints(first), footprints(second))
    top = np.minimum(first.center[:, 2] + first.size[:, 2] / 2, second.center[:, 2] + second.size[:, 2] / 2)
    bottom = np.maximum(first.center[:, 2] - first.size[:, 2] / 2, second.center[:, 2] - second.size[:, 2] / 2)
    shared_volume = shared_area * np.maximum(top - bottom, 0)
    iou_bev = _iou(shared_area, first.size[:, :2].prod(axis=1), second.size[:, :2].prod(axis=1))
    iou_3d = _iou(shared_volume, first.size.prod(axis=1), second.size.prod(axis=1))
    return iou_bev, iou_3d


def footprints(boxes: Boxes) -> Array:
    return np.column_stack([boxes.center[:, :2], boxes.size[:, :2], boxes.yaw]).astype(np.float64)


def _iou(shared: Array, first: Array, second: Array) -> Array:
    return np.asarray(shared / np.maximum(first + second - shared, _MIN_UNION))


@njit(cache=True, nogil=True)
def _shared_footprint_areas(first: Array, second: Array) -> Array:
    shared = np.empty(len(first))
    scratch = np.empty((2, MAX_VERTICES, 2))
    for i in range(len(first)):
        shared[i] = shared_footprint_area(first[i], second[i], scratch)
    return shared


@njit(cache=True, nogil=True)
def shared_footprint_area(first: Array, second: Array, scratch: Array) -> float:
    """Sutherland-Hodgman clipping: the first footprint, in the second's axes, is cut by each of the second's sides.

    `scratch` is (2, MAX_VERTICES, 2), so that a loop over many pairs allocates once. Edges that coincide are no
    special case here, as they are for OpenCV's polygon intersection.
    """
    polygon = scratch[0]
    clipped = scratch[1]
    _corners_in_axes_of(first, second, polygon)
    count = 4
    for side in range(4):
        axis = side % 2
        sign = 1 if side < 2 else -1
        count = _clip(polygon, count, axis, sign, second[2 + axis] / 2, clipped)
        polygon, clipped = clipped, polygon
    twice_area = 0.0
    for k in range(count):
        after = (k + 1) % count
        twice_area += polygon[k, 0] * polygon[after, 1] - polygon[k, 1] * polygon[after, 0]
    return abs(twice_area) / 2


@njit(cache=True, nogil=True)
def _corners_in_axes_of(footprint: Array, reference: Array, corners: Array) -> None:
    dx = footprint[0] - reference[0]
    dy = footprint[1] - reference[1]
    x = dx * math.cos(reference[4]) + dy * math.sin(reference[4])
    y = dy * math.cos(reference[4]) - dx * math.sin(reference[4])
    cos = math.cos(footprint[4] - reference[4])
    sin = math.sin(footprint[4] - reference[4])
    for k in range(4):
        along = _UNIT_FOOTPRINT[k, 0] * footprint[2]
        across = _UNIT_FOOTPRINT[k, 1] * footprint[3]
        corners[k, 0] = x + along * cos - across * sin
        corners[k, 1] = y + along * sin + across * cos


@njit(cache=True, nogil=True)
def _clip(polygon: Array, count: int, axis: int, sign: int, limit: float, clipped: Array) -> int:
    """Writes the part of the polygon where sign * coordinate <= limit, and returns its number of vertices."""
    made = 0
    for k in range(count):
        after = (k + 1) % count
        margin = limit - sign * polygon[k, axis]
        next_margin = limit - sign * polygon[after, axis]
        if margin >= 0:
            clipped[made, 0] = polygon[k, 0]
            clipped[made, 1] = polygon[k, 1]
            made += 1
        if margin * next_margin < 0:
            share = margin / (margin - next_margin)
            clipped[made, 0] = polygon[k, 0] + share * (polygon[after, 0] - polygon[k, 0])
            clipped[made, 1] = polygon[k, 1] + share * (polygon[after, 1] - polygon[k, 1])
            made += 1
    return made
