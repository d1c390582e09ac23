"""HOTA (Luiten et al., 2021) and CLEAR's MOTA and id switches, for any measure of likeness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.evaluation.scores import Row

THRESHOLDS = np.arange(1, 20) / 20
CLEAR_THRESHOLD = 0.5
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Timestep:
    """One frame of a sequence."""

    truth: Array  # ids
    found: Array
    likeness: Array  # (truth, found), from 0 to 1


def tracking_row(sequences: Sequence[Sequence[Timestep]]) -> Row:
    wanted, given = (sum(len(getattr(m, side)) for each in sequences for m in each) for side in ("truth", "found"))
    if not wanted:
        return dict.fromkeys(("hota", "deta", "assa", "mota", "id_switches")) | {"objects": 0}
    hits, association = np.sum([_hota_sums(each) for each in sequences], axis=0)
    detection = hits / (wanted + given - hits)
    association = association / np.maximum(hits, 1)
    switched = np.concatenate([pairs[:, 2] for each in sequences for pairs in clear_matches(each)])
    return {
        "objects": wanted,
        "hota": 100 * float(np.sqrt(detection * association).mean()),
        "deta": 100 * float(detection.mean()),
        "assa": 100 * float(association.mean()),
        "mota": 100 * float(2 * len(switched) - given - switched.sum()) / wanted,
        "id_switches": int(switched.sum()),
    }


def best_pairs(worth: Array) -> tuple[Array, Array]:
    """The rows and columns of the matching that is worth most, less its worthless pairs."""
    rows, columns = linear_sum_assignment(worth, maximize=True)
    good = worth[rows, columns] > 0
    return rows[good], columns[good]


def clear_matches(moments: Sequence[Timestep]) -> list[Array]:
    """For each frame, rows of a labelled index, a found index, and 1 where that is an id switch."""
    ever: dict[int, int] = {}
    held: dict[int, int] = {}
    result = []
    for moment in moments:
        truth, found = moment.truth.tolist(), moment.found.tolist()
        # A pair of the frame before stands for as long as it is alike enough.
        kept = np.array([held.get(each, -1) for each in truth])[:, None] == moment.found
        worth = (moment.likeness + kept * (len(truth) + 1)) * (moment.likeness >= CLEAR_THRESHOLD - ROUNDING)
        pairs = [(i, j, ever.get(truth[i], found[j]) != found[j]) for i, j in zip(*best_pairs(worth), strict=True)]
        result.append(np.array(pairs, int).reshape(-1, 3))
        if truth and found:
            held = {truth[i]: found[j] for i, j, _ in pairs}
            ever |= held
    return result


def _hota_sums(moments: Sequence[Timestep]) -> Array:
    """By threshold: the matches, and the sum over them of how well their two tracks coincide."""
    (truth_ids, truth_frames), (found_ids, found_frames) = (
        np.unique(np.concatenate([getattr(m, side) for m in moments]), return_counts=True)
        for side in ("truth", "found")
    )
    places = [np.ix_(np.searchsorted(truth_ids, m.truth), np.searchsorted(found_ids, m.found)) for m in moments]
    either = truth_frames[:, None] + found_frames
    together = np.zeros(either.shape)
    for moment, place in zip(moments, places, strict=True):
        like = moment.likeness
        together[place] += like / np.maximum(like.sum(axis=0) + like.sum(axis=1, keepdims=True) - like, ROUNDING)
    alignment = together / (either - together)

    pairs, likeness = [], []
    for moment, place in zip(moments, places, strict=True):
        i, j = best_pairs(alignment[place] * moment.likeness)
        pairs.append(place[0][i, 0] * len(found_ids) + place[1][0, j])
        likeness.append(moment.likeness[i, j])
    sums = []
    for threshold in THRESHOLDS:
        pair, count = np.unique(
            np.concatenate(pairs)[np.concatenate(likeness) >= threshold - ROUNDING], return_counts=True
        )
        sums.append((count.sum(), (count**2 / (either.ravel()[pair] - count)).sum()))
    return np.array(sums, float).T
