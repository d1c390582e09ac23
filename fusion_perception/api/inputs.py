"""A caller's arrays as the messages of a driver, so that they are checked and decoded as any others are."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import OPTICAL_KINDS, SyncedFrame
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.intrinsics_sources import IntrinsicsSources
from fusion_perception.ingest.selection import Chosen, Selection, decode
from fusion_perception.recordings import messages
from fusion_perception.recordings.cloud_files import read_sweep

Points = ArrayLike | str | os.PathLike[str] | None
RIGID = 1e-3  # how far a pose's rotation may be from orthonormal


class Inputs:
    def __init__(self, rig: Rig) -> None:
        self._base = rig.base_frame
        self._in_files = read_calibration(rig.calibration)
        lidars = [(name, sensor) for name, sensor in rig.sensors.items() if sensor.kind == "lidar"]
        self._lidar = lidars[0] if lidars else ("lidar", SensorEntry(kind="lidar", topic="/points"))
        self._cameras = {name: sensor for name, sensor in rig.sensors.items() if sensor.kind in OPTICAL_KINDS}
        self._has_lidar = bool(lidars)

    def frame(self, points: Points, images: Mapping[str, ArrayLike], stamp_ns: int, epoch: int) -> SyncedFrame:
        name, lidar = self._lidar
        placed = lidar.mount is not None or any(link.src == name for link in self._in_files.links)
        chosen = []
        if points is not None:
            cloud = _cloud(points, messages.header(stamp_ns, name if placed else self._base))
            chosen.append(Chosen(name, lidar, stamp_ns, cloud, None))
        elif not images:
            raise PerceptionError("points is None, and there are no images. Give a point cloud, images, or both.")

        # A calibration file may stand for the rig file, and then the images' names are all that is known.
        unlisted = [name for name in images if name not in self._cameras]
        if unlisted and not self._in_files.cameras:
            raise PerceptionError(
                f"images has {unlisted[0]!r}, and the rig's cameras are: {', '.join(self._cameras) or 'none'}. "
                "Give `rig` a file that lists it, with its `lens` and `mount`."
            )
        cameras = self._cameras | {n: SensorEntry.model_construct(kind="camera", topic=f"/{n}") for n in unlisted}
        intrinsics = IntrinsicsSources(self._in_files.cameras)
        intrinsics.expect(cameras)
        for camera, rgb in images.items():
            build = _depth_image if cameras[camera].kind == "depth" else _image
            image = build(camera, rgb, messages.header(stamp_ns, camera))
            pose = in_file.pose if (in_file := intrinsics.stated.get(camera)) else None
            info = intrinsics.info(camera, camera)
            chosen.append(Chosen(camera, cameras[camera], stamp_ns, image, info, stated_pose=pose))

        absent = [Diagnostic(n, Code.NO_DATA, "No image was given for it.") for n in cameras if n not in images]
        if points is None and self._has_lidar:
            absent.append(Diagnostic(name, Code.NO_DATA, "No points were given for it."))
        sensors = ({name: lidar} if points is not None or self._has_lidar else {}) | cameras
        kinds = tuple((sensor, entry.kind) for sensor, entry in sensors.items())
        return decode(Selection(stamp_ns, epoch, tuple(chosen), tuple(absent), kinds))

    def tf(self, odom_from_base: ArrayLike, stamp_ns: int) -> Any:
        matrix = np.asarray(odom_from_base, np.float64)
        if matrix.shape != (4, 4):
            raise PerceptionError(f"odom_from_base has the shape {matrix.shape}. Give a 4 x 4 matrix.")
        rotation = matrix[:3, :3]
        rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=RIGID) and np.linalg.det(rotation) > 0
        if not (rigid and np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1))):
            raise PerceptionError(
                f"odom_from_base is no rigid motion: {matrix.round(3).tolist()}. Give a rotation, with the "
                "translation in the last column."
            )
        # TF takes a stamp of 0 to hold at any time.
        return messages.tf(max(stamp_ns, 1), [Transform("odom", self._base, matrix)])


def _cloud(points: Points, header: Any) -> Any:
    if isinstance(points, str | os.PathLike):
        if not (path := Path(points).expanduser()).is_file():
            raise PerceptionError(f"{path} is no file. Name a point cloud file, or give an array.")
        points = read_sweep(path).points
    table = np.asarray(points)
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise PerceptionError(
            f"points has the shape {table.shape} and the type {table.dtype}. Give (N, 3 or more) numbers: x, y and z."
        )
    if table.shape[1] > max(len(table), 16):
        raise PerceptionError(f"points has the shape {table.shape}. Give one row for each point: transpose it.")
    names = ("x", "y", "z", "intensity")[: table.shape[1]]
    return messages.cloud(header, table[:, : len(names)], names)


def _depth_image(camera: str, depth: ArrayLike, header: Any) -> Any:
    values = np.asarray(depth)
    if values.ndim != 2 or not (values.dtype == np.uint16 or values.dtype.kind == "f"):
        raise PerceptionError(
            f"The depth image of {camera} has the shape {values.shape} and the type {values.dtype}. "
            "Give (height, width) values: millimetres as uint16, or metres as floats."
        )
    return messages.depth_image(header, values)


def _image(camera: str, rgb: ArrayLike, header: Any) -> Any:
    pixels = np.asarray(rgb)
    if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        raise PerceptionError(
            f"The image of {camera} has the shape {pixels.shape} and the type {pixels.dtype}. "
            "Give (height, width, 3) RGB values as uint8."
        )
    return messages.image(header, np.ascontiguousarray(pixels))
