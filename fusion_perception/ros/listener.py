"""Records a live system's sensors, TF and odometry for a few seconds, for `doctor`."""

from __future__ import annotations

import json
import time
from functools import partial
from pathlib import Path

import rclpy
from mcap.writer import CompressionType, Writer
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy

from fusion_perception.config.rig import Rig
from fusion_perception.frames import KINDS
from fusion_perception.ingest import discovery
from fusion_perception.ingest.routing import pose_topics
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.recordings.bag_reader import Bag
from fusion_perception.recordings.deserialising import presented_type
from fusion_perception.recordings.storage.part import Channel
from fusion_perception.ros.process import message_class, ros_session
from fusion_perception.ros.subscribing import InputTopics, latched_qos, matching_qos

DISCOVERY_S = 1.5
MAX_DISCOVERY_S = 6.0
QUEUE = 100
_UNSET = {"sec": 0, "nsec": 0}


class _Recorder(Node):
    def __init__(self, writer: Writer, rig: Rig) -> None:
        super().__init__("fusion_perception_doctor")
        self.types: dict[str, str] = {}
        self._inputs = InputTopics(self, rig)
        self._rig = rig
        self._writer = writer
        self._simulated_ns = 0

    def sees_a_sensor(self) -> bool:
        return bool(discovery.choose_sensors(Rig(), self._inputs.find()))

    def connect(self) -> None:
        self.types = self._inputs.find()
        topics = Synchroniser(self._rig, KINDS).connect(self.types).keys()
        for topic in topics | pose_topics(self._rig, self.types).keys():
            self._record(topic)
        if "/clock" in self.types:
            qos = matching_qos(self, "/clock", 1, latched=False)
            self.create_subscription(message_class(self.types["/clock"]), "/clock", self._tick, qos)

    def _record(self, topic: str) -> None:
        kind = self.types[topic]
        schema = self._writer.register_schema(kind, "ros2msg", b"")
        channel = self._writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": self._offered(topic)})
        store = partial(self._store, channel)
        static = kind == discovery.TF and discovery.is_static(topic)
        qos = matching_qos(self, topic, QUEUE, latched=static or kind == discovery.CAMERA_INFO)
        self.create_subscription(message_class(kind), topic, store, qos, raw=True)
        if static and qos.durability != DurabilityPolicy.TRANSIENT_LOCAL:  # some of its publishers may still latch
            self.create_subscription(message_class(kind), topic, store, latched_qos(QUEUE), raw=True)

    def _offered(self, topic: str) -> str:
        """As rosbag2 stores it."""
        rest = {"history": 0, "depth": 0, "liveliness": 0, "avoid_ros_namespace_conventions": False}
        times = dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), _UNSET)
        profiles = (info.qos_profile for info in self.get_publishers_info_by_topic(topic))
        return json.dumps(
            [{"reliability": int(p.reliability), "durability": int(p.durability), **rest, **times} for p in profiles]
        )

    def _tick(self, message: object) -> None:
        self._simulated_ns = message.clock.sec * 10**9 + message.clock.nanosec  # type: ignore[attr-defined]

    def _store(self, channel: int, data: bytes) -> None:
        now_ns = self._simulated_ns if "/clock" in self.types else time.time_ns()
        self._writer.add_message(channel, now_ns, data, now_ns)


def listen(rig: Rig, seconds: float, scratch: Path) -> Bag:
    """A topic that has a publisher is in the bag even if nothing came on it, so that its silence is found."""
    with (scratch / "live.mcap").open("wb") as file, ros_session(own_signals=False):
        writer = Writer(file, compression=CompressionType.NONE, enable_crcs=False)
        writer.start("ros2")
        node = _Recorder(writer, rig)
        end_s = time.monotonic() + MAX_DISCOVERY_S
        while not node.sees_a_sensor() and time.monotonic() < end_s:
            time.sleep(0.1)
        time.sleep(DISCOVERY_S)  # for the other drivers to be heard of too
        node.connect()
        executor = rclpy.get_global_executor()
        end_s = time.monotonic() + seconds
        executor.add_node(node)
        while (left_s := end_s - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=left_s)
        writer.finish()  # type: ignore[no-untyped-call]
        node.destroy_node()
    bag = Bag("The live system", [scratch / "live.mcap"], may_be_empty=True)
    bag.types = {topic: presented_type(Channel(topic, kind, "cdr")) for topic, kind in node.types.items()}
    return bag
