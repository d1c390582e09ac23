"""The points of a frame that a vehicle could hit: not the ground, not overhead, and not in the air."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground
from fusion_perception.obstacles.ground_segmentation import standing_points
from fusion_perception.obstacles.headroom import leave_out_overhead
from fusion_perception.obstacles.polar_grid import lowest_beams, polar_cloud
from fusion_perception.obstacles.solidity import in_the_air

MIN_WEATHER_SHARE = 0.006  # so many returns in the air can hide the road's shape. Leaves behind a kerb do not count.


@dataclass(frozen=True, eq=False)
class SolidPoints:
    points: Array  # (N, 3) float32, in the frame's axes
    height_m: Array  # (N,) above the ground
    drivable: Array  # (N,) whether each is reached without crossing a kerb
    beams_m: Array  # (RAYS, BINS) the height of the lowest beam over each bin of the polar grid
    first_bins: Array  # (RAYS,) where each ray has its first return, or 0
    weather: Array  # (M, 3) the returns in the air. There are none where so few are stray returns.


def solid_points(frame: CalibratedFrame, ground: Ground, body_height_m: float | None) -> SolidPoints:
    lidars = frame.lidars_m
    cloud = polar_cloud(frame.points, ground, float(ground.flatten(lidars)[:, 2].max()))
    leave_out_overhead(cloud, frame.points[:, 2], float(lidars[:, 2].max()), body_height_m)

    lowest_m, highest_m = cloud.extents_m()
    beams_m = lowest_beams(lowest_m, cloud.lidar_height_m)
    standing, drivable = standing_points(cloud, lowest_m, highest_m)
    airborne = in_the_air(cloud, standing, beams_m)
    weather = standing[airborne]
    slices = cloud.slices[weather]
    cloud.slices[weather] = -1
    lowest_m, highest_m = cloud.extents_m()
    drops = np.zeros((0, 3), np.float32)
    if np.count_nonzero(airborne & drivable) >= MIN_WEATHER_SHARE * len(frame.points):
        drops = frame.points[weather, :3]
        standing, drivable = standing_points(cloud, lowest_m, highest_m)
        cloud.slices[weather] = slices  # they still tell how dense the weather is
        airborne = in_the_air(cloud, np.concatenate([standing, weather]), beams_m)[: len(standing)]

    points, height_m = _gathered(np.ascontiguousarray(frame.points), cloud.height_m, standing[~airborne])
    first_bins = (lowest_m < np.inf).argmax(axis=1)
    return SolidPoints(points, height_m, drivable[~airborne], beams_m, first_bins, drops)


@njit(cache=True, nogil=True)
def _gathered(points: Array, height: Array, which: Array) -> tuple[Array, Array]:
    xyz = np.empty((len(which), 3), np.float32)
    chosen_height = np.empty(len(which), np.float32)
    for k, i in enumerate(which):
        for axis in range(3):
            xyz[k, axis] = points[i, axis]
        chosen_height[k] = height[i]
    return xyz, chosen_height
