"""Puts every reading on the vehicle as it stood at the frame's stamp.

A camera's chain is `cam_from_car · car(t_cam)_from_odom · odom_from_car(t) · car_from_lidar`.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig
from fusion_perception.frames import CalibratedFrame, CameraImage, Diagnostic, Ego, Reading, SensorPose, SyncedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.mount_checks import MountChecks
from fusion_perception.health.stuck_sweeps import StuckSweeps
from fusion_perception.health.travel_check import TravelCheck
from fusion_perception.preprocess import sweep_accumulation
from fusion_perception.preprocess.ego_motion import EgoMotion, Fix
from fusion_perception.preprocess.extrinsics import Extrinsics, Suspect
from fusion_perception.preprocess.merging import merge_lidars, merge_radars
from fusion_perception.preprocess.pose_sources import EXTRAPOLATION_NS, PoseSources
from fusion_perception.preprocess.self_filter import SelfFilter
from fusion_perception.preprocess.tf_buffer import TfBuffer

HARMLESS_SKEW_NS = 10_000_000


class Preprocessor:
    def __init__(self, rig: Rig) -> None:
        self.mounted: tuple[tuple[Reading, Transform], ...] = ()  # the last frame's readings, with base_from_sensor
        self.corrections: dict[str, Array] = {}  # by sensor: 4 x 4, applied in its own frame
        self._rig = rig
        self._links = TfBuffer(read_calibration(rig.calibration))
        self._mounts = Extrinsics(rig, self._links)
        self.checks = MountChecks(self._mounts)
        self._sources = PoseSources(self._links.tree, rig.motion_topic)
        self._lock = threading.Lock()  # live, TF arrives on another thread
        self._begin(epoch=0)

    def _begin(self, epoch: int) -> None:
        self._epoch = epoch
        self._motion = EgoMotion()
        self._body = SelfFilter(self._rig.body)
        self._stuck = StuckSweeps()
        self._travel = TravelCheck()
        self._earlier = sweep_accumulation.SweepAccumulator(self._rig.earlier_sweeps)

    def add_motion(self, topic: str, message: Any) -> None:
        """Take a message of the odometry or twist topic."""
        with self._lock:
            self._sources.add(topic, message)

    def add_tf(self, message: Any, static: bool) -> None:
        """Take a tf2_msgs/TFMessage."""
        with self._lock:
            for entry in message.transforms:
                self._links.add_tf(entry, static)

    def _suspects(self, reading: Reading, pose: Transform) -> list[Suspect]:
        with self._lock:
            return list(self._mounts.suspects(reading, pose))

    def calibrate(self, frame: SyncedFrame) -> CalibratedFrame:
        if frame.epoch != self._epoch:
            self._begin(frame.epoch)
        # Using no TF sample newer than the readings makes the result independent of how late this runs.
        newest_ns = max([frame.stamp_ns, *(reading.stamp_ns for reading in frame.readings)])
        lookup = partial(self._links.tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        with self._lock:
            diagnostics = [*frame.diagnostics, *self._links.diagnostics()]
            base = self._mounts.choose_base(frame.readings, lookup, diagnostics)
            stamps = self._motion.stamps_needed(frame.stamp_ns) | {reading.stamp_ns for reading in frame.readings}
            fixes, world = self._sources.read(base, frame.stamp_ns, stamps, newest_ns, diagnostics)
            self.mounted = tuple(self.checks.place(frame.readings, diagnostics))
        placed = list(self.mounted)
        corrections = self.corrections
        for index, (reading, pose) in enumerate(placed):
            if reading.sensor in corrections:
                placed[index] = reading, Transform(pose.dst, pose.src, pose.matrix @ corrections[reading.sensor])
        leading = next(((r.data, pose) for r, pose in placed if r.kind == "lidar"), None)
        ego = self._motion.advance(frame.stamp_ns, base, fixes, leading, world)
        if self._motion.lost:
            text = (
                "Neither TF, odometry nor the LiDAR tells how the vehicle moves, so no velocity is given. "
                "Publish odom on /tf, or an odometry or twist topic."
            )
            diagnostics.append(Diagnostic("ego motion", "unknown", text))
        if frame.has_lidar and leading is None:
            text = "No LiDAR is in the frame, so the planner topics have stopped. See that sensor's own message."
            diagnostics.append(Diagnostic("lidar", "blind", text, error=True))
        if first := next(((r, pose) for r, pose in placed if r.kind == "lidar"), None):
            diagnostics += self._travel.check(*first, ego, self._suspects)
        diagnostics += (stuck := self._stuck.check(frame.readings, ego))
        placed = [(reading, pose) for reading, pose in placed if all(reading.sensor != each.source for each in stuck)]
        placed = _at_stamp(placed, frame.stamp_ns, ego, fixes, diagnostics)
        ranging = [(reading, pose) for reading, pose in placed if reading.kind != "camera"]
        ground = self.checks.ground
        points = merge_lidars(ranging, ego, self._body, -ground.base_height_m if ground else None, diagnostics)
        return CalibratedFrame(
            frame.stamp_ns,
            frame.epoch,
            base,
            points=points,
            radar=merge_radars(ranging),
            sensor_poses=tuple(SensorPose(r.sensor, r.kind, r.stamp_ns, pose) for r, pose in ranging),
            cameras=tuple(_view(reading, pose) for reading, pose in placed if reading.kind == "camera"),
            ego=ego,
            diagnostics=tuple(diagnostics),
            earlier=self._earlier.fill(frame.stamp_ns, ego, points),
        )


def warm_up() -> None:
    """Compile the loops, so that no real frame waits for that."""
    floor = np.random.default_rng(0).uniform((-20, -20, -2, 0), (20, 20, -2, 0), (500, 4)).astype(np.float32)
    Preprocessor(Rig()).calibrate(SyncedFrame(0, 0, (Reading("lidar", "lidar", "lidar", 0, floor),), ()))
    sweep_accumulation.warm_up()


def _at_stamp(
    placed: list[tuple[Reading, Transform]], stamp_ns: int, ego: Ego, fixes: list[Fix], diagnostics: list[Diagnostic]
) -> list[tuple[Reading, Transform]]:
    """Each mount, moved by what the vehicle drove between the frame's stamp and that sensor's."""
    poses = next((fix.poses for fix in fixes if fix.source == ego.source and not fix.may_jump), {})
    moved = []
    for reading, pose in placed:
        late_ns = reading.stamp_ns - stamp_ns
        if late_ns and reading.stamp_ns in poses:
            pose = poses[stamp_ns].inverse() @ poses[reading.stamp_ns] @ pose
        elif late_ns and ego.twist is not None:
            pose = Transform.from_twist(pose.dst, ego.twist, late_ns / 1e9) @ pose
        elif reading.kind == "lidar" and abs(late_ns) > HARMLESS_SKEW_NS:
            # A camera's skew moves paint by a few pixels. A second LiDAR's doubles every object.
            text = (
                f"The vehicle's motion is unknown, so sweeps {abs(late_ns) / 1e6:.0f} ms apart are merged as if at "
                "rest. Publish odom on /tf, or an odometry or twist topic."
            )
            diagnostics.append(Diagnostic("ego motion", "skew", text))
        moved.append((reading, pose))
    return moved


def _view(reading: Reading, base_from_sensor: Transform) -> CameraImage:
    assert reading.intrinsics is not None
    camera_from_base = base_from_sensor.inverse()
    if reading.rectified_from_sensor:
        camera_from_base = reading.rectified_from_sensor @ camera_from_base
    return CameraImage(
        reading.sensor, reading.frame_id, reading.stamp_ns, reading.data, reading.intrinsics, camera_from_base
    )
