"""Finding publishers, and subscribing so that every one of them connects."""

from __future__ import annotations

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


def published_topics(node: Node) -> dict[str, str]:
    """Their types, by name."""
    return {topic: kinds[0] for topic, kinds in node.get_topic_names_and_types() if node.count_publishers(topic)}


def matching_qos(node: Node, topic: str, depth: int, latched: bool) -> QoSProfile:
    """A reliable reader misses best-effort publishers, and a best-effort one loses large messages."""
    offered = [info.qos_profile for info in node.get_publishers_info_by_topic(topic)]
    qos = QoSProfile(depth=depth)
    if any(profile.reliability == ReliabilityPolicy.BEST_EFFORT for profile in offered):
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    if latched and all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in offered):
        qos.durability = DurabilityPolicy.TRANSIENT_LOCAL  # it may have been sent only once
    return qos
