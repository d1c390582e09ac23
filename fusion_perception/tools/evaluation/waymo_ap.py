"""AP and APH in the manner of the Waymo Open Dataset: matches by 3D IoU, weighted by heading."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.iou import paired_box_iou
from fusion_perception.tools.evaluation.pool import Pool, is_vehicle, yaw_error
from fusion_perception.tools.evaluation.scores import Scores, ScoringProtocol, average_precision, lacks_points

MIN_VEHICLE_IOU = 0.7
MIN_OTHER_IOU = 0.5
MIN_POINTS = {"level 1": 6, "level 2": 1}
MAX_RANGE_M = 75.0


def _score(pool: Pool) -> Scores:
    found = pool.found.boxes
    truth = pool.truth.boxes
    i, j = pool.touching_pairs(found, truth)
    iou = paired_box_iou(found[i], truth[j])[1]
    found_inside = pool.found.in_view & (pool.found.range_m <= MAX_RANGE_M)
    truth_inside = pool.truth.in_view & (pool.truth.range_m <= MAX_RANGE_M)
    scores = Scores({})
    for name in pool.classes:
        ours = pool.found.names == name
        same_class = pool.truth.names == name
        min_iou = MIN_VEHICLE_IOU if is_vehicle(name) else MIN_OTHER_IOU
        keep = ours[i] & same_class[j] & (iou >= min_iou)
        matches = pool.match(i[keep], j[keep], -iou[keep])
        right = matches >= 0
        heading = 1 - yaw_error(found.yaw, np.append(truth.yaw, 0)[matches]) / np.pi
        for level, min_points in MIN_POINTS.items():
            wanted = same_class & truth_inside & ~pool.uncounted & (pool.points >= min_points)
            judged = np.where(right, np.append(wanted, False)[matches], found_inside & ours)
            total = int(wanted.sum())
            ap, curve = average_precision(found.score[judged], right[judged], total)
            aph, _ = average_precision(found.score[judged], right[judged], total, heading[judged])
            scores.rows[f"{name} {level}"] = {"objects": total, "ap": ap, "aph": aph}
        scores.curves[f"{name} {level}"] = curve
    return scores


WAYMO_AP = ScoringProtocol("waymo", "Waymo-style AP and APH", _score, lacks_points)
