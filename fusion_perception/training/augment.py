"""Labelled wedges with objects and clutter pasted in, as other LiDARs would have seen them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.pillars import STANDING_M
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import fit_surface
from fusion_perception.geometry.transform import Transform
from fusion_perception.runtime import Network
from fusion_perception.training.clutter import cut_out, find_decoys, mine_clutter, proposals_in, with_lacking
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M, paste
from fusion_perception.training.scenes import CLUTTER, RING, UNLABELLED, Piece, TrainingScene

CLASS_SHARES = np.array([0.53, 0.09, 0.21, 0.17])
DONORS = 4
PIECES_PER_DONOR = 2
MAX_CROP_SHARE = 0.002
WELL_SEEN = 40  # points
NO_LIDAR_SHARE = 0.2  # of the wedges that have a radar
_NO_RADAR = np.zeros((0, 3), np.float32)


class Augmenter:
    """`proposer` is a trained fusion network, whose false boxes join the clutter. It labels the `lacking` classes."""

    def __init__(
        self,
        scenes: list[TrainingScene],
        weights: Array,
        crops: list[Piece],
        proposer: Network | None,
        lacking: Sequence[int] = (),
    ) -> None:
        self._scenes = scenes
        self._odds = np.cumsum(weights)
        self._proposer = proposer
        self._lacking = lacking
        labels = np.array([crop.label for crop in crops], int)
        # One object keeps its size through a drive. Its many crops count for little more than a few.
        all_detections_2d = Counter(crop.box[3:6].tobytes() for crop in crops)
        odds = np.array([all_detections_2d[crop.box[3:6].tobytes()] ** -0.5 for crop in crops])
        # A class with a handful of crops would be learnt by heart.
        odds *= np.minimum(CLASS_SHARES[labels] / np.bincount(labels, odds)[labels], MAX_CROP_SHARE)
        self._crops = crops
        self._crop_odds = np.cumsum(odds)
        frames = np.unique([crop.frame for crop in crops], return_inverse=True)[1]
        self._layouts: list[list[Piece]] = [[] for _ in set(frames)]
        for crop, frame in zip(crops, frames, strict=True):
            self._layouts[frame].append(crop)
        self._layout_odds = np.cumsum(np.bincount(frames, odds * np.where(labels == 0, 1, 0.3)))
        self._mined: dict[int, tuple[TrainingScene, list[Piece]]] = {}

    def wedge(self, rng: np.random.Generator, pasted: int, with_radar: bool = False) -> TrainingScene:
        """Boxes include the clutter's. A score is how well the LiDAR sees its box, and unseen ones are unlabelled."""
        (scene, _), *donors = (self._mine(i) for i in _draw(self._odds, 1 + DONORS, rng))
        radar, sound = _other_radar(scene, [donor for donor, _ in donors], rng) if with_radar else (_NO_RADAR, False)
        if sound and rng.random() < NO_LIDAR_SHARE:
            return _labelled_where_seen(replace(scene, points=scene.points[:0], radar=radar), radar)
        # Pasted objects have no returns. Too many of them would teach that radar tells nothing.
        pasted, frames = (pasted // 3, 0) if sound else (pasted, int(rng.integers(4)))
        pieces = [self._crops[i] for i in _draw(self._crop_odds, pasted, rng)] if self._crops else []
        pieces += [pool[i] for _, pool in donors if pool for i in rng.integers(len(pool), size=PIECES_PER_DONOR)]
        layouts = [self._layouts[i] for i in _draw(self._layout_odds, frames, rng)] if self._crops else []
        scene = _thinned(paste(scene, [pieces[i] for i in rng.permutation(len(pieces))], rng, layouts=layouts), rng)
        return _labelled_where_seen(replace(scene, radar=radar), radar if sound else _NO_RADAR)

    def radar_wedge(self, rng: np.random.Generator) -> TrainingScene | None:
        """One with nothing pasted, and a sound radar in place of its LiDAR. None where the draw gives no such radar."""
        if not (heard := [scene for scene in self._scenes if len(scene.radar)]):
            return None
        scene = heard[rng.integers(len(heard))]
        radar, sound = _other_radar(scene, [], rng)
        return _labelled_where_seen(replace(scene, points=scene.points[:0], radar=radar), radar) if sound else None

    def _mine(self, index: int) -> tuple[TrainingScene, list[Piece]]:
        if index not in self._mined:
            scene = self._scenes[index]
            proposals = proposals_in(self._proposer, scene) if self._proposer else Boxes.of([], [])
            scene = with_lacking(scene, proposals, self._lacking)
            decoys = find_decoys(proposals, scene)
            clutter = mine_clutter(scene) + cut_out(scene, decoys)
            self._mined[index] = replace(scene, boxes=Boxes.join([scene.boxes, decoys])), clutter
        return self._mined[index]


def _draw(odds: Array, count: int, rng: np.random.Generator) -> list[int]:
    return list(np.searchsorted(odds, rng.random(count) * odds[-1]))


def _labelled_where_seen(scene: TrainingScene, radar: Array) -> TrainingScene:
    boxes = scene.boxes
    hits = _count_hits(scene.points, np.column_stack([boxes.center, boxes.size, boxes.yaw]))
    boxes = replace(boxes, score=hits / WELL_SEEN)
    seen = hits >= 2
    seen |= replace(boxes, size=boxes.size * (1, 1, 10)).contains(radar, 0.3).any(axis=1)
    return replace(
        scene, boxes=replace(boxes, label=np.where(seen, boxes.label, UNLABELLED))[seen | (boxes.label != CLUTTER)]
    )


def _other_radar(scene: TrainingScene, others: list[TrainingScene], rng: np.random.Generator) -> tuple[Array, bool]:
    """Absent, sparser, blind to height, or broken: turned on its mount, or showing another place. And whether sound."""
    if rng.random() < 0.15:
        return _NO_RADAR, False
    strangers = [other.radar for other in others if len(other.radar) and other is not scene]
    radar = scene.radar
    sound = len(scene.radar) > 0
    if strangers and rng.random() < 0.06:
        radar = strangers[0]
        sound = False
    elif rng.random() < 0.08:
        turn = rng.choice([-1, 1]) * rng.uniform(1, 5)
        radar = Transform.from_rpy("", "", (0, 0, math.radians(turn)), (0, 0, 0)).apply(radar)
        sound = False
    radar = radar[
        (abs(radar[:, 2] - 1.5) < 3) & (rng.random(len(radar)) < rng.choice([1, 0.6, 0.15], p=[0.6, 0.25, 0.15]))
    ]
    radar += rng.normal((0, 0, rng.normal(0, 0.25)), (0.08, 0.08, 0.2), radar.shape)
    if rng.random() < 0.2:
        radar[:, 2] = rng.uniform(0.3, 1.2) + rng.normal(0, 0.01) * radar[:, 0]
    return radar, sound


def _thinned(scene: TrainingScene, rng: np.random.Generator) -> TrainingScene:
    """Other LiDARs: fewer beams, a higher lowest beam, fewer firings, more noise."""
    points = scene.points
    boxes = scene.boxes
    ring_step = scene.ring_step
    rings = math.ceil(rng.choice([1, 2, 3, 4], p=[0.64, 0.18, 0.02, 0.16]) / ring_step)
    keep = points[:, RING].astype(np.int32) % (rings * ring_step) == rng.integers(rings) * ring_step
    steepest = math.tan(math.radians(rng.choice([15, 26, 45], p=[0.15, 0.65, 0.2])))
    keep &= SENSOR_HEIGHT_M - points[:, 2] < steepest * np.sqrt(points[:, 0] ** 2 + points[:, 1] ** 2)
    if rng.random() < 0.2:
        keep &= rng.random(len(points), np.float32) < rng.uniform(0.35, 1)
    points = points.compress(keep, axis=0)
    if rng.random() < 0.2:
        points[:, :3] += (rng.random((len(points), 3), np.float32) - 0.5) * rng.uniform(0.02, 0.08)
    if rings > 1:  # with few beams, the lowest far points are often on objects, and the ground is found too high
        ground = fit_surface(points, Transform.identity("level"))
        points[:, :3] = ground.flatten(points)
        boxes = replace(boxes, center=ground.flatten(boxes.center))
    return replace(scene, points=points, boxes=boxes)


@njit(cache=True)
def _count_hits(points: Array, boxes: Array) -> Array:
    """Standing points in each box, counted no further than `WELL_SEEN`."""
    hits = np.zeros(len(boxes), np.int64)
    for j, box in enumerate(boxes):
        cos, sin = math.cos(box[6]), math.sin(box[6])
        for i in range(len(points) - 1, -1, -1):
            x, y = points[i, 0] - box[0], points[i, 1] - box[1]
            if abs(x * cos + y * sin) < box[3] / 2 + 0.1 and abs(y * cos - x * sin) < box[4] / 2 + 0.1:
                hits[j] += STANDING_M < points[i, 2] < box[2] + box[5] / 2 + 0.1
                if hits[j] >= WELL_SEEN:
                    break
    return hits
