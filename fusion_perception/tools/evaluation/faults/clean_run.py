"""What a fault needs to know of each sensor, gathered from the clean run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from fusion_perception.config.rig import SensorEntry
from fusion_perception.frames import CalibratedFrame, CameraImage, Detections
from fusion_perception.geometry.arrays import Array

DEPTH_COLUMNS = 96
DEFAULT_DEPTH_M = 30.0  # of an image into which no point falls


@dataclass(eq=False)
class CleanSensor:
    entry: SensorEntry
    base_from_sensor: Array = field(default_factory=lambda: np.eye(3))  # a LiDAR's rotation
    depths_m: dict[int, Array] = field(default_factory=dict)  # a camera's, coarse, by stamp

    def depth_m(self, *times_ns: int) -> Array:
        """Nearest to any of the times, since a message's own stamp may be by another clock."""
        nearest = min(self.depths_m, key=lambda at: min(abs(at - time) for time in times_ns), default=None)
        return np.full((1, 1), DEFAULT_DEPTH_M, np.float32) if nearest is None else self.depths_m[nearest]


@dataclass(frozen=True, eq=False)
class FaultContext:
    """What surrounds the message that is being spoilt."""

    sensor: CleanSensor
    arrival_ns: int
    first: Any  # the sensor's first message
    earlier: Any  # the one that a late sensor would send now
    rng: np.random.Generator


class CleanRun:
    def __init__(self, sensors: Mapping[str, SensorEntry]) -> None:
        self.sensors = {name: CleanSensor(entry) for name, entry in sensors.items()}

    def add(self, detected: Detections) -> None:
        frame = detected.frame
        for pose in frame.sensor_poses:
            if pose.sensor in self.sensors:
                self.sensors[pose.sensor].base_from_sensor = pose.base_from_sensor.rotation
        for camera in frame.cameras:
            if camera.sensor in self.sensors and (depth := _depth_m(frame, camera)) is not None:
                self.sensors[camera.sensor].depths_m[camera.stamp_ns] = depth


def _depth_m(frame: CalibratedFrame, camera: CameraImage) -> Array | None:
    """A cell with no point takes the depth of the nearest that has one."""
    rows = max(round(DEPTH_COLUMNS * camera.intrinsics.height / camera.intrinsics.width), 1)
    intrinsics = camera.intrinsics.resized(DEPTH_COLUMNS, rows)
    points = camera.camera_from_base.apply(frame.points[:, :3])
    pixels = intrinsics.project(points) + 0.5
    if not (seen := intrinsics.sees(pixels)).any():
        return None
    depth = np.full((intrinsics.height, intrinsics.width), np.inf, np.float32)
    u, v = pixels[seen].astype(int).T
    np.minimum.at(depth, (v, u), np.linalg.norm(points[seen], axis=1))
    nearest = distance_transform_edt(np.isinf(depth), return_distances=False, return_indices=True)
    return np.asarray(cv2.medianBlur(depth[tuple(nearest)], 3))
