"""Subscribes to the sensors, synchronises them, and decodes what it chose."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import String

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.frames import SyncedFrame
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.discovery import CAMERA_INFO, MOTION_TYPES, TF, choose_motion, parse_kinds
from fusion_perception.ingest.livox import LIVOX_TYPES, livox_cloud
from fusion_perception.ingest.routing import Router
from fusion_perception.ingest.selection import Selection, decode
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import CLOCKS, HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.ros.subscribing import matching_qos

DISCOVERY_S = 0.25
DEADLINE_CHECK_S = 0.02
GRACE_S = 1.5  # after a sensor appears, before its silence is a fault
QUEUE = 10


class IngestNode(Stage):
    downstream = HOPS[0]

    def __init__(self) -> None:
        super().__init__("ingest")
        self._rig = self.settings.load_rig()
        self._synchroniser = Synchroniser(
            self._rig, parse_kinds(self.settings.sensors), get_rmw_implementation_identifier()
        )
        self._inputs: dict[str, tuple[QoSProfile, Any]] = {}
        self._announced: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._changed_s = time.monotonic()
        self._heard = False
        self._began_ns = 0
        self._router = Router(self._synchroniser)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, CLOCKS, self._correct_clocks, latched)
        self.every(DISCOVERY_S, self._discover)
        self.every(DEADLINE_CHECK_S, self._release)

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

    def _correct_clocks(self, message: String) -> None:
        try:
            offsets_ns = TypeAdapter(dict[str, int]).validate_json(message.data)
        except ValidationError:
            text = f"{CLOCKS} holds {message.data!r:.60}, not offsets by sensor. Run one release on all nodes."
            self.diagnostics.note([Diagnostic("clock", Code.DRIFT_UNWATCHED, text)])
            return
        self._synchroniser.correct_clocks(offsets_ns)

    def _now_ns(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def _discover(self) -> None:
        published = self.published_topics()
        wanted = self._synchroniser.connect(published)
        if self._synchroniser.timing.clocks.in_doubt:  # only then is TF worth its 100 callbacks a second
            wanted |= {t: published[t] for t in ("/tf", choose_motion(self._rig, published)) if t and t in published}
        for topic in self._inputs.keys() - wanted.keys():
            self.destroy_subscription(self._inputs.pop(topic)[1])
        for topic in wanted.keys() & published.keys():
            try:
                self._subscribe(topic, wanted[topic])
            except PerceptionError as error:
                self.diagnostics.note([Diagnostic(topic, Code.UNDECODABLE, str(error))])
        sensors = {name: f"{sensor.kind} on {sensor.topic}" for name, sensor in self._synchroniser.sensors.items()}
        for topic, why in sorted(self._synchroniser.left_out.items() - self._left_out.items()):
            self.get_logger().info(printable(f"Not {topic}: {why}"))
        self._left_out = self._synchroniser.left_out
        for name, text in sorted(sensors.items() - self._announced.items()):
            self.get_logger().info(f"{name}: {text}")
            self._changed_s = time.monotonic()
        self.diagnostics.sources = (self.diagnostics.sources - self._announced.keys()) | sensors.keys()
        self.diagnostics.sensors = set(sensors)
        self._announced = sensors
        self.diagnostics.facts = dict(sensors)

    def _subscribe(self, topic: str, kind: str) -> None:
        qos = matching_qos(self, topic, QUEUE, latched=kind == CAMERA_INFO)
        if topic in self._inputs:
            if self._inputs[topic][0] == qos:
                return
            self.destroy_subscription(self._inputs.pop(topic)[1])
        receive = partial(self._receive, topic, kind)
        subscription = self.create_subscription(message_class(kind), topic, receive, qos, raw=kind in LIVOX_TYPES)
        self._inputs[topic] = qos, subscription

    def _receive(self, topic: str, kind: str, message: Any) -> None:
        try:
            message = livox_cloud(message) if isinstance(message, bytes) else message
            self._router.offer(topic, kind, message, self._now_ns())
        except PerceptionError as error:
            self.diagnostics.note([Diagnostic(topic, Code.UNDECODABLE, str(error))])
        if kind not in (TF, *MOTION_TYPES):
            self._heard = True
            self._release()

    def _release(self) -> None:
        for selection in self._synchroniser.poll(self._now_ns()):
            self.mailbox.put(selection)


def main() -> None:
    spin([IngestNode])


if __name__ == "__main__":
    main()
