"""Calibrates scores by class on held-out scenes, so that one score means one precision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fusion_perception.detectors.pillar_fusion.classifier import GROUP_OF, GROUPS, KIND_OF, classify
from fusion_perception.detectors.pillar_fusion.pack import Calibration
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import Network
from fusion_perception.training.classifier_samples import UNJUDGED, CandidateScene

# Precision depends on how common a class is. These are the objects all round in a busy street, by group.
OBJECTS_IN_A_SCENE = (20.0, 2.0, 8.0, 3.0, 2.0)
MISNAMED_WORTH = 0.5  # of a box on a rider that says pedestrian, or on a truck that says car
MIN_EXAMPLES = 30  # of right boxes and of false ones
RIDGE = 0.5


def fit_scores(network: Network, scenes: Sequence[CandidateScene]) -> Calibration:
    """A group with too few examples is left out."""
    rows = np.vstack([_rows(network, scene) for scene in scenes])
    weights = Calibration()
    for group, name in enumerate(GROUPS):
        worth, evidence = np.hsplit(rows[rows[:, 0] == group, 1:], [1])
        right = worth[:, 0] > 0
        if min(right.sum(), (~right).sum()) >= MIN_EXAMPLES:
            share = np.where(right, OBJECTS_IN_A_SCENE[group] * len(scenes) / right.sum(), 1)
            weights[name] = _regress(evidence, worth[:, 0], share)
    return weights


def _rows(network: Network, scene: CandidateScene) -> Array:
    """The group, the worth and the evidence of each box that can be judged."""
    classified = classify(
        lambda points, windows: network(windows.encode(points)), scene.points, scene.candidates, scene.proposed
    )
    label = classified.boxes.label
    matches = scene.matches(classified.boxes)
    true = np.append(scene.truth.label, 0)[np.where(matches >= 0, matches, -1)]
    worth = np.where(GROUP_OF[true] == GROUP_OF[label], 1, MISNAMED_WORTH * (KIND_OF[true] == KIND_OF[label]))
    rows = np.column_stack([GROUP_OF[label], worth * (matches >= 0), classified.evidence])
    return rows.compress(matches != UNJUDGED, axis=0)


def _regress(evidence: Array, worth: Array, share: Array) -> tuple[float, ...]:
    """Logistic regression in which no evidence may count against what it says."""
    ridge = RIDGE * (np.arange(evidence.shape[1]) > 0)

    def loss(weights: Array) -> tuple[float, Array]:
        odds = evidence @ weights
        value = share @ (np.logaddexp(0, odds) - worth * odds) + ridge @ weights**2 / 2
        return value, evidence.T @ (share * (expit(odds) - worth)) + ridge * weights

    bounds = [(None, None)] + [(0, None)] * (evidence.shape[1] - 1)
    return tuple(np.round(minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x, 3).tolist())
