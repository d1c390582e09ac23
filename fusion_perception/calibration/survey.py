"""Going through a recording once, and keeping what the estimators need of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fusion_perception.calibration.camera import MOVING_MPS, MOVING_RPS
from fusion_perception.calibration.keyframes import (
    Keyframe,
    PlacedReadings,
    SensorCalibration,
    capture,
    same_extrinsics,
)
from fusion_perception.calibration.visual_odometry import visual_step
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame, CameraImage, Detections, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.ego_motion import EgoMotion

# The networks see this many keyframes, and the report shows this many of those.
DETECTED_KEYFRAMES = 24
SHOWN_KEYFRAMES = 3
SHOWN_WIDTH_PX = 1100
# Frames at rest all show the same. The first few are kept, then one in so many, and after the last number none.
FIRST_AT_REST = 10
AT_REST_EVERY = 5
MAX_AT_REST = 100
# Point clouds are kept for so few keyframes that each has this many points on average.
MEAN_POINTS = 10_000
# Where time has jumped, the keyframes go on after this gap.
EPOCH_GAP_S = 10

Detect = Callable[[CalibratedFrame], Detections]


@dataclass(eq=False)
class Survey:
    calibrations: dict[str, SensorCalibration] = field(default_factory=dict)  # as stated; the leading LiDAR's first
    keyframes: list[Keyframe] = field(default_factory=list)
    shown: list[tuple[Keyframe, tuple[CameraImage, ...]]] = field(default_factory=list)  # for the report
    diagnostics: dict[tuple[str, Code], Diagnostic] = field(default_factory=dict)
    moved_frames: int = 0  # that were left out since TF had moved a sensor

    def note(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics |= {(diagnostic.source, diagnostic.code): diagnostic for diagnostic in diagnostics}

    @property
    def warnings(self) -> list[str]:
        texts = [f"{diagnostic.source}: {diagnostic.text}" for diagnostic in self.diagnostics.values()]
        if self.moved_frames:
            count = self.moved_frames
            texts.append(f"In {count} frames TF has other extrinsics than in the rest. Those frames are left out.")
        return texts


def survey(frames: Iterable[tuple[CalibratedFrame, PlacedReadings]], detect: Detect, max_frames: int) -> Survey:
    surveyor = _Surveyor(detect, max_frames)
    for frame, readings in frames:
        surveyor.add(frame, readings)
        if len(surveyor.survey.keyframes) >= max_frames:
            break
    return surveyor.survey


class _Surveyor:
    def __init__(self, detect: Detect, max_frames: int) -> None:
        self.survey = Survey()
        self._detect = detect
        self._max_frames = max_frames
        self._odometry = EgoMotion()
        self._origin_ns = 0
        self._frames_at_rest = 0
        self._moved_in_a_row = 0
        self._last_frame: CalibratedFrame | None = None
        self._last_keyframe: Keyframe | None = None  # None if the last frame was passed over

    def add(self, frame: CalibratedFrame, readings: PlacedReadings) -> None:
        self.survey.note(frame.diagnostics)
        lidars = [(reading, pose) for reading, pose in readings if reading.kind == "lidar"]
        if not lidars:
            return
        leader, base_from_leader = lidars[0]
        if leader.sensor != next(iter(self.survey.calibrations), leader.sensor) or not self._extrinsics_hold(readings):
            return
        for reading, pose in ((leader, base_from_leader), *readings):
            self.survey.calibrations.setdefault(reading.sensor, SensorCalibration(reading.kind, pose))
        if self._last_frame is None or self._last_frame.epoch != frame.epoch:
            self._begin_epoch(frame)

        lidar_twist = self._lidar_twist(frame, leader, base_from_leader)
        twist = frame.ego.twist if lidar_twist is None and frame.ego else lidar_twist
        keyframe = None
        if not self._has_enough_at_rest(twist):
            keyframe = self._keep(frame, readings, len(leader.data))
            keyframe.twist = twist
            self._link_to_last(frame, keyframe, by_lidar=lidar_twist is not None)
        self._last_frame = frame
        self._last_keyframe = keyframe

    def _extrinsics_hold(self, readings: PlacedReadings) -> bool:
        """New extrinsics start the survey afresh once they have lasted longer than the old, as when TF came late."""
        old = self.survey
        known = [(old.calibrations[each.sensor], pose) for each, pose in readings if each.sensor in old.calibrations]
        if not all(same_extrinsics(calibration.base_from_sensor, pose) for calibration, pose in known):
            self._moved_in_a_row += 1
            if self._moved_in_a_row <= len(old.keyframes):
                old.moved_frames += 1
                return False
            self.survey = Survey(diagnostics=old.diagnostics, moved_frames=old.moved_frames + len(old.keyframes))
            self._last_frame = None
            self._frames_at_rest = 0
        self._moved_in_a_row = 0
        return True

    def _begin_epoch(self, frame: CalibratedFrame) -> None:
        start_s = self.survey.keyframes[-1].time_s + EPOCH_GAP_S if self.survey.keyframes else 0
        self._origin_ns = frame.stamp_ns - round(start_s * 1e9)
        self._last_frame = None

    def _lidar_twist(self, frame: CalibratedFrame, leader: Reading, base_from_leader: Transform) -> Array | None:
        """By the LiDAR's own odometry, since poses may be late, or turned against the LiDAR."""
        if frame.ego and frame.ego.source == "lidar":
            return frame.ego.twist
        return self._odometry.advance(frame.stamp_ns, frame.frame_id, [], (leader.data, base_from_leader), None).twist

    def _has_enough_at_rest(self, twist: Array | None) -> bool:
        if twist is None or np.hypot(*twist[:2]) >= MOVING_MPS / 2 or abs(twist[5]) >= MOVING_RPS / 2:
            return False
        self._frames_at_rest += 1
        count = self._frames_at_rest
        return count > MAX_AT_REST or (count > FIRST_AT_REST and count % AT_REST_EVERY > 0)

    def _keep(self, frame: CalibratedFrame, readings: PlacedReadings, sweep_points: int) -> Keyframe:
        number = len(self.survey.keyframes)
        detect_every = math.ceil(self._max_frames / DETECTED_KEYFRAMES)
        # Not the very first if there is a choice, since the vehicle's motion may be unknown there.
        detected = detect_every == 1 or number % detect_every == 1
        with_point_clouds = detected or number % (sweep_points // MEAN_POINTS + 1) == 0
        keyframe = capture(frame, readings, self._origin_ns, self.survey.calibrations, with_point_clouds)
        if detected and (frame.cameras or len(frame.radar)):
            keyframe.add_boxes(_detect_unpainted(frame, self._detect))
        if detected and number * SHOWN_KEYFRAMES >= len(self.survey.shown) * self._max_frames:
            self.survey.shown.append((keyframe, tuple(map(_shrunk, frame.cameras))))
        self.survey.keyframes.append(keyframe)
        return keyframe

    def _link_to_last(self, frame: CalibratedFrame, keyframe: Keyframe, by_lidar: bool) -> None:
        """Gives the keyframe the LiDAR's and the cameras' steps since the last frame."""
        if self._last_frame is None or (elapsed_ns := frame.stamp_ns - self._last_frame.stamp_ns) > LONGEST_PERIOD_NS:
            return
        if by_lidar:
            keyframe.lidar_step_s = elapsed_ns / 1e9
        if (last := self._last_keyframe) is None:
            return
        for name, shot in keyframe.shots.items():
            if earlier := last.shots.get(name):
                elapsed_s = keyframe.time_s + shot.late_s - last.time_s - earlier.late_s
                if elapsed_s > 1e-3 and (step := visual_step(earlier.edge_image, shot.edge_image)) is not None:
                    shot.flow = elapsed_s, step


def _detect_unpainted(frame: CalibratedFrame, detect: Detect) -> Detections:
    """With the cameras lifted out of sight, so that no paint draws the 3D boxes towards the stated calibration."""
    aloft = Transform.from_parts(frame.frame_id, frame.frame_id, np.eye(3), (0, 0, -1e4))
    cameras = tuple(replace(camera, camera_from_base=camera.camera_from_base @ aloft) for camera in frame.cameras)
    return detect(replace(frame, cameras=cameras))


def _shrunk(camera: CameraImage) -> CameraImage:
    scale = min(SHOWN_WIDTH_PX / camera.intrinsics.width, 1.0)
    size = round(camera.intrinsics.width * scale), round(camera.intrinsics.height * scale)
    return replace(
        camera,
        image=cv2.resize(camera.image, size, interpolation=cv2.INTER_AREA),
        intrinsics=camera.intrinsics.resized(*size),
    )
