"""Labelled sweeps and object crops, with z as height above the ground."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from fusion_perception.config.classes import STANDARD, UNKNOWN
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.pillars import HIGHEST_M
from fusion_perception.detectors.pillar_fusion.refiner import CONTEXT_M
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import kitti_files
from fusion_perception.recordings.argoverse1 import ARGOVERSE_1
from fusion_perception.recordings.kitti import object_drives
from fusion_perception.recordings.sample import Labels, Sample

CAR, TRUCK, PEDESTRIAN, CYCLIST = range(len(CLASSES))
UNLABELLED = UNKNOWN  # neither object nor background
BUS, MOTORCYCLIST, CONE = map(STANDARD.label, ("bus", "motorcyclist", "traffic_cone"))
SMALL_CLASSES = (PEDESTRIAN, CYCLIST, MOTORCYCLIST, CONE)
CLUTTER = -1
OBSTACLE_M = 0.3
CROP_FLOOR_M = 0.1  # the road inside a crop would give away its box
FULL_BEAMS = 64
RING_DEG = 0.4
MAX_RING_STEP = 4
VIEW_SHARE = 0.96  # of the labelled view, in which crops are placed
MIN_CROP_POINTS = 10
# Columns of a training cloud after x, y and z.
RING = 3
IGNORED = 4
LOOSE_SIGMA_M = 0.2  # the `range_sigma_m` of a label that tells where an object is, but hardly its size or heading
ROADSIDE_M = 10.5  # Argoverse 1 labels nothing that lies farther to the side than about this
Origin = Literal["labelled", "simulated", "boxless"]


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """A labelled wedge of at most a quarter circle, about +x."""

    points: Array  # (N, 5) float32
    boxes: Boxes
    half_view_rad: float
    ring_step: int  # rings are counted as on a LiDAR of 64 beams
    radar: Array  # (N, 3) float32


@dataclass(frozen=True, eq=False)
class Crop:
    """An object or a piece of clutter for GT sampling, where the sensor saw it."""

    points: Array  # (N, 5) float32
    box: Array  # x, y, z, length, width, height, yaw
    label: int
    frame: str = ""  # crops of one frame stood together
    ring_step: int = 1
    origin: Origin = "labelled"

    @property
    def range_m(self) -> float:
        return math.hypot(self.box[0], self.box[1])


def in_channels(boxes: Boxes) -> Boxes:
    """As the networks that propose and refine know them: a bus is a truck, and a cone is clutter."""
    label = boxes.label.copy()
    for finer, channel in ((BUS, TRUCK), (MOTORCYCLIST, CYCLIST), (CONE, CLUTTER)):
        label[label == finer] = channel
    return replace(boxes, label=label)


def box_rows(boxes: Boxes) -> Array:
    """Rows of x, y, z, length, width, height and yaw."""
    return np.column_stack([boxes.center, boxes.size, boxes.yaw])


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
    beams, step = _layers(cloud)
    if sweep.beams is not None:
        beams = sweep.beams
        beam_count = int(beams.max() - beams.min() + 1)
        step = min(max(FULL_BEAMS // beam_count, step), MAX_RING_STEP)
    points = training_cloud(ground.flatten(cloud), beams * step)
    labelled = with_trams_as_buses(sample.labels)
    boxes = replace(labelled.moved(ground.level_from_cloud), center=ground.flatten(labelled.center))
    radar = ground.flatten(_labelled_returns(sample))
    kept = points[:, 2] < HIGHEST_M + CONTEXT_M
    if sample.source is ARGOVERSE_1:
        kept &= (abs(points[:, 1]) < ROADSIDE_M) | boxes.contains(points, 0.3).any(axis=0)
        boxes = _with_tighter_people(boxes)
    if sample.sight is None:
        return [_quarter(points[kept], boxes, radar, turns, step) for turns in range(4)]
    intrinsics = sample.sight.intrinsics
    u, v = intrinsics.project(sample.sight.camera_from_cloud.apply(cloud)).T
    for left, top, right, bottom in sample.labels.dont_care:
        # Such regions hold far objects. What stands in front of them is still background.
        far = cloud[:, 0] > 0.6 * intrinsics.fy / max(bottom - top, 1)
        inside = (u > left) & (u < right) & (v > top) & (v < bottom)
        points[inside & far & (points[:, 2] > OBSTACLE_M), IGNORED] = 1
    kept &= sample.in_view(cloud) | boxes.contains(points, 0.2).any(axis=0)
    half_view_rad = VIEW_SHARE * min(math.atan(intrinsics.width / 2 / intrinsics.fx), np.pi / 4)
    return [TrainingScene(points[kept], boxes, half_view_rad, step, radar)]


def with_trams_as_buses(labels: Labels) -> Boxes:
    """KITTI's trams are scored as trucks, but they look like buses."""
    trams = np.array([kind == "Tram" for kind in labels.kinds], bool) & (labels.boxes.label == TRUCK)
    return replace(labels.boxes, label=np.where(trams, BUS, labels.boxes.label))


