"""A node's health on /diagnostics, and each new diagnostic once in its log."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterable

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from fusion_perception.errors import printable
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.rules import may_drive, status_of

LINGER_S = 2.0  # a diagnostic stays so long after its last report, so that a 1 Hz reader sees it
STALE_S = 3.0
LOG_AGAIN_S = 30.0
TIMED_FRAMES = 6000


class DiagnosticPublisher:
    def __init__(self, node: Node, judges_frames: bool) -> None:
        """A node that judges only frames knows nothing of its sources while none come."""
        self._judges_frames = judges_frames
        self.facts: dict[str, str] = {}
        self.sources: set[str] = set()  # each has a status of its own, OK while it has no diagnostic
        self.sensors: set[str] = set()  # the sources whose status also has a `state`
        self.details: dict[str, dict[str, str]] = {}  # the values of those statuses
        self._node = node
        self._instance = instance_name(node.get_namespace())
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._lock = threading.Lock()
        self._noted: dict[tuple[str, str], tuple[float, Diagnostic]] = {}  # with its time, by source and code
        self._logged_s: dict[tuple[str, str], float] = {}
        self._frames = 0
        self._dropped = 0
        self._times_s: deque[float] = deque(maxlen=TIMED_FRAMES)
        self._took_s = 0.0
        self._last_frame_s = time.monotonic()

    def note(self, diagnostics: Iterable[Diagnostic], repeated: bool = False) -> None:
        """What an earlier node has logged is only repeated here."""
        diagnostics = list(diagnostics)
        with self._lock:
            if repeated:
                self._logged_s |= {(each.source, each.code): time.monotonic() for each in diagnostics}
            self._noted |= {(each.source, each.code): (time.monotonic(), each) for each in diagnostics}

    def count_frame(self, took_s: float) -> None:
        with self._lock:
            self._times_s.append(took_s)
        self._frames += 1
        self._took_s = took_s
        self._last_frame_s = time.monotonic()

    def publish(self, faults: Iterable[Diagnostic], dropped: int) -> None:
        name = self._node.get_name()
        stamp = self._node.get_clock().now().to_msg()  # first, so that no value is older than the stamp
        self.note(faults)
        if dropped > self._dropped:
            text = f"Too slow: {dropped} frames dropped so far. Lower range_m or the replay rate, or use a GPU."
            self.note([Diagnostic(name, Code.OVERLOAD, text)])
        self._dropped = dropped
        diagnostics = self._current()

        self.sources |= {each.source for each in diagnostics} | self.details.keys() | self.sensors
        own = self._own_status([each for each in diagnostics if each.stops or each.source == name])
        others = [
            self._status(source, [each for each in diagnostics if each.source == source])
            for source in sorted(self.sources - {name})
        ]
        if self._judges_frames and self._is_idle():
            others = [_stale(status, own.message) for status in others]
        array = DiagnosticArray(status=[own, *others])
        array.header.stamp = stamp
        self._publisher.publish(array)

    def _current(self) -> list[Diagnostic]:
        """Those that are new, or have lasted long, are also logged."""
        now_s = time.monotonic()
        with self._lock:
            current = {key: diagnostic for key, (at_s, diagnostic) in self._noted.items() if now_s - at_s < LINGER_S}
        for key, diagnostic in current.items():
            if now_s - self._logged_s.get(key, -LOG_AGAIN_S) >= LOG_AGAIN_S:
                self._logged_s[key] = now_s
                self._log(diagnostic)
        return list(current.values())

    def _is_idle(self) -> bool:
        return not self._frames or time.monotonic() - self._last_frame_s > STALE_S

    def _own_status(self, diagnostics: list[Diagnostic]) -> DiagnosticStatus:
        status = self._status("frames", diagnostics)
        if status.level != DiagnosticStatus.ERROR and self._is_idle():
            idle_s = time.monotonic() - self._last_frame_s
            status.level = DiagnosticStatus.STALE
            status.message = f"No frame for {idle_s:.0f} s. See the statuses of the nodes before this one."
        values = {
            "code": ",".join(sorted({each.code.value for each in diagnostics})) or "ok",
            "frames": self._frames,
            "dropped": self._dropped,
            "last_frame_ms": round(self._took_s * 1e3),
            **self.facts,
        }
        with self._lock:
            times_s = list(self._times_s)
        if times_s:
            spread_ms = np.percentile(times_s, (50, 99, 100)) * 1e3
            values |= dict(zip(("p50_ms", "p99_ms", "worst_ms"), spread_ms.round(1).tolist(), strict=True))
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return status

    def _log(self, diagnostic: Diagnostic) -> None:
        line = printable(f"{diagnostic.source} [{diagnostic.code}]: {diagnostic.text}")
        # rclpy ties a severity to each line of code that logs.
        if diagnostic.stops:
            self._node.get_logger().error(line)
        elif diagnostic.is_note:
            self._node.get_logger().info(line)
        else:
            self._node.get_logger().warning(line)

    def _status(self, source: str, diagnostics: list[Diagnostic]) -> DiagnosticStatus:
        level = DiagnosticStatus.OK if all(each.is_note for each in diagnostics) else DiagnosticStatus.WARN
        status = status_of(source, diagnostics)
        values = {"code": status.code} | ({"state": status.state} if source in self.sensors else {})
        return DiagnosticStatus(
            level=level if may_drive(diagnostics) else DiagnosticStatus.ERROR,
            name=f"{self._instance}/{self._node.get_name()}: {source}",
            message=" ".join(diagnostic.text for diagnostic in diagnostics) or "OK",
            hardware_id=self._instance,
            values=[KeyValue(key=key, value=value) for key, value in (values | self.details.get(source, {})).items()],
        )


def _stale(status: DiagnosticStatus, message: str) -> DiagnosticStatus:
    """Its last OK must not stand for the present."""
    if status.level != DiagnosticStatus.OK:
        return status
    return DiagnosticStatus(
        level=DiagnosticStatus.STALE, name=status.name, message=message, hardware_id=status.hardware_id
    )


def instance_name(namespace: str) -> str:
    """What the statuses of the nodes in this namespace begin with."""
    return namespace.strip("/")


def node_values(array: DiagnosticArray, namespace: str) -> dict[str, dict[str, str]]:
    """The values of the own statuses of one instance's nodes, by node."""
    instance = instance_name(namespace)
    nodes = {}
    for status in array.status:
        if status.hardware_id == instance and status.name.endswith(": frames"):
            name = status.name.removeprefix(f"{instance}/").removesuffix(": frames")
            nodes[name] = {pair.key: pair.value for pair in status.values}
    return nodes
