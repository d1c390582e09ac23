"""KITTI's object benchmark: 3D, bird's-eye and 2D AP and orientation similarity, by the devkit's rules."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import covered_share, paired_box_iou, paired_iou_2d
from fusion_perception.recordings.kitti_results import camera_poses
from fusion_perception.tools.evaluation.pool import Pool, Side
from fusion_perception.tools.evaluation.scores import Row, Scores, ScoringProtocol

# The overlap that a match must exceed, and the kinds on which a box is neither right nor wrong.
CLASSES = {
    "car": (0.7, ["van"]),
    "truck": (0.7, ["tram"]),  # not in the benchmark; scored like a car
    "pedestrian": (0.5, ["person_sitting", "person"]),
    "cyclist": (0.5, []),
}
# Least height in pixels, most occlusion and most truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
STEPS = 40
NO_ALPHA = -10  # what results without an orientation give
COUNTED = 0
IGNORED = 1
OTHER = 2

Pairs = tuple[Array, Array, Array]  # found index, labelled index, overlap; in the order of the labelled


@dataclass(frozen=True, eq=False)
class _Seen:
    """One side's objects as the camera sees them."""

    boxes: Boxes  # upright in the camera's frame, with its y as -z and its z as y
    outlines: Array
    alpha: Array
    kinds: Array

    @staticmethod
    def of(pool: Pool, side: Side) -> _Seen:
        sights = [sample.sight for sample in pool.samples if sample.sight]
        matrices = np.stack([sight.rect_from_cloud.matrix for sight in sights])[side.frame]
        location, turn, alpha = camera_poses(side.boxes, matrices)
        center = np.column_stack([location[:, 0], location[:, 2], side.boxes.size[:, 2] / 2 - location[:, 1]])
        outlines = side.objects.image_boxes.copy()
        given = side.objects.alpha
        for frame in np.unique(side.frame[np.isnan(outlines[:, 0])]):
            rows = slice(*np.searchsorted(side.frame, [frame, frame + 1]))
            outlines[rows] = sights[frame].outline(side.boxes[rows])
        boxes = replace(side.boxes, center=center, yaw=-turn)
        return _Seen(boxes, outlines, np.where(np.isnan(given), alpha, given), np.char.lower(side.kinds))


@njit(cache=True)
def _assign(found: Array, truth: Array, merit: Array, free: Array) -> Array:
    """The pairs chosen when each labelled object in turn takes the free box of most merit."""
    chosen = np.zeros(len(found), np.bool_)
    best = -1
    for pair in range(len(found)):
        if free[found[pair]] and (best < 0 or merit[pair] > merit[best]):
            best = pair
        if best >= 0 and (pair + 1 == len(found) or truth[pair + 1] != truth[pair]):
            chosen[best] = True
            free[found[best]] = False
            best = -1
    return chosen


def _thresholds(scores: Array, total: int) -> list[float]:
    """One for each step of recall, but never two from one box: with under 40 objects, AP cannot reach 100."""
    picked: list[float] = []
    for count, score in enumerate(sorted(scores.tolist(), reverse=True), 1):
        if count == len(scores) or (count + 0.5) / total >= len(picked) / STEPS:
            picked.append(score)
    return picked


