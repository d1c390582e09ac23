"""What a camera should also see in a sweep: the outlines of objects, and changes of intensity on a surface.

Neighbours are found by direction, so neither ring numbers nor the order of the points matter.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

RANGE_M = (3.0, 80.0)  # nearer points may be the vehicle's own
CELL_RAD = np.radians([0.15, 0.25])  # of the range image, in azimuth and elevation
# how far to look for a neighbour, along a ring and across the rings
ALONG_CELLS = 5
ACROSS_CELLS = 10
SEE_THROUGH_RAD = math.radians(0.25)
LEFT, RIGHT, UP, DOWN = range(4)
# in place of a neighbour: the surface ends, or goes on behind a nearer one
OPEN = -1
HIDDEN = -2
WIDEST_STEP_RAD = math.radians(0.9)  # between sparser rings, a top edge could be anywhere
MIN_CONTRAST = 0.2
ROAD_M = 0.3
SMOOTH_M = 0.25


@dataclass(frozen=True, eq=False)
class Outlines:
    points: Array  # (N, 3) float32
    across: Array  # (N, 3) unit vectors over each edge: out of the object, or towards the brighter side
    painted: Array  # (N,) whether it is a step in intensity, and not in depth
    weight: Array  # (N,) how surely a camera sees it too


def find_outlines(points: Array, intensity: Array, height_m: Callable[[Array], Array]) -> Outlines:
    """Of one LiDAR, in its own frame. `height_m` gives points' heights above the ground."""
    x, y, z = np.ascontiguousarray(points.T, np.float32)
    flat = np.sqrt(x * x + y * y)
    distance = np.sqrt(flat * flat + z * z)
    azimuth, elevation = np.arctan2(y, x), np.arctan2(z, flat)
    kept = np.flatnonzero((distance > RANGE_M[0]) & (distance < RANGE_M[1]))
    if len(kept) < 100:
        return Outlines(np.zeros((0, 3), np.float32), np.zeros((0, 3)), np.zeros(0, bool), np.zeros(0))
    azimuth, elevation, distance, intensity = (a[kept] for a in (azimuth, elevation, distance, intensity))
    column = ((azimuth - azimuth.min()) / CELL_RAD[0]).astype(np.int32) + ALONG_CELLS
    row = ((elevation - elevation.min()) / CELL_RAD[1]).astype(np.int32) + ACROSS_CELLS
    columns = int(column.max()) + ALONG_CELLS + 1
    grid = np.full((row.max() + ACROSS_CELLS + 1) * columns, -1, np.int32)
    cell = row * columns + column
    grid[cell] = np.arange(len(cell))
    near = np.full((4, len(cell)), HIDDEN, np.int32)
    for way, (offsets, cost) in enumerate(_PROBES):
        _neighbours(grid, cell, distance, offsets @ (1, columns), cost, HIDDEN if way == UP else OPEN, near[way])
    near[:UP, (column < 2 * ALONG_CELLS) | (column >= columns - 2 * ALONG_CELLS)] = HIDDEN  # the cloud ends here

    found = [_depth_steps(near, side, elevation if side == UP else azimuth) for side in (LEFT, RIGHT, UP)]
    found += [_lone_steps(near, side, azimuth, distance) for side in (LEFT, RIGHT)]
    found.append(_paint_steps(near, azimuth, intensity))
    rows, side, step, contrast = (np.concatenate(part) for part in zip(*found, strict=True))
    sideways = np.array([1, -1, 0, 0], np.float32)[side]
    upward = (side == UP).astype(np.float32)
    # The edge lies somewhere between this beam and the next.
    a = azimuth[rows] + sideways * step / 2
    e = elevation[rows] + upward * step / 2
    ray = np.column_stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)])
    across = np.column_stack([-np.sin(a) * sideways, np.cos(a) * sideways, upward])
    edges = ray * distance[rows, None]
    painted = contrast != 0
    # Road markings look alike to both sensors, and other paint seldom does. Low tops are grass and kerbs.
    above = height_m(edges)
    weight = np.select([painted, side == UP], [np.where(above < ROAD_M, 1, 0.25), np.clip(above, 0.2, 1.5)], 1)
    return Outlines(edges, across * np.where(contrast < 0, -1, 1)[:, None], painted, weight)


