"""Late fusion: each box's log odds move by a learned measure of its agreement with the cameras."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from fusion_perception.detectors.pillar_fusion.agreement import Agreement
from fusion_perception.detectors.pillar_fusion.heads import PEOPLE, channels_of
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

FEATURES = 6


def features(agreement: Agreement, support: Array) -> Array:
    """All zero for a box that the camera cannot see. The fewer LiDAR points, the more a camera has to add."""
    matched = agreement.partner >= 0
    sparse = 8 / (8 + support)
    return np.column_stack(
        [
            matched,
            matched * (agreement.overlap - 0.6),
            agreement.score,
            agreement.best_score - agreement.score,
            agreement.score * agreement.overlap * sparse,
            ~matched * agreement.plain,
        ]
    )


def rescore(boxes: Boxes, support: Array, agreements: Sequence[Agreement], weights: Array) -> Array:
    """Of the cameras that see a box, the one that agrees most counts: another may have something in its way.

    No camera's miss counts against a person: cameras miss more of them, and the weights are learnt mostly from cars.
    """
    score = boxes.score
    shifts = [np.where(each.seen, features(each, support) @ weights, -np.inf) for each in agreements]
    shift = np.max([np.full(len(score), -np.inf), *shifts], axis=0)
    shift[np.isin(channels_of(boxes), PEOPLE) & (shift < 0)] = 0
    return np.where(np.isfinite(shift), expit(logit(score) + shift), score)
