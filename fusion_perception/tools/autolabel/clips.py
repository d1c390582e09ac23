"""Clips: frames that follow each other, held together so that each can draw on the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.labelled.frame_files import base_from_cloud
from fusion_perception.tools.autolabel.tta import detect_augmented, merge

MAX_FRAMES = 200  # bounds the memory. No track crosses from one clip into the next.
MIN_STANDING_M = 0.25


@dataclass(frozen=True, eq=False)
class ClipFrame:
    """The teacher's detections in one frame, before it has seen the rest of the clip. In the vehicle's axes."""

    frame: CalibratedFrame  # without its images
    boxes: Boxes
    ground: Ground
    all_detections_2d: list[list[Detections2D]]  # for each camera, of each test-time augmentation
    standing: Array  # which of its points stand above the ground

    @property
    def odom_from_base(self) -> Transform:
        """Where the vehicle's motion is unknown, it is taken to stand still."""
        ego = self.frame.ego
        return Transform("odom", self.frame.frame_id, ego.odom_from_base.matrix if ego else np.eye(4))

    @cached_property
    def boxes_in_odom(self) -> Boxes:
        return self.boxes.moved(self.odom_from_base)

    @cached_property
    def lidar_m(self) -> Array:
        return base_from_cloud(self.frame).translation_m


def observe(detector: Detector, frame: CalibratedFrame) -> ClipFrame | None:
    """None for a frame with no usable sweep, or one on which a planner must not drive."""
    if not len(frame.points) or frame.ground is None or any(diagnostic.stops for diagnostic in frame.diagnostics):
        return None
    augmented = detect_augmented(detector, frame)
    image_boxes = [detections.image_boxes for detections in augmented if detections.image_boxes]
    all_detections_2d = [
        [Detections2D(camera.intrinsics, camera.camera_from_base, by_camera[index]) for by_camera in image_boxes]
        for index, camera in enumerate(frame.cameras)
    ]
    boxes = merge([detections.boxes for detections in augmented if detections.boxes is not None])
    standing = frame.ground.flatten(frame.points)[:, 2] > MIN_STANDING_M
    return ClipFrame(replace(frame, cameras=(), earlier=None), boxes, frame.ground, all_detections_2d, standing)


def split_into_clips(frames: Iterable[ClipFrame]) -> Iterator[list[ClipFrame]]:
    clip: list[ClipFrame] = []
    for clip_frame in frames:
        if clip and (len(clip) == MAX_FRAMES or not _follows(clip[-1].frame, clip_frame.frame)):
            yield clip
            clip = []
        clip.append(clip_frame)
    if clip:
        yield clip


def _follows(before: CalibratedFrame, after: CalibratedFrame) -> bool:
    """With comparable poses, or with none in either."""
    since_ns = [frame.ego.since_ns if frame.ego else frame.stamp_ns for frame in (before, after)]
    same_odometry = since_ns[0] == since_ns[1]
    neither_posed = since_ns == [before.stamp_ns, after.stamp_ns]
    posed_alike = same_odometry or neither_posed
    same_axes = posed_alike and (before.epoch, before.frame_id) == (after.epoch, after.frame_id)
    return same_axes and 0 < after.stamp_ns - before.stamp_ns <= LONGEST_PERIOD_NS
