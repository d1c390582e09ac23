"""A node's health on /diagnostics, and each new problem once in its log."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterable

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from fusion_perception.errors import printable
from fusion_perception.frames import Diagnostic
from fusion_perception.ros.settings import NAMESPACE

LINGER_S = 2.0  # a problem stays so long after its last report, so that a 1 Hz reader sees it
STALE_S = 3.0
LOG_AGAIN_S = 30.0
TIMED_FRAMES = 6000


class DiagnosticPublisher:
    def __init__(self, node: Node) -> None:
        self.facts: dict[str, str] = {}
        self.sources: set[str] = set()  # each has a status of its own, OK while it has no problem
        self.details: dict[str, dict[str, str]] = {}  # the values of those statuses
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._lock = threading.Lock()
        self._problems: dict[tuple[str, str], tuple[float, Diagnostic]] = {}
        self._logged_s: dict[tuple[str, str], float] = {}
        self._frames = self._dropped = 0
        self._times_s: deque[float] = deque(maxlen=TIMED_FRAMES)
        self._took_s = 0.0
        self._last_frame_s = time.monotonic()

    def note(self, diagnostics: Iterable[Diagnostic]) -> None:
        with self._lock:
            self._problems |= {(p.source, p.check): (time.monotonic(), p) for p in diagnostics}

    def count_frame(self, took_s: float) -> None:
        with self._lock:
            self._times_s.append(took_s)
        self._frames = self._frames + 1
        self._took_s = took_s
        self._last_frame_s = time.monotonic()

    def publish(self, faults: Iterable[Diagnostic], dropped: int) -> None:
        name, now_s = self._node.get_name(), time.monotonic()
        self.note(faults)
        if dropped > self._dropped:
            text = f"Too slow: {dropped} frames dropped so far. Lower range_m or the replay rate, or use a GPU."
            self.note([Diagnostic(name, "overload", text)])
        self._dropped = dropped
        with self._lock:
            current = {key: diagnostic for key, (at_s, diagnostic) in self._problems.items() if now_s - at_s < LINGER_S}
            times_s = list(self._times_s)
        for key, diagnostic in current.items():
            if now_s - self._logged_s.get(key, -LOG_AGAIN_S) >= LOG_AGAIN_S:
                self._logged_s[key] = now_s
                self._node.get_logger().warning(printable(f"{diagnostic.source}: {diagnostic.text}"))

        diagnostics = list(current.values())
        idle_s = now_s - self._last_frame_s
        self.sources |= ({diagnostic.source for diagnostic in diagnostics} | self.details.keys()) - {name}
        own = self._status(
            "frames", [diagnostic for diagnostic in diagnostics if diagnostic.error or diagnostic.source == name]
        )
        if own.level != DiagnosticStatus.ERROR and (idle_s > STALE_S or not self._frames):
            own.level = DiagnosticStatus.STALE
            own.message = f"No frame for {idle_s:.0f} s. See the statuses of the nodes before this one."
        values = {"frames": self._frames, "dropped": dropped, "last_frame_ms": round(self._took_s * 1e3), **self.facts}
        if times_s:
            spread_ms = np.percentile(times_s, (50, 99, 100)) * 1e3
            values |= dict(zip(("p50_ms", "p99_ms", "worst_ms"), spread_ms.round(1).tolist(), strict=True))
        own.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        others = [
            self._status(source, [p for p in diagnostics if p.source == source]) for source in sorted(self.sources)
        ]
        array = DiagnosticArray(status=[own, *others])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _status(self, check: str, diagnostics: list[Diagnostic]) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if diagnostics else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if any(diagnostic.error for diagnostic in diagnostics) else level,
            name=f"{NAMESPACE}/{self._node.get_name()}: {check}",
            message=" ".join(diagnostic.text for diagnostic in diagnostics) or "OK",
            hardware_id=NAMESPACE,
            values=[KeyValue(key=key, value=value) for key, value in self.details.get(check, {}).items()],
        )
