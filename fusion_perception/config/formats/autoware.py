"""Autoware's sensors_calibration.yaml and sensor_kit_calibration.yaml: poses by parent and child."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.config.formats.file_calibration import FileCalibration, link
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform

_KEYS = ("x", "y", "z", "roll", "pitch", "yaw")


def is_sensor_kit(values: dict[Any, Any]) -> bool:
    poses = (pose for children in values.values() if isinstance(children, dict) for pose in children.values())
    return any(isinstance(pose, dict) and len(pose.keys() & set(_KEYS)) > 3 for pose in poses)


def read_sensor_kit(values: dict[Any, Any]) -> FileCalibration:
    links = []
    implied = []
    for parent, children in values.items():
        for child, pose in children.items():
            if missing := [key for key in _KEYS if key not in pose]:
                raise ValueError(f"{parent} -> {child} lacks {', '.join(missing)}")
            x, y, z, roll, pitch, yaw = (pose[key] for key in _KEYS)
            links.append(link(parent, child, (x, y, z), (roll, pitch, yaw)))
            # The kit's xacro adds the frames that the data is in. A LiDAR's lies a few centimetres above its base.
            if child.endswith("camera_link"):
                optical = child.replace("camera_link", "camera_optical_link")
                implied.append(Transform.from_parts(child, optical, BODY_FROM_OPTICAL, (0, 0, 0)))
            elif child.endswith("_base_link"):
                implied.append(Transform(child, child.removesuffix("_base_link"), np.eye(4)))
    return FileCalibration(tuple(links), tuple(implied))
