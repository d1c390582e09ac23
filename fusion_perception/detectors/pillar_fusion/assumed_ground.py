"""The ground for a frame that has no LiDAR to show it."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.pillar_fusion.monocular import GUESSED, MOUNTED, GroundSigma
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import HALF_CELLS, Ground, level_over

LOWEST_MOUNT_M = 0.4  # sensors this far above the base frame's origin mean that it lies near the ground
CAMERA_HEIGHT_M = 1.6
RADAR_HEIGHT_M = 0.6
RETURN_HEIGHT_M = 0.9
MIN_RETURNS = 50


def assume_ground(origin_m: Array, cameras: Array, radars: Array, returns: Array) -> tuple[Ground, GroundSigma]:
    """All positions are in the frame "cloud", which is the base frame moved to `origin_m`."""
    plane = np.array([0, 0, -origin_m[2]])
    sigma = MOUNTED
    if np.vstack([cameras, radars])[:, 2].max() + origin_m[2] < LOWEST_MOUNT_M:
        below_m = cameras[:, 2].mean() - CAMERA_HEIGHT_M if len(cameras) else radars[:, 2].mean() - RADAR_HEIGHT_M
        plane = np.array([0, 0, below_m])
        sigma = GUESSED
        if len(returns) >= MIN_RETURNS:  # most come from about a bonnet's height, which shows the frame's tilt
            xy = returns[:, :2].astype(np.float64)
            above = returns[:, 2] - below_m - RETURN_HEIGHT_M
            for _ in range(8):
                weight = 1 / (1 + (above - xy @ plane[:2]) ** 2)
                plane[:2] = np.linalg.solve((xy.T * weight) @ xy + 1e3 * np.eye(2), (xy.T * weight) @ above)
    return Ground(level_over(plane, "cloud"), np.zeros((2 * HALF_CELLS, 2 * HALF_CELLS), np.float32)), sigma
