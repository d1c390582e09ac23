"""KITTI's three folder layouts (object, raw and tracking) as one list of frames."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import kitti_files as files
from fusion_perception.recordings.kitti_files import Calibration, Labels

PERIOD_NS = 100_000_000
FIRST_STAMP_NS = 1_000_000_000  # for the layouts that have no time stamps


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
    return _is_sequence(path) or any(
        (path / part).is_dir() for part in ("velodyne_points", "velodyne", "training/velodyne")
    )


def read_kitti(path: Path, split: Path | None = None) -> list[KittiFrame]:
    """The frames of a raw drive, an object folder, or a tracking sequence's `velodyne/NNNN` folder."""
    path = path.absolute()
    if (path / "training").is_dir():
        path = path / "training"
    if (path / "velodyne_points").is_dir():
        return _raw_frames(path, _clouds(path / "velodyne_points/data", split))
    if _is_sequence(path):
        return _tracking_frames(path.parent.parent, path.name, _clouds(path, split))
    if sequences := sorted(part for part in path.glob("velodyne/*") if part.is_dir()):
        raise PerceptionError(f"{path} holds {len(sequences)} tracking sequences. Name one, such as {sequences[0]}.")
    return _object_frames(path, _clouds(path / "velodyne", split))


def object_drives(root: Path) -> dict[str, str]:
    """The raw drive that each object frame was cut from, where the devkit's mapping lies beside `training`."""
    mapping = root.parent / "mapping"
    if root.name != "training" or not mapping.is_dir():
        return {}
    with files.reading(mapping, "mapping"):
        rows = files.read_rows(mapping / "train_mapping.txt")
        order = files.read_rows(mapping / "train_rand.txt")[0][0].split(",")
        return {f"{index:06d}": rows[int(row) - 1][1] for index, row in enumerate(order)}


def _is_sequence(path: Path) -> bool:
    return path.is_dir() and path.absolute().parent.name == "velodyne"


def _clouds(folder: Path, split: Path | None) -> list[Path]:
    clouds = {int(path.stem): path for path in sorted(folder.glob("*.bin")) if path.stem.isdecimal()}
    if not clouds:
        raise PerceptionError(f"{folder} holds no numbered .bin clouds. Unpack KITTI's Velodyne download there.")
    if split is None:
        return list(clouds.values())
    with files.reading(split, "split file"):
        wanted = [int(row[0]) for row in files.read_rows(split)]
    if not wanted:
        raise PerceptionError(f"{split} is empty. List one frame number on each line.")
    if missing := [number for number in wanted if number not in clouds]:
        raise PerceptionError(
            f"{split} names {len(missing)} frames that {folder} lacks, first {missing[0]}. Use a split that fits."
        )
    return [clouds[number] for number in wanted]


def _present(images: dict[int, tuple[int, Path]]) -> dict[int, tuple[int, Path]]:
    return {camera: image for camera, image in images.items() if image[1].exists()}


def _object_frames(root: Path, clouds: list[Path]) -> list[KittiFrame]:
    drives, frames = object_drives(root), []
    for index, cloud in enumerate(clouds):
        name, stamp = cloud.stem, FIRST_STAMP_NS + index * 10 * PERIOD_NS
        calibration = files.read_calibration(root / f"calib/{name}.txt")
        label_file = root / f"label_2/{name}.txt"
        labels = files.read_object_labels(label_file, calibration) if label_file.exists() else None
        images = _present({camera: (stamp, root / f"image_{camera}/{name}.png") for camera in (2, 3)})
        frames.append(KittiFrame(name, drives.get(name, name), stamp, cloud, images, calibration, labels))
    return frames


def _tracking_frames(root: Path, sequence: str, clouds: list[Path]) -> list[KittiFrame]:
    numbers = [int(cloud.stem) for cloud in clouds]
    calibration = files.read_calibration(root / f"calib/{sequence}.txt")
    label_file, oxts = root / f"label_02/{sequence}.txt", root / f"oxts/{sequence}.txt"
    labels = files.read_tracking_labels(label_file, calibration, numbers) if label_file.exists() else None
    frames = []
    with files.reading(oxts, "pose file"):
        poses = files.poses_from_oxts(files.read_rows(oxts)) if oxts.exists() else None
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
        with files.reading(drive / "oxts", "pose file"):
            rows = [files.read_rows(drive / f"oxts/data/{cloud.stem}.txt")[0] for cloud in clouds]
            poses = list(zip(stamps("oxts"), files.poses_from_oxts(rows), strict=True))
    frames = []
    for i, cloud in enumerate(clouds):
        images = _present({c: (at[i], drive / f"image_0{c}/data/{cloud.stem}.png") for c, at in image_stamps.items()})
        label, pose = labels[i] if labels else None, poses[i] if poses else None
        frames.append(KittiFrame(cloud.stem, drive.name, cloud_stamps[i], cloud, images, calibration, label, pose))
    return frames
