"""Real sweeps that have no boxes. Without their road users they are real, empty streets.

A .bin file holds float32 x, y, z and class: 0 road, 1 pavement, 2 building, 3 pole, 4 vegetation, and 5 up for the
rest. A .pcd file has no classes, so all is cut out of it that could be a road user.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.cloud_files import read_sweep
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.sample import FIRST_STAMP_NS, Labels, Sample, Sweep
from fusion_perception.training.extra_sources import source_of

BACKGROUNDS = "backgrounds"  # their drives' names begin so
FIRST_STANDING_CLASS = 2
FIRST_ROAD_USER_CLASS = 5
OWN_BODY_M = 2.5
MARGIN_M = 0.3  # the classes bleed at the edge of an object
RANGE_M = 70.0
CELL_M = 0.25
FLOOR_M = 0.1
STANDING_M = (0.35, 2.4)
TALLEST_M = 4.3  # of road users, like the next
LONGEST_M = 19.0
POST_M = 1.5  # across its diagonal


def read_backgrounds(folder: Path) -> list[Sample]:
    readers = {".bin": _emptied, ".pcd": _posts_and_walls}
    paths = sorted(path for path in folder.glob("*") if path.suffix in readers)
    if not paths:
        raise PerceptionError(f"{folder} holds no .bin or .pcd sweeps. Give --backgrounds the folder that has them.")
    source = source_of(folder)
    drive = f"{BACKGROUNDS} of {source.name}"
    frame = Transform.identity("lidar")
    reads = {path: partial(readers[path.suffix], path) for path in paths}
    return [
        Sample(source, path.stem, drive, FIRST_STAMP_NS, path, reads[path], frame, Labels.join([])) for path in paths
    ]


def _posts_and_walls(path: Path) -> Sweep:
    """The ground, what is overhead, and the clusters that are too thin and tall, or too long, for a road user."""
    points = read_sweep(path).points
    points = points[(abs(points[:, :2]) < RANGE_M).all(axis=1) & (np.hypot(points[:, 0], points[:, 1]) > OWN_BODY_M)]
    ground = find_ground(points[:, :3], "lidar")
    if ground is None:
        return Sweep(points)
    flat = ground.flatten(points[:, :3])
    height_m = flat[:, 2]
    side = round(2 * RANGE_M / CELL_M)
    x, y = ((flat[:, :2] + RANGE_M) / CELL_M).astype(int).clip(0, side - 1).T
    standing = (height_m > STANDING_M[0]) & (height_m < STANDING_M[1])
    occupied = np.zeros((side, side), bool)
    occupied[x[standing], y[standing]] = True
    clusters = ndimage.label(occupied, np.ones((3, 3)))[0]
    length_m = np.array([0, *(CELL_M * np.hypot(*clusters[at].shape) for at in ndimage.find_objects(clusters))])
    cluster = clusters[x, y]
    rises = np.bincount(cluster[abs(height_m - STANDING_M[1]) < 0.2], minlength=len(length_m)) > 0
    harmless = (length_m > LONGEST_M) | (rises & (length_m < POST_M))
    cut = ndimage.binary_dilation(occupied & ~harmless[clusters])[x, y]
    return Sweep(points[~(cut & (height_m > FLOOR_M) & (height_m < TALLEST_M))])


def _emptied(path: Path) -> Sweep:
    with reading(path, "sweep of float32 x, y, z and class"):
        points = np.fromfile(path, "<f4").reshape(-1, 4)
    points = points[np.hypot(points[:, 0], points[:, 1]) > OWN_BODY_M]
    removed = points[:, 3] >= FIRST_ROAD_USER_CLASS
    gap_m = KDTree(points[removed, :3]).query(points[:, :3], distance_upper_bound=MARGIN_M)[0]
    removed |= (gap_m < MARGIN_M) & (points[:, 3] >= FIRST_STANDING_CLASS)
    return Sweep(np.pad(points[~removed, :3], ((0, 0), (0, 1))))
