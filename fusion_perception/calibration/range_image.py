"""Each point's neighbours on its own surface. They are found by direction, so rings and order do not matter."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

# A cell's size in azimuth and in elevation.
CELL_RAD = np.radians([0.15, 0.25])
# A neighbour is looked for this many cells along a ring, and this many across the rings.
ALONG_CELLS = 5
ACROSS_CELLS = 10
SEE_THROUGH_RAD = math.radians(0.25)
LEFT, RIGHT, UP, DOWN = range(4)
OPPOSITE = (RIGHT, LEFT, DOWN, UP)
# These stand in place of a neighbour: the surface ends, or it may go on behind a nearer one.
OPEN = -1
HIDDEN = -2


def surface_neighbours(azimuth: Array, elevation: Array, range_m: Array) -> Array:
    """(4, N): on each side of each point, the index of the next point of its surface, or OPEN or HIDDEN."""
    # The image has a margin, so that no probe leaves it.
    column = ((azimuth - azimuth.min()) / CELL_RAD[0]).astype(np.int32) + ALONG_CELLS
    row = ((elevation - elevation.min()) / CELL_RAD[1]).astype(np.int32) + ACROSS_CELLS
    width = int(column.max()) + ALONG_CELLS + 1
    height = int(row.max()) + ACROSS_CELLS + 1
    cell = row * width + column
    image = np.full(height * width, -1, np.int32)
    image[cell] = np.arange(len(cell))

    neighbours = np.full((4, len(cell)), HIDDEN, np.int32)
    for side, (offsets, angles_rad) in enumerate(_PROBES):
        if_empty = HIDDEN if side == UP else OPEN
        _find_neighbours(image, cell, range_m, offsets @ (1, width), angles_rad, if_empty, neighbours[side])
    at_the_border = (column < 2 * ALONG_CELLS) | (column >= width - 2 * ALONG_CELLS)
    neighbours[LEFT, at_the_border] = HIDDEN
    neighbours[RIGHT, at_the_border] = HIDDEN
    return neighbours


def warm_up() -> None:
    """Compiles the loop, so that no real frame waits for that."""
    surface_neighbours(*np.ones((3, 1), np.float32))


def _probes(side: int) -> tuple[Array, Array]:
    """The cells in which to look for a neighbour, as columns and rows, nearest first, and how far each counts."""
    along_ring = side in (LEFT, RIGHT)
    reach = ALONG_CELLS if along_ring else ACROSS_CELLS
    half_width = 1 if along_ring else 2
    ahead, aside = np.mgrid[1 : reach + 1, -half_width : half_width + 1].reshape(2, -1)
    ahead *= 1 if side in (LEFT, UP) else -1
    offsets = np.column_stack([ahead, aside] if along_ring else [aside, ahead])
    row_weight = 0.75 if along_ring else 1
    angles_rad = abs(offsets) @ (CELL_RAD * (1, row_weight))
    order = np.argsort(angles_rad, kind="stable")
    return offsets[order], angles_rad[order]


_PROBES = [_probes(side) for side in (LEFT, RIGHT, UP, DOWN)]


@njit(cache=True, nogil=True)
def _find_neighbours(
    image: Array, cell: Array, range_m: Array, probes: Array, angles_rad: Array, if_empty: int, neighbours: Array
) -> None:
    for i in range(len(cell)):
        if image[cell[i]] != i:
            continue
        found = if_empty
        max_angle_rad = np.inf
        same_surface_m = 0.25 + 0.02 * range_m[i]
        for k in range(len(probes)):
            if angles_rad[k] > max_angle_rad:
                break
            j = image[cell[i] + probes[k]]
            if j < 0:
                continue
            if abs(range_m[j] - range_m[i]) < same_surface_m:
                found = j
                break
            if max_angle_rad == np.inf:
                # Look on a little: the lasers do not share an origin, so what lies behind may show through.
                found = OPEN if range_m[j] - range_m[i] > 2 * same_surface_m else HIDDEN
                max_angle_rad = angles_rad[k] + SEE_THROUGH_RAD
        neighbours[i] = found
