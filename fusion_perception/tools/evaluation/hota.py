"""HOTA (Luiten et al., 2021) and CLEAR's MOTA and id switches, for any measure of similarity."""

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
    similarity: Array  # (truth, found), from 0 to 1


def tracking_row(sequences: Sequence[Sequence[Timestep]]) -> Row:
    wanted = sum(len(timestep.truth) for sequence in sequences for timestep in sequence)
    given = sum(len(timestep.found) for sequence in sequences for timestep in sequence)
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


def clear_matches(timesteps: Sequence[Timestep]) -> list[Array]:
    """For each frame, rows of a labelled index, a found index, and 1 where that is an id switch."""
    last_match: dict[int, int] = {}
    previous_frame: dict[int, int] = {}
    result = []
    for timestep in timesteps:
        truth = timestep.truth.tolist()
        found = timestep.found.tolist()
        # A pair of the frame before stands for as long as it is alike enough.
        kept = np.array([previous_frame.get(each, -1) for each in truth])[:, None] == timestep.found
        worth = (timestep.similarity + kept * (len(truth) + 1)) * (timestep.similarity >= CLEAR_THRESHOLD - ROUNDING)
        pairs = [
            (i, j, last_match.get(truth[i], found[j]) != found[j]) for i, j in zip(*best_pairs(worth), strict=True)
        ]
        result.append(np.array(pairs, int).reshape(-1, 3))
        if truth and found:
            previous_frame = {truth[i]: found[j] for i, j, _ in pairs}
            last_match |= previous_frame
    return result


def _hota_sums(timesteps: Sequence[Timestep]) -> Array:
    """By threshold: the matches, and the sum over them of how well their two tracks coincide."""
    truth_ids, truth_frames = np.unique(np.concatenate([step.truth for step in timesteps]), return_counts=True)
    found_ids, found_frames = np.unique(np.concatenate([step.found for step in timesteps]), return_counts=True)
    cells = [
        np.ix_(np.searchsorted(truth_ids, step.truth), np.searchsorted(found_ids, step.found)) for step in timesteps
    ]
    either = truth_frames[:, None] + found_frames
    together = np.zeros(either.shape)
    for timestep, cell in zip(timesteps, cells, strict=True):
        like = timestep.similarity
        together[cell] += like / np.maximum(like.sum(axis=0) + like.sum(axis=1, keepdims=True) - like, ROUNDING)
    alignment = together / (either - together)

    pairs = []
    similarity = []
    for timestep, cell in zip(timesteps, cells, strict=True):
        i, j = best_pairs(alignment[cell] * timestep.similarity)
        pairs.append(cell[0][i, 0] * len(found_ids) + cell[1][0, j])
        similarity.append(timestep.similarity[i, j])
    sums = []
    for threshold in THRESHOLDS:
        matched = np.concatenate(pairs)[np.concatenate(similarity) >= threshold - ROUNDING]
        pair, count = np.unique(matched, return_counts=True)
        sums.append((count.sum(), (count**2 / (either.ravel()[pair] - count)).sum()))
    return np.array(sums, float).T
