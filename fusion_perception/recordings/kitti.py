"""KITTI's three folder layouts (object, raw and tracking) as one list of frames."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import kitti_files as files
from fusion_perception.recordings.dataset_files import chosen, numbered, read_rows, reading
from fusion_perception.recordings.kitti_files import Calibration
from fusion_perception.recordings.sample import FIRST_STAMP_NS, Camera, Labels, Sample, Sight

PERIOD_NS = 100_000_000
# KITTI has no vehicle frame. Ours lies on the road below the LiDAR, so x and y are the data set's own.
BASE_FROM_LIDAR = Transform.from_parts("base_link", files.LIDAR_FRAME, np.eye(3), (0, 0, 1.73))
CAMERAS = {2: "left", 3: "right"}


@dataclass(frozen=True)
class KittiFrame:
    name: str
    drive: str
    stamp_ns: int
    cloud: Path
    images: dict[int, tuple[int, Path]]  # camera number: stamp, file
    calibration: Calibration
    labels: Labels | None
    pose: tuple[int, Transform] | None = None  # stamp, odom_from_imu


def is_kitti(path: Path) -> bool:
    parts = [f"{above}{part}" for above in ("", "training/") for part in ("velodyne", "label_2", "label_02")]
    return _is_sequence(path) or any((path / part).is_dir() for part in ("velodyne_points", *parts))


def read_kitti(path: Path, split: Path | None = None, need_clouds: bool = True) -> list[KittiFrame]:
    """A raw drive, an object folder, or a tracking sequence by its `velodyne/NNNN` or `label_02/NNNN.txt`."""
    path = path.absolute()
    if (path / "training").is_dir():
        path = path / "training"
    if (path / "velodyne_points").is_dir():
        return _raw_frames(path, _clouds(path / "velodyne_points/data", [], split))
    if _is_sequence(path):
        root = path.parent.parent
        label_file = path.parent.parent / f"label_02/{path.stem}.txt"
        with reading(label_file, "KITTI label file"):
            rows = [] if need_clouds or not label_file.exists() else read_rows(label_file)
            labelled = [f"{number:06d}" for number in range(max((int(row[0]) + 1 for row in rows), default=0))]
        return _tracking_frames(root, path.stem, _clouds(root / "velodyne" / path.stem, labelled, split))
    if found := sorted(part for part in path.glob("velodyne/*") if part.is_dir()) or sorted(path.glob("label_02/*")):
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
    parent = path.absolute().parent.name
    return path.stem.isdecimal() and (parent == "velodyne" if path.is_dir() else parent == "label_02" and path.exists())


def _clouds(folder: Path, labelled: list[str], split: Path | None) -> list[Path]:
    """The file of each frame's cloud. For a frame that is only labelled, it does not exist."""
    names = sorted({*numbered(folder / "*.bin"), *labelled}, key=int)
    if not names:
        raise PerceptionError(f"{folder} holds no numbered .bin clouds. Unpack KITTI's Velodyne download there.")
    return [folder / f"{name}.bin" for name in chosen(names, lambda name: [name], split, folder)]


def _present(images: dict[int, tuple[int, Path]]) -> dict[int, tuple[int, Path]]:
    return {camera: image for camera, image in images.items() if image[1].exists()}


def _object_frames(root: Path, clouds: list[Path]) -> list[KittiFrame]:
    drives = object_drives(root)
    frames = []
    for index, cloud in enumerate(clouds):
        name = cloud.stem
        stamp = FIRST_STAMP_NS + index * 10 * PERIOD_NS
        calibration = files.read_calibration(root / f"calib/{name}.txt")
        label_file = root / f"label_2/{name}.txt"
        labels = files.read_object_labels(label_file, calibration) if label_file.exists() else None
        images = _present({camera: (stamp, root / f"image_{camera}/{name}.png") for camera in (2, 3)})
        frames.append(KittiFrame(name, drives.get(name, name), stamp, cloud, images, calibration, labels))
    return frames


