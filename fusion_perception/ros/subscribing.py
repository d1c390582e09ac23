"""Finding publishers, and subscribing so that every one of them connects."""

from __future__ import annotations

import time
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.discovery import TYPES
from fusion_perception.ros.namespaces import foreign_topics
from fusion_perception.ros.settings import PROGRESS

UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"  # the middleware learns of a publisher before it learns whose it is
MAX_UNKNOWN_S = 3.0  # behind a discovery server it may never learn that


class InputTopics:
    """The published topics that a node may read: no instance's outputs, and no other robot's topics."""

    def __init__(self, node: Node, rig: Rig) -> None:
        self.left_out: dict[str, str] = {}  # why, for the topics of other robots
        self._node = node
        self._rig = rig
        # Neither forgets, or the death of this robot's drivers would bring another robot's sensors in.
        self._from_others: dict[str, str] = {}  # the types of the topics on which another node has published
        self._instances: set[str] = set()
        self._unknown_since_s: dict[str, float] = {}

    def find(self) -> dict[str, str]:
        """Their types, by name."""
        node = self._node
        published = {
            topic: kinds[0] for topic, kinds in node.get_topic_names_and_types() if node.count_publishers(topic)
        }
        new = published.keys() - self._from_others.keys()
        writers = {topic: node.get_publishers_info_by_topic(topic) for topic in new}
        # Each of our nodes makes this publisher before its outputs. Asked last, it is known for all those writers.
        marks = [topic for topic in published if topic.endswith(f"/{PROGRESS}")]
        ours = {node_name(writer) for topic in marks for writer in node.get_publishers_info_by_topic(topic)}
        self._instances |= {topic.removesuffix(f"/{PROGRESS}") or "/" for topic in marks}
        for topic, found in writers.items():
            named = {node_name(writer) for writer in found if writer.node_name != UNKNOWN_NODE}
            if named - ours or (not named and self._stays_unknown(topic)):
                self._from_others[topic] = published[topic]

        self.left_out = foreign_topics(node.get_namespace(), self._from_others, self._instances, self._rig)
        readable = self._from_others.keys() - self.left_out.keys()
        return {topic: kind for topic, kind in published.items() if topic in readable}

    def is_sensor_like(self, topic: str) -> bool:
        return any(self._from_others.get(topic) in kinds for kinds in TYPES.values())

    def _stays_unknown(self, topic: str) -> bool:
        """Without a name to go by, what lies directly in an instance's namespace is taken for its output."""
        since_s = self._unknown_since_s.setdefault(topic, time.monotonic())
        namespace = topic.rpartition("/")[0] or "/"
        return time.monotonic() - since_s > MAX_UNKNOWN_S and namespace not in self._instances


def node_name(endpoint: Any) -> str:
    """The full name of the node that a publisher or subscription belongs to."""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def latched_qos(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def matching_qos(node: Node, topic: str, depth: int, latched: bool) -> QoSProfile:
    """A reliable reader misses best-effort publishers, and a best-effort one loses large messages."""
    offered = [info.qos_profile for info in node.get_publishers_info_by_topic(topic)]
    qos = QoSProfile(depth=depth)
    if any(profile.reliability == ReliabilityPolicy.BEST_EFFORT for profile in offered):
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    if latched and all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in offered):
        qos.durability = DurabilityPolicy.TRANSIENT_LOCAL  # it may have been sent only once
    return qos
