"""Telling what kind of recording a path is."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_values
from fusion_perception.recordings.bag_reader import Bag, is_bag_file, plain_name
from fusion_perception.recordings.cloud_files import cloud_files, read_cloud_files
from fusion_perception.recordings.datasets import NAMES, is_dataset, read_dataset
from fusion_perception.recordings.output import BY_BAG, SUMMARY
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.sample import Sample, sequences
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.recordings.splits import follow_on

SAMPLE_DRIVE = Path(__file__).with_name("sample_drive.mcap")
_EXPECTED = (
    f"Give a bag (its folder, or a .mcap, .db3 or .bag file), a data set's folder ({NAMES}), "
    "or clouds (.pcd, .ply, .las, .laz, .bin, .npy)."
)


def is_bag(path: Path) -> bool:
    """Whether it is a bag's file, or a folder that holds one."""
    return any(is_bag_file(part) or part.name == "metadata.yaml" for part in (path, *path.glob("*")))


def bags_under(path: Path) -> list[Path]:
    """The bag itself, or all bags in a folder at any depth, by name. None for data sets, clouds and anything else."""
    if not path.is_dir():
        return [path] if path.exists() and is_bag(path) else []
    if not is_bag(path) and (is_dataset(path) or cloud_files(path)):
        return []
    return _bags_in(path, set())


def _bags_in(folder: Path, seen: set[Path]) -> list[Path]:
    if folder.resolve() in seen:  # a link has led back
        return []
    seen.add(folder.resolve())
    try:
        inside = sorted(folder.iterdir())
    except PermissionError:
        return [] if folder.name == "lost+found" else [folder]  # opening it will say why not
    if _listed(folder):
        return [folder]
    ours = (folder / SUMMARY).is_file()  # the bags that `detect` wrote are no input
    below = [
        bag
        for part in inside
        if part.is_dir() and not (part.name.startswith(".") or part.name == BY_BAG)
        if not (ours and re.fullmatch(r"detections(-\d+)?", part.name))
        for bag in _bags_in(part, seen)
    ]
    files = _bag_files(folder)
    split = len(files) > 1 and len(set(map(_series, files))) == 1 and follow_on(files)
    return sorted([folder, *below] if split else [*files, *below])


def open_recordings(path: Path, split: Path | None = None) -> list[Recording]:
    """A data set gives one recording for each of its sequences."""
    if not path.exists():
        raise PerceptionError(f"{path} does not exist. {_EXPECTED}")
    if not is_bag(path) and is_dataset(path):
        return recordings_of(str(path), read_dataset(path, split))
    if not is_bag(path) and cloud_files(path):
        return recordings_of(str(path), read_cloud_files(path, split))
    if split:
        raise PerceptionError(f"--split picks frames of a data set, and {path} is none. Leave it out.")
    return [_bag(path)]


def open_recording(path: Path, split: Path | None = None) -> Recording:
    first, *others = open_recordings(path, split)
    if others:
        raise PerceptionError(
            f"{path} holds {len(others) + 1} sequences, the first being {first.name}. "
            "Name one by its folder, or in a --split file."
        )
    return first


def recordings_of(name: str, samples: list[Sample]) -> list[Recording]:
    groups = sequences(samples)
    return [SampleRecording(f"{name} ({group[0].sequence})" if len(groups) > 1 else name, group) for group in groups]


def _bag(path: Path) -> Bag:
    if path.name == "metadata.yaml":
        path = path.parent
    found = _bag_files(path)
    listed = _listed(path)
    if listed and not found:
        raise PerceptionError(f"{path}: its files are missing, such as {listed[0].name}. Copy the whole folder again.")
    if not found:
        if path.is_dir() and (drives := sorted(path.glob("*/velodyne_points"))):
            raise PerceptionError(f"{path} holds {len(drives)} KITTI drives. Name one, such as {drives[0].parent}.")
        raise PerceptionError(f"{path} {'holds' if path.is_dir() else 'is'} no recording. {_EXPECTED}")
    ours = [file for file in found if _series(file) in set(map(_series, listed))]
    if ours:  # metadata.yaml may be older than the last files
        there = {plain_name(file) for file in ours}
        return Bag(str(path), ours + [file for file in listed if plain_name(file) not in there])
    if len(set(map(_series, found))) > 1:
        raise PerceptionError(f"{path} holds {len(found)} separate bags. Name each as an input, such as {found[0]}.")
    return Bag(str(path), found)


def _bag_files(path: Path) -> list[Path]:
    found = [f for f in (sorted(path.iterdir()) if path.is_dir() else [path]) if is_bag_file(f) and not f.is_dir()]
    # A hidden file is a copy's by-product, and a compressed one beside its plain twin was not finished.
    return [file for file in found if file == path or not (file.name.startswith(".") or file.with_suffix("") in found)]


def _series(file: Path) -> str:
    """What the files of a split bag have in common. ROS 1 dates each one."""
    return re.sub(r"(_?\d{4}(-\d\d){5})?_\d+$", "", plain_name(file).stem)


def _listed(folder: Path) -> list[Path]:
    """The files that metadata.yaml names, if it is there and whole. All else in it is in the files too."""
    with suppress(PerceptionError, KeyError, TypeError):
        names = read_values(folder / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
        return list(filter(is_bag_file, (folder / Path(name).name for name in names)))
    return []
