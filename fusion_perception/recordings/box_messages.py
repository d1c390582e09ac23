"""Boxes from the two messages in which other detectors publish them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fusion_perception.config.autoware_classes import AUTOWARE_CLASSES
from fusion_perception.config.classes import STANDARD
from fusion_perception.detectors.box_source import StampedBoxes
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.dataset_files import yaw_of
from fusion_perception.recordings.interfaces import AUTOWARE

DETECTED_OBJECTS = f"{AUTOWARE}/msg/DetectedObjects"
BOX_TYPES = (messages.DETECTIONS, DETECTED_OBJECTS)
_CYLINDER = 1
_POLYGON = 2
_NAMES = {number: row.name for number, row in enumerate(AUTOWARE_CLASSES.values())}
_CLASSES = STANDARD.with_rows(AUTOWARE_CLASSES.values())


def read_box_message(kind: str, message: Any) -> StampedBoxes:
    boxes = _detected_objects(message) if kind == DETECTED_OBJECTS else _detections(message)
    return StampedBoxes(ground_truth.stamp_ns(message), message.header.frame_id, boxes)


def _detections(message: Any) -> Boxes:
    """A box with no hypothesis, as from a clustering node, is a certain obstacle of unknown class."""
    boxes = ground_truth.read_boxes(message, {}).boxes
    unscored = np.array([not found.results for found in message.detections], bool)
    return replace(boxes, score=np.where(unscored, 1.0, boxes.score))


def _detected_objects(message: Any) -> Boxes:
    rows = []
    names = []
    scores = []
    for found in message.objects:
        best = max(found.classification, key=lambda each: each.probability, default=None)
        rows.append(_row(found.kinematics.pose_with_covariance.pose, found.shape))
        names.append(_NAMES.get(best.label if best else 0, "unknown"))
        # Some of Autoware's nodes leave the existence probability at zero.
        scores.append(found.existence_probability or (best and best.probability) or 1.0)
    boxes = replace(Boxes.of(rows, []), classes=_CLASSES, score=np.array(scores, float))
    return boxes.named(names)


def _row(pose: Any, shape: Any) -> list[float]:
    """A cylinder or a polygon becomes the box around it."""
    rotation = pose.orientation
    [yaw] = yaw_of([rotation.w, rotation.x, rotation.y, rotation.z])
    center = complex(pose.position.x, pose.position.y)
    length = shape.dimensions.x
    width = length if shape.type == _CYLINDER else shape.dimensions.y
    if shape.type == _POLYGON and len(shape.footprint.points):
        corners = np.array([(corner.x, corner.y) for corner in shape.footprint.points])
        length, width = np.ptp(corners, axis=0)
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        center += complex(*middle) * np.exp(1j * yaw)
    return [center.real, center.imag, pose.position.z, length, width, shape.dimensions.z, yaw]
