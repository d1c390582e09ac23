"""The fusion network's input: statistics of the points in each cell of a bird's-eye grid."""

import math

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

CELL_M = 0.25
LOWEST_M, HIGHEST_M = -1.0, 4.2
STANDING_M = 0.2
SLICES, SLICE_M = 12, 0.3
# The channels that follow the height slices. A pack's format version fixes their meaning.
OCCUPIED, COUNT, TOP, BOTTOM, RAY_X, RAY_Y, STANDING, MEAN_X, MEAN_Y, SLANT = range(SLICES, SLICES + 10)
EXTENTS = SLICES + 10  # four: how far standing points reach towards +x, -x, +y and -y
PAINT = EXTENTS + 4  # five: seen by a camera, and its score for each class
CHANNELS = 32  # one spare keeps the convolutions on their fast path


@njit(cache=True, nogil=True)
def fill_pillars(grid: Array, corner_x_m: float, corner_y_m: float, points: Array, paint: Array) -> None:
    """Fill a zeroed (X, Y, CHANNELS) grid from flattened points (N, 3) around the sensor and their paint (N, 5)."""
    filled = np.empty((len(points), 2), np.int32)
    count = 0
    for i in range(len(points)):
        x, y, z = (points[i, 0] - corner_x_m) / CELL_M, (points[i, 1] - corner_y_m) / CELL_M, points[i, 2]
        if not (0 <= x < grid.shape[0] and 0 <= y < grid.shape[1] and LOWEST_M < z < HIGHEST_M):
            continue
        cell = grid[int(x), int(y)]
        if cell[OCCUPIED] == 0:
            filled[count, 0], filled[count, 1] = int(x), int(y)
            count += 1
            distance = math.hypot(points[i, 0], points[i, 1]) + 1e-3
            cell[OCCUPIED], cell[RAY_X], cell[RAY_Y] = 1, points[i, 0] / distance, points[i, 1] / distance
            cell[TOP] = cell[BOTTOM] = z / 2
        cell[COUNT] += 1
        cell[TOP], cell[BOTTOM] = max(cell[TOP], z / 2), min(cell[BOTTOM], z / 2)
        level = min(max(z / SLICE_M, 0.0), SLICES - 1.001)
        below = int(level)
        cell[below], cell[below + 1] = max(cell[below], below + 1 - level), max(cell[below + 1], level - below)
        cell[PAINT] = max(cell[PAINT], paint[i, 0])
        if z > STANDING_M:
            dx, dy = x % 1, y % 1
            cell[STANDING] += 1
            cell[MEAN_X] += 2 * dx - 1
            cell[MEAN_Y] += 2 * dy - 1
            cell[SLANT] += (2 * dx - 1) * (2 * dy - 1)
            for k, reach in enumerate((dx, 1 - dx, dy, 1 - dy)):
                cell[EXTENTS + k] = max(cell[EXTENTS + k], reach)
            for k in range(1, paint.shape[1]):
                cell[PAINT + k] += paint[i, k]
    for i in range(count):
        cell = grid[filled[i, 0], filled[i, 1]]
        cell[COUNT] = math.log(min(cell[COUNT], 100.0)) / 3
        if cell[STANDING] > 0:
            for k in range(MEAN_X, SLANT + 1):
                cell[k] /= cell[STANDING]
            for k in range(1, paint.shape[1]):
                cell[PAINT + k] *= 2 / cell[STANDING]
            cell[SLANT] = 3 * (cell[SLANT] - cell[MEAN_X] * cell[MEAN_Y])
            cell[STANDING] = 1
