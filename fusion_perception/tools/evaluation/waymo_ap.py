"""AP and APH in the manner of the Waymo Open Dataset: matches by 3D overlap, weighted by heading."""

from __future__ import annotations

import numpy as np

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.geometry.iou import paired_box_iou
from fusion_perception.tools.evaluation.pool import Pool, turn_between
from fusion_perception.tools.evaluation.scores import Scores, ScoringProtocol, average_precision, lacks_points

MIN_IOU = {"car": 0.7, "truck": 0.7, "pedestrian": 0.5, "cyclist": 0.5}
MIN_POINTS = {"level 1": 6, "level 2": 1}
RANGE_M = 75.0


def _score(pool: Pool) -> Scores:
    found, truth = pool.found.boxes, pool.truth.boxes
    i, j = pool.touching_pairs(found, truth)
    iou = paired_box_iou(found[i], truth[j])[1]
    found_inside, truth_inside = (side.in_view & (side.range_m <= RANGE_M) for side in (pool.found, pool.truth))
    scores = Scores({})
    for label, name in enumerate(ROAD_USERS):
        keep = (found.label[i] == label) & (truth.label[j] == label) & (iou >= MIN_IOU[name])
        matches = pool.match(i[keep], j[keep], -iou[keep])
        right = matches >= 0
        heading = 1 - turn_between(found.yaw, np.append(truth.yaw, 0)[matches]) / np.pi
        for level, fewest in MIN_POINTS.items():
            wanted = (truth.label == label) & truth_inside & ~pool.uncounted & (pool.points >= fewest)
            judged = np.where(right, np.append(wanted, False)[matches], found_inside & (found.label == label))
            ranking = (found.score[judged], right[judged], int(wanted.sum()))
            ap, curve = average_precision(*ranking)
            aph, _ = average_precision(*ranking, heading[judged])
            scores.rows[f"{name} {level}"] = {"objects": ranking[2], "ap": ap, "aph": aph}
        scores.curves[f"{name} {level}"] = curve
    return scores


WAYMO_AP = ScoringProtocol("waymo", "Waymo-style AP and APH", _score, lacks_points)
