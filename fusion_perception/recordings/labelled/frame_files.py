"""One frame's sensor data: NAME.json, NAME.npz and an image for each camera."""

from __future__ import annotations

import zipfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from fusion_perception.config.rig import IntrinsicsEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, validated
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.dataset_files import read_json, reading
from fusion_perception.recordings.sample import Camera, Radar, Sample, Source, Sweep

BASE = "base_link"
CLOUD = "cloud"
JPEG_QUALITY = 92
MatrixRow = tuple[float, float, float, float]
Matrix = tuple[MatrixRow, MatrixRow, MatrixRow, MatrixRow]
Sensor = Annotated[str, Field(pattern=r"^\w+$")]


class StoredCamera(Strict):
    lens: IntrinsicsEntry
    camera_from_cloud: Matrix


class FrameFile(Strict):
    stamp_ns: int
    base_from_cloud: Matrix
    odom_from_base: Matrix | None
    cameras: dict[Sensor, StoredCamera]
    cloud_from_radars: dict[Sensor, Matrix]


def base_from_cloud(frame: CalibratedFrame) -> Transform:
    """The vehicle's axes, amid its LiDARs."""
    lidars = [pose.base_from_sensor.translation_m for pose in frame.sensor_poses if pose.kind == "lidar"]
    return Transform.from_parts(frame.frame_id, CLOUD, np.eye(3), np.mean(lidars, axis=0))


def write_frame(frame: CalibratedFrame, folder: Path, name: str) -> None:
    base = base_from_cloud(frame)
    arrays = {CLOUD: _moved(frame.points, base.inverse())}
    radars = {}
    cameras = {}
    for index, pose in enumerate(frame.sensor_poses):
        if pose.kind == "radar":
            returns = frame.radar[frame.radar[:, 4] == index]
            arrays[f"radar.{pose.sensor}"] = _moved(returns, pose.base_from_sensor.inverse())
            radars[pose.sensor] = (base.inverse() @ pose.base_from_sensor).matrix.tolist()
    np.savez(folder / f"{name}.npz", **arrays)  # type: ignore[arg-type]
    for camera in frame.cameras:
        jpeg = cv2.imencode(".jpg", camera.image[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        (folder / f"{name}.{camera.sensor}.jpg").write_bytes(jpeg.tobytes())
        matrix = (camera.camera_from_base @ base).matrix.tolist()
        intrinsics = IntrinsicsEntry(**asdict(camera.intrinsics))
        cameras[camera.sensor] = StoredCamera(lens=intrinsics, camera_from_cloud=matrix)
    stored = FrameFile(
        stamp_ns=frame.stamp_ns,
        base_from_cloud=base.matrix.tolist(),
        odom_from_base=frame.ego.odom_from_base.matrix.tolist() if frame.ego and frame.ego.source else None,
        cameras=cameras,
        cloud_from_radars=radars,
    )
    (folder / f"{name}.json").write_text(stored.model_dump_json() + "\n", encoding="utf-8")


def read_frame(folder: Path, name: str, source: Source) -> Sample:
    """Without its labels. The camera that looks most nearly ahead comes first."""
    with reading(path := folder / f"{name}.json", "frame of a labelled set"):
        stored = validated(FrameFile, read_json(path), path)
    stamp_ns = stored.stamp_ns
    arrays = folder / f"{name}.npz"
    cameras = [
        Camera(
            f"/{sensor}/image_raw",
            stamp_ns,
            folder / f"{name}.{sensor}.jpg",
            camera.lens.camera_model(),
            Transform(sensor, CLOUD, np.array(camera.camera_from_cloud)),
        )
        for sensor, camera in stored.cameras.items()
    ]
    radars = [
        Radar(
            f"/{sensor}/points",
            stamp_ns,
            Transform(CLOUD, sensor, np.array(m)),
            partial(_read, arrays, f"radar.{sensor}"),
        )
        for sensor, m in stored.cloud_from_radars.items()
    ]
    return Sample(
        source,
        name,
        str(folder.parent),
        stamp_ns,
        arrays,
        lambda: Sweep(_read(arrays, CLOUD)),
        Transform(BASE, CLOUD, np.array(stored.base_from_cloud)),
        cameras=tuple(sorted(cameras, key=lambda camera: -camera.camera_from_cloud.rotation[2, 0])),
        radars=tuple(radars),
        poses=((stamp_ns, Transform("odom", BASE, np.array(stored.odom_from_base))),) if stored.odom_from_base else (),
    )


def _moved(points: Array, pose: Transform) -> Array:
    return np.column_stack([pose.apply(points[:, :3]), points[:, 3]]).astype(np.float32)


def _read(path: Path, key: str) -> Array:
    try:
        with reading(path, "cloud of a labelled set"), np.load(path) as arrays:
            return np.asarray(arrays[key])
    except (zipfile.BadZipFile, EOFError):
        raise PerceptionError(f"{path} is damaged. Run `label` again, or restore it from a copy.") from None
