"""Further candidates, from the points alone: heads beside a person, and small things that stand free.

The heat map's cells are too coarse for people shoulder to shoulder, and it has no channel for cones.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.config.classes import STANDARD
from fusion_perception.detectors.pillar_fusion.heads import PEOPLE, channels_of
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

RANGE_M = 40.0
CELL_M = 0.125
LAYER_M = 0.1
LAYERS = 30  # a cell holds a bit for each
SIDE = round(2 * RANGE_M / CELL_M)
# These count cells or layers.
AROUND = 2
FREE_AROUND = 4
FREE_ABOVE = 3
LOWEST_LAYER = 2
CONE_TOPS = (3, 11)
HEAD_TOPS = (11, 22)
HEAD_LAYERS = 3
MIN_VOXELS = 3
APART_M = 0.33
GROUP_M = 1.1
MIN_PERSON_SCORE = 0.18
MAX_HEADS = 48
MAX_CONES = 16
CONE_SCORE = 0.1  # no network has proposed it
BEHIND_M = 0.05  # a centre lies behind the surface that is seen
PEDESTRIAN = STANDARD.label("pedestrian")
CONE = STANDARD.label("traffic_cone")


def cluster_candidates(points: Array, boxes: Boxes) -> Boxes:
    """Points and boxes have the sensor above their origin, and z as height above the ground.

    A head takes the score of the person beside it.
    """
    people = boxes[np.isin(channels_of(boxes), PEOPLE) & (boxes.score >= MIN_PERSON_SCORE)]
    tops = _tops(np.ascontiguousarray(points, np.float32), np.ascontiguousarray(people.center[:, :2]))
    tops = tops[np.argsort(np.hypot(tops[:, 0], tops[:, 1]))]
    is_head = tops[:, 3] > 0
    cones = _boxes(tops[~is_head][:MAX_CONES], CONE, CONE_SCORE)
    if not is_head.any():
        return cones
    heads = _boxes(tops[is_head], PEDESTRIAN, 0.0)
    gaps_m = np.linalg.norm(heads.center[:, None, :2] - people.center[:, :2], axis=2)
    found_already = (gaps_m[:, people.label == PEDESTRIAN] < APART_M).any(axis=1)
    nearest = gaps_m.argmin(axis=1)
    heads = replace(heads, yaw=people.yaw[nearest], score=people.score[nearest])
    return Boxes.join([heads[~found_already][:MAX_HEADS], cones])


def _boxes(tops: Array, label: int, score: float) -> Boxes:
    count = len(tops)
    place = tops[:, :2] * (1 + BEHIND_M / np.linalg.norm(tops[:, :2], axis=1, keepdims=True).clip(1))
    size = np.column_stack([np.tile(STANDARD.size_m[label, :2], (count, 1)), tops[:, 2]])
    center = np.column_stack([place, tops[:, 2] / 2])
    return Boxes(center, size, np.zeros(count), np.full(count, label), np.full(count, score))


@njit(cache=True, nogil=True)
def _tops(points: Array, people: Array) -> Array:
    """Rows of x, y, the height, and 1 for a head."""
    grid = np.zeros((SIDE, SIDE), np.int32)
    filled = np.empty((len(points), 2), np.int32)
    cells = 0
    edge_m = RANGE_M - (FREE_AROUND + 1) * CELL_M
    for i in range(len(points)):
        stands = LOWEST_LAYER * LAYER_M <= points[i, 2] < LAYERS * LAYER_M
        if stands and abs(points[i, 0]) < edge_m and abs(points[i, 1]) < edge_m:
            x = int((points[i, 0] + RANGE_M) / CELL_M)
            y = int((points[i, 1] + RANGE_M) / CELL_M)
            if grid[x, y] == 0:
                filled[cells, 0] = x
                filled[cells, 1] = y
                cells += 1
            grid[x, y] |= 1 << int(points[i, 2] / LAYER_M)
    tops = np.empty((cells, 4))
    count = 0
    for x, y in filled[:cells]:
        layer = HEAD_TOPS[1] - 1
        while layer >= 0 and not grid[x, y] >> layer & 1:
            layer -= 1
        is_head = layer >= HEAD_TOPS[0]
        if layer < CONE_TOPS[0] or not _is_top(grid, x, y, layer):
            continue
        x_m, y_m, voxels = _middle(grid, x, y, layer, HEAD_LAYERS if is_head else layer)
        in_group = is_head and _is_near(people, x_m, y_m, GROUP_M)
        could_be_cone = not is_head and voxels >= MIN_VOXELS and _stands_free(grid, x, y)
        if (in_group or could_be_cone) and not _is_near(tops[:count], x_m, y_m, APART_M):
            tops[count, 0] = x_m
            tops[count, 1] = y_m
            tops[count, 2] = (layer + 1) * LAYER_M
            tops[count, 3] = is_head
            count += 1
    return tops[:count]


@njit(cache=True, inline="always")
def _is_top(grid: Array, x: int, y: int, layer: int) -> bool:
    above = ((1 << FREE_ABOVE) - 1) << (layer + 1)
    for dx in range(-AROUND, AROUND + 1):
        for dy in range(-AROUND, AROUND + 1):
            if abs(dx) + abs(dy) < 2 * AROUND and grid[x + dx, y + dy] & above:
                return False
    return True


@njit(cache=True, inline="always")
def _stands_free(grid: Array, x: int, y: int) -> bool:
    """Nothing stands in a ring around it, nor rises over it to a person's height."""
    tall = (1 << HEAD_TOPS[1]) - (1 << CONE_TOPS[1])
    standing = (1 << HEAD_TOPS[1]) - (1 << CONE_TOPS[0])
    for dx in range(-FREE_AROUND, FREE_AROUND + 1):
        for dy in range(-FREE_AROUND, FREE_AROUND + 1):
            in_ring = max(abs(dx), abs(dy)) > AROUND and dx * dx + dy * dy <= FREE_AROUND**2
            if grid[x + dx, y + dy] & (standing if in_ring else tall):
                return False
    return True


@njit(cache=True, inline="always")
def _middle(grid: Array, x: int, y: int, top: int, layers: int) -> tuple[float, float, int]:
    """The mean place of the voxels around a top, down through so many layers, and their count."""
    sum_x = sum_y = voxels = 0
    for column in range(x - AROUND, x + AROUND + 1):
        for row in range(y - AROUND, y + AROUND + 1):
            for layer in range(top - layers + 1, top + 1):
                if grid[column, row] >> layer & 1:
                    sum_x += column
                    sum_y += row
                    voxels += 1
    return (sum_x / voxels + 0.5) * CELL_M - RANGE_M, (sum_y / voxels + 0.5) * CELL_M - RANGE_M, voxels


@njit(cache=True, inline="always")
def _is_near(places: Array, x_m: float, y_m: float, within_m: float) -> bool:
    for j in range(len(places)):  # noqa: SIM110 (numba has no generators)
        if (places[j, 0] - x_m) ** 2 + (places[j, 1] - y_m) ** 2 < within_m**2:
            return True
    return False