def _labelled_returns(sample: Sample) -> Array:
    """The radars' returns from where objects were labelled, in the point cloud's frame."""
    parts = [radar.cloud_from_radar.apply(radar.read()[:, :3]) for radar in sample.radars]
    returns = np.vstack([np.zeros((0, 3)), *parts]).astype(np.float32)
    if sample.source.by_model and sample.cameras:
        # What only a radar hears gets its pseudo-label by a camera's help.
        seen = np.zeros(len(returns), bool)
        for camera in sample.cameras:
            seen |= camera.intrinsics.sees(camera.intrinsics.project(camera.camera_from_cloud.apply(returns)))
        returns = returns[seen]
    return np.asarray(returns[sample.in_view(returns)])


def _with_tighter_people(boxes: Boxes) -> Boxes:
    """Argoverse 1 draws people 2 m tall and 1 m wide."""
    people = boxes.label == PEDESTRIAN
    size = np.where(people[:, None], np.minimum(boxes.size, (0.8, 0.7, 1.8)), boxes.size)
    center = boxes.center.copy()
    center[people, 2] = size[people, 2] / 2
    return replace(boxes, center=center, size=size, range_sigma_m=LOOSE_SIGMA_M * people)


def _layers(cloud: Array) -> tuple[Array, int]:
    """Layers of elevation that stand in for beams, and how many of a 64-beam LiDAR's each is thick."""
    rings = np.degrees(np.arctan2(cloud[:, 2], np.hypot(cloud[:, 0], cloud[:, 1]))) // RING_DEG
    # In a narrow sector, a tilted LiDAR's beams are level too.
    sectors = np.degrees(np.arctan2(cloud[:, 1], cloud[:, 0])) // 2
    ahead = abs(rings * RING_DEG + 5) < 5
    taken = np.unique(1000 * sectors[ahead] + rings[ahead])
    gaps = np.diff(taken)
    step = int(np.clip(round(gaps[gaps < 10].sum() / max((gaps < 10).sum(), 1) - 0.2), 1, MAX_RING_STEP))
    return rings // step, step


def crops_of(scenes: Sequence[TrainingScene], origin: Origin = "labelled") -> list[Crop]:
    """The scenes' own objects, of those that show enough to be told without their surroundings."""
    crops = []
    for number, scene in enumerate(scenes):
        boxes = scene.boxes[scene.boxes.label != UNLABELLED]
        points = scene.points[scene.points[:, 2] > CROP_FLOOR_M]
        for row, inside in enumerate(boxes.contains(points, 0.05)):
            if inside.sum() >= MIN_CROP_POINTS:
                box = box_rows(boxes)[row]
                held = points[inside]
                held[:, 2] -= box[2] - box[5] / 2  # a crop stands on z = 0
                box[2] = box[5] / 2
                crops.append(Crop(held, box, int(boxes.label[row]), str(number), scene.ring_step, origin))
    return crops


def _quarter(points: Array, boxes: Boxes, radar: Array, turns: int, step: int) -> TrainingScene:
    turn = Transform.from_rpy("", "", [0, 0, turns * np.pi / 2], [0, 0, 0])
    points = np.column_stack([turn.apply(points[:, :3]), points[:, 3:]])
    boxes = boxes.moved(turn)
    corners = boxes.corners()
    boxes = boxes[np.flatnonzero((corners[:, :, 0] > abs(corners[:, :, 1])).any(axis=1))]
    points = points[(points[:, 0] > abs(points[:, 1])) | boxes.contains(points, 0.2).any(axis=0)]
    radar = turn.apply(radar)
    return TrainingScene(points, boxes, VIEW_SHARE * np.pi / 4, step, radar[radar[:, 0] > abs(radar[:, 1])])


def training_cloud(xyz: Array, rings: Array) -> Array:
    return np.column_stack([xyz, rings, np.zeros(len(xyz))]).astype(np.float32)


def load_crops(folder: Path, wanted: Callable[[str], bool]) -> list[Crop]:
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
    crops = []
    for name, paths in by_frame.items():
        if not wanted(drives.get(name, name)):
            continue
        calibration = kitti_files.read_calibration(root / f"calib/{name}.txt")
        labels = kitti_files.read_object_labels(root / f"label_2/{name}.txt", calibration)
        boxes = with_trams_as_buses(labels)
        for path in paths:
            i = int(path.stem.rpartition("_")[2])
            points = kitti_files.read_cloud(path)
            x, y = boxes.center[i, :2]
            points = points[:, :3] + (x, y, 0)
            points = training_cloud(points, kitti_files.beam_indices(points))[points[:, 2] > CROP_FLOOR_M]
            if len(points) >= 5 and boxes.label[i] != UNLABELLED:
                box = np.array([x, y, boxes.size[i, 2] / 2, *boxes.size[i], boxes.yaw[i]])
                crops.append(Crop(points, box, int(boxes.label[i]), name))
    return crops
