"""A point cloud may come in any frame that TF knows, in several, or in none. Here each gets one on the vehicle."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.frames import OPTICAL_KINDS, Reading, SyncedFrame
from fusion_perception.geometry.frame_names import is_lidar_frame, is_world_frame
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.limits import MAX_USUAL_RANGE_M
from fusion_perception.preprocess.extrinsics import base_frame_above
from fusion_perception.preprocess.pose_sources import Lookup

MAX_MOUNT_M = 10.0  # a frame that moves against the vehicle and lies further off is fixed to the ground


class Reframer:
    def __init__(self, rig: Rig, tree: TransformTree) -> None:
        self._rig = rig
        self._tree = tree

    def reframe(self, frame: SyncedFrame, lookup: Lookup, diagnostics: list[Diagnostic]) -> list[Reading]:
        """One reading for each sensor."""
        by_sensor: dict[str, list[Reading]] = {}
        for reading in frame.readings:
            by_sensor.setdefault(reading.sensor, []).append(reading)
        readings = []
        for parts in by_sensor.values():
            first = parts[0]
            if first.kind in OPTICAL_KINDS:
                readings.append(first)
                continue
            try:
                reading = _joined(parts, lookup)
                if reading.frame_id:
                    reading = self._on_vehicle(reading, frame, lookup, diagnostics)
                elif reading.kind == "lidar":
                    reading = self._named(reading, frame, diagnostics)
            except NoTransform as error:
                text = f"{error}, so this {first.kind} is not used. Publish that link, or the data in its own frame."
                diagnostics.append(Diagnostic(first.sensor, Code.NO_TRANSFORM, text))
            else:
                readings.append(reading)
        return readings

    def _named(self, reading: Reading, frame: SyncedFrame, diagnostics: list[Diagnostic]) -> Reading:
        unnamed = replace(reading, frame_id=_own_frame(reading))
        entry = self._rig.sensors.get(reading.sensor)
        if entry and entry.mount:
            return unnamed
        only = self._only_lidar_frame(frame)
        taken = f"{only!r}, the only LiDAR frame in TF" if only else f"a frame of its own, {unnamed.frame_id!r}"
        text = (
            f"Its header.frame_id is empty, so it is taken to be in {taken}. "
            "Set the frame in its driver, or give its mount in a rig file."
        )
        diagnostics.append(Diagnostic(reading.sensor, Code.NO_FRAME_ID, text))
        return replace(reading, frame_id=only) if only else unnamed

    def _on_vehicle(
        self, reading: Reading, frame: SyncedFrame, lookup: Lookup, diagnostics: list[Diagnostic]
    ) -> Reading:
        world = reading.frame_id
        vehicle = self._vehicle_moving_in(world)
        if vehicle is None or not (is_world_frame(world) or _is_far(lookup, vehicle, reading)):
            _check_near(reading)
            return reading
        vehicle_from_world = lookup(vehicle, world, reading.stamp_ns)
        sensor_from_world = self._sensor_from_vehicle(reading, frame, vehicle, lookup) @ vehicle_from_world
        text = (
            f"Its points come in {world!r}, in which the vehicle moves, so TF brings them back into "
            f"{sensor_from_world.dst!r}. Nothing needs doing."
        )
        diagnostics.append(Diagnostic(reading.sensor, Code.IN_WORLD_FRAME, text))
        return replace(_moved(reading, sensor_from_world), times_s=None)  # what is fixed to the ground has no skew

    def _sensor_from_vehicle(self, reading: Reading, frame: SyncedFrame, vehicle: str, lookup: Lookup) -> Transform:
        """Rays start at the sensor, so its own frame serves best where the rig file or TF shows which that is."""
        entry = self._rig.sensors.get(reading.sensor)
        if entry and entry.mount:
            return entry.mount.base_from_sensor(vehicle, _own_frame(reading), reading.kind).inverse()
        only = self._only_lidar_frame(frame) if reading.kind == "lidar" else None
        if only and vehicle in self._tree.ancestry(only):
            return lookup(only, vehicle, reading.stamp_ns)
        return Transform.identity(vehicle)

    def _vehicle_moving_in(self, frame_id: str) -> str | None:
        """The vehicle's frame, if the way from there to this frame leads up through a link that moves."""
        tree = self._tree
        above = tree.ancestry(frame_id)
        bases = [self._rig.base_frame]
        if is_world_frame(frame_id) and not tree.knows(self._rig.base_frame):
            moving = [f for f in tree.frames() if tree.link(f) and tree.steps(f) and not is_world_frame(f)]
            bases = [base_frame_above(self._rig, tree, f) or f for f in sorted(moving)]
        for base in bases:
            chain = tree.ancestry(base)
            common = next((index for index, frame in enumerate(chain) if frame in above), 0)
            if any(map(tree.steps, chain[:common])):
                return base
        return None

    def _only_lidar_frame(self, frame: SyncedFrame) -> str | None:
        """Where the rig has one LiDAR, and TF one frame that is named like one."""
        if sum(kind == "lidar" for _, kind in frame.rig_sensors) > 1:
            return None
        named = [name for name in self._tree.frames() if is_lidar_frame(name)]
        return named[0] if len(named) == 1 else None


def _own_frame(reading: Reading) -> str:
    return f"{reading.sensor}_frame"


def _joined(parts: list[Reading], lookup: Lookup) -> Reading:
    """A sweep's parts, in the frame of the first. Their times count from one stamp."""
    first = parts[0]
    if len(parts) == 1:
        return first
    points = []
    times_s = []
    for part in parts:
        same_frame = part.frame_id == first.frame_id
        points.append((part if same_frame else _moved(part, lookup(first.frame_id, part.frame_id, part.stamp_ns))).data)
        times_s.append(np.zeros(len(part.data), np.float32) if part.times_s is None else part.times_s)
    return replace(first, data=np.concatenate(points), times_s=np.concatenate(times_s))


def _is_far(lookup: Lookup, vehicle: str, reading: Reading) -> bool:
    with suppress(NoTransform):
        return bool(np.linalg.norm(lookup(vehicle, reading.frame_id, reading.stamp_ns).translation_m) > MAX_MOUNT_M)
    return False


def _check_near(reading: Reading) -> None:
    if reading.kind != "lidar" or not len(reading.data):
        return
    usual_m = np.median(abs(reading.data[:: len(reading.data) // 100 + 1, :3]).max(axis=1))
    if usual_m > MAX_USUAL_RANGE_M:
        raise NoTransform(
            f"Its points lie about {usual_m:.0f} m from the origin of {reading.frame_id!r}, as a map's or "
            "millimetres do, and TF does not place the vehicle in that frame"
        )


def _moved(reading: Reading, dst_from_src: Transform) -> Reading:
    data = reading.data.copy()
    data[:, :3] = dst_from_src.apply(reading.data[:, :3].astype(np.float64))  # a world frame's numbers are large
    return replace(reading, frame_id=dst_from_src.dst, data=data)