def _depth_steps(near: Array, side: int, angle: Array) -> tuple[Array, Array, Array, Array]:
    """Where a solid surface ends, and ends alike beside it. Foliage does neither for long."""
    back = side ^ 1
    beside = (LEFT, RIGHT) if side == UP else (UP, DOWN)
    ends = np.append(near[side] == OPEN, [False, False])
    rows = np.flatnonzero(ends[:-2] & (near[back] >= 0))
    support = ends[near[beside[0], rows]].astype(int) + ends[near[beside[1], rows]]
    step = abs(angle[near[back, rows]] - angle[rows])
    kept = (support >= (2 if side == UP else 1)) & (step < WIDEST_STEP_RAD)
    return rows[kept], np.full(kept.sum(), side), step[kept], np.zeros(kept.sum(), np.float32)


def _lone_steps(near: Array, side: int, azimuth: Array, distance: Array) -> tuple[Array, Array, Array, Array]:
    """Where a smooth stretch of one ring ends with no other ring near, as on the sloping outline of a car."""
    ends = np.append(near[side] == OPEN, [False, False])
    back = near[side ^ 1]
    rows = np.flatnonzero(ends[:-2])
    chain = [rows := rows[~ends[near[UP, rows]] & ~ends[near[DOWN, rows]]]]
    for _ in range(3):
        chain.append(np.where(chain[-1] >= 0, back[chain[-1]], OPEN))
    kept = (chain[-1] >= 0) & (abs(np.diff(distance[chain], 2, axis=0)).max(axis=0) < SMOOTH_M)
    step = abs(azimuth[chain[1]] - azimuth[rows])
    return rows[kept], np.full(kept.sum(), side), step[kept], np.zeros(kept.sum(), np.float32)


def _paint_steps(near: Array, azimuth: Array, intensity: Array) -> tuple[Array, Array, Array, Array]:
    """Only along a ring, since each laser has a gain of its own. Relative, since each driver has its own scale."""
    left, right = near[LEFT], near[RIGHT]
    level = np.nan_to_num(intensity.astype(np.float32), posinf=0).clip(0)
    here = level + level[right]
    there = level[left] + level[left[left]]
    usual = 2 * np.median(level[::16])
    bright = np.maximum(here, there) > usual  # steps among dark returns are noise
    whole = (left >= 0) & (right >= 0) & (left[left] >= 0)
    step = np.where(whole, (there - here) / (there + here + usual + 1e-9), 0)
    size = abs(step)
    rows = np.flatnonzero((size > MIN_CONTRAST) & bright & (size >= size[left]) & (size > size[right]))
    return rows, np.full(len(rows), LEFT), azimuth[left[rows]] - azimuth[rows], step[rows]


def _probes(side: int) -> tuple[Array, Array]:
    """The cells in which to look for a neighbour, as columns and rows, nearest first, and how far each counts."""
    reach, width = (ALONG_CELLS, 1) if side < UP else (ACROSS_CELLS, 2)
    ahead, aside = np.mgrid[1 : reach + 1, -width : width + 1].reshape(2, -1)
    ahead *= 1 if side in (LEFT, UP) else -1
    offsets = np.column_stack([ahead, aside] if side < UP else [aside, ahead])
    cost = abs(offsets) @ (CELL_RAD * ((1, 0.75) if side < UP else (1, 1)))
    return offsets[np.argsort(cost, kind="stable")], np.sort(cost)


_PROBES = [_probes(side) for side in range(4)]


@njit(cache=True, nogil=True)
def _neighbours(grid: Array, cell: Array, distance: Array, probes: Array, cost: Array, empty: int, near: Array) -> None:
    """Each point's next on the same surface."""
    for i in range(len(cell)):
        if grid[cell[i]] != i:
            continue
        found = empty
        limit = 1.0
        depth = 0.25 + 0.02 * distance[i]
        for k in range(len(probes)):
            if cost[k] > limit:
                break
            j = grid[cell[i] + probes[k]]
            if j >= 0 and abs(distance[j] - distance[i]) < depth:
                found = j
                break
            if j >= 0 and limit == 1.0:
                # Look on a little: the lasers do not share an origin, so what lies behind may show through.
                found = OPEN if distance[j] - distance[i] > 2 * depth else HIDDEN
                limit = cost[k] + SEE_THROUGH_RAD
        near[i] = found
