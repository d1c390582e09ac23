"""Plays a recording's sensors, TF, odometry and `boxes_topic` with /clock, once the four nodes are listening."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from pydantic import Field
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.discovery import TF, is_static, parse_kinds
from fusion_perception.ingest.matching import MAX_WAIT_NS
from fusion_perception.ingest.video import with_header
from fusion_perception.recordings import messages
from fusion_perception.recordings.box_messages import BOX_TYPES
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.recording import Message
from fusion_perception.ros.diagnostics import node_values
from fusion_perception.ros.lockstep import ProgressReader
from fusion_perception.ros.namespaces import replayed_topics
from fusion_perception.ros.parameters import declare_settings
from fusion_perception.ros.process import message_class, ros_session
from fusion_perception.ros.settings import NAMESPACE, NODES, NodeSettings
from fusion_perception.ros.subscribing import latched_qos
from fusion_perception.runner import OfflineRunner

TICK_S = 0.02
POLL_S = 0.1
MAX_STEP_S = 120.0  # in lockstep, a step that takes longer has been lost
MAX_PAUSE_NS = 2_000_000_000  # longer gaps are skipped: /tf_static may be dated years before the rest
QUEUE = 10
TF_QUEUE = 100


class PlayerSettings(NodeSettings):
    bag: str = Field(description="The recording to play.")
    rate: float = Field(default=1.0, ge=0, description="Playing speed. 0 is lockstep, which the nodes must be in too.")
    wait_for: str = Field(
        default="", description="Output topics, with commas, that must have a reader before it plays."
    )


class PlayerNode(Node):
    def __init__(self, stop: threading.Event) -> None:
        super().__init__("player", namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self._stop = stop
        self._settings = declare_settings(self, PlayerSettings)
        if self._settings.lockstep != (self._settings.rate == 0):
            raise PerceptionError(
                f"rate is {self._settings.rate:g} and lockstep is {str(self._settings.lockstep).lower()}. "
                "Rate 0 needs lockstep:=true on all nodes, and any other rate needs it false."
            )
        self._rig = self._settings.load_rig()
        self._recording = open_recording(Path(self._settings.bag).expanduser())
        self._boxes = self._recorded_boxes()
        replayed = replayed_topics(self.get_namespace(), self._recording.types, self._rig)
        self._recording.types = replayed | self._boxes
        self._runner = OfflineRunner(self._recording, self._rig, parse_kinds(self._settings.sensors))
        self._outlets = self._create_outlets()
        # Last, so that a node that hears the clock has learnt of all the others.
        self._clock_outlet = self.create_publisher(Clock, "/clock", 1)
        self._now_ns = 0
        self._due_s = 0.0  # when the last tick was due, by the wall clock
        self._sent: Counter[str] = Counter()
        self._progress = ProgressReader(self) if self._settings.lockstep else None
        self._nodes: dict[str, dict[str, str]] = {}  # the values of each one's status
        self._reported_ns: dict[str, int] = {}  # the stamp of each one's status
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, QUEUE)
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)

    def play(self) -> None:
        readers = self._settings.wait_for and f", and for a reader of {self._settings.wait_for}"
        self.get_logger().info(f"Waiting for the nodes{readers}")
        self._wait(self._is_connected)
        if self._stop.is_set():
            return
        if first := next(self._recording.messages(self._outlets.keys()), None):
            self._start_clock(first.arrival_ns)
        pace = "in lockstep" if self._progress else f"at {self._settings.rate:g} x"
        self.get_logger().info(f"Playing {self._recording.name} {pace}")
        for message in self._recording.messages(list(filter(is_static, self._runner.pose_topics))):
            self._send(message)
        for message in self._in_playing_order():
            self._advance(message.arrival_ns)
            if self._stop.is_set():
                return
            self._send(message)
        wait_ns = max(round((self._rig.wait_ms or 0) * 1e6), MAX_WAIT_NS)
        self._advance(self._now_ns + 2 * wait_ns + 1)  # lets the last sweep's deadline pass
        self._await_last_results()

        results = int(self._nodes["publisher"].get("with_boxes", 0))
        summary = f"Boxes came for {results} of {self._runner.sweeps} sweeps."
        if results < self._runner.sweeps:
            summary += " See the warnings above; if frames were dropped, lower the rate, or use rate 0."
        self.get_logger().info(summary)

    def _recorded_boxes(self) -> dict[str, str]:
        """`boxes_topic` with its type, if the recording has it. Otherwise a live detector answers the sweeps."""
        topic = self._settings.boxes_topic and self.resolve_topic_name(self._settings.boxes_topic)
        kind = self._recording.types.get(topic)
        return {topic: kind} if kind in BOX_TYPES else {}

    def _in_playing_order(self) -> Iterator[Message]:
        """In lockstep nothing is sent while a frame waits, so the boxes go out just before their sweep."""
        early = self._boxes.keys() if self._progress else set()
        boxes = deque(self._recording.messages(early)) if early else deque()
        synchroniser = self._runner.synchroniser
        leader = synchroniser.sensors[synchroniser.by_rank()[0]].topic
        for message in self._recording.messages(self._outlets.keys() - early):
            if boxes and message.topic == leader:
                due_ns = stamp_of(with_header(message.value)) + MAX_WAIT_NS
                while boxes and stamp_of(boxes[0].value) <= due_ns:
                    yield replace(boxes.popleft(), arrival_ns=message.arrival_ns)
            yield message

    def _create_outlets(self) -> dict[str, Any]:
        """By the recording's topic. All its TF goes out on /tf and /tf_static."""
        dynamic = self.create_publisher(message_class(TF), "/tf", TF_QUEUE)
        static = self.create_publisher(message_class(TF), "/tf_static", latched_qos(TF_QUEUE))
        outlets = {}
        for topic, kind in (self._runner.topics | self._runner.pose_topics | self._boxes).items():
            if kind == TF:
                outlets[topic] = static if is_static(topic) else dynamic
            else:
                outlets[topic] = self.create_publisher(message_class(kind), topic, QUEUE)
        return outlets

    def _is_connected(self) -> bool:
        """Whether all nodes are active, and each writer, from ours to the publisher node's, has matched its readers."""
        statuses = [self._nodes.get(name, {}) for name in NODES]
        if not all(status.get("linked") == "true" and status.get("lifecycle") == "active" for status in statuses):
            return False
        if self._progress and not {each.topic_name for each in self._outlets.values()} <= self._progress.heard.keys():
            return False
        wanted = {self.resolve_topic_name(topic.strip()) for topic in self._settings.wait_for.split(",") if topic}
        read = set(self._nodes["publisher"]["read_topics"].split(","))
        return wanted <= read and all(outlet.get_subscription_count() for outlet in self._outlets.values())

    def _start_clock(self, now_ns: int) -> None:
        """Readers match on their own side too, and best-effort ones lose what comes before that."""
        self._now_ns = max(now_ns, 1)
        self._await_reports()
        self._due_s = time.monotonic()

    def _send(self, message: Message) -> None:
        outlet = self._outlets[message.topic]
        outlet.publish(messages.serialised(message.value))
        self._sent[outlet.topic_name] += 1
        self._await_step()

    def _advance(self, until_ns: int) -> None:
        rate = self._settings.rate
        self._now_ns = max(self._now_ns, until_ns - MAX_PAUSE_NS)
        while self._now_ns < until_ns and not self._stop.is_set():
            step_ns = min(until_ns - self._now_ns, max(round(TICK_S * (rate or 1) * 1e9), 1))
            if rate:
                # After a stall, go on at the set rate: a burst to catch up would be dropped.
                self._due_s = max(self._due_s, time.monotonic() - TICK_S) + step_ns / 1e9 / rate
                while (left_s := self._due_s - time.monotonic()) > 0 and not self._stop.is_set():
                    self._spinner.spin_once(timeout_sec=left_s)
            self._now_ns += step_ns
            self._tick()
            self._await_step()

    def _tick(self) -> None:
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(self._now_ns, 10**9)
        self._clock_outlet.publish(clock)

    def _await_step(self) -> None:
        """In lockstep, until the nodes have the last tick and message, and no frame is in work."""
        if self._progress is None:
            return
        progress = self._progress
        give_up_s = time.monotonic() + MAX_STEP_S

        def is_done() -> bool:
            heard = progress.heard
            unheard = [topic for topic, count in self._sent.items() if heard.get(topic, 0) < count]
            if time.monotonic() > give_up_s:
                raise PerceptionError(
                    f"After {MAX_STEP_S:g} s, {progress.ended} of {progress.begun} frames are done, and the topics "
                    f"with unread messages are: {', '.join(unheard) or 'none'}. If a node has died, play again."
                )
            return not unheard and progress.now_ns == self._now_ns and progress.ended >= progress.begun

        self._wait(is_done)

    def _await_reports(self) -> None:
        """Until each node has reported at the present time."""
        self._tick()
        self._wait(lambda: all(self._reported_ns.get(name) == self._now_ns for name in NODES))

    def _await_last_results(self) -> None:
        """Until no frame is in work. Outside lockstep that takes two rounds of reports with no frame between them."""
        before = None
        while not self._stop.is_set():
            self._now_ns += 1  # no earlier report has this time
            self._await_reports()
            frames = [self._nodes[name]["frames"] for name in NODES]
            busy = any(self._nodes[name]["busy"] == "true" for name in NODES)
            if self._progress or (frames == before and not busy):
                return
            before = frames

    def _wait(self, done: Callable[[], bool]) -> None:
        """The clock is sent again meanwhile, since its readers are best effort."""
        repeat_s = time.monotonic() + POLL_S
        while not (self._stop.is_set() or done()):
            self._spinner.spin_once(timeout_sec=POLL_S)
            if self._now_ns and time.monotonic() > repeat_s:
                repeat_s = time.monotonic() + POLL_S
                self._tick()

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for name, values in node_values(array, self.get_namespace()).items():
            self._nodes[name] = values
            self._reported_ns[name] = array.header.stamp.sec * 10**9 + array.header.stamp.nanosec


def main() -> None:
    with ros_session() as stop:
        node = PlayerNode(stop)
        node.play()
        node.destroy_node()


if __name__ == "__main__":
    main()
