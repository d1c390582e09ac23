"""Listens to TF and odometry, and places every sensor on the vehicle at its own time."""

from __future__ import annotations

from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from fusion_perception.calibration.calibrator import Calibrator, warm_up
from fusion_perception.frames import CalibratedFrame, SyncedFrame
from fusion_perception.ingest.discovery import TF, choose_motion
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage

DISCOVERY_S = 0.25


class CalibrationNode(Stage):
    upstream, downstream = (HOPS[0], SyncedFrame), HOPS[1]

    def __init__(self) -> None:
        super().__init__("calibration")
        self._rig = self.settings.load_rig()
        self._calibrator = Calibrator(self._rig)
        warm_up()
        tf, latched = message_class(TF), QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(tf, "/tf", lambda message: self._calibrator.add_tf(message, False), 100)
        self.create_subscription(tf, "/tf_static", lambda message: self._calibrator.add_tf(message, True), latched)
        self._motion: tuple[str, Any] | None = None  # topic and subscription
        self.every(DISCOVERY_S, self._discover)

    def _discover(self) -> None:
        published = self.published_topics()
        topic = choose_motion(self._rig, published)
        if topic is None or (self._motion and self._motion[0] == topic):
            return
        if self._motion:
            self.destroy_subscription(self._motion[1])
        # Best effort connects to any publisher, and these messages are too small to get lost in pieces.
        qos = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        receive = partial(self._calibrator.add_motion, topic)
        self._motion = topic, self.create_subscription(message_class(published[topic]), topic, receive, qos)
        self.get_logger().info(f"Ego motion, where TF has no odom: {topic}")

    def process(self, item: SyncedFrame) -> CalibratedFrame:
        frame = self._calibrator.calibrate(item)
        self.diagnostics.facts = {
            "frame_id": frame.frame_id,
            "ego_motion": (frame.ego and frame.ego.source) or "unknown",
        }
        return frame


def main() -> None:
    spin([CalibrationNode])


if __name__ == "__main__":
    main()
