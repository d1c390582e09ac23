"""Subscribes to the sensors, synchronises them, and decodes what it chose."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.qos import QoSProfile
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import String

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.frames import SyncedFrame
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.discovery import CAMERA_INFO, MOTION_TYPES, TF, choose_motion, is_static, parse_kinds
from fusion_perception.ingest.livox import LIVOX_TYPES, livox_cloud
from fusion_perception.ingest.routing import Router
from fusion_perception.ingest.selection import Selection, decode
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.ros.lockstep import ProgressReader
from fusion_perception.ros.namespaces import tf_topics
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import CLOCKS, HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.ros.subscribing import InputTopics, latched_qos, matching_qos

DISCOVERY_S = 0.25
DEADLINE_CHECK_S = 0.02
GRACE_S = 1.5  # after a sensor appears, before its silence is a fault
QUEUE = 10
POSE_TYPES = (TF, *MOTION_TYPES)


class IngestNode(Stage):
    downstream = HOPS[0]

    def __init__(self) -> None:
        super().__init__("ingest")
        self._rig = self.settings.load_rig()
        self._inputs = InputTopics(self, self._rig)
        self._subscribed: dict[str, tuple[QoSProfile, Any]] = {}
        self._announced: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._changed_s = time.monotonic()
        self._heard = False
        self._began_ns = 0
        self._offsets_ns: dict[str, int] = {}
        self._start_afresh()
        self._waiting: deque[Selection] = deque()  # in lockstep, until the frame before has ended
        self._queued = 0
        self._others = ProgressReader(self, self._queue_waiting) if self.settings.lockstep else None
        if self._others:
            any_tick = JumpThreshold(min_forward=Duration(nanoseconds=1), min_backward=None, on_clock_change=False)
            self._on_tick = self.get_clock().create_jump_callback(any_tick, post_callback=lambda _: self._release())
        self.create_subscription(String, CLOCKS, self._correct_clocks, latched_qos(1))
        self.every(DISCOVERY_S, self._discover)
        self.every(DEADLINE_CHECK_S, self._release)

    def close(self) -> None:
        if self._others:
            self._on_tick.unregister()
        super().close()

    def process(self, item: Selection) -> SyncedFrame:
        return decode(item)

    def faults(self) -> Iterable[Diagnostic]:
        now_ns = self._now_ns()
        self._began_ns = self._began_ns or now_ns
        if now_ns == self._began_ns:  # simulated time has not begun
            self._changed_s = time.monotonic()
            text = "use_sim_time is set and sensors are publishing, but /clock is silent. Play the bag with --clock."
            return [Diagnostic("clock", Code.NO_CLOCK, text)] if self._heard and not now_ns else []
        return self._synchroniser.faults(now_ns) if time.monotonic() - self._changed_s > GRACE_S else []

    def _start_afresh(self) -> None:
        kinds = parse_kinds(self.settings.sensors)
        self._synchroniser = Synchroniser(self._rig, kinds, get_rmw_implementation_identifier())
        self._synchroniser.correct_clocks(self._offsets_ns)
        self._router = Router(self._synchroniser)
        self._connected: set[str] = set()  # the topics that the synchroniser knows

    def _correct_clocks(self, message: String) -> None:
        try:
            self._offsets_ns = TypeAdapter(dict[str, int]).validate_json(message.data)
        except ValidationError:
            text = f"{CLOCKS} holds {message.data!r:.60}, not offsets by sensor. Run one release on all nodes."
            self.diagnostics.note([Diagnostic("clock", Code.DRIFT_UNWATCHED, text)])
            return
        self._synchroniser.correct_clocks(self._offsets_ns)

    def _now_ns(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def _discover(self) -> None:
        published = self._inputs.find()
        if not self._connected.isdisjoint(self._inputs.left_out):  # they have proved to be another robot's
            self._unsubscribe(set(self._subscribed))
            self._start_afresh()
        self._connected |= published.keys()
        wanted = self._synchroniser.connect(published)
        if self._synchroniser.timing.clocks.in_doubt:  # only then is TF worth its 100 callbacks a second
            poses = {*tf_topics(self.get_namespace(), published, self._rig), choose_motion(self._rig, published)}
            wanted |= {topic: kind for topic, kind in published.items() if topic in poses and not is_static(topic)}
        if not self.settings.lockstep:  # there the player waits until each message has been heard
            self._unsubscribe(self._subscribed.keys() - wanted.keys())
        for topic in wanted.keys() & published.keys():
            try:
                self._subscribe(topic, wanted[topic])
            except PerceptionError as error:
                self.diagnostics.note([Diagnostic(topic, Code.UNDECODABLE, str(error))])
        self._announce()

    def _announce(self) -> None:
        """Logs each new sensor, and each topic that looks like one and is left out."""
        foreign = {topic: why for topic, why in self._inputs.left_out.items() if self._inputs.is_sensor_like(topic)}
        left_out = foreign | self._synchroniser.left_out
        for topic, why in sorted(left_out.items() - self._left_out.items()):
            self.get_logger().info(printable(f"Not {topic}: {why}"))
        self._left_out = left_out
        sensors = {name: f"{sensor.kind} on {sensor.topic}" for name, sensor in self._synchroniser.sensors.items()}
        for name, text in sorted(sensors.items() - self._announced.items()):
            self.get_logger().info(f"{name}: {text}")
            self._changed_s = time.monotonic()
        self.diagnostics.sources = (self.diagnostics.sources - self._announced.keys()) | sensors.keys()
        self.diagnostics.sensors = set(sensors)
        self.diagnostics.facts = dict(sensors)
        self._announced = sensors

    def _subscribe(self, topic: str, kind: str) -> None:
        qos = matching_qos(self, topic, QUEUE, latched=kind == CAMERA_INFO)
        if topic in self._subscribed:
            if self._subscribed[topic][0] == qos:
                return
            self._unsubscribe({topic})
        receive = partial(self._receive, topic, kind)
        subscription = self.create_subscription(message_class(kind), topic, receive, qos, raw=kind in LIVOX_TYPES)
        self._subscribed[topic] = qos, subscription
        if kind not in POSE_TYPES:
            self.progress.expect(topic)

    def _unsubscribe(self, topics: set[str]) -> None:
        for topic in topics:
            self.destroy_subscription(self._subscribed.pop(topic)[1])

    def _receive(self, topic: str, kind: str, message: Any) -> None:
        try:
            message = livox_cloud(message) if isinstance(message, bytes) else message
            self._router.offer(topic, kind, message, self._now_ns())
        except PerceptionError as error:
            self.diagnostics.note([Diagnostic(topic, Code.UNDECODABLE, str(error))])
        if kind not in POSE_TYPES:
            self._heard = True
            self._release()
            self.progress.hear(topic)

    def _release(self) -> None:
        now_ns = self._now_ns()
        selections = self._synchroniser.poll(now_ns)
        self.progress.begin_frames(len(selections), now_ns)
        self._waiting += selections
        self._queue_waiting()

    def _queue_waiting(self) -> None:
        while self._waiting and (self._others is None or self._others.ended >= self._queued):
            self._queued += 1
            self.mailbox.put(self._waiting.popleft())


def main() -> None:
    spin([IngestNode])


if __name__ == "__main__":
    main()
