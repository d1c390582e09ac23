"""Listens to TF and odometry, places every sensor on the vehicle at its own time, and watches for drift."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from queue import SimpleQueue
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from fusion_perception.frames import CalibratedFrame, SyncedFrame
from fusion_perception.health.codes import Diagnostic
from fusion_perception.ingest.discovery import TF, choose_motion, is_static
from fusion_perception.ingest.routing import Router
from fusion_perception.pipeline import Preprocessor
from fusion_perception.ros.drift_watch import DriftWatch
from fusion_perception.ros.namespaces import tf_topics
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.ros.subscribing import InputTopics, latched_qos
from fusion_perception.warm_up import compile_loops

DISCOVERY_S = 0.25
QUEUE = 100
# Best effort connects to any publisher, and these messages are too small to get lost in pieces.
ANY_PUBLISHER = QoSProfile(depth=QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)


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
        compile_loops(self.get_logger().info)
        self._inputs = InputTopics(self, self._rig)
        self._subscriptions_by_topic: dict[str, list[Any]] = {}
        self._discover()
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

    def _discover(self) -> None:
        published = self._inputs.find()
        # Resolved, since a remapped /tf is also found under its new name.
        wanted = dict.fromkeys(map(self.resolve_topic_name, tf_topics(self.get_namespace(), published, self._rig)), TF)
        if motion := choose_motion(self._rig, published):
            wanted[motion] = published[motion]
        for topic in self._subscriptions_by_topic.keys() - wanted.keys():
            for subscription in self._subscriptions_by_topic.pop(topic):
                self.destroy_subscription(subscription)
        for topic in wanted.keys() - self._subscriptions_by_topic.keys():
            self._subscriptions_by_topic[topic] = self._listen(topic, wanted[topic])
            if topic == motion:
                self.get_logger().info(f"Ego motion, where TF has no odom: {topic}")

    def _listen(self, topic: str, kind: str) -> list[Any]:
        def queue(message: Any) -> None:
            self._inbox.put((topic, kind, message))

        def queue_and_count(message: Any) -> None:
            queue(message)
            self.progress.hear(topic)

        subscribe = partial(self.create_subscription, message_class(kind), topic)
        if kind == TF and is_static(topic):
            # A bag that is played without its QoS does not latch.
            subscriptions = [subscribe(queue_and_count, latched_qos(QUEUE)), subscribe(queue, ANY_PUBLISHER)]
        else:
            subscriptions = [subscribe(queue_and_count, QUEUE if self.settings.lockstep else ANY_PUBLISHER)]
        self.progress.expect(topic)
        return subscriptions

    def process(self, item: SyncedFrame) -> CalibratedFrame:
        with self.remembering(item.stamp_ns, {"frozen.json": self._preprocessor.data_checks.frozen}):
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
