"""CenterPoint's input and output, as Autoware's lidar_centerpoint node has them."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import PositiveInt
from scipy.special import expit

from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.detectors.imported.pillars import make_pillars
from fusion_perception.detectors.imported.suppression import best_rows, suppress
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import paired_box_iou

FEATURES_WITH_INTENSITY = 11
MAX_INTENSITY = 255
MIN_SCORE = 0.1  # Autoware cuts at 0.35. Here the later stages may still lift a weaker box.
MIN_YAW_NORM = 0.3  # A shorter sine and cosine mean that the network is unsure, but for a pedestrian.
CIRCLE_NMS_M = 0.5
MAX_IOU = 0.1
MAX_CANDIDATES = 4096
MAX_BOXES = 500
MAX_LOG_SIZE = 4.0


class CenterPointCard(ImportedCard):
    architecture: Literal["centerpoint"]
    stride: PositiveInt
    # Autoware's own files hold width, length and a clockwise angle from -y. MMDetection3D 1.x trains as ROS counts.
    box_code: Literal["autoware", "mmdetection3d"]

    def encode(self, points: Array) -> Array:
        """Shuffled, so that a full pillar keeps points of all beams. There is one sweep, so every time lag is 0."""
        points = np.random.default_rng(0).permutation(points)
        intensity = [MAX_INTENSITY * points[:, 3]] if self.grid.features == FEATURES_WITH_INTENSITY else []
        return make_pillars(np.column_stack([points[:, :3], *intensity, np.zeros(len(points))]), self.grid)

    def decode(self, output: Array) -> Boxes:
        logits, code = np.split(output.reshape(len(output), -1), [len(self.channels)])
        scores = expit(logits.max(axis=0))
        cells = best_rows(scores, MIN_SCORE, MAX_CANDIDATES)
        offset, z, log_size, rotation = np.split(code[:, cells].T.astype(np.float64), [2, 3, 6], axis=1)
        row, column = np.divmod(cells, output.shape[2])
        xy = self.grid.range_m[:2] + (np.column_stack([column, row]) + offset) * self.stride * self.grid.pillar_m[:2]
        size = np.exp(log_size.clip(-MAX_LOG_SIZE, MAX_LOG_SIZE))
        yaw = np.arctan2(rotation[:, 0], rotation[:, 1])
        boxes = Boxes(np.column_stack([xy, z]), size, yaw, logits[:, cells].argmax(axis=0), scores[cells].astype(float))
        if self.box_code == "autoware":
            boxes = replace(boxes, size=size[:, [1, 0, 2]], yaw=np.angle(np.exp(1j * (-yaw - np.pi / 2))))
        boxes = self.labelled(boxes)
        boxes = boxes[(np.hypot(*rotation.T) >= MIN_YAW_NORM) | (boxes.names == "pedestrian")]
        return _without_overlaps(suppress(boxes, _are_close, MAX_BOXES))


def _are_close(first: Boxes, second: Boxes) -> Array:
    return np.asarray(np.hypot(*(first.center - second.center)[:, :2].T) < CIRCLE_NMS_M)


def _without_overlaps(boxes: Boxes) -> Boxes:
    """Any better box suppresses, even one that goes itself. A pedestrian competes only with pedestrians."""
    better, worse = np.triu_indices(len(boxes), 1)
    pedestrian = boxes.names == "pedestrian"
    overlapping = paired_box_iou(boxes[better], boxes[worse])[0] > MAX_IOU
    suppressed = worse[overlapping & (pedestrian[better] == pedestrian[worse])]
    return boxes[np.setdiff1d(np.arange(len(boxes)), suppressed)]
