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
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

RAW_FILES = ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt")
_CAMERAS = ("gray_left", "gray_right", "color_left", "color_right")


def read_kitti(path: Path) -> FileCalibration:
    if path.name in RAW_FILES:
        path = path.with_name(RAW_FILES[0])
        rows, camera_from_lidar = _read_raw(path)
    else:
        rows = _rows(path)
        key = next((key for key in ("Tr_velo_cam", "Tr") if key in rows), "Tr_velo_to_cam")
        camera_from_lidar = numbers(rows[key], 12, key).reshape(3, 4)
    # The odometry set has no rectifying rotation, since it is already applied.
    rectifying = rows.get("R0_rect") or rows.get("R_rect") or np.eye(3).ravel()
    rect_from_camera = numbers(rectifying, 9, "R0_rect").reshape(3, 3)
    rect_from_lidar = rigid("rect", FROM_LIDAR, rect_from_camera @ camera_from_lidar, "velo_to_cam")
    cameras = []
    for i, name in enumerate(_CAMERAS):
        projection = numbers(rows[f"P{i}"], 12, f"P{i}").reshape(3, 4)
        k = projection[:, :3]
        own_from_rect = Transform.from_parts(name, "rect", np.eye(3), np.linalg.solve(k, projection[:, 3]))
        pose = (own_from_rect @ rect_from_lidar).inverse()
        names = name, f"image_0{i}", f"image_{i}", f"camera_{i}", f"cam_{i}", f"cam_0{i}"
        info = camera_info(rows.get(f"S_rect_0{i}", (0, 0)), k.ravel())
        cameras.append(FileCamera(path, names, info, pose=pose, default=name == "color_left"))
    return FileCalibration(cameras=tuple(cameras))


def _read_raw(cam_to_cam: Path) -> tuple[dict[str, list[str]], Array]:
    """The rows under the names that the object set gives them, and the 3 x 4 matrix from the LiDAR to camera 0."""
    rows = _rows(cam_to_cam)
    lidar = _rows(cam_to_cam.with_name(RAW_FILES[1]))
    rotation = numbers(lidar["R"], 9, "R").reshape(3, 3)
    translation = numbers(lidar["T"], 3, "T")
    rows |= {f"P{i}": rows[f"P_rect_0{i}"] for i in range(len(_CAMERAS))}
    rows["R0_rect"] = rows["R_rect_00"]
    return rows, np.column_stack([rotation, translation])


def _rows(path: Path) -> dict[str, list[str]]:
    rows = (line.replace(":", " ").split() for line in read_text(path).splitlines())
    return {row[0]: row[1:] for row in rows if row}
