"""The point cloud in bins along rays from the LiDARs, and what the beams show of the space that they cross."""

from __future__ import annotations

from dataclasses import dataclass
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
SLICES = 4  # of a bin, for the checks that need a finer range
DEEPEST_M = -0.5  # lower returns are reflections


@dataclass(frozen=True, eq=False)
class PolarCloud:
    slices: Array  # (N,) each point's slice, counted by ray and then by range, or -1 where it is left out
    height_m: Array  # (N,) above the ground's surface
    surface_m: Array  # (RAYS, BINS) that surface's z in the level frame
    lidar_height_m: float

    def extents_m(self) -> tuple[Array, Array]:
        """(RAYS, BINS) the heights of each bin's lowest and highest return. Where it has none they are infinite."""
        return _extents(self.slices, self.height_m)


def polar_cloud(points: Array, ground: Ground, lidar_height_m: float) -> PolarCloud:
    surface_m = cv2.remap(ground.surface_m, *_surface_cells(), cv2.INTER_LINEAR)
    slices, height_m = _polar(np.ascontiguousarray(points), ground.level_from_cloud.matrix.astype(np.float32))
    _above_surface(slices, height_m, surface_m.ravel())
    return PolarCloud(slices, height_m, surface_m, lidar_height_m)


@cache
def ray_directions() -> Array:
    return np.array([ray_direction(ray) for ray in range(RAYS)])


@njit(cache=True, nogil=True)
def ray_direction(ray: int) -> complex:
    """A unit vector in the level frame. The rays lie closer together near the axes."""
    quarter = (ray + 0.5) * 4 / RAYS
    side = quarter - 1 if quarter < 2 else 3 - quarter
    direction = complex(1 - abs(side) if quarter < 2 else abs(side) - 1, side)
    return direction / abs(direction)


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def ray_of(x: np.float32, y: np.float32) -> np.int32:
    """This rises with the azimuth, at a fraction of an arctangent's cost."""
    side = y / (abs(x) + abs(y) + np.float32(1e-3)) * np.float32(RAYS / 4)
    turn = np.float32(RAYS / 4) + side if x > 0 else np.float32(3 * RAYS / 4) - side
    return np.int32(turn if turn < RAYS else np.float32(0))


@njit(cache=True, nogil=True, inline="always")
def bin_of(slice_: np.int32) -> np.uint32:
    """Counted by ray and then by range. Unsigned, since the checks for a negative index cost more than the rest."""
    return np.uint32(slice_) // np.uint32(SLICES)


@njit(cache=True, nogil=True, error_model="numpy")
def lowest_beams(lowest_m: Array, lidar_height_m: float) -> Array:
    """(RAYS, BINS) the height at which the lowest beam crosses each bin or ends in it. Infinity where none does."""
    beams_m = np.empty((RAYS, BINS), np.float32)
    for ray in range(RAYS):
        slope = np.inf
        for here in range(BINS - 1, -1, -1):
            if lowest_m[ray, here] < np.inf:
                slope = min(slope, (lowest_m[ray, here] - lidar_height_m) / (here + 0.5))
            beams_m[ray, here] = lidar_height_m + slope * (here + 0.5)
    return beams_m


@cache
def _surface_cells() -> tuple[Array, Array]:
    """Where each bin of each ray lies on the ground's surface: column and row."""
    at = np.outer(ray_directions(), (np.arange(BINS) + 0.5) * BIN_M / CELL_M) + (HALF_CELLS - 0.5) * (1 + 1j)
    return at.imag.astype(np.float32), at.real.astype(np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _polar(points: Array, level_from_base: Array) -> tuple[Array, Array]:
    """Each point's slice, and its z in the level frame. Without branches and in float32, so that it vectorises."""
    slices = np.empty(len(points), np.int32)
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
        step = np.int32(np.sqrt(x * x + y * y) * np.float32(SLICES / BIN_M))
        slices[i] = ray_of(x, y) * (BINS * SLICES) + step if SLICES <= step < BINS * SLICES else -1
    return slices, height


@njit(cache=True, nogil=True)
def _above_surface(slices: Array, height: Array, surface: Array) -> None:
    for i in range(len(slices)):
        if slices[i] >= 0:
            height[i] -= surface[bin_of(slices[i])]
            if not height[i] > DEEPEST_M:
                slices[i] = -1


@njit(cache=True, nogil=True)
def _extents(slices: Array, height: Array) -> tuple[Array, Array]:
    lowest = np.full(RAYS * BINS, np.inf, np.float32)
    highest = np.full(RAYS * BINS, -np.inf, np.float32)
    for i in range(len(slices)):
        if slices[i] >= 0:
            here = bin_of(slices[i])
            lowest[here] = min(lowest[here], height[i])
            highest[here] = max(highest[here], height[i])
    return lowest.reshape(RAYS, BINS), highest.reshape(RAYS, BINS)
