"""Every data set through one door."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.astyx import is_astyx, read_astyx
from fusion_perception.recordings.kitti import is_kitti, kitti_samples
from fusion_perception.recordings.sample import Sample

NAMES = "KITTI or Astyx"
_READERS = ((is_kitti, kitti_samples), (is_astyx, read_astyx))


def is_dataset(path: Path) -> bool:
    return any(fits(path) for fits, _ in _READERS)


def read_dataset(path: Path, split: Path | None = None) -> list[Sample]:
    """The frames of a data set folder. A split file picks some, by one name or number on each line."""
    for fits, read in _READERS:
        if fits(path):
            return read(path, split)
    fault = "is no data set folder" if path.exists() else "does not exist"
    raise PerceptionError(f"{path} {fault}. Name a folder of {NAMES}.")
