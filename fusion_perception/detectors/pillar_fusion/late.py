"""Each box's log odds move by a learned measure of its agreement with the cameras.

Late fusion reads their 2D boxes, and feature-level fusion also the image features under the box's projection.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from fusion_perception.detectors.pillar_fusion.agreement import Agreement
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, PEOPLE, channels_of
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

LATE_FEATURES = 6  # the first so many are all that late fusion reads
FEATURES = 8
MAX_POOLED_LOG_ODDS = 4.0


def features(boxes: Boxes, agreement: Agreement, support: Array) -> Array:
    """Of boxes that the camera sees. The fewer LiDAR points, the more a camera has to add."""
    of_kind = np.isin(np.arange(len(CLASSES)), PEOPLE) == np.isin(channels_of(boxes), PEOPLE)[:, None]
    odds = np.exp(agreement.pooled.clip(-30, 30))
    pooled = np.log((odds * of_kind).sum(axis=1) / (1 + (odds * ~of_kind).sum(axis=1)))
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
            pooled.clip(0, MAX_POOLED_LOG_ODDS),
            pooled.clip(-MAX_POOLED_LOG_ODDS, 0) * agreement.plain,
        ]
    )


def rescore(boxes: Boxes, support: Array, agreements: Sequence[Agreement], weights: Array) -> Array:
    """Of the cameras that see a box, the one that agrees most counts: another may have something in its way.

    No camera's miss counts against a person: cameras miss more of them, and the weights are learnt mostly from cars.
    """
    score = boxes.score
    shifts = [
        np.where(each.seen, features(boxes, each, support)[:, : len(weights)] @ weights, -np.inf) for each in agreements
    ]
    shift = np.max([np.full(len(score), -np.inf), *shifts], axis=0)
    shift[np.isin(channels_of(boxes), PEOPLE) & (shift < 0)] = 0
    return np.where(np.isfinite(shift), expit(logit(score) + shift), score)
