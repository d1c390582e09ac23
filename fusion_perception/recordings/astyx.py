"""Astyx HiRes2019: single frames of a camera, a 16-beam LiDAR and a radar."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.dataset_files import chosen, numbered, read_json, read_rows, reading
from fusion_perception.recordings.sample import (
    FIRST_STAMP_NS,
    SINGLE_PERIOD_NS,
    Camera,
    LabelledView,
    Labels,
    Radar,
    Sample,
    Source,
    Sweep,
)

ASTYX = Source(
    "Astyx HiRes2019",
    "Astyx GmbH",
    "CC BY-NC-SA 4.0",
    {"Car": "car", "Bus": "bus", "Truck": "truck", "Person": "pedestrian"}
    | {"Cyclist": "cyclist", "Motorcyclist": "motorcyclist"},
    other_vehicles=("Trailer", "Towed Object", "Other Vehicle"),
)
LIDAR = "lidar_vlp16"
RADAR = "radar_6455"
CAMERA = "camera_front"
LABELS = "groundtruth_obj3d"
IMAGE_SIZE_PX = (2048, 618)
FRAMES_PER_DRIVE = 40  # frames were cut from a few drives in order, so neighbours are held out together


def is_astyx(path: Path) -> bool:
    return (path / LIDAR).is_dir() or (path / LABELS).is_dir()


def read_astyx(root: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    names = numbered(root / f"{LIDAR}/*.txt", *([] if need_clouds else [root / f"{LABELS}/*.json"]))
    if not names:
        raise PerceptionError(f"{root / LIDAR} holds no numbered .txt clouds. Unpack the Astyx download there.")
    return [_sample(root, name) for name in chosen(names, lambda name: [name], split, root)]


def _sample(root: Path, name: str) -> Sample:
    cloud = root / f"{LIDAR}/{name}.txt"
    number = int(name)
    stamp = FIRST_STAMP_NS + number * SINGLE_PERIOD_NS
    with reading(path := root / f"calibration/{name}.json", "Astyx calibration file"):
        sensors = {sensor["sensor_uid"]: sensor["calib_data"] for sensor in read_json(path)["sensors"]}
        reference_from = {
            uid: Transform("reference", uid, np.array(sensors[uid]["T_to_ref_COS"], float)) for uid in sensors
        }
        lidar_from_reference = reference_from[LIDAR].inverse()
        camera_from_lidar = reference_from[CAMERA].inverse() @ reference_from[LIDAR]
        lidar_from_radar = lidar_from_reference @ reference_from[RADAR]
        (fx, _, cx), (_, fy, cy), _ = sensors[CAMERA]["K"]
    intrinsics = CameraModel(*IMAGE_SIZE_PX, fx, fy, cx, cy)
    image = root / f"{CAMERA}/{name}.jpg"
    radar = root / f"{RADAR}/{name}.txt"
    labels = root / f"{LABELS}/{name}.json"
    camera = Camera("/camera/front/image_rect_color", stamp, image, intrinsics, camera_from_lidar)
    return Sample(
        ASTYX,
        name,
        f"astyx_{number // FRAMES_PER_DRIVE * FRAMES_PER_DRIVE:04d}",
        stamp,
        cloud,
        partial(_sweep, cloud),
        Transform.identity(LIDAR),
        _labels(labels, lidar_from_reference) if labels.exists() else None,
        LabelledView(intrinsics, camera_from_lidar, camera_from_lidar),
        (camera,) if image.exists() else (),
        (Radar("/radar/front/points", stamp, lidar_from_radar, partial(_table, radar, 4)),) if radar.exists() else (),
        has_cloud=cloud.exists(),
    )


def _table(path: Path, columns: int) -> Array:
    with reading(path, "Astyx cloud"):
        rows = [row[:columns] for row in read_rows(path) if row[0] != "X"]
        return np.array(rows, np.float32).reshape(len(rows), columns)


def _sweep(path: Path) -> Sweep:
    table = _table(path, 5)
    laser = table[:, 4].astype(int)  # a VLP-16 fires its lower and upper eight in turn
    return Sweep(table[:, :4], laser // 2 + laser % 2 * 8)


def _labels(path: Path, lidar_from_reference: Transform) -> Labels:
    with reading(path, "Astyx label file"):
        objects = read_json(path)["objects"]
        rows = []
        for found in objects:
            # The radar is tilted against the road, so the whole rotation is needed.
            turn = Rotation.from_quat(np.roll(found["orientation_quat"], -1)).as_matrix()
            x, y, _ = lidar_from_reference.rotation @ turn[:, 0]
            center = lidar_from_reference.apply(np.array(found["center3d"], float))
            rows.append([*center, *found["dimension3d"], np.arctan2(y, x)])
        kinds = [found["classname"] for found in objects]
        occlusion = np.array([found.get("occlusion", 0) for found in objects], int)
        return Labels.of(Boxes.of(rows, ASTYX.label_indices(kinds)), kinds, occlusion=occlusion)
