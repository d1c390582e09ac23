"""Listens to TF and odometry, places every sensor on the vehicle at its own time, and watches for drift."""

from __future__ import annotations

from collections.abc import Iterable
from queue import SimpleQueue
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from fusion_perception.frames import CalibratedFrame, SyncedFrame
from fusion_perception.health.codes import Diagnostic
from fusion_perception.ingest.discovery import TF, choose_motion
from fusion_perception.ingest.routing import Router
from fusion_perception.pipeline import Preprocessor
from fusion_perception.ros.drift_watch import DriftWatch
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.warm_up import warm_up_preprocessor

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
        self._router = Router(placer=self._preprocessor.placer)
        self._inbox: SimpleQueue[tuple[str, str, Any]] = SimpleQueue()  # so that no callback waits for a frame
        self._watch = DriftWatch(self, self._rig)
        warm_up_preprocessor()
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._listen("/tf", TF, ANY_PUBLISHER)
        for qos in (latched, ANY_PUBLISHER):  # a bag that is played without its QoS does not latch
            self._listen("/tf_static", TF, qos)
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

    def catch_up(self) -> None:
        for _ in range(self._inbox.qsize()):
            self._router.offer(*self._inbox.get(), arrival_ns=0)

    def _listen(self, topic: str, kind: str, qos: QoSProfile) -> Any:
        def queue(message: Any) -> None:
            self._inbox.put((topic, kind, message))

        return self.create_subscription(message_class(kind), topic, queue, qos)

    def _discover(self) -> None:
        published = self.published_topics()
        topic = choose_motion(self._rig, published)
        if topic is None or (self._motion and self._motion[0] == topic):
            return
        if self._motion:
            self.destroy_subscription(self._motion[1])
        self._motion = topic, self._listen(topic, published[topic], ANY_PUBLISHER)
        self.get_logger().info(f"Ego motion, where TF has no odom: {topic}")

    def process(self, item: SyncedFrame) -> CalibratedFrame:
        frame, sample = self._preprocessor.run(item, self._watch.monitor.corrections)
        self._watch.offer(sample)
        self.diagnostics.facts |= {
            "frame_id": frame.frame_id,
            "ego_motion": (frame.ego and frame.ego.source) or "unknown",
        }
        return frame


def main() -> None:
    spin([CalibrationNode])


if __name__ == "__main__":
    main()
