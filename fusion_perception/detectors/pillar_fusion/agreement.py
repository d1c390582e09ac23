"""How well 3D boxes agree with what one camera found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from fusion_perception.detectors.pillar_fusion.heads import channels_of
from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.pillar_fusion.regions import pooled_logits
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import areas, iou_2d, shared_areas
from fusion_perception.geometry.projection import project_boxes

MIN_OVERLAP = 0.3
SOLID_SCORE = 0.4  # a box from this score up hides what is behind it, and may judge a camera
# A camera finds nothing lower than the first angle, and most things from the second.
SMALL_RAD = 0.02
CLEAR_RAD = 0.05
# A camera is believed while the boxes that it should see overlap its own so well. It starts with some credit.
TRUSTED_OVERLAP = 0.36
CREDIT = 0.5
USUAL_OVERLAP = 0.65
SURE_2D_SCORE = 0.2
JUDGES = 4
TURNS_RAD = np.radians([0.7, 8.0])
BETTER = 1.1
MARGIN = 0.03
# One or two loose boxes are no evidence against a camera that agreed in the frame before.
SOUND_CREDIT = 1.5
SOUND_MARGIN = 0.15


@dataclass(frozen=True, eq=False)
class Agreement:
    """A row for each 3D box."""

    partner: Array  # its 2D box, or -1
    overlap: Array  # with that
    score: Array  # that box's score for the 3D box's class
    best_score: Array  # and for any class
    plain: Array  # 1 where the camera could hardly miss it, down to 0 where it is out of view, hidden or tiny
    seen: Array
    pooled: Array  # (N, classes): log odds from the image features under its projection
    believed: bool  # False for a camera that is dark, blocked, stale or badly calibrated


def compare(boxes: Boxes, detections_2d: Detections2D, sound: bool = False) -> Agreement:
    """The 2D detections' transform starts from the boxes' frame."""
    drawn, shown = project_boxes(boxes, detections_2d.intrinsics, detections_2d.camera_from_cloud)
    found = detections_2d.boxes
    table = iou_2d(drawn, found.corners_px) * (shown[:, None] > 0)
    table[table < MIN_OVERLAP] = 0
    rows, columns = linear_sum_assignment(
        table * np.sqrt(np.outer(boxes.score, found.scores.max(axis=1))), maximize=True
    )
    rows, columns = rows[table[rows, columns] > 0], columns[table[rows, columns] > 0]
    partner = np.full(len(boxes), -1)
    overlap, score, best_score = np.zeros((3, len(boxes)))
    partner[rows] = columns
    overlap[rows] = table[rows, columns]
    score[rows] = found.scores[columns, channels_of(boxes)[rows]]
    best_score[rows] = found.scores[columns].max(axis=1)

    range_m = np.linalg.norm(detections_2d.camera_from_cloud.apply(boxes.center), axis=1)
    solid = (boxes.score >= SOLID_SCORE) & (shown > 0)
    covered = shared_areas(drawn, drawn[solid]) * (range_m[solid] < range_m[:, None])
    hidden = covered.sum(axis=1) / np.maximum(areas(drawn), 1e-6)
    large = np.interp((drawn[:, 3] - drawn[:, 1]) / detections_2d.intrinsics.fy, (SMALL_RAD, CLEAR_RAD), (0, 1))
    plain = large * shown * (1 - hidden.clip(max=1))
    believed = _believed(drawn[solid], (plain * boxes.score)[solid], detections_2d, sound)
    return Agreement(partner, overlap, score, best_score, plain, shown > 0, pooled_logits(found, drawn), believed)


def _believed(drawn: Array, weight: Array, detections_2d: Detections2D, sound: bool) -> bool:
    """Whether the camera's boxes fit these well enough, and no better with the whole image shifted."""
    found = detections_2d.boxes.corners_px[detections_2d.boxes.scores.max(axis=1) >= SURE_2D_SCORE]

    def fits(shifts_px: Array) -> Array:
        moved = (drawn + np.tile(shifts_px, 2)[:, None]).reshape(-1, 4)
        return np.asarray(iou_2d(moved, found).max(axis=1, initial=0).reshape(len(shifts_px), len(drawn)) @ weight)

    fit = fits(np.zeros((1, 2)))[0]
    credit = SOUND_CREDIT if sound else CREDIT
    if fit + credit * USUAL_OVERLAP < TRUSTED_OVERLAP * (weight.sum() + credit):
        return False
    best = drawn[np.argsort(-weight)[:JUDGES], None]
    shifts_px = ((found[:, :2] + found[:, 2:] - best[..., :2] - best[..., 2:]) / 2).reshape(-1, 2)
    turn_rad = np.hypot(*shifts_px.T) / detections_2d.intrinsics.fy
    shifted = fits(shifts_px[(turn_rad > TURNS_RAD[0]) & (turn_rad < TURNS_RAD[1])])
    return bool(shifted.max(initial=0) <= BETTER * fit + (SOUND_MARGIN if sound else MARGIN))
