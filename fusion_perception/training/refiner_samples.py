"""Proposals for the point refiner: labels spoilt as the fusion network spoils them, and boxes on clutter."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.pillar_fusion.bev import CODE, DOUBLE_YAW, LOG_SIZE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, TYPICAL_SIZE_M
from fusion_perception.detectors.pillar_fusion.refiner import POINTS, UNTURNED, encode
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.crop_pool import draw
from fusion_perception.training.scenes import (
    CAR,
    CLUTTER,
    CYCLIST,
    IGNORED,
    PEDESTRIAN,
    TRUCK,
    UNLABELLED,
    TrainingScene,
    in_channels,
)
from fusion_perception.training.stock import Stock, concatenated

WEDGES = 4
WEDGE_USES = 3  # each with other proposals
RADAR_DECOYS = 8
SPOT_DECOYS = 9
LOOSE_WEIGHT = 0.15  # of the box loss, for a label whose size and heading are guessed
MIN_WALL_M = 7.0
# These tables are by class.
MISTAKEN_FOR = np.array([TRUCK, CAR, CYCLIST, PEDESTRIAN])
MISTAKEN_SHARE = np.array([0.02, 0.15, 0.08, 0.15])
BOX_WEIGHT = np.array([1.0, 0.4, 1.0, 1.0])  # a truck's errors are metres long, and would drown the rest
CLUTTER_WEIGHT = np.array([1.3, 2.5, 5.0, 4.0])  # on a street, a far larger share of the proposals is false
TURN_RAD = np.array([0.025, 0.03, 0.3, 0.1])


class RefinerSamples:
    def __init__(self, augmenter: Augmenter) -> None:
        self._augmenter = augmenter
        self._stock = Stock[TrainingScene](WEDGE_USES)

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        parts = [self._wedge(rng) for _ in range(WEDGES * multiple)]
        while sum(len(part["label"]) for part in parts) < 2:  # batch normalisation needs them
            parts.append(self._wedge(rng))
        heard = [self._augmenter.radar_wedge(rng) for _ in range(multiple)]
        batch = concatenated(parts + [_from_radar(scene, rng) for scene in heard if scene and len(scene.radar)])
        order = np.argsort(batch["needed"])
        return {key: column[order] for key, column in batch.items()}

    def _wedge(self, rng: np.random.Generator) -> dict[str, Array]:
        scene = self._stock.draw(lambda: self._augmenter.wedge(rng, int(rng.integers(14, 26))), rng)
        truth = in_channels(scene.boxes[scene.boxes.label != UNLABELLED])
        # A second try at a vehicle is nearly free. Groups make people many enough.
        truth = Boxes.join([truth, truth[np.isin(truth.label, (CAR, TRUCK))], _spot_decoys(scene, rng)])
        return _sample(scene.points, truth, _spoilt(truth, rng))


def box_weights(boxes: Boxes) -> Array:
    """How much each label counts in the box loss. Clutter and what is unlabelled count for nothing."""
    by_class = np.append(BOX_WEIGHT, 0)[boxes.label]
    return np.asarray(by_class * np.where(boxes.range_sigma_m > 0, LOOSE_WEIGHT, 1))


def _spot_decoys(scene: TrainingScene, rng: np.random.Generator) -> Boxes:
    """Boxes of a person's or a rider's size on whatever else stands there, such as a stretch of wall."""
    points = scene.points[(abs(scene.points[:, 2] - 1.1) < 0.6) & (scene.points[:, IGNORED] == 0)]
    if not len(points):
        return Boxes.of([], [])
    # Near surfaces have most of the points.
    spots = points[draw(np.cumsum(points[:, 0].astype(float) ** 2), SPOT_DECOYS, rng), :3]
    spots = spots[~scene.boxes[scene.boxes.label != CLUTTER].contains(spots, 0.6).any(axis=0)]
    sizes = TYPICAL_SIZE_M[rng.choice([PEDESTRIAN, PEDESTRIAN, CYCLIST], len(spots))]
    yaw = rng.uniform(-np.pi, np.pi, len(spots))
    centres = spots[:, :2] + rng.normal(0, 0.15, (len(spots), 2))
    return Boxes.of(np.column_stack([centres, sizes[:, 2] / 2, sizes, yaw]), [CLUTTER] * len(spots))


def _from_radar(scene: TrainingScene, rng: np.random.Generator) -> dict[str, Array]:
    """As a frustum proposes them: rough boxes on the objects, and on other returns."""
    objects = in_channels(scene.boxes[scene.boxes.label != UNLABELLED])
    spots = scene.radar[rng.integers(len(scene.radar), size=RADAR_DECOYS), :2]
    spots = spots[(np.linalg.norm(spots[:, None] - scene.boxes.center[:, :2], axis=2) > 4).all(axis=1)]
    decoys = [[*spot, 0.8, *TYPICAL_SIZE_M[0], rng.uniform(-np.pi, np.pi)] for spot in spots]
    truth = Boxes.join([objects, objects, Boxes.of(decoys, [CLUTTER] * len(decoys))])
    rough = _spoilt(truth, rng)
    rough.center[:, :2] += rng.normal(0, 0.4, (len(truth), 2))
    rough.yaw[:] += rng.normal(0, 0.2, len(truth))
    return _sample(scene.radar, truth, rough, radar=True)


def _sample(points: Array, truth: Boxes, proposals: Boxes, radar: bool = False) -> dict[str, Array]:
    is_object = truth.label != CLUTTER
    inputs, signs = encode(points, proposals, radar)

    def local(x: Array, y: Array) -> Array:
        cos = np.cos(proposals.yaw)
        sin = np.sin(proposals.yaw)
        return np.asarray(np.column_stack([x * cos + y * sin, y * cos - x * sin]) * signs)

    miss = truth.center - proposals.center
    heading = local(np.cos(truth.yaw), np.sin(truth.yaw))
    box = np.column_stack([local(*miss.T[:2]), miss[:, 2], truth.size, np.arctan2(heading[:, 1], heading[:, 0])])
    proposal = np.zeros((len(truth), CODE), np.float32)
    proposal[:, LOG_SIZE] = np.log(proposals.size)
    proposal[:, DOUBLE_YAW] = UNTURNED
    weight = box_weights(truth) * np.where(proposals.label == truth.label, 1, 0.3) * (0.3 if radar else 1)
    repeats = (inputs[0, :, 1:, 0] == inputs[0, :, :1, 0]) & (inputs[0, :, 1:, 1] == inputs[0, :, :1, 1])
    return {
        "points": inputs[0],
        "needed": np.where(repeats.any(axis=1), repeats.argmax(axis=1) + 1, POINTS),
        "proposal": proposal,
        "box": box.astype(np.float32),
        "label": np.where(is_object, truth.label, len(CLASSES)),
        "weight": weight.astype(np.float32),
        "class_weight": np.where(is_object, 1, CLUTTER_WEIGHT[proposals.label]).astype(np.float32),
    }


def _spoilt(truth: Boxes, rng: np.random.Generator) -> Boxes:
    """Sizes drawn towards the usual, the sides that face the sensor about right, and more noise far away."""
    count = len(truth)
    clutter = truth.label == CLUTTER
    size = np.column_stack([truth.size[:, :2].max(axis=1), truth.size[:, :2].min(axis=1), truth.size[:, 2]])
    unlike = abs(np.log(size[:, None] / TYPICAL_SIZE_M)).sum(axis=2) - 0.3 * rng.gumbel(size=(count, len(CLASSES)))
    mistaken = clutter | (rng.random(count) < MISTAKEN_SHARE[truth.label])
    label = np.where(clutter, unlike.argmin(axis=1), np.where(mistaken, MISTAKEN_FOR[truth.label], truth.label))
    usual = TYPICAL_SIZE_M[label] * np.exp(rng.normal(0, 0.07, (count, 1)))
    followed = np.where(mistaken, rng.uniform(0, 0.3, count), rng.uniform(0.2, 1, count))[:, None]
    # A box on a wall is as long as one on a tram, or length alone would tell them apart.
    wall = clutter & (size[:, 0] > MIN_WALL_M)
    label[wall] = TRUCK
    usual[wall] = TYPICAL_SIZE_M[TRUCK] * np.exp(rng.normal(0, 0.07, (wall.sum(), 3)))
    followed = np.where(wall[:, None], rng.uniform(0.5, 1, (count, 1)) * (1, 0, 0), followed)

    noise = np.exp(rng.normal(0, 0.55, (count, 1))) * (0.7 + np.hypot(*truth.center[:, :2].T)[:, None] / 50)
    size = usual * (truth.size / usual) ** followed * np.exp(noise * rng.normal(0, 0.025, (count, 3)))
    along = np.column_stack([np.cos(truth.yaw), np.sin(truth.yaw), np.zeros(count)])
    axes = np.stack([along, along[:, [1, 0, 2]] * (-1, 1, 0), np.tile((0, 0, 1), (count, 1))], axis=1)
    away = np.sign(np.einsum("nij,nj->ni", axes, truth.center))
    shift = away * (size - truth.size) / 2 * rng.uniform(0.3, 1, (count, 1)) * (wall | ~clutter)[:, None]
    shift += noise * rng.normal(0, (0.08, 0.05, 0.04), (count, 3))
    center = truth.center + np.einsum("ni,nij->nj", shift, axes)
    center[clutter, 2] = size[clutter, 2] / 2 + shift[clutter, 2]
    turn = noise[:, 0] * TURN_RAD[label] * rng.normal(size=count)
    turn = np.where(rng.random(count) < 0.03, rng.uniform(-np.pi, np.pi, count), turn)
    return Boxes(center, size, truth.yaw + turn, label, truth.score)
