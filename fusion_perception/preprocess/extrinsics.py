"""Where each sensor is on the vehicle: by the rig file, by a calibration file, or by TF."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from fusion_perception.config.formats.file_calibration import FROM_IMU, FROM_LIDAR
from fusion_perception.config.rig import DEFAULT_BASE_FRAME, Mount, Rig
from fusion_perception.frames import OPTICAL_KINDS, Reading
from fusion_perception.geometry.frame_names import is_world_frame, optical_twin
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.pose_sources import Lookup

MIN_UPRIGHT = 0.5  # how much a sensor's up must agree with a frame's z for that to pass as level: cos 60 degrees


def base_frame_above(rig: Rig, tree: TransformTree, frame_id: str) -> str | None:
    """The rig's base frame among this frame's ancestors. The default may have a prefix, as `robot_a/base_link`."""
    ancestry = tree.ancestry(frame_id)
    if rig.base_frame in ancestry:
        return rig.base_frame
    prefixed = (frame for frame in reversed(ancestry) if frame.endswith((f"/{rig.base_frame}", f"_{rig.base_frame}")))
    return next(prefixed, None) if rig.base_frame == DEFAULT_BASE_FRAME else None


class Extrinsics:
    """`choose_base` comes first in each frame."""

    def __init__(self, rig: Rig, tree: TransformTree) -> None:
        self._rig = rig
        self._tree = tree
        self._mounts = {name: sensor.mount for name, sensor in rig.sensors.items() if sensor.mount}
        self._base = rig.base_frame
        self._lone: Transform | None = None  # from a camera that nothing places

    def choose_base(self, readings: Sequence[Reading], lookup: Lookup, diagnostics: list[Diagnostic]) -> str:
        last_base = self._base
        reasons = []
        self._readings = readings
        self._lookup = lookup
        self._base = self._rig.base_frame
        self._lone = None
        leaders = [reading for reading in readings if reading.kind == "lidar"] or sorted(readings, key=lambda r: r.kind)
        for leader in leaders:
            try:
                return self.pose(leader).dst
            except NoTransform as error:
                reasons.append(error)
        if not leaders:
            return last_base
        prefixed = base_frame_above(self._rig, self._tree, leaders[0].frame_id)
        if prefixed not in (None, self._base, leaders[0].frame_id):
            self._base = str(prefixed)
            return self._base
        expected = self._tree.knows(self._base) or self._mounts or self._base != DEFAULT_BASE_FRAME
        self._base = leaders[0].frame_id if leaders[0].kind == "lidar" else self._upright_frame(leaders[0], last_base)
        if expected:
            text = f"{reasons[0]}, so boxes are in {self._base!r}. Publish that link, or give its mount in a rig file."
            diagnostics.append(Diagnostic(leaders[0].sensor, Code.NO_BASE_FRAME, text))
        return self._base

    def _upright_frame(self, sensor: Reading, last_base: str) -> str:
        """A frame on the vehicle whose z points up: the last one, one of TF, or else the sensor's own body axes."""
        on_vehicle = takewhile(lambda frame: not self._tree.steps(frame), self._tree.ancestry(sensor.frame_id)[:-1])
        parents = [link.dst for link in map(self._tree.link, on_vehicle) if link]
        if not parents:  # a mount that is sent again with each frame, as in data sets of single frames
            parents = [frame for frame in self._tree.ancestry(sensor.frame_id)[1:2] if not is_world_frame(frame)]
        for frame in (last_base, *reversed(parents)):
            with suppress(NoTransform):
                z_axis = self._lookup(frame, sensor.frame_id, sensor.stamp_ns).rotation[2]
                if (-z_axis[1] if sensor.kind in OPTICAL_KINDS else abs(z_axis[2])) > MIN_UPRIGHT:
                    return frame
        if sensor.kind == "radar":
            return sensor.frame_id
        name = re.sub(r"_?optical(_frame|_link)?$", "", sensor.frame_id) or "camera"
        self._lone = Transform.from_parts(f"{name}_body", sensor.frame_id, BODY_FROM_OPTICAL, (0, 0, 0))
        return self._lone.dst

    def pose(self, reading: Reading) -> Transform:
        """`base_from_sensor`"""
        stated = reading.stated_pose
        if stated is None or self._in_rig(reading):
            return self._linked(reading)
        with suppress(NoTransform):
            return self._anchor(stated.dst, reading.stamp_ns) @ stated
        with suppress(NoTransform):
            return self._linked(reading)
        for other in self._readings:  # another camera of the same file
            if other.stated_pose and other.stated_pose.dst == stated.dst:
                with suppress(NoTransform):
                    return self._linked(other) @ other.stated_pose.inverse() @ stated
        raise NoTransform(f"Its calibration file gives its pose from the {stated.dst[1:-1]}, which TF does not place")

    def optical_frame(self, frame_id: str) -> str:
        """Of a depth camera that has been placed, whose point clouds may come in its body frame."""
        return optical_twin(frame_id) if self._tree.knows(optical_twin(frame_id)) else frame_id

    def is_given(self, reading: Reading) -> bool:
        """False where its data is in the base frame, or in one that the vehicle moves in."""
        above = self._tree.ancestry(self._base)
        moving = reading.frame_id in above[1:] and self._tree.moves(self._base)
        return self._in_rig(reading) or not (reading.frame_id == self._base or moving)

    def rig_mount(self, reading: Reading) -> Mount | None:
        """Where the rig file places it."""
        return self._mounts[reading.sensor] if self._in_rig(reading) else None

    def links(self, reading: Reading) -> Iterator[tuple[Transform, Transform, bool]]:
        """Each link of TF between the base and the sensor, the transform to its nearer end from the sensor, and
        whether it lies on the sensor's own branch of the tree."""
        own = self._tree.ancestry(reading.frame_id)
        others = self._tree.ancestry(self._base)
        for child in [*(f for f in own if f not in others), *(f for f in others if f not in own)]:
            if link := self._tree.link(child):
                with suppress(NoTransform):
                    near = self._lookup(child if child in own else link.dst, reading.frame_id, reading.stamp_ns)
                    yield link, near, child in own

    def _in_rig(self, reading: Reading) -> bool:
        return reading.sensor in self._mounts and self._base == self._rig.base_frame

    def _mounted(self, reading: Reading) -> Transform:
        return self._mounts[reading.sensor].base_from_sensor(self._base, reading.frame_id, reading.kind)

    def _linked(self, reading: Reading) -> Transform:
        if self._in_rig(reading):
            return self._mounted(reading)
        if self._lone and (reading.frame_id or len(self._readings) == 1):
            return self._lone @ self._lookup(self._lone.src, reading.frame_id, reading.stamp_ns)
        if not reading.frame_id and reading.kind != "lidar" and len(self._readings) > 1:
            raise NoTransform("Its header.frame_id is empty")
        return self._by_tf(reading.frame_id, reading.stamp_ns)

    def _by_tf(self, frame_id: str, stamp_ns: int) -> Transform:
        """Straight to the base, or by way of a sensor that has a mount."""
        for anchor in map(self._mounted, filter(self._in_rig, self._readings)):
            with suppress(NoTransform):
                if self._base not in self._tree.ancestry(frame_id):
                    return anchor @ self._lookup(anchor.src, frame_id, stamp_ns)
        return self._lookup(self._base, frame_id, stamp_ns)

    def _anchor(self, name: str, stamp_ns: int) -> Transform:
        if name == FROM_LIDAR and (lidars := [reading for reading in self._readings if reading.kind == "lidar"]):
            return Transform(self._base, name, self._linked(lidars[0]).matrix)
        imus = [frame for frame in self._tree.frames() if re.search(r"(?<![a-z])imu(?![a-z])", frame.lower())]
        imus = [frame for frame in imus if frame in ("imu", "imu0", "imu_link")] or imus
        if name == FROM_IMU and len(imus) == 1:
            return Transform(self._base, name, self._by_tf(imus[0], stamp_ns).matrix)
        raise NoTransform(f"TF has no frame for {name}")
