"""KITTI's file formats: calibration, labels, clouds, poses and time stamps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.dataset_files import read_rows, reading
from fusion_perception.recordings.sample import Labels, Source, Sweep

LIDAR_FRAME = "velodyne"
IMAGE_SIZE_PX = (1242, 375)  # the usual one
BEAM_JITTER_M = 0.1
EARTH_RADIUS_M = 6378137.0
KITTI = Source(
    "KITTI",
    "Geiger, Lenz, Stiller and Urtasun",
    "CC BY-NC-SA 3.0",
    {"Car": "car", "Van": "car", "Truck": "truck", "Tram": "truck", "Cyclist": "cyclist"}
    | dict.fromkeys(("Pedestrian", "Person_sitting", "Person", "Person (sitting)"), "pedestrian"),
    uncounted=("Van", "Tram", "Person_sitting", "Person", "Person (sitting)"),
)
# The tracking benchmark spells three keys its own way.
_KEYS = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam", "Tr_imu_velo": "Tr_imu_to_velo"}


@dataclass(frozen=True)
class KittiCalibration:
    projections: dict[int, Array]  # 3 x 4, by camera number
    rect_from_lidar: Transform
    lidar_from_imu: Transform

    def intrinsics(self, camera: int, width: int, height: int) -> CameraModel:
        p = self.projections[camera]
        return CameraModel(width, height, float(p[0, 0]), float(p[1, 1]), float(p[0, 2]), float(p[1, 2]))

    def camera_from_lidar(self, camera: int) -> Transform:
        """The projection's fourth column is the camera's offset from the reference one."""
        p = self.projections[camera]
        offset = np.linalg.solve(p[:, :3], p[:, 3])
        return Transform.from_parts(f"camera_{camera}_optical", "rect", np.eye(3), offset) @ self.rect_from_lidar


def _numbers(path: Path) -> dict[str, Array]:
    rows = {row[0].rstrip(":"): row[1:] for row in read_rows(path) if row[0] != "calib_time:"}
    return {_KEYS.get(key, key): np.array(values, float) for key, values in rows.items()}


def read_calibration(path: Path) -> KittiCalibration:
    """From an object or tracking calibration file, or from a raw recording day's folder."""
    with reading(path, "KITTI calibration file"):
        if path.is_dir():
            cameras = _numbers(path / "calib_cam_to_cam.txt")
            values = {f"P{i}": cameras[f"P_rect_0{i}"] for i in (2, 3)} | {"R0_rect": cameras["R_rect_00"]}
            for link in ("velo_to_cam", "imu_to_velo"):
                parts = _numbers(path / f"calib_{link}.txt")
                values[f"Tr_{link}"] = np.column_stack([parts["R"].reshape(3, 3), parts["T"]])
        else:
            values = _numbers(path)
        to_rect = values["R0_rect"].reshape(3, 3) @ values["Tr_velo_to_cam"].reshape(3, 4)
        to_lidar = values["Tr_imu_to_velo"].reshape(3, 4)
        return KittiCalibration(
            {i: values[f"P{i}"].reshape(3, 4) for i in (2, 3)},
            Transform.from_parts("rect", LIDAR_FRAME, to_rect[:, :3], to_rect[:, 3]),
            Transform.from_parts(LIDAR_FRAME, "imu", to_lidar[:, :3], to_lidar[:, 3]),
        )


def parse_labels(rows: list[list[str]], rect_from_lidar: Transform) -> Labels:
    """From rows in the object benchmark's column order."""
    dont_care = np.array([row[4:8] for row in rows if row[0] == "DontCare"], float).reshape(-1, 4)
    rows = [row for row in rows if row[0] != "DontCare"]
    numbers = np.array([row[1:15] for row in rows], float).reshape(len(rows), 14)
    truncation, occlusion, alpha = numbers[:, :3].T
    table = numbers[:, 3:]
    size = table[:, [6, 5, 4]]
    rotation_y = table[:, 10]
    lidar_from_rect = rect_from_lidar.inverse()
    center = lidar_from_rect.apply(table[:, 7:10])
    center[:, 2] += size[:, 2] / 2
    heading = (
        np.stack([np.cos(rotation_y), np.zeros(len(rotation_y)), -np.sin(rotation_y)], axis=1)
        @ lidar_from_rect.rotation.T
    )
    kinds = tuple(row[0] for row in rows)
    yaw = np.arctan2(heading[:, 1], heading[:, 0])
    boxes = Boxes.of(np.column_stack([center, size, yaw]), KITTI.label_indices(kinds))
    return Labels.of(
        boxes,
        kinds,
        image_boxes=table[:, :4],
        dont_care=dont_care,
        alpha=alpha,
        truncation=truncation,
        occlusion=occlusion.astype(int),
    )


