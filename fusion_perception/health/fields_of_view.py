"""The directions that cameras and radars cover, for a rig that has no LiDAR."""

from __future__ import annotations

import numpy as np

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array

AT_M = 20.0


class FieldsOfView:
    def __init__(self, sectors: int, grace_ns: int) -> None:
        angles = (np.arange(sectors) + 0.5) * 2 * np.pi / sectors - np.pi
        self._ring = AT_M * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(sectors)])
        self._grace_ns = grace_ns
        self._sensors: dict[str, tuple[Array, int]] = {}  # its sectors, and when it was last in a frame

    def lost(self, frame: CalibratedFrame) -> Array:
        """The sectors that a sensor once covered, and none does now."""
        none = np.zeros(len(self._ring), bool)
        views = [(camera.sensor, camera.intrinsics, camera.camera_from_base) for camera in frame.cameras]
        views += [(depth.name, depth.intrinsics, depth.camera_from_base) for depth in frame.depths]
        for name, intrinsics, camera_from_base in views:
            columns = intrinsics.project(camera_from_base.apply(self._ring))[:, 0]
            known = self._sensors.get(name)  # the first, since edges move with the vehicle's motion
            self._sensors[name] = (
                known[0] if known else (columns >= 0) & (columns < intrinsics.width),
                frame.stamp_ns,
            )
        for index, placed in enumerate(frame.sensor_poses):  # no message gives a radar's, so its returns tell
            x, y = (frame.radar[frame.radar[:, 4] == index, :2] - placed.base_from_sensor.translation_m[:2]).T
            sectors = self._sensors.get(placed.sensor, (none,))[0].copy()
            sectors[((np.arctan2(y, x) + np.pi) / (2 * np.pi) * len(none)).astype(int) % len(none)] = True
            self._sensors[placed.sensor] = sectors, frame.stamp_ns
        now = [sectors for sectors, at_ns in self._sensors.values() if 0 <= frame.stamp_ns - at_ns <= self._grace_ns]
        return np.asarray(
            np.any([none, *(sectors for sectors, _ in self._sensors.values())], axis=0) & ~np.any([none, *now], axis=0)
        )
