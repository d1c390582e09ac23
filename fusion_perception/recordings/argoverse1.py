"""The Argoverse 1 tracking data set: a log's folder, or any folder up to three levels above logs.

Its stereo pair is read, and its ring cameras are not. Only objects on the road or within 5 m of it are labelled.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.cloud_files import read_sweep
from fusion_perception.recordings.dataset_files import chosen, folders_with, read_json, reading, rigid, yaw_of
from fusion_perception.recordings.sample import Camera, Labels, Sample, Source

ARGOVERSE_1 = Source(
    "Argoverse 1",
    "Argo AI",
    "CC BY-NC-SA 4.0",
    {"VEHICLE": "car", "PEDESTRIAN": "pedestrian"}
    | {"LARGE_VEHICLE": "truck", "BUS": "bus", "SCHOOL_BUS": "bus"}
    | {"BICYCLIST": "cyclist", "MOTORCYCLIST": "motorcyclist"},
    other_vehicles=("TRAILER", "EMERGENCY_VEHICLE", "MOTORCYCLE", "MOPED", "BICYCLE"),
)
CALIBRATION = "vehicle_calibration_info.json"
STEREO_CAMERAS = ("stereo_front_left", "stereo_front_right")
STEREO_SIZE_PX = (2464, 2056)
MAX_IMAGE_OFFSET_NS = 50_000_000  # from a sweep. The pair runs at half the LiDARs' rate.


def is_argoverse1(path: Path) -> bool:
    return bool(folders_with(path, CALIBRATION))


def read_argoverse1(path: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    samples = [sample for log in folders_with(path, CALIBRATION) for sample in _log(log)]
    if not samples:
        raise PerceptionError(f"{path} holds no sweeps named lidar/PC_STAMP.ply. Unpack the Argoverse 1 logs there.")
    return chosen(samples, lambda sample: [sample.name, sample.sequence], split, path)


def _log(log: Path) -> Iterator[Sample]:
    drive = f"argoverse1_{log.resolve().name}"
    with reading(log / CALIBRATION, "Argoverse 1 calibration"):
        origin_m = read_json(log / CALIBRATION)["vehicle_SE3_up_lidar_"]["translation"]
    # Sweeps hold both LiDARs' points, in the vehicle's frame.
    base_from_cloud = Transform.from_parts("base_link", "lidar", np.eye(3), origin_m)
    cameras = [_cameras(log, name, base_from_cloud) for name in STEREO_CAMERAS]
    for cloud in sorted(log.glob("lidar/PC_[0-9]*.ply")):
        with reading(cloud, "Argoverse 1 sweep"):
            stamp_ns = int(cloud.stem.removeprefix("PC_"))
        label_file = log / f"per_sweep_annotations_amodal/tracked_object_labels_{stamp_ns}.json"
        pose_file = log / f"poses/city_SE3_egovehicle_{stamp_ns}.json"
        yield Sample(
            ARGOVERSE_1,
            str(stamp_ns),
            drive,
            stamp_ns,
            cloud,
            partial(read_sweep, cloud, base_from_cloud.translation_m),
            base_from_cloud,
            _labels(label_file).moved(base_from_cloud.inverse()) if label_file.exists() else None,
            poses=((stamp_ns, _pose(pose_file)),) if pose_file.exists() else (),
            cameras=tuple(c for each in cameras for c in each if abs(c.stamp_ns - stamp_ns) < MAX_IMAGE_OFFSET_NS),
            sequence=log.resolve().name,
        )


def _cameras(log: Path, name: str, base_from_cloud: Transform) -> list[Camera]:
    """One for each image. They are not rectified."""
    images = sorted(log.glob(f"{name}/{name}_[0-9]*.jpg"))
    if not images:
        return []
    with reading(log / CALIBRATION, "Argoverse 1 calibration"):
        entries = {entry["key"]: entry["value"] for entry in read_json(log / CALIBRATION)["camera_data_"]}
        stated = entries[f"image_raw_{name}"]
        fx, fy, cx, cy = (stated[f"focal_{part}_px_"] for part in ("length_x", "length_y", "center_x", "center_y"))
        k1, k2, k3 = stated["distortion_coefficients_"]
        intrinsics = CameraModel(*STEREO_SIZE_PX, fx, fy, cx, cy, distortion=(k1, k2, 0.0, 0.0, k3))
        pose = stated["vehicle_SE3_camera_"]
        base_from_camera = rigid("base_link", name, pose["rotation"]["coefficients"], pose["translation"])
    extrinsics = base_from_camera.inverse() @ base_from_cloud
    with reading(log / name, "Argoverse 1 images"):
        stamps_ns = [int(image.stem.rpartition("_")[2]) for image in images]
    return [Camera(f"/{name}/image_raw", *each, intrinsics, extrinsics) for each in zip(stamps_ns, images, strict=True)]


def _pose(path: Path) -> Transform:
    with reading(path, "Argoverse 1 pose"):
        pose = read_json(path)
        return rigid("odom", "base_link", pose["rotation"], pose["translation"])


def _labels(path: Path) -> Labels:
    """In the vehicle's frame."""
    with reading(path, "Argoverse 1 label file"):
        objects = read_json(path)
        kinds = [each["label_class"] for each in objects]
        centres = np.reshape([[each["center"][axis] for axis in "xyz"] for each in objects], (-1, 3))
        sizes = np.reshape([[each[side] for side in ("length", "width", "height")] for each in objects], (-1, 3))
        yaw = yaw_of([[each["rotation"][part] for part in "wxyz"] for each in objects])
        # The first 32 bits of a track's UUID are random, and number it in every frame alike.
        ids = np.array([int(each["track_label_uuid"][:8], 16) >> 1 for each in objects], int)
        boxes = Boxes.of(np.column_stack([centres, sizes, yaw]), ARGOVERSE_1.label_indices(kinds))
    return Labels.of(boxes, kinds, ids=ids)
