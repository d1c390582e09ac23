"""Things that stand on the land or move over it, and the vehicle that drives among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.sample import Labels
from fusion_perception.simulator.land import Land
from fusion_perception.simulator.rays import Model, RayScene

LABELLED_M = 100.0
INSTANT_S = 1e-4


@dataclass(frozen=True, eq=False)
class Thing:
    """Its place, yaw and speed are in the road's terms, so it follows the bends."""

    model: Model
    x_m: float = 0.0
    offset_m: float = 0.0
    yaw: float = 0.0
    speed_mps: float = 0.0
    stretch: tuple[float, float, float] = (1, 1, 1)


class World:
    """The vehicle starts at x = 0 and keeps to offset 0."""

    def __init__(self, things: Sequence[Thing], land: Land, speed_mps: float) -> None:
        self.land = land
        self.stage = RayScene([thing.model for thing in things], land)
        self._speed_mps = speed_mps
        rows = np.array([(t.x_m, t.offset_m, t.yaw, t.speed_mps, *t.stretch) for t in things], float)
        self._start = rows[:, :2]
        self._yaw = rows[:, 2]
        self._stretch = rows[:, 4:]
        self._pace = rows[:, 3:4] * np.column_stack([np.cos(self._yaw), np.sin(self._yaw)])
        self._size = np.array([thing.model.size for thing in things]) * self._stretch
        self._kinds = np.array([thing.model.label for thing in things])

    def odom_from_base(self, time_s: float, base: str = "base_link") -> Transform:
        pose = self._standing(np.array([[self._speed_mps * time_s, 0]]), np.zeros(1), np.array([[3.0, 1.6]]))[0]
        ahead = pose[:, 0] / np.linalg.norm(pose[:, 0])
        up = np.cross(pose[:, 0], pose[:, 1])
        up /= np.linalg.norm(up)
        return Transform.from_parts("odom", base, np.column_stack([ahead, np.cross(up, ahead), up]), pose[:, 3])

    def poses(self, time_s: float) -> Array:
        """(N, 3, 4), from each thing's model to odom."""
        poses = self._standing(self._start + self._pace * time_s, self._yaw, self._size[:, :2].clip(1.5))
        poses[:, :, :3] *= self._stretch[:, None]
        return poses

    def velocities(self, time_s: float) -> Array:
        """(N, 3) in odom."""
        return np.asarray((self.poses(time_s + INSTANT_S) - self.poses(time_s - INSTANT_S))[:, :, 3] / (2 * INSTANT_S))

    def labels(self, time_s: float, base: str = "base_link") -> Labels:
        """The road users around the vehicle, seen or not, in its base frame."""
        poses = self.poses(time_s)
        base_from_odom = self.odom_from_base(time_s, base).inverse()
        centre = poses[:, :, 3] + self._size * (0, 0, 0.5)
        ids = np.flatnonzero((self._kinds != "") & (np.hypot(*base_from_odom.apply(centre)[:, :2].T) < LABELLED_M))
        rows = np.column_stack([centre, self._size, np.arctan2(poses[:, 1, 0], poses[:, 0, 0])])[ids]
        kinds = self._kinds[ids].tolist()
        boxes = Boxes.of(rows, [STANDARD.label(kind) for kind in kinds])
        return Labels.of(boxes, kinds, ids=ids, velocity=self.velocities(time_s)[ids, :2]).moved(base_from_odom)

    def _standing(self, places: Array, yaw: Array, spans_m: Array) -> Array:
        """Poses that are sheared to the slope under them, so that walls stay upright and wheels on the ground."""
        x = places[:, 0]
        xy = np.column_stack([x, places[:, 1] + self.land.middle_m(x)])
        yaw = yaw + self.land.heading(x)
        poses = np.zeros((len(x), 3, 4))
        cos = np.cos(yaw)
        sin = np.sin(yaw)
        poses[:, :2, 0] = np.column_stack([cos, sin])
        poses[:, :2, 1] = np.column_stack([-sin, cos])
        poses[:, :2, 3] = xy
        poses[:, 2, 2] = 1
        for axis in (0, 1):
            half = poses[:, :2, axis] * spans_m[:, axis, None] / 2
            ahead = self.land.heights_m(xy + half)
            behind = self.land.heights_m(xy - half)
            poses[:, 2, axis] = (ahead - behind) / spans_m[:, axis]
            poses[:, 2, 3] += (ahead + behind) / 4
        return poses
