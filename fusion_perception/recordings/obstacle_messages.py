"""The planner topics `obstacle_points`, `scan` and `occupancy`, built without ROS and in the frame's axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.frames import Occupancy
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.messages import cloud, new, pose

SCAN_BEAMS = 720
MAX_SCAN_RANGE_M = 50.0
_SCAN_STEP_RAD = 2 * np.pi / SCAN_BEAMS


def obstacle_points(head: Any, points: Array) -> Any:
    return cloud(head, points, "xyz")


def scan(head: Any, points: Array, returns: Array) -> Any:
    """The nearest obstacle point at each bearing from the frame's origin.

    As in REP 117, infinity is "looked and saw nothing". NaN is a bearing at which `returns`, the whole cloud, has none.
    """
    ranges = np.full(SCAN_BEAMS, np.inf, np.float32)
    np.minimum.at(ranges, _beams(points), np.hypot(points[:, 0], points[:, 1]))
    ranges[ranges > MAX_SCAN_RANGE_M] = np.inf
    looked = np.bincount(_beams(returns), minlength=SCAN_BEAMS) > 0
    ranges[np.isinf(ranges) & ~looked] = np.nan
    angles = -np.pi, np.pi - _SCAN_STEP_RAD, _SCAN_STEP_RAD
    times = 0.0, 0.0  # the points are deskewed, so all beams hold at the stamp
    return new("sensor_msgs/LaserScan", head, *angles, *times, 0.0, MAX_SCAN_RANGE_M, ranges, ranges[:0])


def occupancy(head: Any, grid: Occupancy) -> Any:
    """Along the frame's own axes, since Nav2 ignores the orientation of a grid's origin."""
    side = len(grid.states)
    x, y, z = grid.base_from_level.translation_m - np.array([1, 1, 0]) * side * grid.cell_m / 2
    base_from_cell = np.array([[1, 0, 0.5], [0, 1, 0.5]]) * grid.cell_m
    base_from_cell[:, 2] += x, y
    states = grid.resampled(base_from_cell, side)
    info = new("nav_msgs/MapMetaData", head.stamp, grid.cell_m, side, side, pose(x, y, z, 0))
    return new("nav_msgs/OccupancyGrid", head, info, states.ravel())


def _beams(points: Array) -> Array:
    steps = np.rint((np.arctan2(points[:, 1], points[:, 0]) + np.pi) / _SCAN_STEP_RAD)
    return np.asarray(steps.astype(np.intp) % SCAN_BEAMS)
