"""Which points the vehicle passes under."""

from __future__ import annotations

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.obstacles.polar_grid import BINS, RAYS, SLICES, PolarCloud

# With no `body`: a LiDAR this high is on the roof. A lower one may be on a bumper, with a car's height above it.
ROOF_LIDAR_M = 1.6
ABOVE_LIDAR_M = 0.12
CAR_HEIGHT_M = 2.0
GROUND_ERROR_M = 0.2
# A ceiling: most of the returns above the LiDAR lie in one thin layer, in most directions.
LAYER_M = 0.08
MIN_CEILING_SHARE = 0.5
MIN_CEILING_RAYS = RAYS // 2


def leave_out_overhead(cloud: PolarCloud, z_m: Array, lidar_z_m: float, body_height_m: float | None) -> None:
    """The points' z and the highest LiDAR's are in the vehicle's axes."""
    if body_height_m is not None:
        height_m = body_height_m
        clear_m = np.inf
    elif cloud.lidar_height_m >= ROOF_LIDAR_M:
        height_m = cloud.lidar_height_m + ABOVE_LIDAR_M
        clear_m = ABOVE_LIDAR_M
    else:
        height_m = CAR_HEIGHT_M
        clear_m = _ceiling_m(cloud, z_m - np.float32(lidar_z_m)) - LAYER_M
    # The ground under a ceiling is known less well than the LiDAR's own height is.
    unsure_m = cloud.lidar_height_m - GROUND_ERROR_M
    _leave_out(cloud.slices, cloud.height_m, z_m, height_m, unsure_m, lidar_z_m + clear_m)


@njit(cache=True, nogil=True)
def _leave_out(slices: Array, height: Array, z: Array, max_height: float, unsure_height: float, max_z: float) -> None:
    for i in range(len(slices)):
        if height[i] > max_height or (height[i] > unsure_height and z[i] > max_z):
            slices[i] = -1


def _ceiling_m(cloud: PolarCloud, above_lidar_m: Array) -> float:
    """How far over the LiDAR the ceiling is, or infinity. The vehicle is under it, so it fits."""
    above = (above_lidar_m > LAYER_M) & (cloud.slices >= 0)
    if above.sum() < MIN_CEILING_RAYS:
        return np.inf
    heights_m = above_lidar_m[above]
    middle_m = float(np.median(heights_m))
    in_layer = abs(heights_m - middle_m) < LAYER_M / 2
    rays = np.count_nonzero(np.bincount(cloud.slices[above][in_layer] // (BINS * SLICES)))
    return middle_m if in_layer.mean() > MIN_CEILING_SHARE and rays >= MIN_CEILING_RAYS else np.inf
