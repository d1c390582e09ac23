"""A sensor's rate, gaps and delay, and the messages that it must have lost."""

from __future__ import annotations

from collections import deque
from statistics import median

import numpy as np

from fusion_perception.frames import Kind
from fusion_perception.health.codes import Code, Diagnostic

WINDOW = 100  # messages
JUDGED_EVERY = 5
OUTAGE_NS = 1_000_000_000  # a longer gap is a stop, and no loss on the way
OUTAGE_PERIODS = 5  # if it is also longer than so many periods
MAX_PERIOD_NS = 500_000_000  # what is slower is single frames, not a stream
MIN_GAPS = 4
MIN_LOST = 2
NOTABLE_SHARE = 0.02
LATE_NS = 300_000_000
_FAST_DDS = "start the driver with FASTRTPS_DEFAULT_PROFILES_FILE set to params/fastdds_large_messages.xml"
_CYCLONE = "raise net.core.rmem_max and SocketReceiveBufferSize to 64 MB"


def remedy(middleware: str) -> str:
    """For messages lost on the way, by the name of the middleware if that is known."""
    if "cyclone" in middleware:
        return f"Publish reliably, and {_CYCLONE}."
    if "fast" in middleware:
        return f"Publish reliably, and {_FAST_DDS}."
    return f"Publish reliably and enlarge the transport's buffers: on Fast DDS {_FAST_DDS}; on Cyclone DDS {_CYCLONE}."


class Stream:
    def __init__(self, kind: Kind) -> None:
        self.count = 0
        self._judged: tuple[int, list[Diagnostic]] = (0, [])  # at which count, and what was found
        self.longest_gap_ns = 0
        # A LiDAR turns evenly, so its short gaps give its period even if most are lost. Other sensors may not.
        self._quantile = 0.15 if kind == "lidar" else 0.4
        self._gaps_ns: deque[int] = deque(maxlen=WINDOW)
        self._delays_ns: deque[int] = deque(maxlen=WINDOW)
        self._last: tuple[int, int] | None = None
        self._uncounted = 0
        self._lost = 0

    def add(self, stamp_ns: int, arrival_ns: int, delay_ns: int | None) -> None:
        self.count += 1
        if delay_ns is not None:
            self._delays_ns.append(delay_ns)
        if self._last and 0 <= self._last[0] - stamp_ns < MAX_PERIOD_NS:
            return  # late
        # A gap that the arrivals do not show is a step of the clock.
        if self._last and 0 < (gap_ns := stamp_ns - self._last[0]) < arrival_ns - self._last[1] + OUTAGE_NS:
            self._gaps_ns.append(gap_ns)
            self.longest_gap_ns = max(self.longest_gap_ns, gap_ns)
            self._uncounted += 1
            if self._uncounted == WINDOW:
                self._lost = self.lost
                self._uncounted = 0
        self._last = stamp_ns, arrival_ns

    @property
    def period_ns(self) -> float | None:
        if not self._gaps_ns:
            return None
        gaps = np.sort(self._gaps_ns)
        return float(gaps[gaps <= 1.5 * gaps[int(self._quantile * len(gaps))]].mean())

    @property
    def delay_ns(self) -> float | None:
        return median(self._delays_ns) if self._delays_ns else None

    @property
    def lost(self) -> int:
        return self._lost + self._lost_in(self._uncounted)

    def lately(self, name: str, topic: str, middleware: str) -> list[Diagnostic]:
        """For each frame's health. It is worked out anew only every few messages."""
        if self.count >= self._judged[0] + JUDGED_EVERY:
            self._judged = self.count, self.diagnostics(name, topic, middleware, recent=True)
        return self._judged[1]

    def diagnostics(self, name: str, topic: str, middleware: str, recent: bool) -> list[Diagnostic]:
        """Of the last messages, or of all."""
        found = []
        period_ns = self.period_ns or 0
        gaps = len(self._gaps_ns)
        lost, came = (self._lost_in(gaps), gaps + 1) if recent else (self.lost, self.count)
        if lost >= max(MIN_LOST, NOTABLE_SHARE * (lost + came)):
            text = f"{topic} lost {lost} of {lost + came} messages, by the gaps in its {1e9 / period_ns:.1f} Hz stamps."
            found.append(Diagnostic(name, Code.MESSAGES_LOST, f"{text} {remedy(middleware)}"))
        if 0 < period_ns < MAX_PERIOD_NS and self._is_outage(self.longest_gap_ns, period_ns) and not recent:
            text = f"{topic} stopped for {self.longest_gap_ns / 1e9:.1f} s. Check its driver, its cable and its power."
            found.append(Diagnostic(name, Code.OUTAGE, text))
        if gaps >= MIN_GAPS and (delay_ns := self.delay_ns or 0) > LATE_NS:
            text = (
                f"{topic} arrives {delay_ns / 1e6:.0f} ms after its stamps, where under {LATE_NS / 1e6:.0f} is usual. "
                "Check its driver's load and the network; if its clock is behind, set time_offset_ms in a rig file."
            )
            found.append(Diagnostic(name, Code.DELAYED, text))
        return found

    def _lost_in(self, newest: int) -> int:
        period_ns = self.period_ns
        if not newest or not period_ns or period_ns > MAX_PERIOD_NS or len(self._gaps_ns) < MIN_GAPS:
            return 0
        gaps = [gap for gap in list(self._gaps_ns)[-newest:] if not self._is_outage(gap, period_ns)]
        return sum(max(int(gap / period_ns + 0.3) - 1, 0) for gap in gaps)

    @staticmethod
    def _is_outage(gap_ns: int, period_ns: float) -> bool:
        return gap_ns > max(OUTAGE_NS, OUTAGE_PERIODS * period_ns)
