"""From TF, odometry and the rig file to each sensor's extrinsics and the vehicle's motion."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig
from fusion_perception.frames import PlacedFrame, SyncedFrame
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.geometry.tree import NoTransform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.ego_motion import EgoMotion
from fusion_perception.preprocess.extrinsics import Extrinsics
from fusion_perception.preprocess.pose_sources import EXTRAPOLATION_NS, PoseSources
from fusion_perception.preprocess.reframing import Reframer
from fusion_perception.preprocess.stereo import BaselineCheck
from fusion_perception.preprocess.tf_buffer import TfBuffer

_NO_EGO_MOTION = Diagnostic(
    "ego motion",
    Code.NO_EGO_MOTION,
    "Neither TF, odometry nor the LiDAR tells how the vehicle moves, so no velocity is given. "
    "Publish odom on /tf, or an odometry or twist topic.",
)


class Placer:
    """One thread drives it: live, callbacks queue their messages for that thread."""

    def __init__(self, rig: Rig) -> None:
        self._tf = TfBuffer(read_calibration(rig.calibration))
        self.extrinsics = Extrinsics(rig, self._tf.tree)
        self._reframer = Reframer(rig, self._tf.tree)
        self._baselines = BaselineCheck(self._tf.tree)
        self._sources = PoseSources(self._tf.tree, rig.motion_topic)
        self._motion = EgoMotion()
        self._epoch = 0

    def add_tf(self, message: Any, static: bool) -> None:
        """Take a tf2_msgs/TFMessage."""
        for entry in message.transforms:
            self._tf.add_tf(entry, static)

    def add_motion(self, topic: str, message: Any) -> None:
        """Take a message of the odometry or twist topic."""
        self._sources.add(topic, message)

    def place(self, frame: SyncedFrame) -> PlacedFrame:
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._motion = EgoMotion()
        for reading in frame.readings:
            if reading.body_frame_id:
                optical = Transform.from_parts(reading.body_frame_id, reading.frame_id, BODY_FROM_OPTICAL, (0, 0, 0))
                self._tf.tree.add(optical)
        # Using no TF sample newer than the readings makes the result independent of how late this runs.
        stamps_ns = {frame.stamp_ns, *(reading.stamp_ns for reading in frame.readings)}
        newest_ns = max(stamps_ns)
        lookup = partial(self._tf.tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        diagnostics = [*frame.diagnostics, *self._tf.diagnostics()]
        unplaced = self._reframer.reframe(frame, lookup, diagnostics)
        unplaced = self._baselines.counted_once(unplaced, lookup, diagnostics)
        base = self.extrinsics.choose_base(unplaced, lookup, diagnostics)
        stamps_ns |= self._motion.stamps_needed(frame.stamp_ns)
        fixes, world = self._sources.read(base, frame.stamp_ns, stamps_ns, newest_ns, diagnostics)
        readings = []
        for reading in unplaced:
            try:
                readings.append((reading, self.extrinsics.pose(reading)))
            except NoTransform as error:
                text = f"{error}, so this {reading.kind} is not used. Publish that link, or give mounts in a rig file."
                diagnostics.append(Diagnostic(reading.sensor, Code.NO_TRANSFORM, text))
        return PlacedFrame(
            frame.stamp_ns,
            frame.epoch,
            base,
            tuple(readings),
            tuple(diagnostics),
            frame.rig_sensors,
            tuple(fixes),
            world,
        )

    def with_ego_motion(self, placed: PlacedFrame) -> PlacedFrame:
        sweep = next(((reading.data, pose) for reading, pose in placed.of_kind("lidar")), None)
        ego = self._motion.advance(placed.stamp_ns, placed.frame_id, placed.fixes, sweep, placed.world_from_base)
        diagnostics = (*placed.diagnostics, _NO_EGO_MOTION) if self._motion.lost else placed.diagnostics
        return replace(placed, ego=ego, diagnostics=diagnostics)
