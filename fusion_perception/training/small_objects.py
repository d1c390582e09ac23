"""Crops that have a class and no box, as CLASS/N.bin files of float32 x, y and z, under Argoverse 2's class names."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.dataset_files import numbered, reading
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M
from fusion_perception.training.scenes import (
    CLUTTER,
    CONE,
    CROP_FLOOR_M,
    CYCLIST,
    MOTORCYCLIST,
    PEDESTRIAN,
    RING_DEG,
    Crop,
    training_cloud,
)

FIRST_VALIDATION_NUMBER = 150  # crops from this number on are never trained on
# The label, and the usual length, width and height. Vehicles are left out, since their crops are fragments.
KINDS = {
    "PEDESTRIAN": (PEDESTRIAN, (0.75, 0.65, 1.75)),
    "WHEELED_RIDER": (PEDESTRIAN, (0.8, 0.65, 1.85)),
    "BICYCLIST": (CYCLIST, (1.75, 0.6, 1.75)),
    "MOTORCYCLIST": (MOTORCYCLIST, (1.9, 0.75, 1.65)),
    "BOLLARD": (CLUTTER, (0.3, 0.3, 1.0)),
    "CONSTRUCTION_BARREL": (CLUTTER, (0.6, 0.6, 1.0)),
    "CONSTRUCTION_CONE": (CONE, (0.35, 0.35, 0.7)),
    "SIGN": (CLUTTER, (0.6, 0.4, 1.5)),
    "STOP_SIGN": (CLUTTER, (0.6, 0.4, 3.0)),
    "BICYCLE": (CLUTTER, (1.6, 0.5, 1.1)),
    "MOTORCYCLE": (CLUTTER, (1.9, 0.7, 1.25)),
    "WHEELED_DEVICE": (CLUTTER, (1.1, 0.5, 1.2)),
}
MIN_SEEN = 0.65  # of a road user's usual height. Less could be anything.
POINTS_PER_STERADIAN = 35_000  # of a crop's bounding rectangle; this gives it a range that suits its density
RANGE_M = (6.0, 45.0)


def load_small_objects(folder: Path, validation: bool = False) -> list[Crop]:
    """Those for training, or else those for validation. Each stands straight ahead, in a box of the usual size."""
    crops = []
    for kind, (label, size) in KINDS.items():
        for number in numbered(folder / kind / "*.bin"):
            if (int(number) >= FIRST_VALIDATION_NUMBER) == validation:
                path = folder / kind / f"{number}.bin"
                with reading(path, "crop of float32 x, y and z"):
                    points = np.fromfile(path, "<f4").reshape(-1, 3)
                    height_m = np.ptp(points[:, 2])
                if label in (CLUTTER, CONE) or height_m >= MIN_SEEN * size[2]:
                    crops.append(_crop(points, label, np.array(size), kind))
    if not crops:
        raise PerceptionError(
            f"{folder} holds no crops such as PEDESTRIAN/0.bin. Give --small-objects the folder above the classes."
        )
    return crops


def _crop(points: Array, label: int, usual_m: Array, kind: str) -> Crop:
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    longest = np.linalg.eigh(np.cov(points[:, :2].T))[1][:, 1]
    along = points[:, :2] @ longest
    across = points[:, :2] @ (-longest[1], longest[0])
    extent = np.array([np.ptp(along), np.ptp(across), np.ptp(points[:, 2])])
    # What a crop lacks of the usual height is mostly its lower part, which is hidden more often.
    bottom = max(0.7 * (usual_m[2] - extent[2]), 0.05)
    size = np.maximum(usual_m, extent[[1, 0, 2]] if label == PEDESTRIAN else extent)
    size[2] = max(bottom + extent[2] + 0.05, usual_m[2] * (label != CLUTTER))
    area_m2 = max(extent[0], 0.15) * extent[2]
    range_m = float(np.clip(math.sqrt(POINTS_PER_STERADIAN * area_m2 / len(points)), *RANGE_M))
    # The LiDAR saw the broad side, so that is turned to face it.
    xyz = np.column_stack([range_m - across, along, points[:, 2] + extent[2] / 2 + bottom])
    rings = np.degrees((xyz[:, 2] - SENSOR_HEIGHT_M) / range_m) // RING_DEG
    # People are broadest across the shoulders, and two-wheelers along their heading.
    yaw = math.pi if label == PEDESTRIAN else math.pi / 2
    box = np.array([range_m + 0.05, 0, size[2] / 2, *size, yaw])
    return Crop(training_cloud(xyz, rings)[xyz[:, 2] > CROP_FLOOR_M / 2], box, label, kind, origin="boxless")
