"""Frames that follow each other, held together so that each can draw on the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.labelled.frame_files import base_from_cloud
from fusion_perception.tools.autolabel.tta import LOOKS, look, merge

MAX_FRAMES = 200  # bounds the memory. No track crosses from one stretch into the next.
STANDING_M = 0.25


@dataclass(frozen=True, eq=False)
class ClipFrame:
    """What is kept of a frame, in the vehicle's axes."""

    frame: CalibratedFrame  # without its images
    boxes: Boxes
    ground: Ground
    all_detections_2d: list[list[Detections2D]]  # for each camera, of each look
    standing: Array  # which of its points

    @property
    def odom_from_base(self) -> Transform:
        """Where the vehicle's motion is unknown, it is taken to stand still."""
        ego = self.frame.ego
        return Transform("odom", self.frame.frame_id, ego.odom_from_base.matrix if ego else np.eye(4))

    @property
    def lidar_m(self) -> Array:
        return base_from_cloud(self.frame).translation_m


def observe(detector: Detector, frame: CalibratedFrame) -> ClipFrame | None:
    """None for a frame with no usable sweep, or one on which a planner would not be let drive."""
    if not len(frame.points) or any(diagnostic.stops for diagnostic in frame.diagnostics):
        return None
    looks = [look(detector, frame, turn_deg, zoom) for turn_deg, zoom in LOOKS]
    if (ground := frame.ground) is None:
        return None
    all_detections_2d = [
        [
            Detections2D(camera.intrinsics, camera.camera_from_base, each.image_boxes[at])
            for each in looks
            if each.image_boxes
        ]
        for at, camera in enumerate(frame.cameras)
    ]
    boxes = merge([each.boxes for each in looks if each.boxes is not None])
    standing = ground.flatten(frame.points)[:, 2] > STANDING_M
    return ClipFrame(replace(frame, cameras=(), earlier=None), boxes, ground, all_detections_2d, standing)


def stretches(moments: Iterable[ClipFrame]) -> Iterator[list[ClipFrame]]:
    held: list[ClipFrame] = []
    for moment in moments:
        if held and (len(held) == MAX_FRAMES or not _follows(held[-1].frame, moment.frame)):
            yield held
            held = []
        held.append(moment)
    if held:
        yield held


def _follows(before: CalibratedFrame, after: CalibratedFrame) -> bool:
    """With comparable poses, or with none in either."""
    since_ns = [frame.ego.since_ns if frame.ego else frame.stamp_ns for frame in (before, after)]
    posed_alike = since_ns[0] == since_ns[1] or since_ns == [before.stamp_ns, after.stamp_ns]
    same_axes = posed_alike and (before.epoch, before.frame_id) == (after.epoch, after.frame_id)
    return same_axes and 0 < after.stamp_ns - before.stamp_ns <= LONGEST_PERIOD_NS
