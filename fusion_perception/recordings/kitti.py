"""KITTI's three folder layouts (object, raw and tracking) as one list of samples."""

from __future__ import annotations

import struct
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import kitti_files as files
from fusion_perception.recordings.dataset_files import chosen, numbered, read_rows, reading
from fusion_perception.recordings.kitti_files import KittiCalibration
from fusion_perception.recordings.sample import FIRST_STAMP_NS, SINGLE_PERIOD_NS, Camera, LabelledView, Sample

PERIOD_NS = 100_000_000
# KITTI has no vehicle frame. Ours lies on the road below the LiDAR, so x and y are the data set's own.
BASE_FROM_LIDAR = Transform.from_parts("base_link", files.LIDAR_FRAME, np.eye(3), (0, 0, 1.73))
CAMERAS = {2: "left", 3: "right"}


def is_kitti(path: Path) -> bool:
    parts = [f"{above}{part}" for above in ("", "training/") for part in ("velodyne", "label_2", "label_02")]
    return _is_sequence(path) or any((path / part).is_dir() for part in ("velodyne_points", *parts))


def read_kitti(path: Path, split: Path | None = None, need_clouds: bool = True) -> list[Sample]:
    """A raw drive, an object folder, or a tracking sequence by its `velodyne/NNNN` or `label_02/NNNN.txt`."""
    path = path.absolute()
    if (path / "training").is_dir():
        path = path / "training"
    if (path / "velodyne_points").is_dir():
        return _raw_frames(path, _clouds(path / "velodyne_points/data", [], split))
    if _is_sequence(path):
        root = path.parent.parent
        label_file = root / f"label_02/{path.stem}.txt"
        with reading(label_file, "KITTI label file"):
            rows = [] if need_clouds or not label_file.exists() else read_rows(label_file)
            frame_count = max((int(row[0]) + 1 for row in rows), default=0)
        labelled = [f"{number:06d}" for number in range(frame_count)]
        return _tracking_frames(root, path.stem, _clouds(root / "velodyne" / path.stem, labelled, split))
    cloud_folders = sorted(part for part in path.glob("velodyne/*") if part.is_dir())
    if found := cloud_folders or sorted(path.glob("label_02/*")):
        raise PerceptionError(f"{path} holds {len(found)} tracking sequences. Name one, such as {found[0]}.")
    labelled = [] if need_clouds else numbered(path / "label_2/*.txt")
    return _object_frames(path, _clouds(path / "velodyne", labelled, split))


def object_drives(root: Path) -> dict[str, str]:
    """The raw drive that each object frame was cut from, where the devkit's mapping lies beside `training`."""
    mapping = root.parent / "mapping"
    if root.name != "training" or not mapping.is_dir():
        return {}
    with reading(mapping, "mapping"):
        rows = read_rows(mapping / "train_mapping.txt")
        order = read_rows(mapping / "train_rand.txt")[0][0].split(",")
        return {f"{index:06d}": rows[int(row) - 1][1] for index, row in enumerate(order)}


def _is_sequence(path: Path) -> bool:
    expected_parent = "velodyne" if path.is_dir() else "label_02"
    return path.stem.isdecimal() and path.exists() and path.absolute().parent.name == expected_parent


def _clouds(folder: Path, labelled: list[str], split: Path | None) -> list[Path]:
    """The file of each frame's cloud. For a frame that is only labelled, it does not exist."""
    names = sorted({*numbered(folder / "*.bin"), *labelled}, key=int)
    if not names:
        raise PerceptionError(f"{folder} holds no numbered .bin clouds. Unpack KITTI's Velodyne download there.")
    return [folder / f"{name}.bin" for name in chosen(names, lambda name: [name], split, folder)]


def _object_frames(root: Path, clouds: list[Path]) -> list[Sample]:
    drives = object_drives(root)
    samples = []
    for index, cloud in enumerate(clouds):
        name = cloud.stem
        stamp_ns = FIRST_STAMP_NS + index * SINGLE_PERIOD_NS
        calibration = files.read_calibration(root / f"calib/{name}.txt")
        label_file = root / f"label_2/{name}.txt"
        labels = files.read_object_labels(label_file, calibration) if label_file.exists() else None
        images = {camera: (stamp_ns, root / f"image_{camera}/{name}.png") for camera in CAMERAS}
        sample = _sample(cloud, drives.get(name, name), stamp_ns, images, calibration)
        samples.append(replace(sample, labels=labels))
    return samples


