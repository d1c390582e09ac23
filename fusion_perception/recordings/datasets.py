"""`read_dataset` tells a data set's layout and picks its reader."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.aimotive import AIMOTIVE, is_aimotive, read_aimotive
from fusion_perception.recordings.argoverse import ARGOVERSE, is_argoverse, read_argoverse
from fusion_perception.recordings.argoverse1 import ARGOVERSE_1, is_argoverse1, read_argoverse1
from fusion_perception.recordings.astyx import ASTYX, is_astyx, read_astyx
from fusion_perception.recordings.kitti import is_kitti, read_kitti
from fusion_perception.recordings.kitti_files import KITTI
from fusion_perception.recordings.labelled.sets import is_labelled, read_labelled
from fusion_perception.recordings.nuscenes import is_nuscenes, read_nuscenes
from fusion_perception.recordings.nuscenes_classes import NUSCENES, T4
from fusion_perception.recordings.sample import Sample, Source

SIMULATION = Source(
    "Simulation", "fusion-perception simulate", "Apache-2.0", {name: name for name in ROAD_USERS}, any_class=True
)
SOURCES = (KITTI, NUSCENES, T4, ARGOVERSE_1, ARGOVERSE, ASTYX, AIMOTIVE, SIMULATION)
NAMES = ", ".join(source.name for source in SOURCES if source is not SIMULATION)  # which comes as bags
_READERS = (
    (is_labelled, read_labelled),
    (is_kitti, read_kitti),
    (is_astyx, read_astyx),
    (is_nuscenes, read_nuscenes),
    (is_argoverse, read_argoverse),
    (is_argoverse1, read_argoverse1),
    (is_aimotive, read_aimotive),
)


def is_dataset(path: Path) -> bool:
    return any(fits(path) for fits, _ in _READERS)


def read_dataset(path: Path, split: Path | None = None, need_clouds: bool = True) -> list[Sample]:
    """The frames of a data set folder. A split file picks some, by one name or number on each line.

    Unless clouds are needed, frames that have only labels are read too.
    """
    for fits, read in _READERS:
        if fits(path):
            return read(path, split, need_clouds)
    fault = "is no data set folder" if path.exists() else "does not exist"
    raise PerceptionError(f"{path} {fault}. Name a folder of one of these: {NAMES}.")
