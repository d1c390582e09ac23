"""Who reads the publisher node's topics, and who else publishes on them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node

from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ros.subscribing import node_name

MAX_ACKNOWLEDGEMENT_S = 5


def is_wanted(node: Node, output: Any) -> bool:
    """Whether it has a reader, and the topic is ours alone. In a robot's namespace, `points` may be a driver's."""
    return bool(output.get_subscription_count()) and not _other_publishers(node, output.topic_name)


def taken_topics(node: Node, outputs: Iterable[Any]) -> list[Diagnostic]:
    taken = [
        f"{output.topic_name} is published by {', '.join(others)}, so this node's output is withheld."
        for output in outputs
        if (others := _other_publishers(node, output.topic_name))
    ]
    advice = f"Remap it, or start the nodes in the namespace {node.get_namespace().rstrip('/')}/fusion_perception."
    return [Diagnostic("topics", Code.RIVAL_PUBLISHER, " ".join([*taken, advice]))] if taken else []


def cameras_with_viewers(node: Node) -> list[str]:
    """Those whose overlay has a subscriber, even before their first image."""
    overlay = re.compile(rf"{node.get_namespace().rstrip('/')}/(\w+)/overlay")
    matches = (overlay.fullmatch(topic) for topic, _ in node.get_topic_names_and_types())
    return [match[1] for match in matches if match and not node.count_publishers(match[0])]


def await_readers(outputs: Iterable[Any]) -> None:
    """Until they have every message, since one that is still on its way ends with this process."""
    for output in outputs:
        output.wait_for_all_acked(Duration(seconds=MAX_ACKNOWLEDGEMENT_S))


def _other_publishers(node: Node, topic: str) -> list[str]:
    if node.count_publishers(topic) < 2:
        return []
    names = set(map(node_name, node.get_publishers_info_by_topic(topic)))
    return sorted(names - {node.get_fully_qualified_name()})