def _tracking_frames(root: Path, sequence: str, clouds: list[Path]) -> list[KittiFrame]:
    numbers = [int(cloud.stem) for cloud in clouds]
    calibration = files.read_calibration(root / f"calib/{sequence}.txt")
    label_file = root / f"label_02/{sequence}.txt"
    oxts = root / f"oxts/{sequence}.txt"
    labels = files.read_tracking_labels(label_file, calibration, numbers) if label_file.exists() else None
    frames = []
    with reading(oxts, "pose file"):
        poses = files.poses_from_oxts(read_rows(oxts)) if oxts.exists() else None
        for index, (number, cloud) in enumerate(zip(numbers, clouds, strict=True)):
            stamp = FIRST_STAMP_NS + number * PERIOD_NS
            images = _present({c: (stamp, root / f"image_0{c}/{sequence}/{cloud.stem}.png") for c in (2, 3)})
            pose = (stamp, poses[number]) if poses else None
            label = labels[index] if labels else None
            frames.append(
                KittiFrame(cloud.stem, f"sequence_{sequence}", stamp, cloud, images, calibration, label, pose)
            )
    return frames


def _raw_frames(drive: Path, clouds: list[Path]) -> list[KittiFrame]:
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
    image_stamps = {camera: stamps(f"image_0{camera}") for camera in (2, 3) if (drive / f"image_0{camera}").is_dir()}
    poses = None
    if (drive / "oxts").is_dir():
        with reading(drive / "oxts", "pose file"):
            rows = [read_rows(drive / f"oxts/data/{cloud.stem}.txt")[0] for cloud in clouds]
            poses = list(zip(stamps("oxts"), files.poses_from_oxts(rows), strict=True))
    frames = []
    for i, cloud in enumerate(clouds):
        images = _present({c: (at[i], drive / f"image_0{c}/data/{cloud.stem}.png") for c, at in image_stamps.items()})
        label = labels[i] if labels else None
        pose = poses[i] if poses else None
        frames.append(KittiFrame(cloud.stem, drive.name, cloud_stamps[i], cloud, images, calibration, label, pose))
    return frames


def kitti_samples(path: Path, split: Path | None, need_clouds: bool) -> list[Sample]:
    single = not (_is_sequence(path) or (path / "velodyne_points").is_dir())
    return [_sample(frame, "" if single else frame.drive) for frame in read_kitti(path, split, need_clouds)]


def _png_size(path: Path) -> tuple[int, int]:
    """A damaged image is reported when it is needed, which may be never."""
    with path.open("rb") as file:
        start = file.read(24)
    width, height = struct.unpack(">II", start[16:]) if len(start) == 24 and b"PNG" in start else files.IMAGE_SIZE_PX
    return width, height


def _sample(frame: KittiFrame, sequence: str) -> Sample:
    rig = frame.calibration
    cameras = {
        c: Camera(
            f"/camera/{CAMERAS[c]}/image_rect_color",
            stamp,
            path,
            rig.intrinsics(c, *_png_size(path)),
            rig.camera_from_lidar(c),
        )
        for c, (stamp, path) in frame.images.items()
    }
    intrinsics = cameras[2].intrinsics if 2 in cameras else rig.intrinsics(2, *files.IMAGE_SIZE_PX)
    pose = frame.pose
    return Sample(
        files.KITTI,
        frame.name,
        frame.drive,
        frame.stamp_ns,
        frame.cloud,
        partial(files.read_sweep, frame.cloud),
        BASE_FROM_LIDAR,
        frame.labels,
        Sight(intrinsics, rig.camera_from_lidar(2), rig.rect_from_lidar),
        tuple(cameras.values()),
        poses=((pose[0], pose[1] @ (BASE_FROM_LIDAR @ rig.lidar_from_imu).inverse()),) if pose else (),
        topic="/velodyne_points",
        sequence=sequence,
        has_cloud=frame.cloud.exists(),
    )
