"""The plane on which the wheels run. The ground as a whole will not do: a crowned road tilts that by 2 degrees."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground

HALF_WIDTH_M = 1.2
REACH_M = 16.0
TOLERANCES_M = (0.25, 0.08, 0.04, 0.03)
MIN_POINTS = 40
MIN_SPREAD_M = 0.4


def lane_plane(points: Array, ground: Ground) -> Array | None:
    """Its unit normal and the origin's height over it, from the base frame's points straight ahead and behind."""
    strip = points[(abs(points[:, 1]) < HALF_WIDTH_M) & (abs(points[:, 0]) < REACH_M), :3]
    strip = strip[:: len(strip) // 1500 + 1]
    above = ground.flatten(strip)[:, 2]
    design = np.column_stack([strip[:, :2], np.ones(len(strip))])
    for tolerance_m in TOLERANCES_M:
        on = design[inliers := abs(above) < tolerance_m]
        if len(on) < MIN_POINTS or np.linalg.eigvalsh(np.cov(on[:, :2].T))[0] < MIN_SPREAD_M**2:
            return None
        a, b, c = slope = np.linalg.solve(on.T @ on, on.T @ strip[inliers, 2])
        above = strip[:, 2] - design @ slope
    return np.asarray(np.array([-a, -b, 1, -c]) / np.hypot(np.hypot(a, b), 1))
