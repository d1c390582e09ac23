"""The keyframes of nuScenes, and of TIER IV's T4 format, which has the same tables."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.cloud_files import read_columns, read_sweep
from fusion_perception.recordings.dataset_files import chosen, read_json, reading, rigid, yaw_of
from fusion_perception.recordings.nuscenes_classes import NUSCENES, T4
from fusion_perception.recordings.sample import Camera, Labels, Radar, Sample

MAX_STEP_S = 1.5  # between two labels of one object, for a velocity
ROOF_M = (0.0, 0.0, 2.0)  # taken as the LiDAR's place where a merged cloud is stored in the vehicle's frame
_TABLES = ("sample", "sample_data", "scene", "sensor", "calibrated_sensor", "ego_pose")
_LABEL_TABLES = ("sample_annotation", "instance", "category", "attribute")

TableRow = dict[str, Any]


def _table_folders(path: Path) -> list[Path]:
    return [f for f in (path, path / "annotation", *sorted(path.glob("v1.*"))) if (f / "sample_data.json").is_file()]


def is_nuscenes(path: Path) -> bool:
    return bool(_table_folders(path))


def read_nuscenes(path: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    folder, *others = _table_folders(path.absolute())
    if others:
        raise PerceptionError(f"{path} holds {len(others) + 1} nuScenes versions. Name one, such as {folder}.")
    with reading(folder, "set of nuScenes tables"):
        tables = _Tables(folder)
        frames = [row for row in tables.frames() if not need_clouds or tables.file(tables.lidar(row)).exists()]
        if not frames:
            raise PerceptionError(f"{folder.parent} holds none of the clouds that {folder} lists. Unpack them there.")
        return [
            tables.sample(row) for row in chosen(frames, lambda row: [row["token"], tables.scene(row)], split, path)
        ]


class _Tables:
    def __init__(self, folder: Path) -> None:
        self._root = folder.parent
        self._source = T4 if folder.name == "annotation" else NUSCENES
        self._rows: dict[str, dict[str, TableRow]] = {}
        for name in (*_TABLES, *_LABEL_TABLES):
            with reading(path := folder / f"{name}.json", "nuScenes table"):
                rows = read_json(path) if name in _TABLES or path.exists() else []
                self._rows[name] = {row["token"]: row for row in rows}
        self._ids = {token: number for number, token in enumerate(self._rows["instance"])}
        self._readings: dict[str, dict[str, list[TableRow]]] = {token: {} for token in self._rows["sample"]}
        for row in self._rows["sample_data"].values():
            if row["is_key_frame"] and row.get("is_valid", True) and row["sample_token"] in self._readings:
                self._readings[row["sample_token"]].setdefault(self._sensor(row)["modality"], []).append(row)
        self._objects: dict[str, list[TableRow]] = {}
        for row in self._rows["sample_annotation"].values():
            self._objects.setdefault(row["sample_token"], []).append(row)

    def frames(self) -> list[TableRow]:
        found = [row for token, row in self._rows["sample"].items() if "lidar" in self._readings[token]]
        return sorted(found, key=lambda row: (self.scene(row), row["timestamp"]))

    def scene(self, frame: TableRow) -> str:
        return str(self._follow(frame, "scene")["name"])

    def lidar(self, frame: TableRow) -> TableRow:
        """The merged cloud, or else the one from the roof."""
        rank = {"LIDAR_CONCAT": 0, "LIDAR_TOP": 1}
        return min(self._readings[frame["token"]]["lidar"], key=lambda row: rank.get(self._sensor(row)["channel"], 2))

    def file(self, row: TableRow) -> Path:
        return self._root / str(row["filename"])

    def sample(self, frame: TableRow) -> Sample:
        lidar = self.lidar(frame)
        readings = self._readings[frame["token"]]
        base_from_file = self._base_from_sensor(lidar)
        origin_m = np.zeros(3) if base_from_file.translation_m.any() else np.array(ROOF_M)
        name = base_from_file.src
        base_from_cloud = base_from_file @ Transform.from_parts(name, name, np.eye(3), origin_m)
        cameras = [row for row in readings.get("camera", []) if self.file(row).exists()]
        radars = [row for row in readings.get("radar", []) if self.file(row).exists()]
        cameras.sort(key=lambda row: self._sensor(row)["channel"] != "CAM_FRONT")
        cloud_from_odom = (self._pose(lidar) @ base_from_cloud).inverse()
        return Sample(
            self._source,
            frame["token"],
            self.scene(frame),
            _stamp_ns(lidar),
            self.file(lidar),
            partial(read_sweep, self.file(lidar), origin_m),
            base_from_cloud,
            self._labels(self._objects.get(frame["token"], [])).moved(cloud_from_odom) if self._objects else None,
            cameras=tuple(self._camera(row, base_from_cloud) for row in cameras),
            radars=tuple(self._radar(row, base_from_cloud) for row in radars),
            poses=tuple((_stamp_ns(row), self._pose(row)) for row in (lidar, *cameras, *radars)),
            sequence=self.scene(frame),
            has_cloud=self.file(lidar).exists(),
        )

    def _follow(self, row: TableRow, table: str) -> TableRow:
        return self._rows[table][row[f"{table}_token"]]

    def _sensor(self, row: TableRow) -> TableRow:
        return self._follow(self._follow(row, "calibrated_sensor"), "sensor")

    def _base_from_sensor(self, row: TableRow) -> Transform:
        calibration = self._follow(row, "calibrated_sensor")
        return rigid("base_link", self._sensor(row)["channel"], calibration["rotation"], calibration["translation"])

    def _pose(self, row: TableRow) -> Transform:
        pose = self._follow(row, "ego_pose")
        return rigid("odom", "base_link", pose["rotation"], pose["translation"])

    def _camera(self, row: TableRow, base_from_cloud: Transform) -> Camera:
        base_from_sensor = self._base_from_sensor(row)
        calibration = self._follow(row, "calibrated_sensor")
        (fx, _, cx), (_, fy, cy), _ = calibration["camera_intrinsic"]
        k = tuple(calibration.get("camera_distortion") or ())[:8]
        model = "rational_polynomial" if len(k) > 5 else "plumb_bob"
        intrinsics = CameraModel(row["width"], row["height"], fx, fy, cx, cy, model, k)
        topic = f"/camera/{base_from_sensor.src.lower().removeprefix('cam_')}/image_raw"
        return Camera(topic, _stamp_ns(row), self.file(row), intrinsics, base_from_sensor.inverse() @ base_from_cloud)

    def _radar(self, row: TableRow, base_from_cloud: Transform) -> Radar:
        base_from_sensor = self._base_from_sensor(row)
        topic = f"/radar/{base_from_sensor.src.lower().removeprefix('radar_')}/points"
        return Radar(
            topic, _stamp_ns(row), base_from_cloud.inverse() @ base_from_sensor, partial(_radar_points, self.file(row))
        )

    def _labels(self, rows: list[TableRow]) -> Labels:
        """In the map's frame."""
        kinds = [self._follow(self._follow(row, "instance"), "category")["name"] for row in rows]
        table = [box_row(row) for row in rows]
        attributes = [self._rows["attribute"][t[0]]["name"] if (t := row["attribute_tokens"]) else "" for row in rows]
        return Labels.of(
            Boxes.of(table, self._source.label_indices(kinds)),
            kinds,
            ids=np.array([self._ids[row["instance_token"]] for row in rows], int),
            velocity=np.reshape([self._velocity(row) for row in rows], (-1, 2)),
            returns=np.array([row["num_lidar_pts"] + row["num_radar_pts"] for row in rows], int),
            attributes=np.array(attributes, str),
        )

    def _velocity(self, row: TableRow) -> Array:
        """From the labels before and after, as the benchmark takes it."""
        first, last = (self._rows["sample_annotation"].get(row[link], row) for link in ("prev", "next"))
        span_s = (self._follow(last, "sample")["timestamp"] - self._follow(first, "sample")["timestamp"]) / 1e6
        if not 0 < span_s <= MAX_STEP_S * ((first is not row) + (last is not row)):
            return np.full(2, np.nan)
        return np.asarray(np.subtract(last["translation"], first["translation"])[:2] / span_s)


def box_row(annotation: TableRow) -> list[float]:
    """Centre, length, width, height and yaw. nuScenes gives the width first."""
    width, length, height = annotation["size"]
    return [*annotation["translation"], length, width, height, *yaw_of(annotation["rotation"])]


def _stamp_ns(row: TableRow) -> int:
    return int(row["timestamp"]) * 1000


def _radar_points(path: Path) -> Array:
    """Doppler is the part of the measured velocity that lies along the ray."""
    with reading(path, "radar file"):
        if path.suffix == ".json":
            table = np.reshape([[*o["translation"], *o["velocity"][:2]] for o in read_json(path)], (-1, 5))
        else:
            columns = read_columns(path, ".pcd")
            table = np.column_stack([columns[key] for key in ("x", "y", "z", "vx", "vy")])
    doppler = (table[:, :2] * table[:, 3:]).sum(axis=1) / np.hypot(table[:, 0], table[:, 1]).clip(1e-6)
    return np.column_stack([table[:, :3], doppler])
