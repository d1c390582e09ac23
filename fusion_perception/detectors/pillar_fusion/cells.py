"""Which cells of the BEV grid the fusion network works on, and which of them are neighbours.

About a tenth of a grid holds points or could hold an object's centre. With tables of neighbours, a convolution over
just those cells is a look-up and a matrix product, which any ONNX runtime has.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.pillars import BOTTOM, RADAR_COUNT, RAY_X, RAY_Y, STANDING
from fusion_perception.geometry.arrays import Array

STRIDE = 2  # pillars along a cell of the finest level, and cells along a cell of the next
BEHIND_CELLS = 5  # a centre lies up to half a car behind the surface that the LiDAR sees
GROUND_CELLS = 3  # bare ground that is farther from all that stands tells the network nothing
OVERHEAD_M = 2.5  # no centre is sought behind what begins higher
# The columns of a level's table. Row numbers count from 1, and 0 stands for an empty neighbour.
# The 3 x 3 rows of the finer level, and of this one
BELOW = slice(0, 9)
AROUND = slice(9, 18)
# These two count from 0: the row of the coarser level, and the index in this level's flattened grid
ABOVE = 18
PLACE = 19
COLUMNS = 20


class Cells(NamedTuple):
    """The sparse network's inputs."""

    pillars: Array
    fine: Array
    middle: Array
    coarse: Array


def link_cells(pillars: Array, rows: Array) -> Cells:
    return Cells(pillars[1:], *_link(rows, active_cells(pillars, rows)))


@njit(cache=True, nogil=True)
def active_cells(pillars: Array, rows: Array) -> Array:
    """Cells of the finest level that hold what stands, lie beside or behind that, or hold the ground near it."""
    side = len(rows) // STRIDE
    active = np.zeros((side, side), np.bool_)
    ground = np.zeros_like(active)
    near = np.zeros_like(active)
    for x in range(len(rows)):
        for y in range(len(rows)):
            j = rows[x, y]
            if j > 0:
                row, column = x // STRIDE, y // STRIDE
                if pillars[j, RADAR_COUNT] == 0 and pillars[j, STANDING] == 0:
                    ground[row, column] = True
                    continue
                active[row, column] = True
                top, left = max(row - GROUND_CELLS, 0), max(column - GROUND_CELLS, 0)
                near[top : row + GROUND_CELLS + 1, left : column + GROUND_CELLS + 1] = True
                if pillars[j, RADAR_COUNT] > 0 or pillars[j, BOTTOM] < OVERHEAD_M / 2:
                    active[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
                    for step in range(2, BEHIND_CELLS + 1):
                        u = (x + 0.5) / STRIDE + step * pillars[j, RAY_X]
                        v = (y + 0.5) / STRIDE + step * pillars[j, RAY_Y]
                        if 0 <= u < side and 0 <= v < side:
                            active[int(u), int(v)] = True
    return active | (ground & near)


@njit(cache=True, nogil=True)
def _link(rows: Array, active: Array) -> tuple[Array, Array, Array]:
    fine = np.zeros(active.shape, np.int32)
    middle = np.zeros((len(fine) // STRIDE, len(fine) // STRIDE), np.int32)
    coarse = np.zeros((len(middle) // STRIDE, len(middle) // STRIDE), np.int32)
    fines = middles = coarses = 0
    for x in range(len(fine)):
        for y in range(len(fine)):
            if active[x, y]:
                fine[x, y] = fines = fines + 1
                if not middle[x // STRIDE, y // STRIDE]:
                    middle[x // STRIDE, y // STRIDE] = middles = middles + 1
                if not coarse[x // STRIDE**2, y // STRIDE**2]:
                    coarse[x // STRIDE**2, y // STRIDE**2] = coarses = coarses + 1
    return (
        _table(rows, fine, middle, fines),
        _table(fine, middle, coarse, middles),
        _table(middle, coarse, np.ones_like(coarse), coarses),
    )


@njit(cache=True, nogil=True)
def _table(below: Array, level: Array, above: Array, count: int) -> Array:
    table = np.zeros((count, COLUMNS), np.int32)
    side = len(level)
    for x in range(side):
        for y in range(side):
            j = level[x, y] - 1
            if j >= 0:
                for k in range(9):
                    dx = k // 3 - 1
                    dy = k % 3 - 1
                    if STRIDE * x + dx >= 0 and STRIDE * y + dy >= 0:
                        table[j, k] = below[STRIDE * x + dx, STRIDE * y + dy]
                    if 0 <= x + dx < side and 0 <= y + dy < side:
                        table[j, 9 + k] = level[x + dx, y + dy]
                table[j, ABOVE] = above[x // STRIDE, y // STRIDE] - 1
                table[j, PLACE] = x * side + y
    return table
