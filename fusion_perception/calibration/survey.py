"""Going through a recording once, and keeping what the estimators need of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fusion_perception.calibration.camera import MOVING_MPS, MOVING_RPS
from fusion_perception.calibration.keyframes import Keyframe, Mounted, SensorCalibration, capture, same_mount
from fusion_perception.calibration.visual_odometry import visual_step
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame, CameraImage, Detections
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Diagnostic
from fusion_perception.preprocess.ego_motion import EgoMotion

DETECTIONS = 24  # frames that the networks see
EXHIBITS = 3  # frames that the report shows
MAX_STANDING = 20
STANDING_STRIDE = 5
CLOUD_POINTS = 10_000  # kept for each frame, on average
EXHIBIT_PX = 1100


@dataclass(eq=False)
class Survey:
    seats: dict[str, SensorCalibration] = field(default_factory=dict)  # the leading LiDAR comes first
    keyframes: list[Keyframe] = field(default_factory=list)
    exhibits: list[tuple[Keyframe, tuple[CameraImage, ...]]] = field(default_factory=list)
    diagnostics: dict[tuple[str, str], Diagnostic] = field(default_factory=dict)
    other_mounts: int = 0  # frames left out since TF had moved a sensor

    @property
    def warnings(self) -> list[str]:
        moved = f"In {self.other_mounts} frames TF has other mounts than in the rest. Those frames are left out."
        return [f"{p.source}: {p.text}" for p in self.diagnostics.values()] + [moved] * bool(self.other_mounts)


def survey(
    frames: Iterable[tuple[CalibratedFrame, Mounted]],
    detect: Callable[[CalibratedFrame], Detections],
    most_frames: int,
) -> Survey:
    """Up to `most_frames` frames, of which few are from standing still: those all show the same."""
    found, odometry = Survey(), EgoMotion()
    before: tuple[CalibratedFrame, Keyframe | None] | None = None
    origin_ns = standing = others = 0
    for frame, mounted in frames:
        found.diagnostics |= {(diagnostic.source, diagnostic.code): diagnostic for diagnostic in frame.diagnostics}
        lidars = [(reading, mount) for reading, mount in mounted if reading.kind == "lidar"]
        if not lidars or (found.seats and lidars[0][0].sensor != next(iter(found.seats))):
            continue
        if any(
            r.sensor in found.seats and not same_mount(found.seats[r.sensor].base_from_sensor, m) for r, m in mounted
        ):
            found.other_mounts = found.other_mounts + 1
            others = others + 1
            if others <= len(found.keyframes):
                continue
            # The new mounts have lasted longer, as when TF came late.
            found = Survey(diagnostics=found.diagnostics, other_mounts=found.other_mounts - 1 + len(found.keyframes))
            before, standing = None, 0
        others = 0
        for reading, mount in (lidars[0], *mounted):
            found.seats.setdefault(reading.sensor, SensorCalibration(reading.kind, mount))
        if before is None or before[0].epoch != frame.epoch:
            origin_ns = frame.stamp_ns - round((found.keyframes[-1].time_s + 10) * 1e9 if before else 0)
            before = None
        ego = frame.ego
        if not ego or ego.source != "lidar":  # poses may be late, or turned against the LiDAR
            ego = odometry.advance(frame.stamp_ns, frame.frame_id, [], (lidars[0][0].data, lidars[0][1]), None)
        twist = ego.twist if ego.twist is not None or not frame.ego else frame.ego.twist
        if twist is not None and np.hypot(*twist[:2]) < MOVING_MPS / 2 and abs(twist[5]) < MOVING_RPS / 2:
            standing += 1
            if standing > MAX_STANDING * STANDING_STRIDE or (standing > 10 and standing % STANDING_STRIDE):
                before = frame, None
                continue
        count = len(found.keyframes)
        key = count % -(-most_frames // DETECTIONS) == min(1, most_frames // (DETECTIONS + 1))
        clouds = key or count % (len(lidars[0][0].data) // CLOUD_POINTS + 1) == 0
        keyframe = capture(frame, mounted, origin_ns, found.seats, clouds)
        keyframe.twist = twist
        if before and frame.stamp_ns - before[0].stamp_ns <= LONGEST_PERIOD_NS:
            keyframe.lidar_step_s = (frame.stamp_ns - before[0].stamp_ns) / 1e9 * (ego.twist is not None)
            if before[1]:
                _follow(before[1], keyframe)
        if key and (frame.cameras or len(frame.radar)):
            keyframe.add_boxes(_boxes(frame, detect))
        if key and count * EXHIBITS >= len(found.exhibits) * most_frames:
            found.exhibits.append((keyframe, tuple(map(_shrunk, frame.cameras))))
        found.keyframes.append(keyframe)
        before = frame, keyframe
        if len(found.keyframes) >= most_frames:
            break
    return found


def _boxes(frame: CalibratedFrame, detect: Callable[[CalibratedFrame], Detections]) -> Detections:
    """With the cameras lifted out of sight, so that no paint draws the 3D boxes towards the present calibration."""
    aloft = Transform.from_parts(frame.frame_id, frame.frame_id, np.eye(3), (0, 0, -1e4))
    cameras = tuple(replace(camera, camera_from_base=camera.camera_from_base @ aloft) for camera in frame.cameras)
    return detect(replace(frame, cameras=cameras))


def _follow(before: Keyframe, keyframe: Keyframe) -> None:
    for name, shot in keyframe.shots.items():
        if earlier := before.shots.get(name):
            seconds = keyframe.time_s + shot.late_s - before.time_s - earlier.late_s
            if seconds > 1e-3 and (step := visual_step(earlier.picture, shot.picture)) is not None:
                shot.flow = seconds, step


def _shrunk(camera: CameraImage) -> CameraImage:
    scale = min(EXHIBIT_PX / camera.intrinsics.width, 1.0)
    size = round(camera.intrinsics.width * scale), round(camera.intrinsics.height * scale)
    return replace(
        camera,
        image=cv2.resize(camera.image, size, interpolation=cv2.INTER_AREA),
        intrinsics=camera.intrinsics.resized(*size),
    )
