"""The aiMotive multimodal data set: a sequence's folder, or any folder up to three levels above sequences."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.cloud_files import read_sweep
from fusion_perception.recordings.dataset_files import chosen, folders_with, read_json, reading, yaw_of
from fusion_perception.recordings.sample import FIRST_STAMP_NS, Camera, Labels, Radar, Sample, Source

AIMOTIVE = Source(
    "aiMotive",
    "aiMotive",
    "CC BY-NC-SA 4.0",
    dict.fromkeys(("CAR", "VAN", "PICKUP", "Size_vehicle_m"), "car")
    | dict.fromkeys(("TRUCK", "TRUCK/BUS", "TRAIN", "Size_vehicle_xl"), "truck")
    | {"BUS": "bus", "PEDESTRIAN": "pedestrian", "RIDER": "cyclist", "Rider": "cyclist"},
    uncounted=("PICKUP",),
    other_vehicles=("TRAILER", "MOTORCYCLE", "BICYCLE", "BIKE", "Two_wheel_without_rider", "OTHER_RIDEABLE"),
)
CALIBRATION = "sensor/calibration/calibration.json"
CLOUDS = "dynamic/raw-revolutions"
LABELS = "dynamic/box/3d_body"
PERIOD_NS = 66_666_667  # only the label files hold time stamps
MAX_FISHEYE_ANGLE_DEG = 100


def is_aimotive(path: Path) -> bool:
    return bool(folders_with(path, CALIBRATION))


def read_aimotive(path: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    samples = [sample for folder in folders_with(path, CALIBRATION) for sample in _sequence(folder, need_clouds)]
    if not samples:
        raise PerceptionError(f"{path} holds no sweeps in {CLOUDS}. Unpack the aiMotive download there.")
    return chosen(samples, lambda sample: [sample.name, f"frame_{sample.name}", sample.sequence], split, path)


def _sequence(root: Path, need_clouds: bool) -> Iterator[Sample]:
    with reading(root / CALIBRATION, "aiMotive calibration file"):
        sensors = {name: s for name, s in read_json(root / CALIBRATION).items() if "RT_sensor_from_body" in s}
        sensor_from_base = {
            name: Transform(name, "base_link", np.array(s["RT_sensor_from_body"])) for name, s in sensors.items()
        }
        kinds = {name: sensors[name]["sensor_type"] for name in sorted(sensors, key=lambda name: name[0] != "F")}
        # Sweeps are stored in the vehicle's frame.
        lidars = [sensor_from_base[name].inverse() for name in kinds if kinds[name] == "lidar"]
        origin_m = np.stack([lidar.translation_m for lidar in lidars]).mean(axis=0)
        base_from_cloud = Transform.from_parts("base_link", "lidar", np.eye(3), origin_m)
        intrinsics = {name: camera_intrinsics(sensors[name]) for name in kinds if kinds[name] == "camera"}
    files = [*root.glob(f"{CLOUDS}/frame_*.laz"), *([] if need_clouds else root.glob(f"{LABELS}/frame_*.json"))]
    names = sorted({name for file in files if (name := file.stem.removeprefix("frame_")).isdecimal()})
    labelled = {name: _labels(path) for name in names if (path := root / f"{LABELS}/frame_{name}.json").exists()}
    start_ns = next((at - int(name) * PERIOD_NS for name, (at, _) in labelled.items()), FIRST_STAMP_NS)
    for name in names:
        stamp, labels = labelled.get(name, (start_ns + int(name) * PERIOD_NS, None))
        cloud = root / f"{CLOUDS}/frame_{name}.laz"
        cameras = []
        radars = []
        for sensor, kind in kinds.items():
            sensor_from_cloud = sensor_from_base[sensor] @ base_from_cloud
            if kind == "camera" and (image := root / f"sensor/camera/{sensor}/{sensor}_{name}.jpg").exists():
                topic = f"/camera/{sensor.lower()}/image_raw"
                cameras.append(Camera(topic, stamp, image, intrinsics[sensor], sensor_from_cloud))
            if kind == "radar" and (returns := root / f"sensor/radar/{sensor}/{sensor}_{name}.json").exists():
                topic = f"/radar/{sensor.lower()}/points"
                radars.append(Radar(topic, stamp, sensor_from_cloud.inverse(), partial(_radar, returns)))
        yield Sample(
            AIMOTIVE,
            name,
            root.resolve().name,
            stamp,
            cloud,
            partial(read_sweep, cloud, origin_m),
            base_from_cloud,
            labels.moved(base_from_cloud.inverse()) if labels else None,
            cameras=tuple(cameras),
            radars=tuple(radars),
            sequence=root.resolve().name,
            has_cloud=cloud.exists(),
        )


def camera_intrinsics(sensor: dict[str, Any]) -> CameraModel:
    width, height = sensor["image_resolution_px"]
    fx, fy = sensor["focal_length_px"]
    cx, cy = sensor["principal_point_px"]
    k = tuple(map(float, sensor.get("distortion_coeffs", ())))
    if sensor["model"] != "mei":
        return CameraModel(width, height, fx, fy, cx, cy, distortion=k)
    # CameraInfo has no such model, so the equidistant polynomial is fitted to its curve.
    angle = np.radians(np.arange(1, MAX_FISHEYE_ANGLE_DEG))
    ideal = np.sin(angle) / (np.cos(angle) + sensor["xi"])
    radius = ideal * (1 + k[0] * ideal**2 + k[1] * ideal**4)
    scale, *terms = np.linalg.lstsq(angle[:, None] ** np.arange(1, 10, 2), radius, rcond=None)[0].tolist()
    distortion = tuple(term / scale for term in terms)
    return CameraModel(width, height, fx * scale, fy * scale, cx, cy, "equidistant", distortion)


def _labels(path: Path) -> tuple[int, Labels]:
    """In the vehicle's frame. Velocities are left out: they are relative, and the vehicle's own is unknown."""
    with reading(path, "aiMotive label file"):
        content = read_json(path)
        objects = content["CapturedObjects"]

        def columns(part: str, axes: str) -> Array:
            return np.reshape([[o[f"BoundingBox3D {part} {axis}"] for axis in axes] for o in objects], (-1, len(axes)))

        yaw = yaw_of(columns("Orientation Quat", "WXYZ"))
        rows = np.column_stack([columns("Origin", "XYZ"), columns("Extent", "XYZ"), yaw])
        kinds = [o["ObjectType"] for o in objects]
        ids = np.array([o.get("ObjectId", -1) for o in objects], int)
        return int(content["Timestamp"]), Labels.of(Boxes.of(rows, AIMOTIVE.label_indices(kinds)), kinds, ids=ids)


def _radar(path: Path) -> Array:
    with reading(path, "aiMotive radar file"):
        rows = [[t[key] for key in ("range", "azimuth", "elevation", "speed")] for t in read_json(path)["targets"]]
        range_m, azimuth, elevation, doppler = np.array(rows, np.float32).reshape(-1, 4).T
    flat = range_m * np.cos(elevation)
    return np.column_stack([flat * np.cos(azimuth), flat * np.sin(azimuth), range_m * np.sin(elevation), doppler])
