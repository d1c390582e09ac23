"""The last word on the LiDAR's boxes: a network on fine voxels names each, and scores become one scale of precision."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, logit, softmax

from fusion_perception.config.classes import STANDARD, UNKNOWN
from fusion_perception.detectors.pillar_fusion.bev import PEAKS
from fusion_perception.detectors.pillar_fusion.clusters import MAX_CONES, MAX_HEADS, PEDESTRIAN, cluster_candidates
from fusion_perception.detectors.pillar_fusion.heads import VEHICLES, channels_of
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms

# The network's columns. The logits go by label, and `unknown` stands for no object.
LOGITS = slice(0, len(STANDARD))
OFFSET = slice(8, 10)  # in half depths and half widths of the window
LOG_SIZE = slice(10, 13)
DOUBLE_YAW = slice(13, 15)
COLUMNS = 15
MAX_CANDIDATES = PEAKS + MAX_HEADS + MAX_CONES
WindowReader = Callable[[Array, Windows], Array]  # from points and their windows to those columns
# Classes of a group share their calibration, and groups of a kind are all but the same to a planner.
Group = Literal["car", "truck", "pedestrian", "cyclist", "traffic_cone"]
GROUPS: dict[Group, tuple[str, ...]] = {
    "car": ("car",),
    "truck": ("truck", "bus"),
    "pedestrian": ("pedestrian",),
    "cyclist": ("cyclist", "motorcyclist"),
    "traffic_cone": ("traffic_cone",),
}
GROUP_OF = np.array([next((i for i, of in enumerate(GROUPS.values()) if name in of), -1) for name in STANDARD.names])
KIND_OF = np.array([0, 0, 1, 1, 2, -1])[GROUP_OF]
# A weaker box is not worth the time, and one on fewer voxels shows no shape.
MIN_SCORE = 0.12
MIN_SUPPORT = 5
PROPOSED_ODDS = 2.0  # in favour of the group that the networks before have named
FURTHER_SUPPORT = 20  # stands for the uncounted voxels of a box that the points suggested
TRUNK_M = 0.55
MAX_LOG_RESIZE = 1.5
CLIP = 1e-4
# A box that is right half of the time scores the first. Its log odds are the second times those of its score.
EVEN_SCORE = 0.4
STEEPNESS = 4.0
EVIDENCE = 4  # columns, and so weights for each group
UNCALIBRATED = (-STEEPNESS * float(logit(EVEN_SCORE)), STEEPNESS, 0.0, 0.0)  # these leave a score as it is


@dataclass(frozen=True, eq=False)
class Classified:
    """Row by row."""

    boxes: Boxes  # with their former scores
    evidence: Array  # 1, the log odds of that score and of the classifier's kind, and how sure the group is

    def scored(self, weights: Array) -> Boxes:
        """`weights` has a row for each group."""
        log_odds = (self.evidence * weights[GROUP_OF[self.boxes.label]]).sum(axis=1)
        return replace(self.boxes, score=expit(logit(EVEN_SCORE) + log_odds / STEEPNESS))


@dataclass(frozen=True, eq=False)
class Classifier:
    read: WindowReader
    weights: Array  # a row for each group

    @staticmethod
    def of(read: WindowReader, calibration: Mapping[Group, tuple[float, ...]]) -> Classifier | None:
        """It has no say until some group is calibrated."""
        weights = np.array([calibration.get(group, UNCALIBRATED) for group in GROUPS])
        return Classifier(read, weights) if calibration else None

    def review(self, points: Array, boxes: Boxes, support: Array) -> tuple[Boxes, Array]:
        """The boxes with new classes and scores, further ones among them; and the count of voxels on each."""
        chosen = worth_classifying(boxes, support)
        classified = classify(self.read, points, candidates(points, boxes[chosen]), chosen.sum())
        reviewed = Boxes.join([boxes[~chosen], classified.scored(self.weights)])
        further = np.full(len(reviewed) - len(boxes), FURTHER_SUPPORT)
        kept = suppress(reviewed)
        return reviewed[kept], np.concatenate([support[~chosen], support[chosen], further])[kept]


def suppress(boxes: Boxes) -> Array:
    """NMS that lets the boxes of people overlap more, as they do shoulder to shoulder."""
    trunks = np.where((boxes.label == PEDESTRIAN)[:, None], boxes.size.clip(max=TRUNK_M), boxes.size)
    return nms(replace(boxes, size=trunks))


def worth_classifying(boxes: Boxes, support: Array) -> Array:
    return np.asarray((boxes.score >= MIN_SCORE) & (support >= MIN_SUPPORT))


def candidates(points: Array, boxes: Boxes) -> Boxes:
    """These boxes, and then those that the points suggest."""
    return Boxes.join([boxes, cluster_candidates(points, boxes)])


def classify(read: WindowReader, points: Array, boxes: Boxes, proposed: int) -> Classified:
    """The first `proposed` boxes are the refiner's. Points and boxes have z as height above the ground."""
    if not len(boxes):
        return Classified(boxes, np.zeros((0, EVIDENCE)))
    windows = Windows.around(boxes)
    output = read(points, windows).astype(np.float64)
    chances = softmax(output[:, LOGITS], axis=1)
    by_group = chances @ (GROUP_OF[:, None] == GROUP_OF)
    favoured = by_group * np.where(GROUP_OF[boxes.label, None] == GROUP_OF, PROPOSED_ODDS, 1)
    favoured[:, UNKNOWN] = 0
    label = (chances * (favoured == favoured.max(axis=1, keepdims=True))).argmax(axis=1)
    of_kind = (chances * (KIND_OF[label, None] == KIND_OF)).sum(axis=1).clip(CLIP, 1 - CLIP)
    of_group = by_group[np.arange(len(label)), label].clip(CLIP)
    evidence = np.column_stack(
        [np.ones(len(label)), logit(boxes.score.clip(CLIP, 1 - CLIP)), logit(of_kind), np.log(of_group / of_kind)]
    )
    # The refiner's box is the finer, unless it was fitted to another class.
    refit = (GROUP_OF[label] != GROUP_OF[boxes.label]) | (np.arange(len(boxes)) >= proposed)
    named = replace(boxes, label=label)
    rows = np.arange(len(boxes)) + len(boxes) * refit
    return Classified(Boxes.join([named, _refitted(named, windows, output)])[rows], evidence)


def _refitted(boxes: Boxes, windows: Windows, output: Array) -> Boxes:
    size = windows.size_m * np.exp(output[:, LOG_SIZE].clip(-MAX_LOG_RESIZE, MAX_LOG_RESIZE))
    place = windows.center + windows.out_of(output[:, OFFSET] * windows.extent_m[:, :2])
    floor_m = boxes.center[:, 2] - boxes.size[:, 2] / 2
    turn = np.arctan2(*output[:, DOUBLE_YAW].T) / 2
    heading = windows.out_of(np.column_stack([np.cos(turn), np.sin(turn)]))
    heading[heading[:, 0] * np.cos(boxes.yaw) + heading[:, 1] * np.sin(boxes.yaw) < 0] *= -1
    stays_a_vehicle = windows.is_vehicle & np.isin(channels_of(boxes), VEHICLES)
    yaw = np.where(stays_a_vehicle, boxes.yaw, np.arctan2(heading[:, 1], heading[:, 0]))
    return replace(boxes, center=np.column_stack([place, floor_m + size[:, 2] / 2]), size=size, yaw=yaw)
