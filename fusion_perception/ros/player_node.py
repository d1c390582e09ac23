"""Plays a recording's sensors, TF and odometry with /clock, once the four nodes are listening."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from pydantic import PositiveFloat
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock

from fusion_perception.ingest.discovery import TF, is_static, parse_kinds
from fusion_perception.recordings import messages
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.ros.diagnostics import node_values
from fusion_perception.ros.process import message_class, ros_session
from fusion_perception.ros.settings import NAMESPACE, NODES, NodeSettings
from fusion_perception.ros.stage import read_settings
from fusion_perception.runner import OfflineRunner

TICK_S = 0.02
QUIET_S = 3.0
LONGEST_PAUSE_NS = 2_000_000_000  # longer gaps are skipped: /tf_static may be dated years before the rest


class PlayerSettings(NodeSettings):
    bag: str
    rate: PositiveFloat = 1.0
    wait_for: str = ""  # output topics, with commas, that must have a reader before it plays


class PlayerNode(Node):
    def __init__(self, stop: threading.Event) -> None:
        super().__init__("player", namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self._stop, self._settings = stop, read_settings(self, PlayerSettings)
        self._recording = open_recording(Path(self._settings.bag).expanduser())
        self._rig = self._settings.load_rig()
        self._pipeline = OfflineRunner(self._recording, self._rig, parse_kinds(self._settings.sensors))
        self._outlets = {
            topic: self.create_publisher(message_class(self._recording.types[topic]), topic, 10)
            for topic in (*self._pipeline.topics, *self._pipeline.pose_topics)
            if self._recording.types[topic] != TF
        }
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        tf = {
            False: self.create_publisher(message_class(TF), "/tf", 100),
            True: self.create_publisher(message_class(TF), "/tf_static", latched),
        }
        self._outlets |= {
            topic: tf[is_static(topic)] for topic, kind in self._pipeline.pose_topics.items() if kind == TF
        }
        # Last, so that a node that hears the clock has learnt of all the others.
        self._time = self.create_publisher(Clock, "/clock", 1)
        self._nodes: dict[str, dict[str, str]] = {}  # the values of each one's status
        self._on_our_clock: set[str] = set()
        self._results = 0
        self._last_result_s = 0.0
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def play(self) -> None:
        readers = self._settings.wait_for and f", and for a reader of {self._settings.wait_for}"
        self.get_logger().info(f"Waiting for the nodes{readers}")
        self._wait(self._is_connected)
        for message in self._recording.messages(list(filter(is_static, self._pipeline.pose_topics))):
            self._outlets[message.topic].publish(messages.serialised(message.value))
        now_ns = None
        for message in self._recording.messages(self._outlets.keys()):
            if now_ns is None:
                self._await_clock(now_ns := message.arrival_ns)
                self.get_logger().info(f"Playing {self._recording.name} at {self._settings.rate:g} x")
                self._due_s = time.monotonic()
            now_ns = self._advance(max(now_ns, message.arrival_ns - LONGEST_PAUSE_NS), message.arrival_ns)
            if self._stop.is_set():
                return
            self._outlets[message.topic].publish(messages.serialised(message.value))
        if now_ns is not None:
            self._advance(now_ns, now_ns + round(self._rig.wait_ms * 2e6) + 1)  # lets the last sweep's deadline pass
        self._last_result_s = time.monotonic()
        self._wait(lambda: time.monotonic() - self._last_result_s > QUIET_S)
        advice = (
            ""
            if self._results >= self._pipeline.sweeps
            else " See the warnings above; if frames were dropped, lower the rate."
        )
        self.get_logger().info(f"Boxes came for {self._results} of {self._pipeline.sweeps} sweeps.{advice}")

    def _advance(self, now_ns: int, until_ns: int) -> int:
        while now_ns < until_ns and not self._stop.is_set():
            step_ns = min(until_ns - now_ns, max(round(TICK_S * self._settings.rate * 1e9), 1))
            # After a stall, go on at the set rate: a burst to catch up would be dropped.
            self._due_s = max(self._due_s, time.monotonic() - TICK_S) + step_ns / 1e9 / self._settings.rate
            self._sleep(self._due_s - time.monotonic())
            self._tick(now_ns := now_ns + step_ns)
        return now_ns

    def _tick(self, now_ns: int) -> None:
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(now_ns, 10**9)
        self._time.publish(clock)

    def _sleep(self, seconds: float) -> None:
        end_s = time.monotonic() + seconds
        while (left_s := end_s - time.monotonic()) > 0:
            rclpy.spin_once(self, timeout_sec=left_s)

    def _wait(self, done: Callable[[], bool]) -> None:
        while not (self._stop.is_set() or done()):
            self._sleep(0.1)

    def _is_connected(self) -> bool:
        """Whether each writer, from ours to the publisher node's, has matched its readers."""
        if not all(self._nodes.get(name, {}).get("linked") == "true" for name in NODES):
            return False
        wanted = {self.resolve_topic_name(topic.strip()) for topic in self._settings.wait_for.split(",") if topic}
        read = set(self._nodes["publisher"]["read_topics"].split(","))
        return wanted <= read and all(outlet.get_subscription_count() for outlet in self._outlets.values())

    def _await_clock(self, now_ns: int) -> None:
        """Readers match on their own side too, and best-effort ones lose what comes before that."""
        while not (self._stop.is_set() or self._on_our_clock >= set(NODES)):
            self._tick(max(now_ns, 1))
            self._sleep(0.1)

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for name, values in node_values(array).items():
            self._nodes[name] = values
            if array.header.stamp.sec or array.header.stamp.nanosec:
                self._on_our_clock.add(name)
            if (results := int(values.get("with_boxes", 0))) > self._results:
                self._results = results
                self._last_result_s = time.monotonic()


def main() -> None:
    with ros_session() as stop:
        node = PlayerNode(stop)
        node.play()
        node.destroy_node()


if __name__ == "__main__":
    main()
