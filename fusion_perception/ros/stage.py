"""What the four nodes share: parameters, one worker thread behind a mailbox, the hops, and /diagnostics."""

from __future__ import annotations

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray

from fusion_perception.errors import PerceptionError
from fusion_perception.files import Model, validated
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ros import wire
from fusion_perception.ros.diagnostics import DiagnosticPublisher
from fusion_perception.ros.mailbox import Mailbox
from fusion_perception.ros.ring import Overwritten, Ring
from fusion_perception.ros.settings import NAMESPACE, NodeSettings
from fusion_perception.ros.subscribing import published_topics

_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
MAX_LIVE_AGE_NS = 60 * 10**9  # older stamps come from a bag that is played without its clock


def read_settings(node: Node, model: type[Model]) -> Model:
    given = node.get_parameters_by_prefix("")
    values = {key: given[key].value for key in given if not key.startswith(_ROS_PARAMETERS)}
    return validated(model, values, f"Parameters of {node.get_name()}")


class Stage(Node, ABC):
    """Callbacks only queue. All work happens in `process`, on the worker thread."""

    upstream: ClassVar[tuple[str, type] | None] = None  # topic, and the class of its frames
    downstream: ClassVar[str | None] = None
    readers: ClassVar[int] = 1  # of our own nodes, on that topic

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self.settings = read_settings(self, NodeSettings)
        self.mailbox, self.diagnostics = Mailbox(), DiagnosticPublisher(self, judges_frames=self.downstream is None)
        self.listeners: list[Callable[[Any], None]] = []  # other stages of this process that read its frames
        self._ring: Ring | None = None
        self._closing = threading.Event()
        self._worker = threading.Thread(target=self._work, name=name)

    @abstractmethod
    def process(self, item: Any) -> Any:
        """The frame for the next stage, or for the last stage the frame that it published."""

    def faults(self) -> Iterable[Diagnostic]:
        """Diagnostics that no frame carries."""
        return ()

    def catch_up(self) -> None:
        """On the worker thread, before each frame and while there is none: take in what callbacks have queued."""

    def every(self, period_s: float, callback: Any) -> None:
        """By the wall clock, so that health is still reported when simulated time stands still."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def state_folder(self, stamp_ns: int) -> Path | None:
        """Where what is learnt of the vehicle is kept. None for a recording, which must neither use nor change that."""
        recorded = self.get_parameter("use_sim_time").value or abs(time.time_ns() - stamp_ns) > MAX_LIVE_AGE_NS
        if recorded or not self.settings.remember:
            return None
        return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / NAMESPACE

    def published_topics(self) -> dict[str, str]:
        return published_topics(self)

    def start(self, subscribe: bool, following: Stage | None) -> None:
        self._following = following
        newest_only = QoSProfile(depth=1)
        if self.downstream and not following:
            self._ring = Ring() if self.settings.transport == "shared_memory" else None
            self._outlet = self.create_publisher(UInt8MultiArray, self.downstream, newest_only)
        if self.upstream and subscribe:
            self.create_subscription(UInt8MultiArray, self.upstream[0], self.mailbox.put, newest_only)
        self.every(1.0, self._report)
        self._worker.start()

    @property
    def working(self) -> bool:
        return self._worker.is_alive()

    def close(self) -> None:
        self._closing.set()
        if self.working:
            self._worker.join()
        if self._ring:
            self._ring.close()
        self.destroy_node()

    def _report(self) -> None:
        own_outlet = self.downstream and not self._following
        linked = not own_outlet or self._outlet.get_subscription_count() >= self.readers
        self.diagnostics.facts["linked"] = str(linked).lower()
        self.diagnostics.publish(self.faults(), self.mailbox.dropped)

    def _work(self) -> None:
        while not self._closing.is_set():
            item = self.mailbox.take(0.1)
            self.catch_up()
            if item is None:
                continue
            began = time.monotonic()
            try:
                if isinstance(item, UInt8MultiArray) and self.upstream:
                    item = wire.decode(item.data, self.upstream[1])
                frame = self.process(item)
                self._hand_on(frame)
            except Overwritten:
                self.mailbox.dropped += 1
            except PerceptionError as error:
                self.diagnostics.note([Diagnostic(self.get_name(), Code.NODE_FAILURE, str(error))])
            else:
                # Each stage reports what it added, and repeats what stops the planner. The last reports all.
                earlier = item.diagnostics if self.upstream else ()
                self.diagnostics.note(each for each in frame.diagnostics if each not in earlier)
                self.diagnostics.note((each for each in earlier if each.stops or not self.downstream), repeated=True)
                self.diagnostics.count_frame(time.monotonic() - began)

    def _hand_on(self, frame: Any) -> None:
        for listener in self.listeners:
            listener(frame)
        if self._following:
            self._following.mailbox.put(frame)
        elif self.downstream:
            message = UInt8MultiArray()
            message.data.frombytes(wire.encode(frame, self._ring))
            self._outlet.publish(message)
