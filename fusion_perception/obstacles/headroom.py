"""Which points the vehicle passes under."""

from __future__ import annotations

import numpy as np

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


def overhead(cloud: PolarCloud, above_lidar_m: Array, body_height_m: float | None) -> Array:
    """`above_lidar_m` is each point's z over the highest LiDAR, in the vehicle's axes."""
    if body_height_m is not None:
        return np.asarray(cloud.height_m > body_height_m)
    if cloud.lidar_height_m >= ROOF_LIDAR_M:
        height_m = cloud.lidar_height_m + ABOVE_LIDAR_M
        clear_m = ABOVE_LIDAR_M
    else:
        height_m = CAR_HEIGHT_M
        clear_m = _ceiling_m(cloud, above_lidar_m) - LAYER_M
    # The ground under a ceiling is known less well than the LiDAR's own height is.
    passes = (above_lidar_m > clear_m) & (cloud.height_m > cloud.lidar_height_m - GROUND_ERROR_M)
    return np.asarray(passes | (cloud.height_m > height_m))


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
