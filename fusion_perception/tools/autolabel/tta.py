"""Several looks at one frame, each from another heading and with its own zoom, merged into one set of boxes."""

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

LOOKS = ((0.0, 1.0), (112.0, 1.4), (205.0, 2.0), (317.0, 1.7))  # degrees, and the cameras' zoom
SAME_OBJECT = 0.45  # of a box's extent
SAME_RAY_RAD = 0.012


def look(detector: Detector, frame: CalibratedFrame, turn_deg: float, zoom: float) -> Detections:
    """With the weak boxes among the others, and all turned back."""
    turn = Transform.from_rpy(frame.frame_id, frame.frame_id, (0, 0, np.radians(turn_deg)), (0, 0, 0))

    def turned(points: Array) -> Array:
        return np.column_stack([turn.apply(points[:, :3]), points[:, 3:]])

    found = detector.detect(
        with_ground(
            replace(
                frame,
                points=turned(frame.points),
                radar=turned(frame.radar),
                earlier=None if frame.earlier is None else turned(frame.earlier),
                sensor_poses=tuple(replace(p, base_from_sensor=turn @ p.base_from_sensor) for p in frame.sensor_poses),
                cameras=tuple(
                    replace(v, camera_from_base=v.camera_from_base @ turn.inverse(), zoom=zoom) for v in frame.cameras
                ),
            )
        )
    )
    boxes = Boxes.join([part for part in (found.boxes, found.weak) if part is not None]).moved(turn.inverse())
    return replace(found, frame=frame, boxes=boxes, weak=None)


def merge(looks: Sequence[Boxes]) -> Boxes:
    """One box for each object. Its score is the mean over the looks, so what only one of them saw sinks."""
    boxes = Boxes.join(looks)
    origin = np.repeat(np.arange(len(looks)), [*map(len, looks)])
    free = np.ones(len(boxes), bool)
    merged = []
    order = np.lexsort((-boxes.score, boxes.range_sigma_m > 0))  # a measured place leads a camera's guess
    for best in order:
        if free[best]:
            group = order[(free & _same_object(boxes, best))[order]]
            free[group] = False
            group = group[np.unique(origin[group], return_index=True)[1]]
            merged.append(replace(average(boxes[group]), score=boxes.score[group].sum(keepdims=True) / len(looks)))
    return Boxes.join(merged)


def _same_object(boxes: Boxes, row: int) -> Array:
    place = boxes.center[:, 0] + 1j * boxes.center[:, 1]
    offset = (place - place[row]) * np.exp(-1j * boxes.yaw[row])
    reach = SAME_OBJECT * boxes.size[row] + 0.3
    on_ray = abs(np.angle(place * place[row].conjugate())) < SAME_RAY_RAD
    guessed = on_ray & (abs(offset) < 1.5 * boxes.range_sigma_m) & (boxes.label == boxes.label[row])
    return np.asarray((np.hypot(offset.real / reach[0], offset.imag / reach[1]) < 1) | guessed)


def average(boxes: Boxes, weight: Array | None = None) -> Boxes:
    """One box. Its class and its front go by vote, and only boxes of that class shape it."""
    weight = boxes.score**2 + 1e-9 if weight is None else weight
    weight = weight * (boxes.label == np.bincount(boxes.label, weight).argmax()) / (0.1 + boxes.range_sigma_m) ** 2
    weight, leader = weight / weight.sum(), boxes[[int(weight.argmax())]]
    axis = np.angle(weight @ np.exp(2j * boxes.yaw)) / 2
    yaw = np.angle(np.exp(1j * axis) * (1 if weight @ np.cos(boxes.yaw - axis) >= 0 else -1))
    return replace(leader, center=weight[None] @ boxes.center, size=weight[None] @ boxes.size, yaw=np.array([yaw]))
