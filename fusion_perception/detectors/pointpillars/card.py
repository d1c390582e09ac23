"""PointPillars' input and output, as OpenPCDet's single anchor head has them."""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import expit

from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.detectors.imported.pillars import make_pillars
from fusion_perception.detectors.imported.suppression import best_rows, suppress
from fusion_perception.files import Strict
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import paired_box_iou

CODE = 7
MAX_LOG_RESIZE = 4.0


class Anchor(Strict):
    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    bottom_z_m: float
    yaw: float
    on_cell_centres: bool  # or else spread from edge to edge of the range


class PointPillarsCard(ImportedCard):
    architecture: Literal["pointpillars"]
    anchors: tuple[Anchor, ...]  # of each cell
    direction_bins: PositiveInt
    direction_offset: float
    direction_limit_offset: float
    min_score: float
    max_iou: float
    max_candidates: PositiveInt
    max_boxes: PositiveInt

    def encode(self, points: Array) -> Array:
        return make_pillars(points, self.grid)

    def decode(self, output: Array) -> Boxes:
        count = len(self.anchors)
        ends = np.cumsum([count * len(self.channels), count * CODE])
        logits, codes, directions = (part.reshape(count, -1, *output.shape[1:]) for part in np.split(output, ends))
        scores = expit(logits.max(axis=1))
        best = best_rows(scores.ravel(), self.min_score, self.max_candidates)
        anchor, row, column = np.unravel_index(best, scores.shape)
        code = codes[anchor, :, row, column].astype(np.float64)

        anchor_size = np.array([each.size_m for each in self.anchors])[anchor]
        anchor_z = np.array([each.bottom_z_m for each in self.anchors])[anchor] + anchor_size[:, 2] / 2
        anchor_yaw = np.array([each.yaw for each in self.anchors])[anchor]
        anchor_xy = self._anchor_xy(anchor, np.column_stack([column, row]), np.array(output.shape[:0:-1]))
        diagonal = np.hypot(anchor_size[:, :1], anchor_size[:, 1:2])
        boxes = Boxes(
            center=np.column_stack([anchor_xy + code[:, :2] * diagonal, anchor_z + code[:, 2] * anchor_size[:, 2]]),
            size=anchor_size * np.exp(code[:, 3:6].clip(-MAX_LOG_RESIZE, MAX_LOG_RESIZE)),
            yaw=self._facing(anchor_yaw + code[:, 6], directions[anchor, :, row, column].argmax(axis=1)),
            label=logits[anchor, :, row, column].argmax(axis=1),
            score=scores[anchor, row, column].astype(np.float64),
        )
        return self.labelled(suppress(boxes, partial(_overlap, self.max_iou), self.max_boxes))

    def _anchor_xy(self, anchor: Array, cell: Array, cell_counts: Array) -> Array:
        centred = np.array([each.on_cell_centres for each in self.anchors])[anchor, None]
        share = np.where(centred, (cell + 0.5) / cell_counts, cell / (cell_counts - 1))
        least_m = np.array(self.grid.range_m[:2])
        return np.asarray(least_m + share * (self.grid.range_m[3:5] - least_m))

    def _facing(self, yaw: Array, direction_bin: Array) -> Array:
        """The regression gives the axis, and the winning bin the front."""
        period = 2 * np.pi / self.direction_bins
        turn = yaw - self.direction_offset
        within_bin = turn - np.floor(turn / period + self.direction_limit_offset) * period
        return np.asarray(np.angle(np.exp(1j * (within_bin + self.direction_offset + period * direction_bin))))


def _overlap(max_iou: float, first: Boxes, second: Boxes) -> Array:
    return np.asarray(paired_box_iou(first, second)[0] > max_iou)