def _curves(pairs: Pairs, found: _Seen, truth: _Seen, states: tuple[Array, Array], excused: Array) -> Array:
    """The envelopes of precision and of orientation similarity, (2, 41)."""
    found_state, truth_state = states
    score = found.boxes.score
    i, j, overlap = (part[(found_state[pairs[0]] != OTHER) & (truth_state[pairs[1]] != OTHER)] for part in pairs)
    counts = (found_state[i] == COUNTED) & (truth_state[j] == COUNTED)
    right = _assign(i, j, score[i], np.ones(len(score), bool)) & counts
    merit = np.where(found_state[i] == COUNTED, overlap, 0.0)
    liable = (found_state == COUNTED) & ~excused
    similarity = (1 + np.cos(found.alpha[i] - truth.alpha[j])) / 2
    curves = np.zeros((2, STEPS + 1))
    for step, least in enumerate(_thresholds(score[i[right]], int((truth_state == COUNTED).sum()))):
        free = score >= least
        right = _assign(i, j, merit, free) & counts
        curves[:, step] = np.array([right.sum(), similarity[right].sum()]) / max(right.sum() + (free & liable).sum(), 1)
    return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _dont_care_share(pool: Pool, outlines: Array) -> Array:
    """The most of each found box that one unlabelled region covers."""
    regions = np.zeros((len(pool.cases), max(len(case.truth.dont_care) for case in pool.cases), 4))
    for frame, case in enumerate(pool.cases):
        regions[frame, : len(case.truth.dont_care)] = case.truth.dont_care
    shares = [covered_share(outlines, layer[pool.found.frame]) for layer in regions.transpose(1, 0, 2)]
    return np.asarray(np.max([np.zeros(len(outlines)), *shares], axis=0))


def _score(pool: Pool) -> Scores:
    found = _Seen.of(pool, pool.found)
    truth = _Seen.of(pool, pool.truth)
    labels = pool.truth.objects
    i, j = pool.touching_pairs(found.boxes, truth.boxes)
    above, solid = paired_box_iou(found.boxes[i], truth.boxes[j])
    a, b, _ = pool.pairs(np.zeros((len(found.boxes), 2)), np.zeros((len(truth.boxes), 2)), 1)
    cameras = {
        "3d": (i, j, solid),
        "bev": (i, j, above),
        "2d": (a, b, paired_iou_2d(found.outlines[a], truth.outlines[b])),
    }
    unlabelled = _dont_care_share(pool, found.outlines)
    found_px, truth_px = (side.outlines[:, 3] - side.outlines[:, 1] for side in (found, truth))
    found_px[found.kinds == "unknown"] = np.nan  # result files leave them out, and a small one could take a match
    flat, unturned = (found.boxes and flags.all() for flags in (found.boxes.size <= 0, found.alpha == NO_ALPHA))
    absent = {"3d": flat, "bev": flat, "2d": False, "aos": unturned}
    scores = Scores({})
    for name, (least, neighbours) in CLASSES.items():
        for difficulty, (height_px, occlusion, truncation) in DIFFICULTIES.items():
            plain = (truth_px > height_px) & (labels.occlusion <= occlusion) & (labels.truncation <= truncation)
            same = truth.kinds == name
            akin = np.isin(truth.kinds, [name, *neighbours])
            states = (
                np.select([found_px < height_px, (found.kinds == name) & (found_px > 0)], [IGNORED, COUNTED], OTHER),
                np.select([same & plain, akin], [COUNTED, IGNORED], OTHER),
            )
            curves = {}
            for view, pairs in cameras.items():
                close = pairs[2] > least
                excused = (unlabelled > least) & (view == "2d")
                pairs = (pairs[0][close], pairs[1][close], pairs[2][close])
                curves[view], similarity = _curves(pairs, found, truth, states, excused)
            curves["aos"] = similarity  # of the last view, which is the image
            row: Row = {"objects": int((same & plain).sum())}
            for sampling, steps in (("r40", slice(1, None)), ("r11", slice(None, None, 4))):
                for view, curve in curves.items():
                    known = row["objects"] and not absent[view]
                    row[f"{view}_{sampling}"] = 100 * float(curve[steps].mean()) if known else None
            scores.rows[f"{name} {difficulty}"] = row
            if difficulty == "moderate" and not flat:
                scores.curves[f"{name} moderate"] = curves["3d"]
    return scores


def _lacks(pool: Pool) -> str | None:
    outlined = all(sample.sight for sample in pool.samples) and not np.isnan(pool.truth.objects.image_boxes).any()
    return None if outlined else "it needs labelled 2D boxes, as KITTI's object and tracking sets have"


KITTI_AP = ScoringProtocol("kitti", "KITTI AP", _score, _lacks, lambda pool: _lacks(pool) is None)
