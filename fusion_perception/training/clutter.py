"""Hard negatives: what looks like an object in a labelled scene, and is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from fusion_perception.detectors.pillar_fusion.bev import grid_side, propose
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.runtime import Network
from fusion_perception.training.scenes import CLUTTER, IGNORED, OBSTACLE_M, UNLABELLED, Crop, TrainingScene, box_rows

MAX_DECOYS = 10
MAX_DECOY_SCORE = 0.6  # a surer box is more likely an object that the labels missed
MIN_PSEUDO_LABEL_SCORE = 0.35
RANGE_M = 50.0
CLUSTER_RANGE_M = 45.0
CLUSTER_CELL_M = 0.35


def proposals_in(network: Network, scene: TrainingScene) -> Boxes:
    paint = np.zeros((len(scene.points), 1 + len(CLASSES)), np.float32)
    return propose(network, "cells", np.ascontiguousarray(scene.points[:, :3]), paint, grid_side(RANGE_M)).facing()


def with_pseudo_labels(scene: TrainingScene, proposals: Boxes, lacking: Sequence[int]) -> TrainingScene:
    """Labels with no pedestrian at all may simply leave them out, so the network's own boxes stand in."""
    boxes = proposals[np.isin(proposals.label, lacking) & (proposals.score >= MIN_PSEUDO_LABEL_SCORE)]
    boxes = boxes[scene.boxes.contains(boxes.center, 0.5).sum(axis=0) == 0]
    boxes = replace(boxes, label=np.where(boxes.score >= MAX_DECOY_SCORE, boxes.label, UNLABELLED))
    return replace(scene, boxes=Boxes.join([scene.boxes, boxes]))


def find_decoys(boxes: Boxes, scene: TrainingScene) -> Boxes:
    """The best false ones among the fusion network's proposals."""
    boxes = boxes[boxes.score < MAX_DECOY_SCORE][: 4 * MAX_DECOYS]
    points = scene.points[scene.points[:, 2] > OBSTACLE_M]
    claimed = scene.boxes.contains(points, 0.3).any(axis=0) | (points[:, IGNORED] > 0)
    inside = boxes.contains(points, 0.3)
    boxes = boxes[(inside.sum(axis=1) >= 3) & ~inside[:, claimed].any(axis=1)][:MAX_DECOYS]
    return replace(boxes, label=np.full(len(boxes), CLUTTER))


def mine_clutter(scene: TrainingScene) -> list[Crop]:
    """Object-sized clusters and walls that are no object. They are sampled too, or being sampled would be a cue."""
    points = scene.points[(scene.points[:, 2] > OBSTACLE_M) & (np.hypot(*scene.points[:, :2].T) < CLUSTER_RANGE_M)]
    claimed = scene.boxes.contains(points, 0.5).any(axis=0) | (points[:, IGNORED] > 0)
    x, y = ((points[:, :2] + CLUSTER_RANGE_M) / CLUSTER_CELL_M).astype(int).T
    side = int(2 * CLUSTER_RANGE_M / CLUSTER_CELL_M) + 1
    occupied = np.zeros((side, side), bool)
    occupied[x, y] = True
    cluster = ndimage.label(occupied, np.ones((3, 3)))[0][x, y]
    crops = []
    for index in np.flatnonzero((np.bincount(cluster) >= 12) & (np.bincount(cluster, claimed) == 0)):
        part = points[cluster == index]
        (cx, cy), (length, width), degrees = cv2.minAreaRect(np.ascontiguousarray(part[:, :2]))
        top = part[:, 2].max()
        if width > length:
            length, width, degrees = width, length, degrees + 90
        could_be_vehicle_or_less = length < 9 or (length < 22 and width < 3)
        stands = top > 0.7 and part[:, 2].min() < 0.9
        if could_be_vehicle_or_less and stands:
            box = np.array([cx, cy, top / 2, length + 0.2, width + 0.2, top, np.radians(degrees)])
            crops.append(Crop(part, box, CLUTTER))
    return crops


def cut_out(scene: TrainingScene, decoys: Boxes) -> list[Crop]:
    points = scene.points[scene.points[:, 2] > OBSTACLE_M / 2]
    rows = box_rows(decoys)
    return [Crop(points[held], row, CLUTTER) for row, held in zip(rows, decoys.contains(points, 0.7), strict=True)]
