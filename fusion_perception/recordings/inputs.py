"""Telling what kind of recording a path is."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.bag_reader import SUFFIXES, Bag
from fusion_perception.recordings.cloud_files import cloud_files, read_cloud_files
from fusion_perception.recordings.datasets import NAMES, is_dataset, read_dataset
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.sample import Sample, sequences
from fusion_perception.recordings.sample_recording import SampleRecording

SAMPLE_DRIVE = Path(__file__).with_name("sample_drive.mcap")
_EXPECTED = (
    f"Give a bag (its folder, or a .mcap, .db3 or .bag file), a data set's folder ({NAMES}), "
    "or clouds (.pcd, .ply, .las, .laz, .bin, .npy)."
)


def is_bag(path: Path) -> bool:
    """A folder that holds a bag is that bag, whatever lies below it."""
    return any(part.suffix in SUFFIXES or part.name == "metadata.yaml" for part in (path, *path.glob("*")))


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
    if (path / "metadata.yaml").is_file():
        return Bag(str(path), [path])
    parts = [part for part in (sorted(path.iterdir()) if path.is_dir() else [path]) if part.suffix in SUFFIXES]
    if not parts:
        if path.is_dir() and (drives := sorted(path.glob("*/velodyne_points"))):
            raise PerceptionError(f"{path} holds {len(drives)} KITTI drives. Name one, such as {drives[0].parent}.")
        raise PerceptionError(f"{path} {'holds' if path.is_dir() else 'is'} no recording. {_EXPECTED}")
    if len(parts) > 1 and len({part.stem.rpartition("_")[0] or part.stem for part in parts}) > 1:
        raise PerceptionError(f"{path} holds {len(parts)} separate bags. Name each as an input, such as {parts[0]}.")
    for part in parts:
        if not part.stat().st_size:
            raise PerceptionError(f"{part} is empty (0 bytes). Copy or record it again.")
    return Bag(str(path), parts)
