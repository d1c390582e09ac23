"""The plane on which the wheels run. The ground as a whole will not do: a crowned road tilts that by 2 degrees."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground

HALF_WIDTH_M = 1.2
REACH_M = 16.0
# Each round fits the plane to the points within this distance of the last fit.
TOLERANCES_M = (0.25, 0.08, 0.04, 0.03)
MAX_POINTS = 1500
MIN_POINTS = 40
MIN_SPREAD_M = 0.4


def lane_plane(points: Array, ground: Ground) -> Array | None:
    """Its unit normal and the origin's height over it, from the base frame's points straight ahead and behind."""
    lane = points[(abs(points[:, 1]) < HALF_WIDTH_M) & (abs(points[:, 0]) < REACH_M), :3]
    lane = lane[:: len(lane) // MAX_POINTS + 1]
    height_m = ground.flatten(lane)[:, 2]
    design = np.column_stack([lane[:, :2], np.ones(len(lane))])
    for tolerance_m in TOLERANCES_M:
        inliers = abs(height_m) < tolerance_m
        if not _span_a_plane(lane[inliers]):
            return None
        fitted = design[inliers]
        coefficients = np.linalg.solve(fitted.T @ fitted, fitted.T @ lane[inliers, 2])
        height_m = lane[:, 2] - design @ coefficients
    slope_x, slope_y, z_m = coefficients
    plane = np.array([-slope_x, -slope_y, 1, -z_m])
    return np.asarray(plane / np.linalg.norm(plane[:3]))


def _span_a_plane(points: Array) -> bool:
    if len(points) < MIN_POINTS:
        return False
    narrowest_variance = np.linalg.eigvalsh(np.cov(points[:, :2].T))[0]
    return bool(narrowest_variance >= MIN_SPREAD_M**2)
