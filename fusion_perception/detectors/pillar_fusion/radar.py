"""Whether a radar's returns can be believed, and what they make of boxes that the LiDAR hardly sees."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

CELL_M = 0.5
RANGE_M = 50.0
TURNS_RAD = np.radians([0, -1, 1, -2, 2, -3, 3, -4.5, 4.5, -6, 6])
NEAREST_M = 8.0  # nearer returns hardly move when the radar turns
MIN_MATCHES = 15
BETTER = 1.25
WELL_SEEN = 12  # voxels of LiDAR points, from which the refiner's word counts in full
MIN_TO_REFINE = 3


def lines_up(returns: Array, radar_m: Array, standing: Array) -> bool:
    """False where the returns would fit the LiDAR's obstacles clearly better with the radar turned on its mount."""
    side = round(2 * RANGE_M / CELL_M)

    def cells(x: Array, y: Array) -> Array:
        row, column = (((value + RANGE_M) / CELL_M).clip(0, side - 1).astype(np.int32) for value in (x, y))
        return np.asarray(row * side + column)

    occupied = np.zeros((side, side), bool)
    occupied.flat[cells(standing[:, 0], standing[:, 1])] = True
    occupied[[0, -1]] = occupied[:, [0, -1]] = False
    offset = (returns[:, 0] - radar_m[0]) + 1j * (returns[:, 1] - radar_m[1])
    turned = np.outer(np.exp(1j * TURNS_RAD), offset[abs(offset) > NEAREST_M])
    matches = occupied.flat[cells(turned.real + radar_m[0], turned.imag + radar_m[1])].sum(axis=1)
    return bool(matches[3:].max() < max(BETTER * matches[:3].max(), matches[:3].max() + MIN_MATCHES))


def with_returns(refined: Boxes, proposals: Boxes, support: Array, returns: Array, score_power: float) -> Boxes:
    """The refiner has read LiDAR points alone. Where they are few and a radar hears the box, the proposal counts."""
    heard = replace(proposals, size=proposals.size * (1, 1, 10)).contains(returns, 0.5).any(axis=1)
    share = np.where(heard, (support / WELL_SEEN).clip(max=1), 1)
    score = np.maximum(refined.score, refined.score**share * proposals.score ** (2 * score_power * (1 - share)))
    rows = np.arange(len(refined)) + len(refined) * (heard & (support < MIN_TO_REFINE))
    return replace(Boxes.join([refined, proposals])[rows], score=score)
