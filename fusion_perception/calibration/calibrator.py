"""Puts every reading on the vehicle as it stood at the frame's stamp.

A camera's chain is `cam_from_car · car(t_cam)_from_odom · odom_from_car(t) · car_from_lidar`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fusion_perception.calibration.rig import DEFAULT_BASE_FRAME, Rig
from fusion_perception.frames import CalibratedFrame, Placement, Problem, Reading, SyncedFrame, View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree

ODOM_FRAME = "odom"
EXTRAPOLATION_NS = 250_000_000
HARMLESS_SKEW_NS = 10_000_000
UPRIGHT = 0.5  # the least that an image's down must point down: cos 60 degrees

Lookup = Callable[[str, str, int], Transform]


class Calibrator:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._tree = rig, TransformTree()
        self._mounts = {name: sensor.mount for name, sensor in rig.sensors.items() if sensor.mount}
        self._refused: dict[str, Problem] = {}
        self._lock = threading.Lock()  # live, TF arrives on another thread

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
        # Using no TF sample newer than the readings makes the result independent of how late this runs.
        newest_ns = max((reading.stamp_ns for reading in frame.readings), default=frame.stamp_ns)
        lookup = partial(self._tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        with self._lock:
            problems = [*frame.problems, *self._refused.values()]
            base = self._choose_base(frame, lookup, problems)
            poses = self._ego_poses(frame, base, lookup, problems)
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
                if poses:
                    pose = poses[frame.stamp_ns].inverse() @ poses[reading.stamp_ns] @ pose
                placed.append((reading, pose))
        ranging = [(reading, pose) for reading, pose in placed if reading.kind != "camera"]
        views = [_view(reading, pose, problems) for reading, pose in placed if reading.kind == "camera"]
        return CalibratedFrame(
            frame.stamp_ns,
            frame.epoch,
            base,
            points=_merged(ranging, "lidar"),
            radar=_merged(ranging, "radar"),
            placements=tuple(Placement(r.sensor, r.kind, r.stamp_ns, pose) for r, pose in ranging),
            views=tuple(view for view in views if view),
            odom_from_base=poses.get(frame.stamp_ns),
            problems=tuple(problems),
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

    def _ego_poses(
        self, frame: SyncedFrame, base: str, lookup: Lookup, problems: list[Problem]
    ) -> dict[int, Transform]:
        """`odom_from_base` at each stamp of the frame, or nothing where that is unknown."""
        stamps = {frame.stamp_ns, *(reading.stamp_ns for reading in frame.readings)}
        try:
            if not self._tree.moves(base):
                raise NoTransform(f"TF has no moving parent of {base!r}, such as odom")
            ancestry = self._tree.ancestry(base)
            fixed = ODOM_FRAME if ODOM_FRAME in ancestry else ancestry[-1]
            return {stamp: lookup(fixed, base, stamp) for stamp in stamps}
        except NoTransform as error:
            # A camera's skew moves paint by a few pixels. A second LiDAR's doubles every object.
            skew_ns = max((abs(r.stamp_ns - frame.stamp_ns) for r in frame.readings if r.kind == "lidar"), default=0)
            if skew_ns > HARMLESS_SKEW_NS:
                text = f"{error}, so sweeps {skew_ns / 1e6:.0f} ms apart are merged as if at rest. Publish odom on /tf."
                problems.append(Problem("tf", "ego motion", text))
            return {}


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
