"""Which points stand on the ground, judged along rays from the LiDAR.

A slope rises slowly, and a kerb rises a little and stays up. An obstacle rises steeply and far, or drops again behind.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import CELL_M, HALF_CELLS, Ground

RANGE_M = 50.0
BIN_M = 0.25
RAYS = 384
BINS = int(RANGE_M / BIN_M)
DEEPEST_M = -0.5  # lower returns are reflections
# the ground rises by at most a high kerb, plus this slope
STEP_M = 0.3
STEEPEST = 0.15
DEPTH_BINS = 9  # of a low obstacle: a person who lies along the ray
# The least height of a low obstacle. It falls with range, where the beams pass ever further below an object's top.
NEAR_BUMP_M = 0.2
FAR_BUMP_M = 0.13
FAR_M = 30.0
UNEVENNESS = 0.004  # of the ground between two returns, by their distance
KERB_M = 0.08


def standing_points(points: Array, ground: Ground, clearance_m: float) -> tuple[Array, Array]:
    """Indices of the points that stand, and whether each is reached from the vehicle without crossing a kerb."""
    floor = cv2.remap(ground.surface_m, *_surface_cells(), cv2.INTER_LINEAR).ravel()
    cell, height = _polar(points, ground.level_from_cloud.matrix.astype(np.float32))
    return _standing(cell, height, floor, clearance_m)


@cache
def _surface_cells() -> tuple[Array, Array]:
    """Where each bin of each ray lies on the ground's surface: column and row."""
    quarter = (np.arange(RAYS) + 0.5) * 4 / RAYS
    side = np.where(quarter < 2, quarter - 1, 3 - quarter)
    ray = np.where(quarter < 2, 1, -1) * (1 - abs(side)) + 1j * side
    at = np.outer(ray / abs(ray), (np.arange(BINS) + 0.5) * BIN_M / CELL_M) + (HALF_CELLS - 0.5) * (1 + 1j)
    return at.imag.astype(np.float32), at.real.astype(np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _polar(points: Array, level_from_base: Array) -> tuple[Array, Array]:
    """Each point's bin, or -1, and its z in the level frame. Without branches and in float32, so that it vectorises."""
    cell = np.empty(len(points), np.int32)
    height = np.empty(len(points), np.float32)
    xx, xy, xz, x0 = level_from_base[0]
    yx, yy, yz, y0 = level_from_base[1]
    zx, zy, zz, z0 = level_from_base[2]
    flat = points.ravel()
    for i in range(len(points)):
        a = flat[5 * i]
        b = flat[5 * i + 1]
        c = flat[5 * i + 2]
        x = xx * a + xy * b + xz * c + x0
        y = yx * a + yy * b + yz * c + y0
        height[i] = zx * a + zy * b + zz * c + z0
        step = np.int32(np.sqrt(x * x + y * y) * np.float32(1 / BIN_M))
        # This rises with the azimuth, at a fraction of an arctangent's cost.
        side = y / (abs(x) + abs(y) + np.float32(1e-3)) * np.float32(RAYS / 4)
        turn = np.float32(RAYS / 4) + side if x > 0 else np.float32(3 * RAYS / 4) - side
        ray = np.int32(turn if turn < RAYS else np.float32(0))
        cell[i] = ray * BINS + step if 0 < step < BINS else -1
    return cell, height


@njit(cache=True, nogil=True)
def _standing(cell: Array, height: Array, floor: Array, clearance_m: float) -> tuple[Array, Array]:
    lowest = np.full(RAYS * BINS, np.inf, np.float32)
    for i in range(len(cell)):
        if cell[i] >= 0:
            height[i] -= floor[cell[i]]
            if DEEPEST_M < height[i] < clearance_m:
                lowest[cell[i]] = min(lowest[cell[i]], height[i])
            else:
                cell[i] = -1
    limit = np.empty(RAYS * BINS, np.float32)
    drivable = np.empty(RAYS * BINS, np.bool_)
    for start in range(0, RAYS * BINS, BINS):
        _walk(lowest[start : start + BINS], limit[start : start + BINS], drivable[start : start + BINS])
    standing = np.empty(len(cell), np.int64)
    count = 0
    for i in range(len(cell)):
        if cell[i] >= 0 and height[i] > limit[cell[i]]:
            standing[count] = i
            count += 1
    return standing[:count], drivable[cell[standing[:count]]]


@njit(cache=True, nogil=True)
def _walk(lowest: Array, limit: Array, drivable: Array) -> None:
    """Outwards along one ray: the height above which a point in each bin stands, and whether a kerb came before."""
    bins = np.empty(BINS, np.int64)
    z = np.empty(BINS, np.float32)
    count = 0
    for here in range(BINS):
        bins[count] = here
        z[count] = lowest[here]
        count += lowest[here] < np.inf
    ceiling, last, kerb_bin = 0.0, 0, BINS  # the vehicle stands at height 0
    for k in range(count):
        # The ground on either side: over an obstacle's depth and one return more, which lies past its shadow.
        here = bins[k]
        before = np.inf
        after = np.inf
        for j in range(k - 1, -1, -1):
            before = min(before, z[j] + UNEVENNESS * BIN_M * (here - bins[j]))
            if here - bins[j] > DEPTH_BINS:
                break
        else:
            before = min(before, 0.0)
        for j in range(k + 1, count):
            after = min(after, z[j] + UNEVENNESS * BIN_M * (bins[j] - here))
            if bins[j] - here > DEPTH_BINS:
                break
        ceiling = min(ceiling + STEEPEST * BIN_M * (here - last) * (k > 0), z[k])
        bump = NEAR_BUMP_M + (FAR_BUMP_M - NEAR_BUMP_M) * min(here * (BIN_M / FAR_M), 1.0)
        limit[here] = min(ceiling + STEP_M, max(before, after) + bump)
        drivable[here] = here <= kerb_bin + 2
        if min(z[k], after) - before > KERB_M:
            kerb_bin = min(kerb_bin, here)
        last = here
