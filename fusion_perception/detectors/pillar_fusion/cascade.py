"""Boxes for what a camera found and no 3D box explains: from the points in its frustum, or else from the image."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusion_perception.detectors.pillar_fusion.agreement import SOLID_SCORE, compare
from fusion_perception.detectors.pillar_fusion.bev import Proposals
from fusion_perception.detectors.pillar_fusion.classifier import suppress
from fusion_perception.detectors.pillar_fusion.depth_ranging import ranged
from fusion_perception.detectors.pillar_fusion.finder import Measurements
from fusion_perception.detectors.pillar_fusion.frustums import search_frustums
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.monocular import GroundSigma, Guesses, guess_boxes
from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.pillar_fusion.refiner import SCORE_POWER, refine
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.runtime import Network

EXPLAINING_SCORE = 0.15
CLOSE_OVERLAP = 0.65
FITTING_SIGMAS = 1.5
MIN_2D_SCORE = 0.25
STANDING_M = (0.25, 2.5)
MIN_POINTS = 3
MIN_RETURNS = 1
RETURN_MARGIN_M = 0.4
NEAR_ENOUGH_M = 2.0
FRUSTUM_SIGMA_M = 1.0
# Parts of the 2D box's score. Where a LiDAR looks, its networks have mostly had their say against the object.
BESIDE_LIDAR = 0.7
UNHEARD = 0.7


@dataclass(frozen=True, eq=False)
class Cascade:
    """For one frame. Boxes and 2D detections are in its ground's level frame."""

    refiner: Network
    given: Measurements
    ground_sigma: GroundSigma
    stages: Collection[str]
    knows_radar: bool = True  # a refiner that has never seen returns would only spoil their boxes

    def add_boxes(self, boxes: Boxes, all_detections_2d: Sequence[Detections2D]) -> Boxes:
        """Camera by camera, so that what one adds explains the same object in the next."""
        for detections_2d in (each for each in all_detections_2d if len(each.boxes.scores)):
            guesses = guess_boxes(detections_2d, self.given.ground, self.ground_sigma)
            guesses = ranged(guesses, self.given.depths, self.given.ground, guesses.boxes.score >= MIN_2D_SCORE)
            wanted = (guesses.boxes.score >= MIN_2D_SCORE) & ~_explained(guesses, boxes, detections_2d)
            if wanted.any():
                boxes = Boxes.join([boxes, *self._place(guesses[wanted], boxes[boxes.score >= SOLID_SCORE])])
        # The networks' boxes are the tighter, so only a very weak one gives way.
        first = (boxes.range_sigma_m == 0) & (boxes.score >= EXPLAINING_SCORE)
        boxes = boxes[suppress(replace(boxes, score=boxes.score + first))]
        return boxes[np.argsort(-boxes.score, kind="stable")]

    def _place(self, guesses: Guesses, solid: Boxes) -> list[Boxes]:
        placed = []
        share = BESIDE_LIDAR if len(self.given.points) else 1.0
        # There are returns only where the stage `radar` is on.
        for points, radar in [*([(self._standing, False)] if "cascade" in self.stages else []), (self._returns, True)]:
            if len(points) and len(guesses.boxes):
                slid, count, near = search_frustums(guesses, points, RETURN_MARGIN_M * radar, solid)
                hit = count >= (MIN_RETURNS if radar else MIN_POINTS)
                placed.append(self._refined(slid.boxes[hit], points[near], radar, share))
                guesses = guesses[~hit]
        if "monocular" in self.stages:
            close = 1 - np.exp(-np.sqrt(2) * NEAR_ENOUGH_M / (guesses.sigma * guesses.range_m))
            share *= UNHEARD if len(self.given.returns) or len(self.given.points) else 1
            score = share * guesses.boxes.score * np.sqrt(close)
            placed.append(replace(guesses.boxes, score=score, range_sigma_m=guesses.sigma * guesses.range_m))
        return placed

    def _refined(self, boxes: Boxes, points: Array, radar: bool, share: float) -> Boxes:
        """The camera names the class. The point network moves the box, and has half the say in its score."""
        center = np.column_stack([boxes.center[:, :2], boxes.size[:, 2] / 2])
        heading = np.column_stack([np.cos(boxes.yaw), np.sin(boxes.yaw)])
        found = replace(boxes, center=center, score=boxes.score**SCORE_POWER)
        for _ in range(int(self.knows_radar) if radar else 2):
            proposals = Proposals(replace(found, score=boxes.score), np.eye(len(CLASSES))[boxes.label], heading)
            found = refine(self.refiner, points, proposals, radar)[0]
        score = share * np.sqrt(boxes.score * found.score ** (1 / SCORE_POWER))
        center = self.given.ground.lift(found.center)
        sigma_m = np.full(len(found), FRUSTUM_SIGMA_M)
        return replace(found, center=center, label=boxes.label, score=score, range_sigma_m=sigma_m)

    @cached_property
    def _standing(self) -> Array:
        flat = self.given.ground.flatten(self.given.points)
        return flat.compress((flat[:, 2] > STANDING_M[0]) & (flat[:, 2] < STANDING_M[1]), axis=0)

    @cached_property
    def _returns(self) -> Array:
        flat = self.given.ground.flatten(self.given.returns)
        return flat[abs(flat[:, 2] - 1) < 2.5]


def _explained(guesses: Guesses, boxes: Boxes, detections_2d: Detections2D) -> Array:
    """A loose match explains a 2D box only at a fitting range: else it is another object on the same line of sight."""
    boxes = boxes[boxes.score >= EXPLAINING_SCORE]
    agreement = compare(boxes, detections_2d)
    explained = np.zeros(len(guesses.boxes), bool)
    rows = np.flatnonzero(agreement.partner >= 0)
    partners = agreement.partner[rows]
    range_m = np.hypot(*(boxes.center[rows] - guesses.camera_m)[:, :2].T)
    fitting = abs(np.log(range_m / guesses.range_m[partners])) < FITTING_SIGMAS * guesses.sigma[partners]
    explained[partners] = fitting | (agreement.overlap[rows] >= CLOSE_OVERLAP)
    return explained
