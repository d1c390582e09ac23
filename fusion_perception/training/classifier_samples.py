"""The classifier learns on the boxes that the networks before it really give, right or wrong."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.detectors.pillar_fusion import classifier
from fusion_perception.detectors.pillar_fusion.bev import propose
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, VEHICLES
from fusion_perception.detectors.pillar_fusion.refiner import refine
from fusion_perception.detectors.pillar_fusion.windows import SIDE as WINDOW_SIDE
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.runtime import Network
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.clutter import MAX_DECOY_SCORE
from fusion_perception.training.crop_pool import VAN_HEIGHT_M
from fusion_perception.training.fusion_samples import RETURN, SIDE, FusionSamples
from fusion_perception.training.scenes import CAR, CLUTTER, IGNORED, PEDESTRIAN, RING, SMALL_CLASSES, UNLABELLED

NO_MATCH = -1
UNJUDGED = -2
# By label: a candidate so near an object is on it. A vehicle's candidate may lie anywhere in its box.
MATCH_M = np.array([1.5, 1.5, 0.4, 0.75, 0.0, 1.5, 0.75, 0.35])
VEHICLE_ON_RIDER_M = 1.3
UNSURE_SHARE = 1.4  # of that distance, up to which a candidate is neither right nor wrong
IGNORED_M = 1.5
CAR_SHARE = 0.5  # of the candidates on cars, which are many and easy
LOOSE_WEIGHT = 0.3
MIN_CANDIDATES = 16
BATCH = 192
STOCK = 8000  # windows, of 34 kB each
WINDOW_USES = 3
LOADERS_A_BATCH = 3  # the network is so small that a GPU has time for more steps
MIRRORED_CODE = np.array([1, -1, 1, 1, 1, -1, 1], np.float32)
# The crops' classes. Cars are found well enough without the classifier.
CLASS_SHARES = {
    "car": 0.08,
    "van": 0.1,
    "truck": 0.17,
    "bus": 0.06,
    "pedestrian": 0.22,
    "cyclist": 0.12,
    "motorcyclist": 0.1,
    "traffic_cone": 0.15,
}
_ANYWHERE = Boxes.of([[x, 0, 0.9, 0.8, 0.6, 1.8, 0] for x in range(5, 70, 4)], [PEDESTRIAN] * 17)


@dataclass(frozen=True, eq=False)
class CandidateScene:
    points: Array
    candidates: Boxes
    proposed: int  # the first so many are the refiner's
    truth: Boxes
    ignored: Array  # x and y of the points in regions that were left unlabelled

    def matches(self, boxes: Boxes) -> Array:
        """For each box its row of `truth`, or `NO_MATCH`, or `UNJUDGED`."""
        truth = self.truth
        is_vehicle = np.isin(classifier.GROUP_OF[boxes.label], VEHICLES)[:, None]
        small = np.isin(truth.label, SMALL_CLASSES)
        gaps_m = np.linalg.norm(boxes.center[:, None, :2] - truth.center[:, :2], axis=2)
        reach_m = np.where(is_vehicle & (MATCH_M[truth.label] > 0.5) & small, VEHICLE_ON_RIDER_M, MATCH_M[truth.label])
        shares = np.where(small | is_vehicle, gaps_m / reach_m.clip(1e-3), np.inf)
        inside = truth.contains(boxes.center, 0.3).T
        shares = np.where(inside & is_vehicle & ~small & (truth.label != UNLABELLED), shares.clip(max=0.99), shares)
        shares = np.column_stack([shares, np.full(len(boxes), np.inf)])
        best = shares.min(axis=1)
        unjudged = (best < UNSURE_SHARE) | ((inside | (gaps_m < 1)) & (truth.label == UNLABELLED)).any(axis=1)
        unjudged |= KDTree(self.ignored).query(boxes.center[:, :2])[0] < IGNORED_M
        unjudged |= is_vehicle[:, 0] & (boxes.score >= MAX_DECOY_SCORE)
        return np.where(best < 1, shares.argmin(axis=1), np.where(unjudged, UNJUDGED, NO_MATCH))


class ClassifierSamples:
    def __init__(self, augmenter: Augmenter, fusion: Network, refiner: Network) -> None:
        self._sweeps = FusionSamples(augmenter, None, wedge_uses=1)  # the windows are reused instead
        self._fusion = fusion
        self._refiner = refiner
        self._stock: deque[dict[str, Array]] = deque(maxlen=STOCK)
        self._owed = 0.0  # new windows

    def scene(self, rng: np.random.Generator, progress: float) -> CandidateScene:
        circle, truth = self._sweeps.circle(rng, progress)
        circle = circle.compress(circle[:, RING] != RETURN, axis=0)
        points = np.ascontiguousarray(circle[:, :3])
        paint = np.zeros((len(points), 1 + len(CLASSES)), np.float32)
        boxes, support = refine(self._refiner, points, propose(self._fusion, "cells", points, paint, SIDE))
        kept = nms(boxes)
        boxes = boxes[kept[classifier.worth_classifying(boxes, support)[kept]]]
        ignored = points[circle[:, IGNORED] > 0, :2]
        return CandidateScene(
            points, classifier.candidates(points, boxes), len(boxes), truth[truth.label != CLUTTER], ignored
        )

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        """A scene takes longer to make than to learn, so each window is drawn a few times, and half are mirrored."""
        count = BATCH * math.ceil(multiple / LOADERS_A_BATCH)
        self._owed += count / WINDOW_USES
        while len(self._stock) < BATCH or self._owed > 0:
            columns = self._examples(rng)
            self._stock.extend(dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            self._owed -= max(len(columns["label"]), 1)
        drawn = [self._stock[i] for i in rng.integers(len(self._stock), size=count)]
        batch = {key: np.stack([example[key] for example in drawn]) for key in drawn[0]}
        windows = batch["windows"]
        mirrored = (rng.random(count) < 0.5) & (windows[:, 0, WINDOW_SIDE, 0] == 0)  # a vehicle's has a fixed hand
        windows[mirrored, :, :WINDOW_SIDE] = windows[mirrored, :, :WINDOW_SIDE, ::-1]
        batch["code"][mirrored] *= MIRRORED_CODE
        return batch

    def _examples(self, rng: np.random.Generator) -> dict[str, Array]:
        """Where a young network proposes next to nothing, the labels and some fixed boxes stand in."""
        scene = self.scene(rng, 0)
        if len(scene.candidates) < MIN_CANDIDATES:
            scene = replace(scene, candidates=Boxes.join([scene.candidates, scene.truth, _ANYWHERE]))
        rows = scene.matches(scene.candidates)
        # A candidate on no object is given itself as its truth, which then counts for nothing.
        truth = Boxes.join([scene.truth, scene.candidates])
        truth = truth[np.where(rows >= 0, rows, len(scene.truth) + np.arange(len(rows)))]
        label = np.where(rows >= 0, truth.label, UNKNOWN)
        easy = (
            (label == CAR)
            & (scene.candidates.label == CAR)
            & (truth.size[:, 2] < VAN_HEIGHT_M)
            & (rng.random(len(rows)) > CAR_SHARE)
        )
        kept = np.flatnonzero((rows != UNJUDGED) & ~easy)
        truth = truth[kept]
        label = label[kept]
        windows = Windows.around(scene.candidates[kept])
        heading = windows.into(np.column_stack([np.cos(truth.yaw), np.sin(truth.yaw)]))
        turn = 2 * np.arctan2(heading[:, 1], heading[:, 0])
        offset = windows.into(truth.center[:, :2] - windows.center) / windows.extent_m[:, :2]
        code = np.column_stack([offset, np.log(truth.size / windows.size_m), np.sin(turn), np.cos(turn)])
        weight = (label != UNKNOWN) * np.where(truth.range_sigma_m > 0, LOOSE_WEIGHT, 1)
        return {
            "windows": windows.encode(scene.points),
            "label": label,
            "code": code.astype(np.float32),
            "weight": weight.astype(np.float32),
        }
