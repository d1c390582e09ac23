"""Labelled sweeps and object crops, with z as height above the ground."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.pillars import HIGHEST_M
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import kitti_files
from fusion_perception.recordings.kitti import object_drives
from fusion_perception.recordings.sample import Sample

UNLABELLED = len(CLASSES)  # neither object nor background
CLUTTER = -1
OBSTACLE_M = 0.3
CROP_FLOOR_M = 0.1  # the road inside a crop would give away its box
FULL_BEAMS = 64
RING_DEG = 0.4
MIN_CROP_POINTS = 10
# Columns of a training cloud after x, y and z.
RING = 3
IGNORED = 4


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """A labelled wedge of at most a quarter circle, about +x."""

    points: Array  # (N, 5) float32
    boxes: Boxes
    half_view_rad: float
    ring_step: int  # rings are counted as on a LiDAR of 64 beams
    radar: Array  # (N, 3) float32


@dataclass(frozen=True, eq=False)
class Piece:
    """Something to paste, where the sensor saw it."""

    points: Array  # (N, 5) float32
    box: Array  # x, y, z, length, width, height, yaw
    label: int
    frame: str = ""  # pieces of one frame stood together
    ring_step: int = 1


def load_scenes(sample: Sample) -> list[TrainingScene]:
    """The labelled view, or the four quarters where labels go all round."""
    assert sample.labels is not None
    sweep = sample.read()
    cloud = sweep.points[:, :3]
    ground = find_ground(cloud, "cloud")
    if ground is None:
        raise PerceptionError(
            f"{sample.file} shows no ground among its {len(cloud)} points. Leave it out of the split."
        )
    if (beams := sweep.beams) is None:
        beams, step = _layers(cloud)
    else:
        step = min(max(FULL_BEAMS // int(beams.max() - beams.min() + 1), 1), 4)
    points = _training_cloud(ground.flatten(cloud), beams * step)
    boxes = replace(
        sample.labels.boxes.moved(ground.level_from_cloud), center=ground.flatten(sample.labels.boxes.center)
    )
    returns = [radar.cloud_from_radar.apply(radar.read()[:, :3]) for radar in sample.radars]
    radar = np.concatenate([cloud[:0], *returns]).astype(np.float32)
    if sample.source.by_model and sample.cameras:  # a teacher finds what only a radar hears by a camera's help
        radar = radar[
            np.any(
                [c.intrinsics.sees(c.intrinsics.project(c.camera_from_cloud.apply(radar))) for c in sample.cameras], 0
            )
        ]
    radar = ground.flatten(radar[sample.in_view(radar)])
    low = points[:, 2] < HIGHEST_M + 0.9
    if sample.sight is None:
        return [_quarter(points[low], boxes, radar, turns, step) for turns in range(4)]
    intrinsics = sample.sight.intrinsics
    u, v = intrinsics.project(sample.sight.camera_from_cloud.apply(cloud)).T
    for left, top, right, bottom in sample.labels.dont_care:
        # Such regions hold far objects. What stands in front of them is still background.
        far = cloud[:, 0] > 0.6 * intrinsics.fy / max(bottom - top, 1)
        points[(u > left) & (u < right) & (v > top) & (v < bottom) & far & (points[:, 2] > OBSTACLE_M), IGNORED] = 1
    shown = sample.in_view(cloud) | boxes.contains(points, 0.2).any(axis=0)
    return [
        TrainingScene(
            points[shown & low],
            boxes,
            0.96 * min(math.atan(intrinsics.width / 2 / intrinsics.fx), np.pi / 4),
            step,
            radar,
        )
    ]


def _layers(cloud: Array) -> tuple[Array, int]:
    """Layers of elevation that stand in for beams, and how many of a 64-beam LiDAR's each is thick."""
    rings = np.degrees(np.arctan2(cloud[:, 2], np.hypot(cloud[:, 0], cloud[:, 1]))) // RING_DEG
    # In a narrow sector, a tilted LiDAR's beams are level too.
    sectors = np.degrees(np.arctan2(cloud[:, 1], cloud[:, 0])) // 2
    ahead = abs(rings * RING_DEG + 5) < 5
    taken = np.unique(1000 * sectors[ahead] + rings[ahead])
    gaps = np.diff(taken)
    step = int(np.clip(round(gaps[gaps < 10].sum() / max((gaps < 10).sum(), 1) - 0.2), 1, 4))
    return rings // step, step


def crops_of(scenes: Sequence[TrainingScene]) -> list[Piece]:
    """The scenes' own objects, of those that show enough to be told without their surroundings."""
    pieces = []
    for number, scene in enumerate(scenes):
        boxes = scene.boxes[scene.boxes.label < UNLABELLED]
        points = scene.points[scene.points[:, 2] > CROP_FLOOR_M]
        for row, inside in enumerate(boxes.contains(points, 0.05)):
            if inside.sum() >= MIN_CROP_POINTS:
                box = np.array([*boxes.center[row], *boxes.size[row], boxes.yaw[row]])
                pieces.append(Piece(points[inside], box, int(boxes.label[row]), str(number), scene.ring_step))
    return pieces


def _quarter(points: Array, boxes: Boxes, radar: Array, turns: int, step: int) -> TrainingScene:
    turn = Transform.from_rpy("", "", [0, 0, turns * np.pi / 2], [0, 0, 0])
    points = np.column_stack([turn.apply(points[:, :3]), points[:, 3:]])
    boxes = boxes.moved(turn)
    corners = boxes.corners()
    boxes = boxes[np.flatnonzero((corners[:, :, 0] > abs(corners[:, :, 1])).any(axis=1))]
    points = points[(points[:, 0] > abs(points[:, 1])) | boxes.contains(points, 0.2).any(axis=0)]
    radar = turn.apply(radar)
    return TrainingScene(points, boxes, 0.96 * np.pi / 4, step, radar[radar[:, 0] > abs(radar[:, 1])])


def _training_cloud(xyz: Array, rings: Array) -> Array:
    return np.column_stack([xyz, rings, np.zeros(len(xyz))]).astype(np.float32)


def load_crops(folder: Path, wanted: Callable[[str], bool]) -> list[Piece]:
    """The objects of the wanted drives in a `gt_database` folder. Their boxes come from `object/training` beside it."""
    root = folder.absolute().parent / "object/training"
    drives = object_drives(root)
    by_frame: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[0-9]*_*_[0-9]*.bin")):
        by_frame.setdefault(path.name.partition("_")[0].zfill(6), []).append(path)
    if not by_frame:
        raise PerceptionError(
            f"{folder} holds no crops named FRAME_Class_INDEX.bin. Give --crops a gt_database folder."
        )
    pieces = []
    for name, paths in by_frame.items():
        if not wanted(drives.get(name, name)):
            continue
        calibration = kitti_files.read_calibration(root / f"calib/{name}.txt")
        boxes = kitti_files.read_object_labels(root / f"label_2/{name}.txt", calibration).boxes
        for path in paths:
            i = int(path.stem.rpartition("_")[2])
            points = kitti_files.read_cloud(path)
            x, y = boxes.center[i, :2]
            points = points[:, :3] + (x, y, 0)
            points = _training_cloud(points, kitti_files.beam_indices(points))[points[:, 2] > CROP_FLOOR_M]
            if len(points) >= 5 and boxes.label[i] < len(CLASSES):
                box = np.array([x, y, boxes.size[i, 2] / 2, *boxes.size[i], boxes.yaw[i]])
                pieces.append(Piece(points, box, int(boxes.label[i]), name))
    return pieces
