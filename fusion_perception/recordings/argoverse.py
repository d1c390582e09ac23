"""The Argoverse 2 sensor data set: a log's folder, or any folder up to three levels above logs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError, require
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.cloud_files import Columns
from fusion_perception.recordings.dataset_files import chosen, folders_with, numbered, reading, rigid, yaw_of
from fusion_perception.recordings.sample import Camera, Labels, Sample, Source, Sweep

ARGOVERSE = Source(
    "Argoverse 2",
    "Argo AI",
    "CC BY-NC-SA 4.0",
    {"REGULAR_VEHICLE": "car", "PEDESTRIAN": "pedestrian", "OFFICIAL_SIGNALER": "pedestrian"}
    | dict.fromkeys(("BOX_TRUCK", "TRUCK", "TRUCK_CAB", "LARGE_VEHICLE", "RAILED_VEHICLE"), "truck")
    | dict.fromkeys(("BUS", "SCHOOL_BUS", "ARTICULATED_BUS"), "bus")
    | dict.fromkeys(("BICYCLIST", "WHEELED_RIDER"), "cyclist")
    | {"MOTORCYCLIST": "motorcyclist", "CONSTRUCTION_CONE": "traffic_cone"},
    other_vehicles=("VEHICULAR_TRAILER", "MESSAGE_BOARD_TRAILER", "MOTORCYCLE", "BICYCLE", "WHEELED_DEVICE"),
)
EXTRINSICS = "calibration/egovehicle_SE3_sensor.feather"
MAX_GAP_NS = 50_000_000  # an image or a pose further from the sweep is not its own
_QUATERNION = ("qw", "qx", "qy", "qz")
_POSITION = ("tx_m", "ty_m", "tz_m")


def is_argoverse(path: Path) -> bool:
    return bool(folders_with(path, EXTRINSICS))


def read_argoverse(path: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    require("formats", "pyarrow")
    samples = [sample for log in folders_with(path, EXTRINSICS) for sample in _log(log, need_clouds)]
    if not samples:
        raise PerceptionError(f"{path} holds no sweeps in sensors/lidar. Unpack the Argoverse 2 download there.")
    return chosen(samples, lambda sample: [sample.name, sample.sequence], split, path)


def _table(path: Path) -> Columns:
    from pyarrow import feather

    with reading(path, "Argoverse table"), path.open("rb") as file:
        table = feather.read_table(file)
        return {name: table[name].to_numpy() for name in table.column_names}


def _link(table: Columns, row: int, dst: str, src: str) -> Transform:
    return rigid(dst, src, [table[key][row] for key in _QUATERNION], [table[key][row] for key in _POSITION])


def _nearest(stamps: Array, stamp_ns: int) -> int | None:
    gaps = np.abs(stamps - stamp_ns)
    return int(gaps.argmin()) if len(gaps) and gaps.min() <= MAX_GAP_NS else None


def _log(log: Path, need_clouds: bool) -> Iterator[Sample]:
    name = log.resolve().name
    with reading(log, "Argoverse log"):
        table = _table(log / EXTRINSICS)
        base_from_sensor = {
            sensor: _link(table, row, "base_link", sensor) for row, sensor in enumerate(table["sensor_name"])
        }
        # Sweeps hold both LiDARs' points, in the vehicle's frame.
        base_from_cloud = Transform.from_parts(
            "base_link", "lidar", np.eye(3), base_from_sensor["up_lidar"].translation_m
        )
        poses = _table(log / "city_SE3_egovehicle.feather")
        label_file = log / "annotations.feather"
        labelled_ns, labels = _labels(label_file) if label_file.exists() else (np.zeros(0, int), None)
        intrinsics = _intrinsics(log / "calibration/intrinsics.feather")
        image_stamps = {
            camera: np.array(numbered(log / f"sensors/cameras/{camera}/*.jpg"), np.int64) for camera in intrinsics
        }
        stamps = {*map(int, numbered(log / "sensors/lidar/*.feather")), *([] if need_clouds else labelled_ns.tolist())}
        for stamp in sorted(stamps):
            cloud = log / f"sensors/lidar/{stamp}.feather"
            cameras = []
            for camera, stamps_ns in image_stamps.items():
                if (row := _nearest(stamps_ns, stamp)) is not None:
                    image_ns = int(stamps_ns[row])
                    image = log / f"sensors/cameras/{camera}/{image_ns}.jpg"
                    camera_from_cloud = base_from_sensor[camera].inverse() @ base_from_cloud
                    topic = f"/camera/{camera}/image_rect_color"
                    cameras.append(Camera(topic, image_ns, image, intrinsics[camera], camera_from_cloud))
            sensor_stamps = (stamp, *(each.stamp_ns for each in cameras))
            rows = {_nearest(poses["timestamp_ns"], stamp_ns) for stamp_ns in sensor_stamps}
            ego_poses = [
                (int(poses["timestamp_ns"][row]), _link(poses, row, "odom", "base_link"))
                for row in rows
                if row is not None
            ]
            yield Sample(
                ARGOVERSE,
                str(stamp),
                name,
                stamp,
                cloud,
                partial(_sweep, cloud, base_from_cloud.translation_m),
                base_from_cloud,
                labels[labelled_ns == stamp].moved(base_from_cloud.inverse()) if labels else None,
                cameras=tuple(cameras),
                poses=tuple(ego_poses),
                sequence=name,
                has_cloud=cloud.exists(),
            )


def _intrinsics(path: Path) -> dict[str, CameraModel]:
    """Of the ring cameras. Their images are published undistorted."""
    table = _table(path)
    columns = [table[f"{key}_px"].tolist() for key in ("width", "height", "fx", "fy", "cx", "cy")]
    return {
        name: CameraModel(*row) for name, *row in zip(table["sensor_name"], *columns, strict=True) if "ring" in name
    }


def _labels(path: Path) -> tuple[Array, Labels]:
    """The whole log's objects in the vehicle's frame, and the stamp of each."""
    table = _table(path)
    yaw = yaw_of(np.column_stack([table[key] for key in _QUATERNION]))
    kinds = table["category"].tolist()
    rows = np.column_stack([*(table[key] for key in (*_POSITION, "length_m", "width_m", "height_m")), yaw])
    ids = np.unique(table["track_uuid"], return_inverse=True)[1]
    boxes = Boxes.of(rows, ARGOVERSE.label_indices(kinds))
    return table["timestamp_ns"], Labels.of(boxes, kinds, ids=ids, returns=table["num_interior_pts"])


def _sweep(path: Path, origin_m: Array) -> Sweep:
    table = _table(path)
    with reading(path, "Argoverse sweep"):
        points = np.column_stack([table[key] for key in ("x", "y", "z", "intensity")]).astype(np.float32)
        laser = np.unique(table["laser_number"], return_inverse=True)[1]
    points[:, :3] -= origin_m
    elevation = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    mean_elevation = np.bincount(laser, elevation) / np.bincount(laser)
    beam_of_laser = mean_elevation.argsort().argsort()
    return Sweep(points, beam_of_laser[laser])
