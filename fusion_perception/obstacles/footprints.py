"""A box and a convex footprint round each group of points."""

from __future__ import annotations

from dataclasses import replace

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


def boxed(points: Array, groups: Array, ground: Ground) -> tuple[Boxes, Array]:
    """Groups count from 1, and 0 is none. Each box fits closely round its footprint, and rests on the ground."""
    counts, tops_m, reach_m, outermost = _extremes(points, groups, np.cos(_ANGLES), np.sin(_ANGLES))
    enough = counts >= MIN_POINTS
    reach_m = reach_m[enough]
    rows = np.arange(len(reach_m))

    spans_m = reach_m[:, : 2 * QUARTER] + reach_m[:, 2 * QUARTER :]
    areas = spans_m[:, :QUARTER] * spans_m[:, QUARTER:]
    areas[:, 0] /= SQUARE_SLACK
    along = areas.argmin(axis=1)
    crosswise = spans_m[rows, along + QUARTER] > spans_m[rows, along]
    along -= QUARTER * crosswise  # so that the length is the longer side, and the yaw within a right angle of x
    front, left, back, right = (reach_m[rows, (along + turns * QUARTER) % DIRECTIONS] for turns in range(4))
    yaw = 2 * np.pi * along / DIRECTIONS
    heading = np.exp(1j * yaw)
    middle = heading * ((front - back) + 1j * (left - right)) / 2

    tops = np.column_stack([middle.real, middle.imag, tops_m[enough]])
    size = np.maximum(np.column_stack([front + back, left + right, ground.flatten(tops)[:, 2]]), MIN_SIDE_M)
    boxes = Boxes.of(np.column_stack([tops - size * (0, 0, 0.5), size, yaw]), np.full(len(rows), UNKNOWN))
    score = MIN_SCORE + (MAX_SCORE - MIN_SCORE) * np.minimum(counts[enough] / SURE_POINTS, 1)

    outermost = outermost[enough]
    corners = (points[outermost, 0] + 1j * points[outermost, 1] - middle[:, None]) / heading[:, None]
    corners = np.stack([corners.real, corners.imag], axis=2)
    distinct = outermost != np.roll(outermost, 1, axis=1)
    outlines = np.full(len(rows), None)
    for row in np.flatnonzero(size[:, 1] > MIN_SIDE_M):  # else the box is the footprint
        outlines[row] = corners[row, distinct[row]]
    return replace(boxes, score=score), outlines


@njit(cache=True, nogil=True)
def _extremes(points: Array, groups: Array, cos: Array, sin: Array) -> tuple[Array, Array, Array, Array]:
    """By group: its points, its top, and in each direction how far it reaches and with which point."""
    count = groups.max() + 1 if len(groups) else 0
    counts = np.zeros(count, np.int64)
    tops = np.full(count, -np.inf)
    reach = np.full((count, DIRECTIONS), -np.inf)
    outermost = np.zeros((count, DIRECTIONS), np.int64)
    for i, group in enumerate(groups):
        if group == 0:
            continue
        x, y, z = points[i]
        counts[group] += 1
        tops[group] = max(tops[group], z)
        for way in range(DIRECTIONS):
            along = x * cos[way] + y * sin[way]
            if along > reach[group, way]:
                reach[group, way] = along
                outermost[group, way] = i
    return counts, tops, reach, outermost
