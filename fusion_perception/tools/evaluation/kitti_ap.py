"""KITTI's object benchmark: 3D, BEV and 2D AP and orientation similarity, by the devkit's rules."""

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

# The IoU that a match must exceed, and the kinds on which a box is neither right nor wrong.
CLASSES = {
    "car": (0.7, ["van"]),
    "truck": (0.7, ["tram"]),  # not in the benchmark; scored like a car
    "pedestrian": (0.5, ["person_sitting", "person"]),
    "cyclist": (0.5, []),
}
# The minimum height in pixels, and the maximum occlusion and truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
STEPS = 40
NO_ALPHA = -10  # what results without an orientation give
# The devkit's states of an object.
COUNTED = 0
IGNORED = 1
OTHER = 2

Pairs = tuple[Array, Array, Array]  # found index, labelled index, IoU; in the order of the labelled


@dataclass(frozen=True, eq=False)
class _CameraObjects:
    """One side's objects as the camera sees them."""

    boxes: Boxes  # upright in the camera's frame, with its y as -z and its z as y
    image_boxes: Array
    alpha: Array
    kinds: Array

    @staticmethod
    def of(pool: Pool, side: Side) -> _CameraObjects:
        sights = [sample.sight for sample in pool.samples if sample.sight]
        matrices = np.stack([sight.rect_from_cloud.matrix for sight in sights])[side.frame]
        location, turn, alpha = camera_poses(side.boxes, matrices)
        center = np.column_stack([location[:, 0], location[:, 2], side.boxes.size[:, 2] / 2 - location[:, 1]])
        image_boxes = side.objects.image_boxes.copy()
        given = side.objects.alpha
        for frame in np.unique(side.frame[np.isnan(image_boxes[:, 0])]):
            rows = slice(*np.searchsorted(side.frame, [frame, frame + 1]))
            image_boxes[rows] = sights[frame].image_boxes(side.boxes[rows])
        boxes = replace(side.boxes, center=center, yaw=-turn)
        # The devkit goes by KITTI's own class names, which lack those that are scored in a group.
        kinds = np.where(side.names == side.boxes.names, np.char.lower(side.kinds), side.names)
        return _CameraObjects(boxes, image_boxes, np.where(np.isnan(given), alpha, given), kinds)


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


def _curves(
    pairs: Pairs, found: _CameraObjects, truth: _CameraObjects, states: tuple[Array, Array], excused: Array
) -> Array:
    """The envelopes of precision and of orientation similarity, (2, 41)."""
    found_state, truth_state = states
    score = found.boxes.score
    relevant = (found_state[pairs[0]] != OTHER) & (truth_state[pairs[1]] != OTHER)
    i, j, iou = (column[relevant] for column in pairs)
    counts = (found_state[i] == COUNTED) & (truth_state[j] == COUNTED)
    right = _assign(i, j, score[i], np.ones(len(score), bool)) & counts
    merit = np.where(found_state[i] == COUNTED, iou, 0.0)
    liable = (found_state == COUNTED) & ~excused
    similarity = (1 + np.cos(found.alpha[i] - truth.alpha[j])) / 2
    curves = np.zeros((2, STEPS + 1))
    total = int((truth_state == COUNTED).sum())
    for step, min_score in enumerate(_thresholds(score[i[right]], total)):
        free = score >= min_score
        right = _assign(i, j, merit, free) & counts
        judged = max(right.sum() + (free & liable).sum(), 1)
        curves[:, step] = right.sum() / judged, similarity[right].sum() / judged
    return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _dont_care_share(pool: Pool, image_boxes: Array) -> Array:
    """The largest share of each found box that one unlabelled region covers."""
    regions = np.zeros((len(pool.cases), max(len(case.truth.dont_care) for case in pool.cases), 4))
    for frame, case in enumerate(pool.cases):
        regions[frame, : len(case.truth.dont_care)] = case.truth.dont_care
    shares = [covered_share(image_boxes, layer[pool.found.frame]) for layer in regions.transpose(1, 0, 2)]
    return np.asarray(np.max([np.zeros(len(image_boxes)), *shares], axis=0))


def _score(pool: Pool) -> Scores:
    found = _CameraObjects.of(pool, pool.found)
    truth = _CameraObjects.of(pool, pool.truth)
    labels = pool.truth.objects
    i, j = pool.touching_pairs(found.boxes, truth.boxes)
    iou_bev, iou_3d = paired_box_iou(found.boxes[i], truth.boxes[j])
    a, b, _ = pool.pairs(np.zeros((len(found.boxes), 2)), np.zeros((len(truth.boxes), 2)), 1)
    pairs_by_view = {
        "3d": (i, j, iou_3d),
        "bev": (i, j, iou_bev),
        "2d": (a, b, paired_iou_2d(found.image_boxes[a], truth.image_boxes[b])),
    }
    unlabelled = _dont_care_share(pool, found.image_boxes)
    found_px = found.image_boxes[:, 3] - found.image_boxes[:, 1]
    truth_px = truth.image_boxes[:, 3] - truth.image_boxes[:, 1]
    found_px[found.kinds == "unknown"] = np.nan  # result files leave them out, and a small one could take a match
    only_2d = bool(found.boxes) and (found.boxes.size <= 0).all()
    no_alpha = bool(found.boxes) and (found.alpha == NO_ALPHA).all()
    absent = {"3d": only_2d, "bev": only_2d, "2d": False, "aos": no_alpha}
    scores = Scores({})
    for name, (min_iou, neighbours) in CLASSES.items():
        for difficulty, (height_px, occlusion, truncation) in DIFFICULTIES.items():
            within_difficulty = (
                (truth_px > height_px) & (labels.occlusion <= occlusion) & (labels.truncation <= truncation)
            )
            same = truth.kinds == name
            akin = np.isin(truth.kinds, [name, *neighbours])
            ours = (found.kinds == name) & (found_px > 0)
            found_state = np.select([found_px < height_px, ours], [IGNORED, COUNTED], OTHER)
            truth_state = np.select([same & within_difficulty, akin], [COUNTED, IGNORED], OTHER)
            curves = {}
            for view, pairs in pairs_by_view.items():
                close = pairs[2] > min_iou
                excused = (unlabelled > min_iou) & (view == "2d")
                pairs = (pairs[0][close], pairs[1][close], pairs[2][close])
                curves[view], similarity = _curves(pairs, found, truth, (found_state, truth_state), excused)
            curves["aos"] = similarity  # of the last view, which is the image
            row: Row = {"objects": int((same & within_difficulty).sum())}
            for sampling, steps in (("r40", slice(1, None)), ("r11", slice(None, None, 4))):
                for view, curve in curves.items():
                    known = row["objects"] and not absent[view]
                    row[f"{view}_{sampling}"] = 100 * float(curve[steps].mean()) if known else None
            scores.rows[f"{name} {difficulty}"] = row
            if difficulty == "moderate" and not only_2d:
                scores.curves[f"{name} moderate"] = curves["3d"]
    return scores


def _lacks(pool: Pool) -> str | None:
    has_image_boxes = (
        all(sample.sight for sample in pool.samples) and not np.isnan(pool.truth.objects.image_boxes).any()
    )
    return None if has_image_boxes else "it needs labelled 2D boxes, as KITTI's object and tracking sets have"


KITTI_AP = ScoringProtocol("kitti", "KITTI AP", _score, _lacks, lambda pool: _lacks(pool) is None)
