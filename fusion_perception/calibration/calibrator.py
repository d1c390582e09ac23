"""Puts every reading on the vehicle as it stood at the frame's stamp.

A camera's chain is `cam_from_car · car(t_cam)_from_odom · odom_from_car(t) · car_from_lidar`.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fusion_perception.calibration.earlier_sweeps import EarlierSweeps
from fusion_perception.calibration.ego_motion import EgoMotion, Fix
from fusion_perception.calibration.pose_sources import EXTRAPOLATION_NS, Lookup, PoseSources
from fusion_perception.calibration.rig import DEFAULT_BASE_FRAME, Rig
from fusion_perception.frames import CalibratedFrame, Ego, Placement, Problem, Reading, SyncedFrame, View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree

HARMLESS_SKEW_NS = 10_000_000
UPRIGHT = 0.5  # the least that an image's down must point down: cos 60 degrees


class Calibrator:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._tree = rig, TransformTree()
        self._mounts = {name: sensor.mount for name, sensor in rig.sensors.items() if sensor.mount}
        self._refused: dict[str, Problem] = {}
        self._sources = PoseSources(self._tree, rig.motion_topic)
        self._lock = threading.Lock()  # live, TF arrives on another thread
        self._begin(epoch=0)

    def _begin(self, epoch: int) -> None:
        self._epoch, self._motion, self._earlier = epoch, EgoMotion(), EarlierSweeps(self._rig.earlier_sweeps)

    def add_motion(self, topic: str, message: Any) -> None:
        """Take a message of the odometry or twist topic."""
        with self._lock:
            self._sources.add(topic, message)

    def add_tf(self, message: Any, static: bool) -> None:
        """Take a tf2_msgs/TFMessage."""
        for entry in message.transforms:
            parent, child = entry.header.frame_id.lstrip("/"), entry.child_frame_id.lstrip("/")
            q, t, stamp = entry.transform.rotation, entry.transform.translation, entry.header.stamp
            xyzw, xyz = [q.x, q.y, q.z, q.w], [t.x, t.y, t.z]
            with self._lock:
                try:
                    if not (np.isfinite(xyz).all() and abs(np.linalg.norm(xyzw) - 1) < 0.05):
                        raise NoTransform(f"TF {parent} -> {child} is no rigid motion: {xyz}, quaternion {xyzw}")
                    link = Transform.from_quaternion(parent, child, xyzw, xyz)
                    self._tree.add(link, None if static else stamp.sec * 10**9 + stamp.nanosec)
                    self._refused.pop(child, None)
                except NoTransform as error:
                    self._refused[child] = Problem("tf", child, f"{error}. It is ignored; fix its publisher.")

    def calibrate(self, frame: SyncedFrame) -> CalibratedFrame:
        if frame.epoch != self._epoch:
            self._begin(frame.epoch)
        # Using no TF sample newer than the readings makes the result independent of how late this runs.
        newest_ns = max((reading.stamp_ns for reading in frame.readings), default=frame.stamp_ns)
        lookup = partial(self._tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        with self._lock:
            problems = [*frame.problems, *self._refused.values()]
            base = self._choose_base(frame, lookup, problems)
            stamps = self._motion.stamps_needed(frame.stamp_ns) | {reading.stamp_ns for reading in frame.readings}
            fixes, world = self._sources.read(base, frame.stamp_ns, stamps, newest_ns, problems)
            placed = []
            for reading in frame.readings:
                try:
                    pose = self._base_from_sensor(reading, frame, base, lookup)
                except NoTransform as error:
                    text = (
                        f"{error}, so this {reading.kind} is not used. Publish that link, or give mounts in a rig file."
                    )
                    problems.append(Problem(reading.sensor, "transform", text))
                    continue
                placed.append((reading, pose))
        leading = next(((r.data, pose) for r, pose in placed if r.kind == "lidar"), None)
        ego = self._motion.advance(frame.stamp_ns, base, fixes, leading, world)
        if self._motion.lost:
            text = (
                "Neither TF, odometry nor the LiDAR tells how the vehicle moves, so no velocity is given. "
                "Publish odom on /tf, or an odometry or twist topic."
            )
            problems.append(Problem("ego motion", "unknown", text))
        placed = _at_stamp(placed, frame.stamp_ns, ego, fixes, problems)
        ranging = [(reading, pose) for reading, pose in placed if reading.kind != "camera"]
        views = [_view(reading, pose, problems) for reading, pose in placed if reading.kind == "camera"]
        points = _merged(ranging, "lidar")
        return CalibratedFrame(
            frame.stamp_ns,
            frame.epoch,
            base,
            points=points,
            radar=_merged(ranging, "radar"),
            placements=tuple(Placement(r.sensor, r.kind, r.stamp_ns, pose) for r, pose in ranging),
            views=tuple(view for view in views if view),
            ego=ego,
            problems=tuple(problems),
            earlier=self._earlier.fill(frame.stamp_ns, ego, points),
        )

    def _base_from_sensor(self, reading: Reading, frame: SyncedFrame, base: str, lookup: Lookup) -> Transform:
        """The rig's mount, or else TF: straight to the base, or by way of a sensor that has a mount."""
        mounted = {
            other.sensor: self._mounts[other.sensor].base_from_sensor(base, other.frame_id, other.kind)
            for other in frame.readings
            if other.sensor in self._mounts and base == self._rig.base_frame
        }
        if reading.sensor in mounted:
            return mounted[reading.sensor]
        if not reading.frame_id and reading.kind != "lidar":
            raise NoTransform("Its header.frame_id is empty")
        for anchor in mounted.values():
            with suppress(NoTransform):
                if base not in self._tree.ancestry(reading.frame_id):
                    return anchor @ lookup(anchor.src, reading.frame_id, reading.stamp_ns)
        return lookup(base, reading.frame_id, reading.stamp_ns)

    def _choose_base(self, frame: SyncedFrame, lookup: Lookup, problems: list[Problem]) -> str:
        base = self._rig.base_frame
        lidars = [reading for reading in frame.readings if reading.kind == "lidar"]
        reasons = []
        for lidar in lidars:
            try:
                self._base_from_sensor(lidar, frame, base, lookup)
                return base
            except NoTransform as error:
                reasons.append(error)
        if not lidars:
            return base
        if self._tree.knows(base) or self._mounts or base != DEFAULT_BASE_FRAME:
            text = (
                f"{reasons[0]}, so boxes are in the LiDAR's frame. Publish that link, or give its mount in a rig file."
            )
            problems.append(Problem(lidars[0].sensor, "base", text))
        return lidars[0].frame_id


