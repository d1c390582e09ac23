"""Which box continues which track."""

from __future__ import annotations

import math

import numpy as np
from numba import njit
from scipy.optimize import linear_sum_assignment

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.motion import fit
from fusion_perception.tracking.priors import resizing_noise
from fusion_perception.tracking.state import MIN_CONFIRMING_HITS, State

# Costs are negative log likelihoods. A pair that costs more than a new object does is none.
NEW_OBJECT_COST = 10.0
CROSSWISE_COST = 2.0  # of a vehicle's box at right angles to its track
UNPROVEN_COST = 2.0
UNSEEN_COST_PER_S = 1.0
# A track that is not confirmed loses this part of its lead over a new object. So it yields to one that is.
TENTATIVE_HANDICAP = 0.3
REACH_SIGMAS = 5.0
INSIDE_SHARE = 0.75  # of an object's width
# Two tracks of one object lie within this part of its width, and this speed, of each other.
DOUBLE_MARGIN = 0.25
DOUBLE_MPS = 2.0


def match(state: State, boxes: Boxes, noise: Array, weak: Array) -> tuple[Array, Array]:
    """Indices of tracks and of their boxes. Weak boxes get only the tracks that the others leave."""
    motion = state.motion
    mean, covariance = motion.blended()
    xy = np.ascontiguousarray(boxes.center[:, :2])
    track_reach = REACH_SIGMAS**2 * (covariance[:, 0, 0] + covariance[:, 1, 1]) + state.size[:, 0] ** 2 / 4
    box_reach = REACH_SIGMAS**2 * (noise[:, 0, 0] + noise[:, 1, 1]) + boxes.size[:, 0] ** 2 / 4
    label = state.label
    confusion = state.priors.confusion
    near, to = _candidates(mean, track_reach, label, xy, box_reach, np.ascontiguousarray(boxes.label), confusion)

    pair_noise = noise[to] + resizing_noise(boxes[to], state.size[near])
    density = _densities(motion.mean, motion.covariance, motion.odds, near, xy[to], pair_noise)
    apart_m = np.hypot(*(mean[near, :2] - xy[to]).T)
    # Two objects cannot share a place, so a box that lies well inside a track's own is that object's.
    inside = apart_m < INSIDE_SHARE * np.maximum(state.size[near, 1], boxes.size[to, 1])
    cost = np.minimum(-np.log(density + 1e-300), np.where(inside, NEW_OBJECT_COST / 2, np.inf))
    crosswise = np.sin(state.heading.mean[near, 0] - boxes.yaw[to]) ** 2 * state.priors.is_vehicle[label[near]]
    cost += confusion[label[near], boxes.label[to]]
    cost += CROSSWISE_COST * crosswise * ~inside
    cost += (UNPROVEN_COST * (1 - state.belief) / state.hits + UNSEEN_COST_PER_S * state.unseen_s)[near]
    cost += TENTATIVE_HANDICAP * np.maximum(NEW_OBJECT_COST - cost, 0) * ~state.confirmed[near]

    track_of = np.full(len(boxes), -1)
    is_free = np.ones(len(mean), bool)
    for kind in (~weak, weak):
        pairs = np.flatnonzero((cost < NEW_OBJECT_COST) & kind[to] & is_free[near])
        tracks, chosen = _assign(near[pairs], to[pairs], cost[pairs])
        track_of[chosen] = tracks
        is_free[tracks] = False
    chosen = np.flatnonzero(track_of >= 0)
    return track_of[chosen], chosen


def _assign(tracks: Array, boxes: Array, cost: Array) -> tuple[Array, Array]:
    """Of these pairs, the cheapest set in which no track and no box comes twice."""
    has_track = np.bincount(tracks) > 0
    has_box = np.bincount(boxes) > 0
    costs = np.full((has_track.sum(), has_box.sum()), NEW_OBJECT_COST)
    costs[has_track.cumsum()[tracks] - 1, has_box.cumsum()[boxes] - 1] = cost
    rows, columns = linear_sum_assignment(costs)
    good = costs[rows, columns] < NEW_OBJECT_COST
    return np.flatnonzero(has_track)[rows[good]], np.flatnonzero(has_box)[columns[good]]


@njit(cache=True, nogil=True)
def _candidates(
    mean: Array, track_reach: Array, track_label: Array, xy: Array, box_reach: Array, box_label: Array, confusion: Array
) -> tuple[Array, Array]:
    """The tracks and boxes that lie within reach of each other, and may be of one class. Reaches are squared."""
    tracks = []
    boxes = []
    for n in range(len(mean)):
        for k in range(len(xy)):
            apart = (mean[n, 0] - xy[k, 0]) ** 2 + (mean[n, 1] - xy[k, 1]) ** 2
            if apart - box_reach[k] < track_reach[n] and confusion[track_label[n], box_label[k]] < np.inf:
                tracks.append(n)
                boxes.append(k)
    return np.array(tracks, np.int64), np.array(boxes, np.int64)


@njit(cache=True, nogil=True)
def _densities(mean: Array, covariance: Array, odds: Array, tracks: Array, xy: Array, noise: Array) -> Array:
    """For pairs of a track and a position, how likely the track makes it."""
    density = np.zeros(len(tracks))
    for k, n in enumerate(tracks):
        for mode in range(2):
            density[k] += odds[n, mode] * fit(mean[n, mode], covariance[n, mode], xy[k], noise[k])[1]
    return density


def merge_doubles(state: State) -> Array:
    """Which tracks are doubles: without a box, and inside one that has. That one inherits the id if it is new."""
    label = state.label
    alike = state.priors.confusion < NEW_OBJECT_COST / 2
    alike[UNKNOWN] = True
    mean = state.motion.blended()[0]
    seen = state.unseen_s == 0
    return np.asarray(_merge_doubles(state.ids, seen, mean, state.heading.mean, state.size, state.hits, label, alike))


@njit(cache=True, nogil=True)
def _merge_doubles(
    ids: Array, seen: Array, mean: Array, heading: Array, size: Array, hits: Array, label: Array, alike: Array
) -> Array:
    doubles = np.zeros(len(ids), np.bool_)
    for new in range(len(ids)):
        if not seen[new]:
            continue
        cos = math.cos(heading[new, 0])
        sin = math.sin(heading[new, 0])
        margin_m = DOUBLE_MARGIN * size[new, 1]
        for old in range(len(ids)):
            x = mean[old, 0] - mean[new, 0]
            y = mean[old, 1] - mean[new, 1]
            along = abs(x * cos + y * sin) < size[new, 0] / 2 + margin_m
            across = abs(y * cos - x * sin) < size[new, 1] / 2 + margin_m
            if not (along and across) or seen[old] or doubles[old] or not alike[label[old], label[new]]:
                continue
            # Two that move differently are passing each other, one hidden.
            apart_mps = math.hypot(mean[old, 2] - mean[new, 2], mean[old, 3] - mean[new, 3])
            together = min(hits[old], hits[new]) < MIN_CONFIRMING_HITS or apart_mps < DOUBLE_MPS
            if together and (not ids[new] or hits[old] <= hits[new]):
                doubles[old] = True
                ids[new] = ids[new] or ids[old]
    return doubles
