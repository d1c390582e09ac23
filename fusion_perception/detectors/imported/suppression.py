"""Greedy NMS by an imported architecture's own measure, so that its boxes are those that its authors get."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes


def best_rows(scores: Array, min_score: float, limit: int) -> Array:
    """Best first."""
    rows = np.flatnonzero(scores >= min_score)
    return np.asarray(rows[np.argsort(-scores[rows], kind="stable")[:limit]])


def suppress(boxes: Boxes, are_same: Callable[[Boxes, Boxes], Array], limit: int) -> Boxes:
    """The boxes come best first. `are_same` judges each box against its partner."""
    kept: list[int] = []
    left = np.arange(len(boxes))
    while len(left) and len(kept) < limit:
        kept.append(int(left[0]))
        left = left[1:]
        left = left[~are_same(boxes[np.full(len(left), kept[-1])], boxes[left])]
    return boxes[np.array(kept, int)]