def _at_stamp(
    placed: list[tuple[Reading, Transform]], stamp_ns: int, ego: Ego, fixes: list[Fix], problems: list[Problem]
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
            problems.append(Problem("ego motion", "skew", text))
        moved.append((reading, pose))
    return moved


def _view(reading: Reading, base_from_sensor: Transform, problems: list[Problem]) -> View | None:
    assert reading.lens is not None
    if -base_from_sensor.rotation[2, 1] < UPRIGHT:
        text = (
            f"In frame {reading.frame_id!r} the image's down does not point down, so this camera is not used. "
            "Its frame must be optical (z forward, y down): from a body frame, turn by rpy -90, 0, -90 degrees. "
            "In a rig file, a mount that already has that turn needs `axes: optical`."
        )
        problems.append(Problem(reading.sensor, "optical frame", text))
        return None
    camera_from_base = base_from_sensor.inverse()
    if reading.lens_from_sensor:
        camera_from_base = reading.lens_from_sensor @ camera_from_base
    return View(reading.sensor, reading.frame_id, reading.stamp_ns, reading.data, reading.lens, camera_from_base)


def _merged(placed: list[tuple[Reading, Transform]], kind: str) -> Array:
    parts = [np.zeros((0, 5), np.float32)]
    for index, (reading, pose) in enumerate(placed):
        if reading.kind == kind:
            part = np.empty((len(reading.data), 5), np.float32)
            part[:, :3], part[:, 3], part[:, 4] = pose.apply(reading.data[:, :3]), reading.data[:, 3], index
            parts.append(part)
    return np.concatenate(parts)