def _tracking_frames(root: Path, sequence: str, clouds: list[Path]) -> list[Sample]:
    numbers = [int(cloud.stem) for cloud in clouds]
    calibration = files.read_calibration(root / f"calib/{sequence}.txt")
    label_file = root / f"label_02/{sequence}.txt"
    labels = files.read_tracking_labels(label_file, calibration, numbers) if label_file.exists() else None
    oxts = root / f"oxts/{sequence}.txt"
    with reading(oxts, "pose file"):
        all_poses = files.poses_from_oxts(read_rows(oxts)) if oxts.exists() else []
        poses = [all_poses[number] for number in numbers] if all_poses else []
    drive = f"sequence_{sequence}"
    samples = []
    for index, cloud in enumerate(clouds):
        stamp_ns = FIRST_STAMP_NS + numbers[index] * PERIOD_NS
        images = {camera: (stamp_ns, root / f"image_0{camera}/{sequence}/{cloud.stem}.png") for camera in CAMERAS}
        pose = (stamp_ns, poses[index]) if poses else None
        sample = _sample(cloud, drive, stamp_ns, images, calibration, pose)
        samples.append(replace(sample, labels=labels[index] if labels else None, sequence=drive))
    return samples


def _raw_frames(drive: Path, clouds: list[Path]) -> list[Sample]:
    numbers = [int(cloud.stem) for cloud in clouds]
    calibration = files.read_calibration(drive.resolve().parent)
    tracklets = drive / "tracklet_labels.xml"
    labels = files.read_tracklets(tracklets, numbers) if tracklets.exists() else None

    def stamps(sensor: str) -> list[int]:
        path = drive / sensor / "timestamps.txt"
        found = files.read_stamps_ns(path)
        if len(found) <= max(numbers):
            raise PerceptionError(f"{path} has {len(found)} stamps, and {max(numbers) + 1} are needed. Restore it.")
        return [found[number] for number in numbers]

    cloud_stamps = stamps("velodyne_points")
    image_stamps = {camera: stamps(f"image_0{camera}") for camera in CAMERAS if (drive / f"image_0{camera}").is_dir()}
    poses = None
    if (drive / "oxts").is_dir():
        with reading(drive / "oxts", "pose file"):
            rows = [read_rows(drive / f"oxts/data/{cloud.stem}.txt")[0] for cloud in clouds]
            poses = list(zip(stamps("oxts"), files.poses_from_oxts(rows), strict=True))
    samples = []
    for index, cloud in enumerate(clouds):
        images = {
            camera: (stamps_ns[index], drive / f"image_0{camera}/data/{cloud.stem}.png")
            for camera, stamps_ns in image_stamps.items()
        }
        pose = poses[index] if poses else None
        sample = _sample(cloud, drive.name, cloud_stamps[index], images, calibration, pose)
        samples.append(replace(sample, labels=labels[index] if labels else None, sequence=drive.name))
    return samples


def _png_size(path: Path) -> tuple[int, int]:
    """A damaged image is reported when it is needed, which may be never."""
    with path.open("rb") as file:
        start = file.read(24)
    width, height = struct.unpack(">II", start[16:]) if len(start) == 24 and b"PNG" in start else files.IMAGE_SIZE_PX
    return width, height


def _sample(
    cloud: Path,
    drive: str,
    stamp_ns: int,
    images: dict[int, tuple[int, Path]],
    calibration: KittiCalibration,
    pose: tuple[int, Transform] | None = None,
) -> Sample:
    """`images` holds a stamp and a file for each camera number, and `pose` a stamp and `odom_from_imu`."""
    cameras = {}
    for number, (image_ns, image) in images.items():
        if image.exists():
            topic = f"/camera/{CAMERAS[number]}/image_rect_color"
            intrinsics = calibration.intrinsics(number, *_png_size(image))
            cameras[number] = Camera(topic, image_ns, image, intrinsics, calibration.camera_from_lidar(number))
    intrinsics = cameras[2].intrinsics if 2 in cameras else calibration.intrinsics(2, *files.IMAGE_SIZE_PX)
    imu_from_base = (BASE_FROM_LIDAR @ calibration.lidar_from_imu).inverse()
    return Sample(
        files.KITTI,
        cloud.stem,
        drive,
        stamp_ns,
        cloud,
        partial(files.read_sweep, cloud),
        BASE_FROM_LIDAR,
        sight=LabelledView(intrinsics, calibration.camera_from_lidar(2), calibration.rect_from_lidar),
        cameras=tuple(cameras.values()),
        poses=((pose[0], pose[1] @ imu_from_base),) if pose else (),
        topic="/velodyne_points",
        has_cloud=cloud.exists(),
    )
