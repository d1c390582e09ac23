"""Test-time augmentation: one frame is detected at several headings and zooms, and the boxes are merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import Framing
from fusion_perception.detectors.protocol import CamerasFirst, Detector, RoiBoxes
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.ground_fit import with_ground

AUGMENTATIONS = ((0.0, 1.0), (112.0, 1.4), (205.0, 2.0), (317.0, 1.7))  # degrees, and the cameras' zoom
SAME_OBJECT = 0.45  # of a box's extent
SAME_RAY_RAD = 0.012


def detect_augmented(
    detector: Detector, frame: CalibratedFrame, augmentations: Sequence[tuple[float, float]] = AUGMENTATIONS
) -> list[Detections]:
    """The boxes include the weak ones, and are turned back into the frame's axes."""
    by_sizes: dict[tuple[Framing, ...], RoiBoxes | None] = {}
    results = []
    for turn_deg, zoom in augmentations:
        turn = Transform.from_rpy(frame.frame_id, frame.frame_id, (0, 0, np.radians(turn_deg)), (0, 0, 0))
        augmented = _augmented(frame, turn, zoom)
        if isinstance(detector, CamerasFirst):
            # The network's input has a largest size, at which several zooms give the same images.
            sizes = tuple(Framing.of(camera.image, camera.intrinsics.fy, zoom) for camera in frame.cameras)
            if sizes not in by_sizes:
                by_sizes[sizes] = detector.find_image_boxes(augmented)
            found = detector.detect(augmented, by_sizes[sizes])
        else:
            found = detector.detect(augmented)
        boxes = Boxes.join([part for part in (found.boxes, found.weak) if part is not None])
        results.append(replace(found, frame=frame, boxes=boxes.moved(turn.inverse()), weak=None))
    return results


def _augmented(frame: CalibratedFrame, turn: Transform, zoom: float) -> CalibratedFrame:
    def turned(points: Array) -> Array:
        moved = points.copy()
        moved[:, :3] = turn.apply(points[:, :3])
        return moved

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
    return with_ground(augmented)


def merge(augmented: Sequence[Boxes]) -> Boxes:
    """One box for each object. Its score is the mean over the augmentations, so what only one saw sinks."""
    boxes = Boxes.join(augmented)
    origin = np.repeat(np.arange(len(augmented)), [*map(len, augmented)])
    order = np.lexsort((-boxes.score, boxes.range_sigma_m > 0))  # a measured position leads a camera's guess
    boxes = boxes[order]
    groups = np.full(len(boxes), -1)
    count = 0
    for best, same in enumerate(_same_objects(boxes)):
        if groups[best] < 0:
            groups[same & (groups < 0)] = count
            count += 1
    firsts = np.unique(groups * len(augmented) + origin[order], return_index=True)[1]  # of each augmentation
    score = np.bincount(groups[firsts], boxes.score[firsts]) / len(augmented)
    return replace(averages(boxes[firsts], groups[firsts]), score=score)


def _same_objects(boxes: Boxes) -> Array:
    """(N, N): whether each column's box shows the object of each row's."""
    x, y, _ = boxes.center.T
    dx = x - x[:, None]
    dy = y - y[:, None]
    cos = np.cos(boxes.yaw)[:, None]
    sin = np.sin(boxes.yaw)[:, None]
    along_m, across_m = (SAME_OBJECT * boxes.size[:, :2] + 0.3).T[:, :, None]
    same = ((dx * cos + dy * sin) / along_m) ** 2 + ((dy * cos - dx * sin) / across_m) ** 2 < 1
    guessed = np.flatnonzero(boxes.range_sigma_m > 0)
    position = x + 1j * y
    on_ray = abs(np.angle(position[guessed] * position[:, None].conjugate())) < SAME_RAY_RAD
    in_reach = abs(position[guessed] - position[:, None]) < 1.5 * boxes.range_sigma_m[guessed]
    same[:, guessed] |= on_ray & in_reach & (boxes.label[guessed] == boxes.label[:, None])
    return np.asarray(same)


def averages(boxes: Boxes, groups: Array) -> Boxes:
    """One box for each group, numbered from 0. Its class and its front go by vote, and only that class shapes it."""
    count = groups.max(initial=-1) + 1

    def sums(values: Array) -> Array:
        totals = np.zeros((count, *values.shape[1:]), values.dtype)
        np.add.at(totals, groups, values)
        return totals

    weight = boxes.score**2 + 1e-9
    voted_label = sums(weight[:, None] * (boxes.label[:, None] == np.arange(len(boxes.classes)))).argmax(axis=1)
    weight = weight * (boxes.label == voted_label[groups]) / (0.1 + boxes.range_sigma_m) ** 2
    weight = weight / sums(weight)[groups]
    heaviest_first = np.argsort(-weight, kind="stable")
    leaders = heaviest_first[np.unique(groups[heaviest_first], return_index=True)[1]]
    axis = np.angle(sums(weight * np.exp(2j * boxes.yaw))) / 2
    forwards = sums(weight * np.cos(boxes.yaw - axis[groups])) >= 0
    return replace(
        boxes[leaders],
        center=sums(weight[:, None] * boxes.center),
        size=sums(weight[:, None] * boxes.size),
        yaw=np.angle(np.exp(1j * axis) * np.where(forwards, 1, -1)),
    )
