"""Which box continues which track."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.state import State

# Costs are negative log likelihoods. A pair that costs more than a new object does is none.
NEW_OBJECT_COST = 10.0
CROSSWISE_COST = 2.0  # of a vehicle's box at right angles to its track
UNPROVEN_COST = 2.0
UNSEEN_COST_PER_S = 1.0
REACH_SIGMAS = 5.0
# Two tracks of one object lie within this part of its width, and this speed, of each other.
DOUBLE_MARGIN = 0.25
DOUBLE_MPS = 2.0


def match(state: State, boxes: Boxes, noise: Array, weak: Array) -> tuple[Array, Array]:
    """Indices of tracks and of their boxes. Weak boxes get only the tracks that the others leave."""
    mean, covariance = state.motion.blended()
    track_reach = REACH_SIGMAS**2 * (covariance[:, 0, 0] + covariance[:, 1, 1])
    box_reach = REACH_SIGMAS**2 * (noise[:, 0, 0] + noise[:, 1, 1]) + boxes.size[:, 0] ** 2 / 4
    apart = cdist(mean[:, :2], boxes.center[:, :2], "sqeuclidean")
    near, to = np.nonzero(apart - box_reach < track_reach[:, None])

    density = state.motion.fit(near, boxes.center[to, :2], noise[to])[1].sum(axis=1)
    # Two objects cannot share a place, so a box that lies well inside a track's own is that object's.
    inside = apart[near, to] < (np.maximum(state.size[near, 1], boxes.size[to, 1]) * 0.75) ** 2
    cost = np.minimum(-np.log(density + 1e-300), np.where(inside, NEW_OBJECT_COST / 2, np.inf))
    label = state.label[near]
    crosswise = np.sin(state.heading.mean[near, 0] - boxes.yaw[to]) ** 2 * state.priors.is_vehicle[label]
    costs = np.full(apart.shape, NEW_OBJECT_COST)
    costs[near, to] = (
        cost
        + state.priors.confusion[label, boxes.label[to]]
        + CROSSWISE_COST * crosswise * ~inside
        + UNPROVEN_COST * (1 - state.belief[near]) / state.hits[near]
        + UNSEEN_COST_PER_S * state.unseen_s[near]
    )
    costs = np.minimum(costs, NEW_OBJECT_COST)
    pairs = []
    for kind in (~weak, weak):
        group = np.flatnonzero(kind & (costs.min(axis=0, initial=NEW_OBJECT_COST) < NEW_OBJECT_COST))
        tracks, chosen = linear_sum_assignment(costs[:, group])
        good = costs[tracks, group[chosen]] < NEW_OBJECT_COST
        pairs.append(np.stack([tracks[good], group[chosen[good]]]))
        costs[tracks[good]] = NEW_OBJECT_COST
    tracks, chosen = np.concatenate(pairs, axis=1)
    return tracks, chosen


def merge_doubles(state: State) -> Array:
    """Which tracks are doubles: without a box, and inside one that has. That one inherits the id if it is new."""
    lost = np.flatnonzero(state.unseen_s > 0)
    seen = np.flatnonzero(state.unseen_s == 0)
    xy, velocity = state.motion.blended()[0].view(complex).T
    offset = (xy[lost, None] - xy[seen]) * np.exp(-1j * state.heading.mean[seen, 0])
    reach = state.size[seen, :2] / 2 + DOUBLE_MARGIN * state.size[seen, 1:2]
    doubles = np.zeros(len(xy), bool)
    label = state.label
    for i, j in zip(*np.nonzero((abs(offset.real) < reach[:, 0]) & (abs(offset.imag) < reach[:, 1])), strict=True):
        old, new = lost[i], seen[j]
        alike = label[old] == UNKNOWN or state.priors.confusion[label[old], label[new]] < NEW_OBJECT_COST / 2
        # Two that move differently are passing each other, one hidden.
        together = min(state.hits[old], state.hits[new]) < 3 or abs(velocity[old] - velocity[new]) < DOUBLE_MPS
        if alike and together and not doubles[old] and (not state.ids[new] or state.hits[old] <= state.hits[new]):
            doubles[old] = True
            state.ids[new] = state.ids[new] or state.ids[old]
    return doubles
