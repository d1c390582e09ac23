"""Painted points into the fusion network, and its output back to proposed 3D boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, Boxes, suppress_overlaps
from fusion_perception.inference.camera import Network
from fusion_perception.inference.pillars import CELL_M, CHANNELS, fill_pillars

STRIDE = 2
MULTIPLE = 8
RANGE_M = (10.0, 120.0)  # least and most
DEFAULT_RANGE_M = 70.0
OUTPUT_CELL_M = CELL_M * STRIDE
# The columns of the network's box code.
OFFSET, HEIGHT, LOG_SIZE, DOUBLE_YAW, FORWARD, QUALITY = slice(0, 2), 2, slice(3, 6), slice(6, 8), slice(8, 10), 10
CODE = 11
PEAKS = 300
WEAKEST_PROPOSAL, PROPOSAL_OVERLAP = 0.12, 0.5


def grid_shape(range_m: float) -> tuple[int, int, int, int]:
    cells = math.ceil(2 * range_m / CELL_M / MULTIPLE) * MULTIPLE
    return 1, cells, cells, CHANNELS


@dataclass(frozen=True, eq=False)
class Proposals:
    boxes: Boxes  # with z as height above the ground
    class_scores: Array  # (N, classes)
    forward: Array  # (N, 2): its product with a heading gives the log odds that this end is the front


def propose(network: Network, points: Array, paint: Array, corner_m: Array, shape: tuple[int, ...]) -> Proposals:
    """The network's peaks, best first, from flattened points in a grid of this shape and lowest corner."""
    grid = np.zeros(shape, np.float32)
    fill_pillars(grid[0], corner_m[0], corner_m[1], points, paint)
    found = network(grid).astype(np.float64)
    code, class_scores = found[:, -CODE:], found[:, 2 : 2 + len(CLASSES)]
    cell = np.column_stack(np.divmod(found[:, 0], shape[2] // STRIDE))
    boxes = Boxes(
        center=np.column_stack([(cell + 0.5) * OUTPUT_CELL_M + corner_m + code[:, OFFSET], code[:, HEIGHT]]),
        size=np.exp(np.clip(code[:, LOG_SIZE], -2, 4)),
        yaw=np.arctan2(*code[:, DOUBLE_YAW].T) / 2,
        label=class_scores.argmax(axis=1),
        score=np.sqrt(found[:, 1] * np.clip(code[:, QUALITY], 0, 1)),
    )
    kept = np.flatnonzero(boxes.score >= WEAKEST_PROPOSAL)
    kept = kept[suppress_overlaps(boxes[kept], PROPOSAL_OVERLAP)]
    return Proposals(boxes[kept], class_scores[kept], code[kept, FORWARD])
