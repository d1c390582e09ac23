"""Labelled wedges with objects, clutter and structures put in, as other LiDARs would have seen them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.pillars import STANDING_M
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import fit_surface
from fusion_perception.geometry.transform import Transform
from fusion_perception.runtime import Network
from fusion_perception.training.clutter import cut_out, find_decoys, mine_clutter, proposals_in, with_pseudo_labels
from fusion_perception.training.crop_pool import CLASS_SHARES, CropPool, draw
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M, SMALL_M, sample_into
from fusion_perception.training.loaders import mapped
from fusion_perception.training.scenes import (
    CLUTTER,
    CONE,
    CYCLIST,
    MOTORCYCLIST,
    PEDESTRIAN,
    RING,
    RING_DEG,
    SMALL_CLASSES,
    UNLABELLED,
    Crop,
    TrainingScene,
    box_rows,
)
from fusion_perception.training.structures import with_structures

DONORS = 4  # other scenes, which lend their clutter
CROPS_PER_DONOR = 2
DECOY_REPEATS = 3  # what fooled the network is drawn so much more often than other clutter
CROPS_PER_GROUP = 4  # for so many single crops, one group of road users and one of clutter are added
GROUP_SIZES = (1, 1, 1, 2, 2, 2, 3, 4)
GROUP_SHARES = {PEDESTRIAN: 0.75, CYCLIST: 0.1, MOTORCYCLIST: 0.08, CONE: 0.07}
STRUCTURES_SHARE = 0.7  # of the wedges
WELL_SEEN_POINTS = 40
MIN_POINTS = 2
MIN_PERSON_POINTS = 6  # fewer could be any post, and would teach phantoms
NO_LIDAR_SHARE = 0.2  # of the wedges that have a radar
DENSER_SHARE = 0.15  # of the wedges that keep all their beams
_NO_RADAR = np.zeros((0, 3), np.float32)


class Augmenter:
    """`proposer` is a trained fusion network, whose false boxes join the clutter. It labels the `lacking` classes."""

    def __init__(
        self,
        scenes: list[TrainingScene],
        weights: Array,
        crops: list[Crop],
        proposer: Network | None,
        lacking: Sequence[int] = (),
    ) -> None:
        self._scenes = scenes
        self._cumulative_odds = np.cumsum(weights)
        self._proposer = proposer
        self._lacking = lacking
        self._crops = crops
        self._heard = [scene for scene in scenes if len(scene.radar)]
        self._pool = CropPool(crops, CLASS_SHARES)
        self._mined: dict[int, tuple[Boxes, list[Crop]]] = {}

    def with_shares(self, class_shares: Mapping[str, float]) -> Augmenter:
        """It draws the crops' classes otherwise, and shares what has been mined."""
        other = copy.copy(self)
        other._pool = CropPool(self._crops, class_shares)
        return other

    def mine_ahead(self, loaders: int) -> None:
        """Otherwise each loader would mine every scene for itself."""
        if loaders:
            self._mined.update(enumerate(mapped(self._boxes_and_clutter, self._scenes, loaders)))

    def wedge(self, rng: np.random.Generator, crop_count: int, with_radar: bool = False) -> TrainingScene:
        """Boxes include the clutter's. A score is how well the LiDAR sees its box, and unseen ones are unlabelled."""
        (scene, _), *donors = (self._mine(i) for i in draw(self._cumulative_odds, 1 + DONORS, rng))
        radar, sound = _other_radar(scene, [donor for donor, _ in donors], rng) if with_radar else (_NO_RADAR, False)
        if sound and rng.random() < NO_LIDAR_SHARE:
            return _labelled_where_seen(replace(scene, points=scene.points[:0], radar=radar), radar)
        # Sampled objects have no radar returns. Too many of them would teach that radar tells nothing.
        crop_count = crop_count // 3 if sound else crop_count
        layouts = self._pool.layouts(0 if sound else int(rng.integers(4)), rng)
        crops = self._pool.objects(crop_count, rng)
        crops += [lent[i] for _, lent in donors if lent for i in rng.integers(len(lent), size=CROPS_PER_DONOR)]
        crops = [crops[i] for i in rng.permutation(len(crops))]
        small = [crop for _, lent in donors for crop in lent if crop.box[3] < SMALL_M]
        groups = [group for _ in range(crop_count // CROPS_PER_GROUP) for group in self._groups(small, rng)]
        scene = sample_into(scene, crops, rng, layouts=layouts, groups=groups)
        if not sound and rng.random() < STRUCTURES_SHARE:
            scene = with_structures(scene, rng.uniform(0.1, 0.45), rng)
        scene = _other_lidar(scene, rng)
        return _labelled_where_seen(replace(scene, radar=radar), radar if sound else _NO_RADAR)

    def _groups(self, small: list[Crop], rng: np.random.Generator) -> tuple[list[Crop], list[Crop]]:
        """One of people, riders or cones, who may have a piece of clutter with them, and one of clutter alone."""
        users, things = rng.choice(GROUP_SIZES, 2)
        clutter = self._pool.clutter(things + 1, rng)
        if small and (not clutter or rng.random() < 0.7):
            clutter = [small[i] for i in rng.integers(len(small), size=things + 1)]
        group = self._pool.group(rng.choice(list(GROUP_SHARES), p=list(GROUP_SHARES.values())), users, rng)
        return group + clutter[:1] * (rng.random() < 0.25), clutter[1:]

    def radar_wedge(self, rng: np.random.Generator) -> TrainingScene | None:
        """One with nothing sampled, and a sound radar in place of its LiDAR. None where the draw gives none."""
        if not self._heard:
            return None
        scene = self._heard[rng.integers(len(self._heard))]
        radar, sound = _other_radar(scene, [], rng)
        return _labelled_where_seen(replace(scene, points=scene.points[:0], radar=radar), radar) if sound else None

    def _mine(self, index: int) -> tuple[TrainingScene, list[Crop]]:
        if index not in self._mined:
            self._mined[index] = self._boxes_and_clutter(self._scenes[index])
        boxes, clutter = self._mined[index]
        return replace(self._scenes[index], boxes=boxes), clutter

    def _boxes_and_clutter(self, scene: TrainingScene) -> tuple[Boxes, list[Crop]]:
        proposals = proposals_in(self._proposer, scene) if self._proposer else Boxes.of([], [])
        scene = with_pseudo_labels(scene, proposals, self._lacking)
        decoys = find_decoys(proposals, scene)
        return Boxes.join([scene.boxes, decoys]), mine_clutter(scene) + DECOY_REPEATS * cut_out(scene, decoys)


def _labelled_where_seen(scene: TrainingScene, radar: Array) -> TrainingScene:
    boxes = scene.boxes
    hits = _count_hits(scene.points.compress(scene.points[:, 2] > STANDING_M, axis=0), box_rows(boxes))
    boxes = replace(boxes, score=hits / WELL_SEEN_POINTS)
    seen = hits >= np.where(np.isin(boxes.label, SMALL_CLASSES), MIN_PERSON_POINTS, MIN_POINTS)
    seen |= replace(boxes, size=boxes.size * (1, 1, 10)).contains(radar, 0.3).any(axis=1)
    kept = seen | (boxes.label != CLUTTER)
    return replace(scene, boxes=replace(boxes, label=np.where(seen, boxes.label, UNLABELLED))[kept])


def _other_radar(scene: TrainingScene, others: list[TrainingScene], rng: np.random.Generator) -> tuple[Array, bool]:
    """Its returns, and whether it is sound. It may be absent, sparser, blind to height, turned, or of another place."""
    if rng.random() < 0.15:
        return _NO_RADAR, False
    strangers = [other.radar for other in others if len(other.radar) and other.radar is not scene.radar]
    radar = scene.radar
    sound = len(scene.radar) > 0
    if strangers and rng.random() < 0.06:
        radar = strangers[0]
        sound = False
    elif rng.random() < 0.08:
        turn = rng.choice([-1, 1]) * rng.uniform(1, 5)
        radar = Transform.from_rpy("", "", (0, 0, math.radians(turn)), (0, 0, 0)).apply(radar)
        sound = False
    kept_share = rng.choice([1, 0.6, 0.15], p=[0.6, 0.25, 0.15])
    radar = radar[(abs(radar[:, 2] - 1.5) < 3) & (rng.random(len(radar)) < kept_share)]
    radar += rng.normal((0, 0, rng.normal(0, 0.25)), (0.08, 0.08, 0.2), radar.shape)
    if rng.random() < 0.2:
        radar[:, 2] = rng.uniform(0.3, 1.2) + rng.normal(0, 0.01) * radar[:, 0]
    return radar, sound


def _other_lidar(scene: TrainingScene, rng: np.random.Generator) -> TrainingScene:
    """Fewer beams or more, a higher lowest beam, fewer firings, more noise."""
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
    if rings == 1 and rng.random() < DENSER_SHARE:
        points = _with_beams_between(points, ring_step, rng)
    if rng.random() < 0.2:
        points[:, :3] += (rng.random((len(points), 3), np.float32) - 0.5) * rng.uniform(0.02, 0.08)
    if rings > 1:  # with few beams, the lowest far points are often on objects, and the ground is found too high
        ground = fit_surface(points, Transform.identity("level"))
        points[:, :3] = ground.flatten(points)
        boxes = replace(boxes, center=ground.flatten(boxes.center))
    return replace(scene, points=points, boxes=boxes)


def _with_beams_between(points: Array, ring_step: int, rng: np.random.Generator) -> Array:
    """What stands gets a second point for each, half a ring higher or lower."""
    extra = points[points[:, 2] > 2 * STANDING_M]
    half_ring_m = np.hypot(extra[:, 0], extra[:, 1]) * math.radians(RING_DEG * ring_step / 2)
    extra[:, 2] += rng.choice([-1, 1]) * half_ring_m.clip(max=STANDING_M)
    extra[:, :2] += rng.normal(0, 0.015, (len(extra), 2))
    return np.vstack([points, extra])


@njit(cache=True)
def _count_hits(points: Array, boxes: Array) -> Array:
    """The points in each box, counted no further than `WELL_SEEN_POINTS`."""
    hits = np.zeros(len(boxes), np.int64)
    for j, box in enumerate(boxes):
        cos = math.cos(box[6])
        sin = math.sin(box[6])
        for i in range(len(points) - 1, -1, -1):
            x = points[i, 0] - box[0]
            y = points[i, 1] - box[1]
            if abs(x * cos + y * sin) < box[3] / 2 + 0.1 and abs(y * cos - x * sin) < box[4] / 2 + 0.1:
                hits[j] += points[i, 2] < box[2] + box[5] / 2 + 0.1
                if hits[j] >= WELL_SEEN_POINTS:
                    break
    return hits
