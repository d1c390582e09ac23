"""A scene's clouds, images and calibration, as SUSTechPOINTS reads them."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.recordings.labelled.frame_files import JPEG_QUALITY
from fusion_perception.recordings.sample import Camera, Sample

MAX_SHIFT_PX = 0.5


def write_calibration(samples: Sequence[Sample], scene: Path) -> dict[str, Camera]:
    """The tool has one pinhole for each camera of a scene. Ours move a little, so the most typical frame's is taken."""
    views: dict[str, list[Camera]] = {}
    for camera in (camera for sample in samples for camera in sample.cameras):
        views.setdefault(camera.camera_from_cloud.dst, []).append(camera)
    pinholes = {}
    for name, cameras in views.items():
        poses = np.array([camera.camera_from_cloud.matrix.ravel() for camera in cameras])
        typical = int(abs(poses - np.median(poses, axis=0)).sum(axis=1).argmin())
        intrinsics = replace(cameras[typical].intrinsics, model="plumb_bob", distortion=())
        pinholes[name] = replace(cameras[typical], intrinsics=intrinsics)
        values = {"extrinsic": poses[typical].tolist(), "intrinsic": _matrix(intrinsics).ravel().tolist()}  # row by row
        for folder in (scene / "calib/camera", scene / "camera" / name):
            folder.mkdir(parents=True, exist_ok=True)
        (scene / f"calib/camera/{name}.json").write_text(json.dumps(values) + "\n", encoding="utf-8")
    return pinholes


def write_cloud(points: Array, path: Path) -> None:
    if points[:, 3].max(initial=0) <= 1:  # the tool colours intensities from 0 to 255
        points = points * (1, 1, 1, 255)
    head = (
        "VERSION 0.7\nFIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
        f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA binary\n"
    )
    path.write_bytes(f"# A cloud of fusion_perception\n{head}".encode() + points.astype("<f4").tobytes())


def write_image(camera: Camera, pinhole: Camera, path: Path) -> None:
    """As the scene's pinhole would have seen it: without distortion, and turned like it."""
    intrinsics = pinhole.intrinsics
    turn = camera.camera_from_cloud.rotation @ pinhole.camera_from_cloud.rotation.T
    if camera.intrinsics.model != "equidistant" and not any(camera.intrinsics.distortion):
        same_intrinsics = replace(camera.intrinsics, model="plumb_bob", distortion=()) == intrinsics
        if same_intrinsics and abs(turn - np.eye(3)).max() * intrinsics.fx < MAX_SHIFT_PX:
            shutil.copyfile(camera.image, path)
            return
    if (image := cv2.imread(str(camera.image))) is None:
        raise PerceptionError(f"{camera.image} is missing or damaged. Run `label` again, or restore it from a copy.")
    v, u = np.indices((intrinsics.height, intrinsics.width)).reshape(2, -1)
    rays = np.column_stack([u, v, np.ones_like(u)]) @ (turn @ np.linalg.inv(_matrix(intrinsics))).T
    pixels = np.nan_to_num(camera.intrinsics.project(rays), nan=-1).astype(np.float32)
    pixels = pixels.reshape(intrinsics.height, intrinsics.width, 2)
    image = cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)
    path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())


def _matrix(intrinsics: CameraModel) -> Array:
    return np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])
