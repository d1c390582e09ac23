"""A box and a convex footprint round each group of points."""

from __future__ import annotations

import numpy as np
from numba import njit

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground

MIN_POINTS = 3
SURE_POINTS = 30
MIN_SCORE = 0.5
MAX_SCORE = 0.7
MIN_SIDE_M = 0.1
# Most things lie along the road, and a slanted box round an L would reach out into it.
SQUARE_SLACK = 1.5
# A footprint's corners are the outermost points in so many directions. A box lies along one of them.
DIRECTIONS = 48
QUARTER = DIRECTIONS // 4
_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
_COS = np.cos(_ANGLES).astype(np.float32)
_SIN = np.sin(_ANGLES).astype(np.float32)


def boxed(points: Array, groups: Array, ground: Ground) -> tuple[Boxes, Array]:
    """Groups count from 1, and 0 is none. Each box fits closely round its footprint, and rests on the ground."""
    counts, rows, corners, corner_counts = _fit(points, groups)
    size = rows[:, 3:6]
    size[:, 2] = ground.flatten(rows)[:, 2]
    np.maximum(size, MIN_SIDE_M, out=size)
    center = rows[:, :3] - size * (0, 0, 0.5)
    score = MIN_SCORE + (MAX_SCORE - MIN_SCORE) * np.minimum(counts / SURE_POINTS, 1)
    outlines = np.full(len(rows), None)
    for row in np.flatnonzero(size[:, 1] > MIN_SIDE_M).tolist():  # else the box is the footprint
        outlines[row] = corners[row, : corner_counts[row]]
    return Boxes(center, size.copy(), rows[:, 6].copy(), np.full(len(rows), UNKNOWN), score), outlines


@njit(cache=True, nogil=True)
def _fit(points: Array, groups: Array) -> tuple[Array, Array, Array, Array]:
    """For each group with enough points: their count, its box, its corners in the box's axes, and how many those are.

    A box is x, y, the z of its top, length, width, a column that is left for its height, and yaw.
    """
    counts, tops, reach, outermost = _extremes(points, groups)
    enough = np.flatnonzero(counts >= MIN_POINTS)
    rows = np.zeros((len(enough), 7))
    corners = np.empty((len(enough), DIRECTIONS, 2))
    corner_counts = np.zeros(len(enough), np.int64)
    for row, group in enumerate(enough):
        along = _tightest(reach[group])
        front = reach[group, along % DIRECTIONS]
        left = reach[group, (along + QUARTER) % DIRECTIONS]
        back = reach[group, (along + 2 * QUARTER) % DIRECTIONS]
        right = reach[group, (along + 3 * QUARTER) % DIRECTIONS]
        yaw = 2 * np.pi * along / DIRECTIONS
        heading = complex(np.cos(yaw), np.sin(yaw))
        middle = heading * complex(front - back, left - right) / 2
        rows[row, 0] = middle.real
        rows[row, 1] = middle.imag
        rows[row, 2] = tops[group]
        rows[row, 3] = front + back
        rows[row, 4] = left + right
        rows[row, 6] = yaw
        for way in range(DIRECTIONS):
            i = outermost[group, way]
            if i != outermost[group, way - 1]:
                corner = (complex(points[i, 0], points[i, 1]) - middle) * heading.conjugate()
                corners[row, corner_counts[row], 0] = corner.real
                corners[row, corner_counts[row], 1] = corner.imag
                corner_counts[row] += 1
    return counts[enough], rows, corners, corner_counts


@njit(cache=True, nogil=True)
def _tightest(reach: Array) -> int:
    """The direction of the smallest box's longer side, within a right angle of x."""
    least_area = np.inf
    along = 0
    for way in range(QUARTER):
        length = max(reach[way] + reach[way + 2 * QUARTER], MIN_SIDE_M)
        width = max(reach[way + QUARTER] + reach[way + 3 * QUARTER], MIN_SIDE_M)
        area = length * width / (SQUARE_SLACK if way == 0 else 1)
        if area < least_area:
            least_area = area
            along = way - QUARTER if width > length else way
    return along


@njit(cache=True, nogil=True)
def _extremes(points: Array, groups: Array) -> tuple[Array, Array, Array, Array]:
    """By group: its points, its top, and in each direction how far it reaches and with which point."""
    count = groups.max() + 1 if len(groups) else 0
    counts = np.zeros(count, np.int64)
    tops = np.full(count, -np.inf, np.float32)
    reach = np.full((count, DIRECTIONS), -np.inf, np.float32)
    outermost = np.zeros((count, DIRECTIONS), np.int32)
    for i, group in enumerate(groups):
        if group == 0:
            continue
        counts[group] += 1
        tops[group] = max(tops[group], points[i, 2])
        x = points[i, 0]
        y = points[i, 1]
        # Few points lie outermost, and this test for it has no branch, so it vectorises.
        beyond = False
        for way in range(DIRECTIONS):
            beyond |= x * _COS[way] + y * _SIN[way] > reach[np.uint32(group), way]
        if not beyond:
            continue
        for way in range(DIRECTIONS):
            along = x * _COS[way] + y * _SIN[way]
            if along > reach[np.uint32(group), way]:
                reach[np.uint32(group), way] = along
                outermost[np.uint32(group), way] = i
    return counts, tops, reach, outermost
