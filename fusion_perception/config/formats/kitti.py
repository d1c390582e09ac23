"""KITTI's calibration text: an object or tracking frame's file, or the calib_*.txt of a raw recording's day."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fusion_perception.config.formats.file_calibration import (
    FROM_LIDAR,
    FileCalibration,
    FileCamera,
    camera_info,
    numbers,
    rigid,
)
from fusion_perception.files import read_text
from fusion_perception.geometry.transform import Transform

RAW_FILES = ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt")
_CAMERAS = ("gray_left", "gray_right", "color_left", "color_right")


def read_kitti(path: Path) -> FileCalibration:
    if path.name in RAW_FILES:
        path = path.with_name(RAW_FILES[0])
        rows = _rows(path)
        lidar = _rows(path.with_name(RAW_FILES[1]))
        to_camera = np.column_stack([numbers(lidar["R"], 9, "R").reshape(3, 3), numbers(lidar["T"], 3, "T")])
        rows |= {f"P{i}": rows[f"P_rect_0{i}"] for i in range(4)} | {"R0_rect": rows["R_rect_00"]}
    else:
        rows = _rows(path)
        key = "Tr_velo_cam" if "Tr_velo_cam" in rows else "Tr" if "Tr" in rows else "Tr_velo_to_cam"
        to_camera = numbers(rows[key], 12, key).reshape(3, 4)
    turn = rows.get("R0_rect") or rows.get("R_rect") or np.eye(3).ravel()  # the odometry set has it applied
    rect_from_lidar = rigid("rect", FROM_LIDAR, numbers(turn, 9, "R0_rect").reshape(3, 3) @ to_camera, "velo_to_cam")
    cameras = []
    for i, name in enumerate(_CAMERAS):
        p = numbers(rows[f"P{i}"], 12, f"P{i}").reshape(3, 4)
        pose = Transform.from_parts(name, "rect", np.eye(3), np.linalg.solve(p[:, :3], p[:, 3])) @ rect_from_lidar
        names = name, f"image_0{i}", f"image_{i}", f"camera_{i}", f"cam_{i}", f"cam_0{i}"
        info = camera_info(rows.get(f"S_rect_0{i}", (0, 0)), p[:, :3].ravel())
        cameras.append(FileCamera(path, names, info, pose=pose.inverse(), default=i == 2))
    return FileCalibration(cameras=tuple(cameras))


def _rows(path: Path) -> dict[str, list[str]]:
    rows = (line.replace(":", " ").split() for line in read_text(path).splitlines())
    return {row[0]: row[1:] for row in rows if row}
