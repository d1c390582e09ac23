"""Test-time augmentation: one frame is detected at several headings and zooms, and the boxes are merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.ground_fit import with_ground

AUGMENTATIONS = ((0.0, 1.0), (112.0, 1.4), (205.0, 2.0), (317.0, 1.7))  # degrees, and the cameras' zoom
SAME_OBJECT = 0.45  # of a box's extent
SAME_RAY_RAD = 0.012


def detect_augmented(detector: Detector, frame: CalibratedFrame, turn_deg: float, zoom: float) -> Detections:
    """The boxes include the weak ones, and are turned back into the frame's axes."""
    turn = Transform.from_rpy(frame.frame_id, frame.frame_id, (0, 0, np.radians(turn_deg)), (0, 0, 0))

    def turned(points: Array) -> Array:
        return np.column_stack([turn.apply(points[:, :3]), points[:, 3:]])

    poses = [replace(pose, base_from_sensor=turn @ pose.base_from_sensor) for pose in frame.sensor_poses]
    cameras = [
        replace(camera, camera_from_base=camera.camera_from_base @ turn.inverse(), zoom=zoom)
        for camera in frame.cameras
    ]
    augmented = replace(
        frame,
        points=turned(frame.points),
        radar=turned(frame.radar),
        earlier=None if frame.earlier is None else turned(frame.earlier),
        sensor_poses=tuple(poses),
        cameras=tuple(cameras),
        external_boxes=None if frame.external_boxes is None else frame.external_boxes.moved(turn),
    )
    found = detector.detect(with_ground(augmented))
    boxes = Boxes.join([part for part in (found.boxes, found.weak) if part is not None])
    return replace(found, frame=frame, boxes=boxes.moved(turn.inverse()), weak=None)


def merge(augmented: Sequence[Boxes]) -> Boxes:
    """One box for each object. Its score is the mean over the augmentations, so what only one saw sinks."""
    boxes = Boxes.join(augmented)
    origin = np.repeat(np.arange(len(augmented)), [*map(len, augmented)])
    free = np.ones(len(boxes), bool)
    merged = []
    order = np.lexsort((-boxes.score, boxes.range_sigma_m > 0))  # a measured position leads a camera's guess
    for best in order:
        if free[best]:
            group = order[(free & _same_object(boxes, best))[order]]
            free[group] = False
            group = group[np.unique(origin[group], return_index=True)[1]]
            merged.append(replace(average(boxes[group]), score=boxes.score[group].sum(keepdims=True) / len(augmented)))
    return Boxes.join(merged)


def _same_object(boxes: Boxes, row: int) -> Array:
    position = boxes.center[:, 0] + 1j * boxes.center[:, 1]
    offset = (position - position[row]) * np.exp(-1j * boxes.yaw[row])
    tolerance = SAME_OBJECT * boxes.size[row] + 0.3
    on_ray = abs(np.angle(position * position[row].conjugate())) < SAME_RAY_RAD
    guessed = on_ray & (abs(offset) < 1.5 * boxes.range_sigma_m) & (boxes.label == boxes.label[row])
    return np.asarray((np.hypot(offset.real / tolerance[0], offset.imag / tolerance[1]) < 1) | guessed)


def average(boxes: Boxes, weight: Array | None = None) -> Boxes:
    """One box. Its class and its front go by vote, and only boxes of that class shape it."""
    weight = boxes.score**2 + 1e-9 if weight is None else weight
    voted_label = np.bincount(boxes.label, weight).argmax()
    weight = weight * (boxes.label == voted_label) / (0.1 + boxes.range_sigma_m) ** 2
    weight = weight / weight.sum()
    leader = boxes[[int(weight.argmax())]]
    axis = np.angle(weight @ np.exp(2j * boxes.yaw)) / 2
    yaw = np.angle(np.exp(1j * axis) * (1 if weight @ np.cos(boxes.yaw - axis) >= 0 else -1))
    return replace(leader, center=weight[None] @ boxes.center, size=weight[None] @ boxes.size, yaw=np.array([yaw]))
