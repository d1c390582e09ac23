"""The fusion network's input: statistics of the points in each cell of a BEV grid."""

import math

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

CELL_M = 0.25
LOWEST_M = -1.0
HIGHEST_M = 4.2
STANDING_M = 0.2
SLICES = 12
SLICE_M = 0.3
# A pillar counts no more than these.
MAX_POINTS = 100.0
MAX_RETURNS = 20.0
# The channels that follow the height slices. A pack's format version fixes their meaning.
OCCUPIED, COUNT, TOP, BOTTOM, RAY_X, RAY_Y, STANDING, MEAN_X, MEAN_Y, SLANT = range(SLICES, SLICES + 10)
EXTENTS = SLICES + 10  # four: how far standing points reach towards +x, -x, +y and -y
PAINT = EXTENTS + 4  # five: seen by a camera, and its score for each class
SKIPPED = PAINT + 5  # in a whole grid: 1 on the first pillar of each cell that a sparse network leaves out
RADAR_COUNT, RADAR_TOP, RADAR_BOTTOM, RADAR_PAINT = range(SKIPPED + 1, SKIPPED + 5)  # the last has five, like PAINT
CHANNELS = RADAR_PAINT + 5


@njit(cache=True, nogil=True)
def make_pillars(points: Array, paint: Array, side: int, returns: int = 0) -> tuple[Array, Array]:
    """From flattened points (N, 3) around the sensor and their paint (N, 5), on a square grid centred on it.

    The last `returns` of them come from radars. Gives a row of channels for each occupied pillar, and the grid of
    their row numbers. Row 0 is the empty pillar.
    """
    rows = np.zeros((side, side), np.int32)
    owners = np.zeros(len(points), np.int32)
    count = 1
    for i in range(len(points)):
        x = points[i, 0] / CELL_M + side / 2
        y = points[i, 1] / CELL_M + side / 2
        if 0 <= x < side and 0 <= y < side and LOWEST_M < points[i, 2] < HIGHEST_M:
            if rows[int(x), int(y)] == 0:
                rows[int(x), int(y)] = count
                count = count + 1
            owners[i] = rows[int(x), int(y)]
    pillars = np.zeros((count, CHANNELS), np.float32)
    for i, j in enumerate(owners):
        if j == 0:
            continue
        x = points[i, 0] / CELL_M + side / 2
        y = points[i, 1] / CELL_M + side / 2
        z = points[i, 2]
        if pillars[j, RAY_X] == 0:
            ray_x = int(x) + 0.5 - side / 2
            ray_y = int(y) + 0.5 - side / 2
            distance = math.sqrt(ray_x**2 + ray_y**2)
            pillars[j, RAY_X] = ray_x / distance
            pillars[j, RAY_Y] = ray_y / distance
        if i >= len(points) - returns:
            _add_return(pillars[j], z, paint[i])
            continue
        if pillars[j, OCCUPIED] == 0:
            pillars[j, OCCUPIED] = 1
            pillars[j, TOP] = z / 2
            pillars[j, BOTTOM] = z / 2
        pillars[j, COUNT] += 1
        pillars[j, TOP], pillars[j, BOTTOM] = max(pillars[j, TOP], z / 2), min(pillars[j, BOTTOM], z / 2)
        level = min(max(z / SLICE_M, 0.0), SLICES - 1.001)
        below = int(level)
        pillars[j, below] = max(pillars[j, below], below + 1 - level)
        pillars[j, below + 1] = max(pillars[j, below + 1], level - below)
        pillars[j, PAINT] = max(pillars[j, PAINT], paint[i, 0])
        if z > STANDING_M:
            dx, dy = x - int(x), y - int(y)
            pillars[j, STANDING] += 1
            pillars[j, MEAN_X] += 2 * dx - 1
            pillars[j, MEAN_Y] += 2 * dy - 1
            pillars[j, SLANT] += (2 * dx - 1) * (2 * dy - 1)
            for k, reach in enumerate((dx, 1 - dx, dy, 1 - dy)):
                pillars[j, EXTENTS + k] = max(pillars[j, EXTENTS + k], reach)
            for k in range(1, paint.shape[1]):
                pillars[j, PAINT + k] += paint[i, k]
    for pillar in pillars[1:]:
        pillar[COUNT] = math.log(min(max(pillar[COUNT], 1.0), MAX_POINTS)) / 3
        if pillar[RADAR_COUNT] > 0:
            pillar[RADAR_COUNT] = 1 + math.log(min(pillar[RADAR_COUNT], MAX_RETURNS)) / 2
        if pillar[STANDING] > 0:
            for k in range(MEAN_X, SLANT + 1):
                pillar[k] /= pillar[STANDING]
            for k in range(1, paint.shape[1]):
                pillar[PAINT + k] *= 2 / pillar[STANDING]
            pillar[SLANT] = 3 * (pillar[SLANT] - pillar[MEAN_X] * pillar[MEAN_Y])
            pillar[STANDING] = 1
    return pillars, rows


@njit(cache=True, nogil=True)
def _add_return(pillar: Array, z: float, paint: Array) -> None:
    """Where it lies, and no more: radars agree on neither strength nor the meaning of Doppler."""
    if pillar[RADAR_COUNT] == 0:
        pillar[RADAR_TOP] = pillar[RADAR_BOTTOM] = z / 2
    pillar[RADAR_COUNT] += 1
    pillar[RADAR_TOP], pillar[RADAR_BOTTOM] = max(pillar[RADAR_TOP], z / 2), min(pillar[RADAR_BOTTOM], z / 2)
    for k in range(len(paint)):
        pillar[RADAR_PAINT + k] = max(pillar[RADAR_PAINT + k], paint[k] * (2 if k else 1))
