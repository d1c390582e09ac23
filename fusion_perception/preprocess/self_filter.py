"""The vehicle's own body: the rig file's outline, or else what keeps its place in the lane while the vehicle drives."""

from __future__ import annotations

import numpy as np

from fusion_perception.config.rig import Body
from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array

CELL_M = 0.25
HALF_CELLS = 48
# Nothing that stands can be so near the line that the vehicle drives, and no traffic keeps so near it.
HALF_WIDTH_M = 1.2
REACH_M = 3.5
ABOVE_GROUND_M = 0.35
ABOVE_LIDAR_M = 0.5
STRIDE_M = 0.5
SLOWEST_MPS = 2.0
# ten sightings in a row make a cell the body's
MEMORY = 0.85
SURE = 0.8


class SelfFilter:
    def __init__(self, outline: Body | None) -> None:
        self.cells = np.zeros((2 * HALF_CELLS, 2 * HALF_CELLS), np.bool_)  # by x and y
        self._outline = outline
        self._belief = np.zeros(self.cells.shape)
        self._at_m: Array | None = None

    def bounds(self, ground_z_m: float | None, lidars: Array) -> Array:
        """The outline's least and most x and y and its top, then the least and most z that the cells hold."""
        body = self._outline
        floor_m = np.inf if ground_z_m is None else ground_z_m + ABOVE_GROUND_M
        box = (*body.x_m, *body.y_m, (ground_z_m or 0) + body.height_m) if body else (0, 0, 0, 0, 0)
        return np.array([*box, floor_m, lidars[:, 2].max(initial=-np.inf) + ABOVE_LIDAR_M], np.float32)

    def learn(self, seen: Array, ego: Ego, lidars: Array) -> None:
        if self._outline or ego.twist is None or not len(lidars) or (speed := np.hypot(*ego.twist[:2])) < SLOWEST_MPS:
            return
        at_m = ego.odom_from_base.translation_m
        if self._at_m is not None and np.linalg.norm(at_m - self._at_m) < STRIDE_M:
            return
        self._at_m = at_m
        ahead = ego.twist[:2] / speed
        xy = (np.argwhere(seen) - HALF_CELLS + 0.5) * CELL_M
        along = xy @ ahead
        mounts = lidars[:, :2] @ ahead
        near = (along > mounts.min() - REACH_M) & (along < mounts.max() + REACH_M)
        self._belief *= MEMORY
        self._belief[seen] += (1 - MEMORY) * (near & (abs(xy @ (-ahead[1], ahead[0])) < HALF_WIDTH_M))
        self.cells = self._belief > SURE
