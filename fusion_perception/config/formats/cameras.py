"""Kalibr's camera chains, and the camera_info YAML of ROS's camera_calibration."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.config.formats.file_calibration import (
    FROM_FIRST_CAMERA,
    FROM_IMU,
    FileCalibration,
    FileCamera,
    camera_info,
    numbers,
    rigid,
)
from fusion_perception.geometry.camera_model import COEFFICIENTS, model_named
from fusion_perception.geometry.transform import Transform


def is_kalibr(values: dict[Any, Any]) -> bool:
    return bool(_kalibr_cameras(values))


def _kalibr_cameras(values: dict[Any, Any]) -> list[str]:
    names = [key for key in values if re.fullmatch(r"cam\d+", str(key))]
    return sorted(names, key=lambda name: int(name.removeprefix("cam")))


def read_kalibr(values: dict[Any, Any], path: Path) -> FileCalibration:
    cameras: list[FileCamera] = []
    for name in _kalibr_cameras(values):
        entry = values[name]
        if entry.get("camera_model", "pinhole").lower() != "pinhole":
            raise ValueError(f"{name} has the model {entry['camera_model']!r:.30}, and only pinhole is read")
        fx, fy, cx, cy = numbers(entry["intrinsics"], 4, f"{name}.intrinsics")
        k = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
        model = _model(entry.get("distortion_model"))
        info = camera_info(entry["resolution"], k, model, entry.get("distortion_coeffs") or ())
        pose = _pose(entry, name, cameras[-1].pose if cameras else None)
        if pose is None and not cameras:
            pose = Transform(FROM_FIRST_CAMERA, name, np.eye(4))
        (shift_s,) = numbers([entry.get("timeshift_cam_imu", 0)], 1, f"{name}.timeshift_cam_imu")
        topic = "/" + entry["rostopic"].strip("/ ") if entry.get("rostopic") else ""
        cameras.append(FileCamera(path, (name,), info, topic, pose, round(shift_s * 1e9)))
    return FileCalibration(cameras=tuple(cameras))


def read_camera_info(values: dict[Any, Any], path: Path) -> FileCalibration:
    def matrix(key: str, count: int) -> Any:
        return numbers(values[key]["data"], count, key)

    info = camera_info(
        (values["image_width"], values["image_height"]),
        matrix("camera_matrix", 9),
        _model(values.get("distortion_model")),
        values["distortion_coefficients"]["data"],
        matrix("rectification_matrix", 9) if "rectification_matrix" in values else None,
        matrix("projection_matrix", 12) if "projection_matrix" in values else None,
    )
    names = (path.stem, str(values["camera_name"])) if values.get("camera_name") else (path.stem,)
    return FileCalibration(cameras=(FileCamera(path, names, info, default=True),))


def _model(name: object) -> str:
    if (model := model_named(str(name or ""))) not in COEFFICIENTS:
        raise ValueError(f"the distortion model is {name!r:.30}, and these are read: {', '.join(COEFFICIENTS)}")
    return model


def _pose(entry: dict[str, Any], name: str, previous: Transform | None) -> Transform | None:
    def matrix(key: str, dst: str, src: str) -> Transform:
        rows = [numbers(row, 4, f"a row of {name}.{key}") for row in entry[key][:3]]
        return rigid(dst, src, rows, f"{name}.{key}")

    if "T_cam_imu" in entry:
        return matrix("T_cam_imu", name, FROM_IMU).inverse()
    if "T_imu_cam" in entry:
        return matrix("T_imu_cam", FROM_IMU, name)
    if "T_cn_cnm1" in entry and previous:
        return previous @ matrix("T_cn_cnm1", name, previous.src).inverse()
    return None
