"""What the four nodes share: parameters, one worker thread behind a mailbox, the hops, and /diagnostics."""

from __future__ import annotations

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray

from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.state_file import Remembering, StateFile
from fusion_perception.ros import wire
from fusion_perception.ros.diagnostics import DiagnosticPublisher
from fusion_perception.ros.lifecycle import ManagedNode
from fusion_perception.ros.lockstep import ProgressWriter
from fusion_perception.ros.mailbox import Mailbox
from fusion_perception.ros.parameters import declare_settings
from fusion_perception.ros.ring import Overwritten, Ring
from fusion_perception.ros.settings import NAMESPACE, NodeSettings

MAX_LIVE_AGE_NS = 60 * 10**9  # older stamps come from a bag that is played without its clock
REPORT_S = 1.0


class Stage(ManagedNode, ABC):
    """Callbacks only queue. All work happens in `process`, on the worker thread, and only while the node is active."""

    upstream: ClassVar[tuple[str, type] | None] = None  # topic, and the class of its frames
    downstream: ClassVar[str | None] = None
    readers: ClassVar[int] = 1  # of our own nodes, on that topic

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self.settings = declare_settings(self, NodeSettings, changeable=DetectorSettings.model_fields)
        self.add_on_set_parameters_callback(self._set_parameters_or_refuse)
        self.progress = ProgressWriter(self, self.settings.lockstep)
        self.mailbox = Mailbox()
        self.diagnostics = DiagnosticPublisher(self, judges_frames=self.downstream is None)
        self.listeners: list[Callable[[Any], None]] = []  # other stages of this process that read its frames
        self._ring: Ring | None = None
        self._state_files: list[StateFile[Any]] = []
        self._busy = False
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

    def apply(self, settings: NodeSettings, changed: list[str]) -> None:
        """Put changed settings of the detector to use, or raise a PerceptionError that says why not."""
        raise PerceptionError(f"Only the inference node uses {' and '.join(changed)}. Set it on that node.")

    def every(self, period_s: float, callback: Any) -> None:
        """By the wall clock, so that health is still reported when simulated time stands still."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def state_folder(self, stamp_ns: int) -> Path | None:
        """Where what is learnt of the vehicle is kept. None for a recording, which must neither use nor change that."""
        recorded = self.get_parameter("use_sim_time").value or abs(time.time_ns() - stamp_ns) > MAX_LIVE_AGE_NS
        if recorded or not self.settings.remember:
            return None
        folder = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / NAMESPACE
        namespace: str = self.get_namespace().strip("/")
        return folder if namespace == NAMESPACE else folder / "namespaces" / namespace

    @contextmanager
    def remembering(self, stamp_ns: int, checks: Mapping[str, Remembering[Any]]) -> Iterator[None]:
        """Round a frame's work: the checks start from their files, by name, and what they learn is written there."""
        if not self._state_files and (folder := self.state_folder(stamp_ns)):
            self._state_files = [StateFile(folder / name, check) for name, check in checks.items()]
        yield
        for file in self._state_files:
            self.diagnostics.note(file.update())

    def start(self, subscribe: bool, following: Stage | None) -> None:
        self._following = following
        newest_only = QoSProfile(depth=1)
        if self.downstream and not following:
            self._ring = Ring() if self.settings.transport == "shared_memory" else None
            self._outlet = self.create_publisher(UInt8MultiArray, self.downstream, newest_only)
        if self.upstream and subscribe:
            self.create_subscription(UInt8MultiArray, self.upstream[0], self.mailbox.put, newest_only)
        if self.settings.autostart:
            self.trigger_configure()
            self.trigger_activate()
        self.every(REPORT_S, self._report)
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

    def _set_parameters_or_refuse(self, parameters: list[Any]) -> SetParametersResult:
        before = self.settings.model_dump()
        asked = {parameter.name: parameter.value for parameter in parameters if parameter.name in before}
        try:
            settings = validated(NodeSettings, before | asked, f"Parameters of {self.get_name()}")
            if changed := [name for name in asked if getattr(settings, name) != before[name]]:
                self.apply(settings, changed)
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _report(self) -> None:
        own_outlet = self.downstream and not self._following
        linked = not own_outlet or self._outlet.get_subscription_count() >= self.readers
        self.diagnostics.facts["linked"] = str(linked).lower()
        self.diagnostics.facts["busy"] = str(self._busy).lower()
        self.diagnostics.facts["lifecycle"] = self.state
        faults = list(self.faults())
        if not self.active:
            text = (
                f"This node is {self.state}, so no frame passes it and a planner gets nothing. "
                f"See `ros2 lifecycle list {self.get_fully_qualified_name()}` for its next transitions."
            )
            faults.append(Diagnostic(self.get_name(), Code.INACTIVE, text))
        self.diagnostics.publish(faults, self.mailbox.dropped)

    def _work(self) -> None:
        while not self._closing.is_set():
            item = self.mailbox.take(0.1)
            self._busy = item is not None
            self.catch_up()
            if item is None:
                continue
            succeeded = self.active and self._work_on(item)
            if not (succeeded and self.downstream):
                self.progress.end_frame()

    def _work_on(self, item: Any) -> bool:
        began_s = time.monotonic()
        try:
            if isinstance(item, UInt8MultiArray) and self.upstream:
                item = wire.decode(item.data, self.upstream[1])
            frame = self.process(item)
            self._hand_on(frame)
        except Overwritten:
            self.mailbox.dropped += 1
            return False
        except PerceptionError as error:
            self.diagnostics.note([Diagnostic(self.get_name(), Code.NODE_FAILURE, str(error))])
            return False
        # Each stage reports what it added, and repeats what stops the planner. The last reports all.
        earlier = item.diagnostics if self.upstream else ()
        self.diagnostics.note(each for each in frame.diagnostics if each not in earlier)
        self.diagnostics.note((each for each in earlier if each.stops or not self.downstream), repeated=True)
        self.diagnostics.count_frame(time.monotonic() - began_s)
        return True

    def _hand_on(self, frame: Any) -> None:
        for listener in self.listeners:
            listener(frame)
        if self._following:
            self._following.mailbox.put(frame)
        elif self.downstream:
            message = UInt8MultiArray()
            message.data.frombytes(wire.encode(frame, self._ring))
            self._outlet.publish(message)
