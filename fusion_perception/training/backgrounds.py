"""Sweeps that have a class for each point and no boxes. Without their road users they are real, empty streets.

A file holds float32 x, y, z and class: 0 road, 1 pavement, 2 building, 3 pole, 4 vegetation, and 5 up for the rest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.nuscenes_classes import NUSCENES
from fusion_perception.recordings.sample import FIRST_STAMP_NS, Labels, Sample, Source, Sweep

FIRST_STANDING_CLASS = 2
FIRST_ROAD_USER_CLASS = 5
OWN_BODY_M = 2.5
MARGIN_M = 0.3  # the classes bleed at the edge of an object


def read_backgrounds(folder: Path) -> list[Sample]:
    paths = sorted(folder.glob("*.bin"))
    if not paths:
        raise PerceptionError(f"{folder} holds no .bin sweeps. Give --backgrounds the folder that has them.")
    known = folder.resolve().name.lower() == "nuscenes"
    source = replace(NUSCENES, labels={}) if known else Source(folder.resolve().name, "its owner", "", {})
    frame = Transform.identity("lidar")
    return [
        Sample(source, path.stem, "backgrounds", FIRST_STAMP_NS, path, partial(_emptied, path), frame, Labels.join([]))
        for path in paths
    ]


def _emptied(path: Path) -> Sweep:
    with reading(path, "sweep of float32 x, y, z and class"):
        points = np.fromfile(path, "<f4").reshape(-1, 4)
    points = points[np.hypot(points[:, 0], points[:, 1]) > OWN_BODY_M]
    removed = points[:, 3] >= FIRST_ROAD_USER_CLASS
    gap_m = KDTree(points[removed, :3]).query(points[:, :3], distance_upper_bound=MARGIN_M)[0]
    removed |= (gap_m < MARGIN_M) & (points[:, 3] >= FIRST_STANDING_CLASS)
    return Sweep(np.pad(points[~removed, :3], ((0, 0), (0, 1))))
