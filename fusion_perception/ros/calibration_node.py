"""Listens to TF and odometry, places every sensor on the vehicle at its own time, and watches for drift."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from fusion_perception.frames import CalibratedFrame, Diagnostic, SyncedFrame
from fusion_perception.ingest.discovery import TF, choose_motion
from fusion_perception.preprocess.preprocessor import Preprocessor, warm_up
from fusion_perception.ros.drift_watch import DriftWatch
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage

DISCOVERY_S = 0.25
# Best effort connects to any publisher, and these messages are too small to get lost in pieces.
ANY_PUBLISHER = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


class CalibrationNode(Stage):
    upstream = (HOPS[0], SyncedFrame)
    downstream = HOPS[1]

    def __init__(self) -> None:
        super().__init__("calibration")
        self._rig = self.settings.load_rig()
        self._preprocessor = Preprocessor(self._rig)
        self._watch = DriftWatch(self, self._preprocessor, self._rig)
        warm_up()
        tf = message_class(TF)
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(tf, "/tf", lambda message: self._preprocessor.add_tf(message, False), ANY_PUBLISHER)
        for qos in (latched, ANY_PUBLISHER):  # a bag that is played without its QoS does not latch
            self.create_subscription(tf, "/tf_static", lambda message: self._preprocessor.add_tf(message, True), qos)
        self._motion: tuple[str, Any] | None = None  # topic and subscription
        self.every(DISCOVERY_S, self._discover)

    def start(self, subscribe: bool, following: Stage | None) -> None:
        self._watch.start(following)
        super().start(subscribe, following)

    def close(self) -> None:
        self._watch.close()
        super().close()

    def faults(self) -> Iterable[Diagnostic]:
        return self._watch.report()

    def _discover(self) -> None:
        published = self.published_topics()
        topic = choose_motion(self._rig, published)
        if topic is None or (self._motion and self._motion[0] == topic):
            return
        if self._motion:
            self.destroy_subscription(self._motion[1])
        receive = partial(self._preprocessor.add_motion, topic)
        self._motion = topic, self.create_subscription(message_class(published[topic]), topic, receive, ANY_PUBLISHER)
        self.get_logger().info(f"Ego motion, where TF has no odom: {topic}")

    def process(self, item: SyncedFrame) -> CalibratedFrame:
        frame = self._preprocessor.calibrate(item)
        self.diagnostics.facts = {
            "frame_id": frame.frame_id,
            "ego_motion": (frame.ego and frame.ego.source) or "unknown",
        }
        return self._watch.screen(frame)


def main() -> None:
    spin([CalibrationNode])


if __name__ == "__main__":
    main()
