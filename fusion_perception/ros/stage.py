"""What the four nodes share: parameters, one worker thread behind a mailbox, the hops, and /diagnostics."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray

from fusion_perception.errors import PerceptionError
from fusion_perception.files import Model, validated
from fusion_perception.frames import Diagnostic
from fusion_perception.ros import wire
from fusion_perception.ros.diagnostics import DiagnosticPublisher
from fusion_perception.ros.mailbox import Mailbox
from fusion_perception.ros.ring import Overwritten, Ring
from fusion_perception.ros.settings import NAMESPACE, NodeSettings
from fusion_perception.ros.subscribing import published_topics

_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def read_settings(node: Node, model: type[Model]) -> Model:
    given = node.get_parameters_by_prefix("")
    values = {key: given[key].value for key in given if not key.startswith(_ROS_PARAMETERS)}
    return validated(model, values, f"Parameters of {node.get_name()}")


class Stage(Node, ABC):
    """Callbacks only queue. All work happens in `process`, on the worker thread."""

    upstream: ClassVar[tuple[str, type] | None] = None  # topic, and the class of its frames
    downstream: ClassVar[str | None] = None

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self.settings = read_settings(self, NodeSettings)
        self.mailbox, self.diagnostics = Mailbox(), DiagnosticPublisher(self)
        self.listeners: list[Callable[[Any], None]] = []  # other stages of this process that read its frames
        self._ring: Ring | None = None
        self._closing = threading.Event()
        self._worker = threading.Thread(target=self._work, name=name)

    @abstractmethod
    def process(self, item: Any) -> Any:
        """The frame for the next stage, or for the last stage the frame that it published."""

    def faults(self) -> Iterable[Diagnostic]:
        """Problems that no frame carries."""
        return ()

    def every(self, period_s: float, callback: Any) -> None:
        """By the wall clock, so that health is still reported when simulated time stands still."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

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
        self.every(1.0, lambda: self.diagnostics.publish(self.faults(), self.mailbox.dropped))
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

    def _work(self) -> None:
        while not self._closing.is_set():
            if (item := self.mailbox.take(0.1)) is None:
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
                self.diagnostics.note([Diagnostic(self.get_name(), "failure", str(error), error=True)])
            else:
                # Each stage reports what it added. An error is repeated, since it stops the output.
                earlier = item.diagnostics if self.upstream else ()
                self.diagnostics.note(p for p in frame.diagnostics if p.error or p not in earlier)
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
