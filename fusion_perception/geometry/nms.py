"""Non-maximum suppression (NMS) of rotated boxes, in BEV."""

from __future__ import annotations

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import MAX_VERTICES, footprints, shared_footprint_area


def nms(boxes: Boxes, max_overlap: float = 0.3) -> Array:
    """The indices of the boxes that are kept, best first.

    The overlap is a share of the smaller footprint and not an IoU, so that a small box inside a large one goes too.
    """
    best_first = np.argsort(-boxes.score, kind="stable")
    return np.asarray(_nms(footprints(boxes), best_first, max_overlap))


@njit(cache=True, nogil=True)
def _nms(rows: Array, best_first: Array, max_overlap: float) -> Array:
    kept = np.empty(len(best_first), np.int64)
    count = 0
    scratch = np.empty((2, MAX_VERTICES, 2))
    area = rows[:, 2] * rows[:, 3]
    radius = np.hypot(rows[:, 2], rows[:, 3]) / 2
    for i in best_first:
        suppressed = False
        for j in kept[:count]:
            squared_distance = (rows[i, 0] - rows[j, 0]) ** 2 + (rows[i, 1] - rows[j, 1]) ** 2
            may_touch = squared_distance < (radius[i] + radius[j]) ** 2
            if may_touch and shared_footprint_area(rows[i], rows[j], scratch) > max_overlap * min(area[i], area[j]):
                suppressed = True
                break
        if not suppressed:
            kept[count] = i
            count += 1
    return kept[:count]