def read_object_labels(path: Path, calibration: KittiCalibration) -> Labels:
    with reading(path, "KITTI label file"):
        return parse_labels(read_rows(path), calibration.rect_from_lidar)


def read_tracking_labels(path: Path, calibration: KittiCalibration, frames: list[int]) -> list[Labels]:
    with reading(path, "KITTI label file"):
        by_frame: dict[int, list[list[str]]] = {}
        for row in read_rows(path):
            by_frame.setdefault(int(row[0]), []).append(row)
        labels = []
        for frame in frames:
            rows = by_frame.get(frame, [])
            objects = parse_labels([row[2:] for row in rows], calibration.rect_from_lidar)
            ids = np.array([row[1] for row in rows if row[2] != "DontCare"], int)
            labels.append(replace(objects, ids=ids))
        return labels


def read_tracklets(path: Path, frames: list[int]) -> list[Labels]:
    by_frame: dict[int, list[tuple[str, list[float], int]]] = {}
    with reading(path, "KITTI tracklet file"):
        for track, item in enumerate(ElementTree.parse(path).findall("tracklets/item")):
            size = [float(item.findtext(key, "")) for key in "lwh"]
            for frame, pose in enumerate(item.findall("poses/item"), int(item.findtext("first_frame", ""))):
                x, y, z, yaw = (float(pose.findtext(key, "")) for key in ("tx", "ty", "tz", "rz"))
                row = [x, y, z + size[2] / 2, *size, yaw]
                by_frame.setdefault(frame, []).append((item.findtext("objectType", ""), row, track))
    labels = []
    for found in (by_frame.get(frame, []) for frame in frames):
        kinds = tuple(kind for kind, _, _ in found)
        boxes = Boxes.of([row for _, row, _ in found], KITTI.label_indices(kinds))
        labels.append(Labels.of(boxes, kinds, ids=np.array([track for _, _, track in found], int)))
    return labels


def read_cloud(path: Path) -> Array:
    """(N, 4) float32: x, y, z, intensity."""
    with reading(path, "KITTI cloud"):
        data = path.read_bytes()
        if len(data) % 16:
            raise ValueError(f"{len(data)} bytes is not a multiple of a point's 16")
        return np.frombuffer(data, "<f4").reshape(-1, 4)


def beam_indices(points: Array) -> Array:
    """KITTI stores beam after beam from the top, each from straight ahead round to the left. Works on crops too."""
    x, y = points[:, 0], points[:, 1]
    azimuth = np.arctan2(y, x) % (2 * np.pi)
    range_m = np.hypot(x, y)
    step = np.diff(azimuth)
    # Parallax and rounding move a point by centimetres, so smaller steps back are no new beam.
    slack = BEAM_JITTER_M / np.maximum(np.minimum(range_m[1:], range_m[:-1]), 1.0)
    turns = (step < -slack).astype(int) - (step > 2 * np.pi - slack)
    return np.concatenate([[0], np.cumsum(turns)])[: len(points)].clip(0)


def read_sweep(path: Path) -> Sweep:
    points = read_cloud(path)
    return Sweep(points, beam_indices(points))


def read_stamps_ns(path: Path) -> list[int]:
    with reading(path, "KITTI time stamp file"):
        return [int(np.datetime64("T".join(row), "ns").astype(np.int64)) for row in read_rows(path)]


def poses_from_oxts(rows: list[list[str]]) -> list[Transform]:
    """`odom_from_imu` for each GPS/IMU record: east, north and up from the first position, by Mercator."""
    table = np.array([row[:6] for row in rows], float).reshape(len(rows), 6)
    latitude = np.radians(table[:, 0])
    longitude = np.radians(table[:, 1])
    scale = EARTH_RADIUS_M * np.cos(latitude[0])
    position = np.column_stack([scale * longitude, scale * np.arcsinh(np.tan(latitude)), table[:, 2]])
    return [
        Transform.from_rpy("odom", "imu", rpy, at) for rpy, at in zip(table[:, 3:], position - position[0], strict=True)
    ]
