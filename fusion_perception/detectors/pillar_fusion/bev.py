"""Painted points into the fusion network, and its output back to proposed 3D boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fusion_perception.detectors.pillar_fusion.cells import STRIDE, active_cells, link_cells
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.pillars import CELL_M, CHANNELS, SKIPPED, make_pillars
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.runtime import Network

MULTIPLE = 8
OUTPUT_CELL_M = CELL_M * STRIDE
# The columns of the network's box code.
OFFSET = slice(0, 2)
HEIGHT = 2
LOG_SIZE = slice(3, 6)
DOUBLE_YAW = slice(6, 8)
FORWARD = slice(8, 10)
QUALITY = 10
CODE = 11
PEAKS = 300
LOG_SIZE_LIMITS = (-2.0, 4.0)
WEAKEST_PROPOSAL = 0.2
PROPOSAL_OVERLAP = 0.5
# What a graph takes: its active cells, a grid that marks the others, or a grid of which it needs every cell.
Form = Literal["cells", "marked grid", "grid"]
RADAR_FORMS = ("cells", "marked grid")


def grid_side(range_m: float) -> int:
    return math.ceil(2 * range_m / CELL_M / MULTIPLE) * MULTIPLE


def grid_shape(range_m: float) -> tuple[int, int, int, int]:
    return 1, grid_side(range_m), grid_side(range_m), CHANNELS


def fusion_inputs(form: Form, points: Array, paint: Array, side: int, returns: int = 0) -> tuple[Array, ...]:
    """From flattened points around the sensor, of which the last `returns` are radars'."""
    pillars, rows = make_pillars(points, paint, side, returns)
    if form == "cells":
        return link_cells(pillars, rows)
    grid = pillars.take(rows, axis=0)
    if form == "marked grid":
        grid[::STRIDE, ::STRIDE, SKIPPED] = ~active_cells(pillars, rows)
    return (grid[None],)


@dataclass(frozen=True, eq=False)
class Proposals:
    boxes: Boxes  # with z as height above the ground
    class_scores: Array  # (N, classes)
    forward: Array  # (N, 2): its product with a heading gives the log odds that this end is the front

    def facing(self) -> Boxes:
        """The boxes, turned to their likelier front."""
        yaw = self.boxes.yaw
        backwards = self.forward[:, 0] * np.cos(yaw) + self.forward[:, 1] * np.sin(yaw) < 0
        return replace(self.boxes, yaw=yaw - backwards * np.copysign(np.pi, yaw))


def propose(network: Network, form: Form, points: Array, paint: Array, side: int, returns: int = 0) -> Proposals:
    """The network's peaks, best first, from flattened points in a grid of this many pillars a side."""
    inputs = fusion_inputs(form, points, paint, side, returns)
    found = network(*inputs).astype(np.float64) if all(map(len, inputs)) else np.zeros((0, 2 + len(CLASSES) + CODE))
    code = found[:, -CODE:]
    class_scores = found[:, 2 : 2 + len(CLASSES)]
    cell = np.column_stack(np.divmod(found[:, 0], side // STRIDE))
    boxes = Boxes(
        center=np.column_stack([(cell + 0.5) * OUTPUT_CELL_M - side * CELL_M / 2 + code[:, OFFSET], code[:, HEIGHT]]),
        size=np.exp(np.clip(code[:, LOG_SIZE], *LOG_SIZE_LIMITS)),
        yaw=np.arctan2(*code[:, DOUBLE_YAW].T) / 2,
        label=class_scores.argmax(axis=1),
        score=np.sqrt(found[:, 1] * np.clip(code[:, QUALITY], 0, 1)),
    )
    kept = np.flatnonzero(boxes.score >= WEAKEST_PROPOSAL)
    kept = kept[nms(boxes[kept], PROPOSAL_OVERLAP)]
    return Proposals(boxes[kept], class_scores[kept], code[kept, FORWARD])
