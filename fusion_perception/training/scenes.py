"""Labelled sweeps, object crops and clutter, all with z as height above the ground."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.inference.pillars import HIGHEST_M
from fusion_perception.recordings import kitti_files
from fusion_perception.recordings.kitti import KittiFrame, object_drives

IMAGE_WIDTH_PX = 1224  # KITTI's narrowest: labels cover what it shows
UNLABELLED = len(CLASSES)  # neither object nor background
CLUTTER = -1
OBSTACLE_M = 0.3
# Columns of a training cloud after x, y and z.
RING, IGNORED = 3, 4


@dataclass(frozen=True, eq=False)
class Scene:
    points: Array  # (N, 5) float32
    boxes: Boxes


@dataclass(frozen=True, eq=False)
class Piece:
    """Something to paste, where the sensor saw it."""

    points: Array  # (N, 5) float32
    box: Array  # x, y, z, length, width, height, yaw
    label: int


def _with_rings(points: Array) -> Array:
    """KITTI stores beam after beam, so a step back in azimuth starts the next one."""
    azimuth = np.arctan2(points[:, 1], points[:, 0])
    ring = np.cumsum(np.diff(azimuth, prepend=azimuth[:1]) < -0.002)
    return np.column_stack([points[:, :3], ring, np.zeros(len(points))]).astype(np.float32)


def load_scene(frame: KittiFrame) -> Scene:
    assert frame.labels is not None
    cloud = kitti_files.read_cloud(frame.cloud)[:, :3]
    ground = find_ground(cloud, kitti_files.LIDAR_FRAME)
    if ground is None:
        raise PerceptionError(
            f"{frame.cloud} shows no ground among its {len(cloud)} points. Leave it out of the split."
        )
    lens = frame.calibration.lens(2, IMAGE_WIDTH_PX, 375)
    u, v = lens.project(frame.calibration.camera_from_lidar(2).apply(cloud)).T
    points = _with_rings(cloud)
    points[:, :3] = ground.flatten(cloud)
    for left, top, right, bottom in frame.labels.dont_care:
        # Such regions hold far objects. What stands in front of them is still background.
        far = cloud[:, 0] > 0.6 * lens.fy / max(bottom - top, 1)
        points[(u > left) & (u < right) & (v > top) & (v < bottom) & far & (points[:, 2] > OBSTACLE_M), IGNORED] = 1
    boxes = frame.labels.boxes.moved(ground.level_from_cloud)
    boxes = replace(boxes, center=ground.flatten(frame.labels.boxes.center))
    in_view = (u >= 0) & (u < lens.width) | boxes.contains(points, 0.1).any(axis=0)
    return Scene(points[in_view & (points[:, 2] < HIGHEST_M + 0.3)], boxes)


def load_crops(folder: Path, held_out_drives: set[str]) -> list[Piece]:
    """The objects of a `gt_database` folder. Their boxes come from `object/training` beside it."""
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
        if drives.get(name, name) in held_out_drives:
            continue
        calibration = kitti_files.read_calibration(root / f"calib/{name}.txt")
        boxes = kitti_files.read_object_labels(root / f"label_2/{name}.txt", calibration).boxes
        for path in paths:
            i, points = int(path.stem.rpartition("_")[2]), kitti_files.read_cloud(path)
            if len(points) >= 5 and boxes.label[i] < len(CLASSES):
                x, y = boxes.center[i, :2]
                box = np.array([x, y, boxes.size[i, 2] / 2, *boxes.size[i], boxes.yaw[i]])
                pieces.append(Piece(_with_rings(points[:, :3] + (x, y, 0)), box, int(boxes.label[i])))
    return pieces


def mine_clutter(scene: Scene) -> list[Piece]:
    """Object-sized clusters that are no object. Pasting them too keeps "pasted" from meaning "object"."""
    points = scene.points[(scene.points[:, 2] > OBSTACLE_M) & (np.hypot(*scene.points[:, :2].T) < 45)]
    claimed = scene.boxes.contains(points, 0.5).any(axis=0) | (points[:, IGNORED] > 0)
    x, y = ((points[:, :2] + 45) / 0.35).astype(int).T
    occupied = np.zeros((260, 260), bool)
    occupied[x, y] = True
    cluster = ndimage.label(occupied, np.ones((3, 3)))[0][x, y]
    pieces = []
    for index in np.flatnonzero((np.bincount(cluster) >= 12) & (np.bincount(cluster, claimed) == 0)):
        part = points[cluster == index]
        (cx, cy), (length, width), degrees = cv2.minAreaRect(np.ascontiguousarray(part[:, :2]))
        top = part[:, 2].max()
        if max(length, width) < 9 and top > 0.7 and part[:, 2].min() < 0.9:
            box = np.array([cx, cy, top / 2, length + 0.2, width + 0.2, top, np.radians(degrees)])
            pieces.append(Piece(part, box, CLUTTER))
    return pieces
