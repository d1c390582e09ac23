"""Painted points into the fusion network, and its output back to 3D boxes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, Boxes, suppress_overlaps
from fusion_perception.geometry.ground import Ground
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


def grid_shape(range_m: float) -> tuple[int, int, int, int]:
    cells = math.ceil(2 * range_m / CELL_M / MULTIPLE) * MULTIPLE
    return 1, cells, cells, CHANNELS


def find_boxes(
    network: Network, points: Array, paint: Array, ground: Ground, range_m: float, min_score: float
) -> Boxes:
    """Boxes in the points' own frame, best first. The grid reaches `range_m` ahead, behind and to each side."""
    grid = np.zeros(grid_shape(range_m), np.float32)
    cells = grid.shape[1]
    corner_m = -cells * CELL_M / 2
    fill_pillars(grid[0], corner_m, corner_m, ground.flatten(points), paint)

    found = network(grid).astype(np.float64)
    code = found[:, -CODE:]
    xy = (np.column_stack(np.divmod(found[:, 0], cells // STRIDE)) + 0.5) * OUTPUT_CELL_M + corner_m + code[:, OFFSET]
    yaw = np.arctan2(*code[:, DOUBLE_YAW].T) / 2
    backwards = (code[:, FORWARD] * np.column_stack([np.cos(yaw), np.sin(yaw)])).sum(axis=1) < 0
    boxes = Boxes(
        center=np.column_stack([xy, code[:, HEIGHT]]),
        size=np.exp(np.clip(code[:, LOG_SIZE], -2, 4)),
        yaw=yaw + np.pi * backwards,
        label=found[:, 2 : 2 + len(CLASSES)].argmax(axis=1),
        score=np.sqrt(found[:, 1] * np.clip(code[:, QUALITY], 0, 1)),
    )
    boxes = boxes[boxes.score >= min_score]
    boxes = boxes[suppress_overlaps(boxes)]
    on_ground = boxes.center + ground.z_m(boxes.center)[:, None] * (0, 0, 1)
    return replace(boxes, center=on_ground).moved(ground.level_from_cloud.inverse())
