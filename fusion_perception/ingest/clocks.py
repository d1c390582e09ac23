"""Puts a sensor that stamps by another clock on the rig's, judged by when its messages arrive.

The rig's clock is that of TF and odometry where a sensor shares it, and else that of the arrival times. Sensors that
agree with each other are left alone, however old their stamps: that is a bag being played.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from statistics import median_low

from fusion_perception.health.codes import Code, Diagnostic

S = 1_000_000_000
MOTION = "TF and odometry"
ARRIVAL = "the computer"
# A message may take this long, but can hardly come before its stamp.
LATE_NS = S
EARLY_NS = S // 4
# A smaller lag may be a backlog, until so many messages have kept it.
SURE_NS = 5 * S
PATIENCE = 10
MAX_BACKLOG_NS = 60 * S  # a LiDAR's stamps are not moved by less, unless the cause is known
_OR_BACKLOG = " (or its messages take that long)"
# After a step the others get time to follow, as they do when a bag loops.
STEP_NS = S // 2
SETTLING_NS = S // 5
HOLD_NS = 15_000_000  # smaller changes of an offset are jitter
EPOCH_NS = 10**9 * S  # 2001: earlier stamps count from power-on
KNOWN_GAPS_S = {37: "TAI against UTC, as PTP gives", 18: "GPS time against UTC", 19: "TAI against GPS time"}


@dataclass
class _Clock:
    stamp_ns: int
    arrival_ns: int
    lags_ns: deque[int] = field(default_factory=lambda: deque(maxlen=30))  # arrival less stamp
    odd_ns: int | None = None  # a stamp out of line, which the next has yet to confirm
    settled_ns: int = -(2**63)
    on_time: bool = False  # by the arrival clock. It stays so, since a backlog is no change of clock.
    agrees_with: str = ""
    offset_ns: int = 0
    text: str = ""
    behind_ns: int = 0  # how much later than the rig's usual its newest message came


class Clocks:
    def __init__(self) -> None:
        self.lidars: set[str] = set()
        self._clocks: dict[str, _Clock] = {}
        self._latest_ns = 0

    @property
    def in_doubt(self) -> bool:
        """Whether the stamps of TF and odometry could change a verdict."""
        return any(not clock.on_time for name, clock in self._clocks.items() if name != MOTION)

    def offset_ns(self, name: str) -> int:
        return self._clocks[name].offset_ns if name in self._clocks else 0

    def diagnostic(self, name: str) -> Diagnostic | None:
        if name in self.lidars and name in self._clocks and (behind_ns := self._clocks[name].behind_ns) > LATE_NS:
            text = (
                f"Its sweeps come {behind_ns / S:.1f} s after their stamps, where {LATE_NS / S:g} s is the limit, "
                "so the planner topics have stopped. Check its driver's load and the network. If it is its clock that "
                f"is behind, set time_offset_ms: {behind_ns / 1e6:.0f} in a rig file."
            )
            return Diagnostic(name, Code.STALE_SWEEPS, text)
        return Diagnostic(name, Code.CLOCK_OFFSET, self._clocks[name].text) if self.offset_ns(name) else None

    def hear(self, name: str, stamp_ns: int, arrival_ns: int) -> None:
        """The stamp is that of the end of the measurement. The name is a sensor's, or MOTION."""
        if arrival_ns < self._latest_ns - STEP_NS:  # simulated time began again
            self._clocks = {}
        self._latest_ns = arrival_ns
        lag_ns = arrival_ns - stamp_ns
        clock = self._clocks.setdefault(name, _Clock(stamp_ns, arrival_ns))
        if clock.lags_ns and stamp_ns == clock.stamp_ns:
            return
        on_time = -EARLY_NS < lag_ns < LATE_NS
        if clock.lags_ns and (stamp_ns < clock.stamp_ns - STEP_NS or lag_ns < clock.lags_ns[-1] - 2 * STEP_NS):
            if clock.odd_ns is None or stamp_ns <= clock.odd_ns:
                clock.odd_ns = stamp_ns
                return
            clock.lags_ns.clear()
            clock.settled_ns = arrival_ns + SETTLING_NS
            clock.on_time = False
            clock.agrees_with = ""
            clock.offset_ns *= not on_time
        clock.stamp_ns = stamp_ns
        clock.arrival_ns = arrival_ns
        clock.odd_ns = None
        clock.lags_ns.append(lag_ns)
        clock.on_time |= on_time
        for sensor in self._clocks.keys() - {MOTION}:
            if sensor == name or len(clock.lags_ns) == 1:
                self._judge(sensor)

    def _lag_ns(self, name: str) -> int:
        lags_ns = self._clocks[name].lags_ns
        return median_low(lags_ns) if name == MOTION else min(lags_ns)

    def _reference(self, heard: list[str]) -> tuple[str, int]:
        """Whose clock the rig goes by, and the lag of a message that is stamped by it."""
        sensors = [name for name in heard if name != MOTION]
        on_time = [self._lag_ns(name) for name in sensors if self._clocks[name].on_time]
        if MOTION in heard and not self._clocks[MOTION].on_time:
            motion_ns = self._lag_ns(MOTION)
            if not on_time or any(abs(self._lag_ns(name) - motion_ns) < LATE_NS for name in sensors):
                return MOTION, motion_ns
        if on_time or MOTION in heard:
            return ARRIVAL, min(max(min(on_time, default=0), 0), EARLY_NS)
        name = min(sensors, key=lambda name: (self._clocks[name].stamp_ns < EPOCH_NS, name))
        return name, self._lag_ns(name)

    def _judge(self, name: str) -> None:
        clock = self._clocks[name]
        heard = [n for n, c in self._clocks.items() if c.arrival_ns >= max(c.settled_ns, clock.settled_ns)]
        clock.behind_ns = 0
        if name not in heard or (len(heard) == 1 and not clock.on_time):
            return
        reference, usual_ns = self._reference(heard)
        gap_ns = self._lag_ns(name) - usual_ns
        agrees = clock.on_time if reference == ARRIVAL else abs(gap_ns) < LATE_NS
        newest_ns = self._clocks[reference].lags_ns[-1] if reference in self._clocks else usual_ns
        behind_ns = clock.lags_ns[-1] - newest_ns
        if agrees or clock.agrees_with == reference:
            clock.behind_ns = behind_ns
            clock.agrees_with = reference
            clock.offset_ns = 0
            return
        steady = len(clock.lags_ns) >= PATIENCE and abs(clock.lags_ns[-1] - clock.lags_ns[-PATIENCE]) < EARLY_NS
        gap_ns, cause = _cause(gap_ns, clock.stamp_ns, usual_ns + gap_ns)
        # Moving the stamps of a backlog would pass an old road off as the present one.
        if name in self.lidars and 0 < gap_ns < MAX_BACKLOG_NS and cause in ("", _OR_BACKLOG):
            clock.offset_ns = 0
            clock.behind_ns = behind_ns
            return
        if 0 < gap_ns < SURE_NS and not steady:
            return
        clock.behind_ns = behind_ns - gap_ns
        if abs(gap_ns - clock.offset_ns) > HOLD_NS:
            clock.offset_ns = gap_ns
            clock.text = (
                f"Its clock is {abs(gap_ns) / S:.3f} s {'behind' if gap_ns > 0 else 'ahead of'} that of {reference}"
                f"{cause}, so its stamps are moved by that, as estimated from arrival times. "
                f"Put its driver on the rig's clock, or set time_offset_ms: {gap_ns / 1e6:.0f} in a rig file."
            )


def _cause(gap_ns: int, stamp_ns: int, lag_ns: int) -> tuple[int, str]:
    """A gap with a known cause is known exactly."""
    hours = round(abs(gap_ns) / (1800 * S)) / 2
    causes = KNOWN_GAPS_S | ({round(hours * 3600): "local time against UTC"} if 1 <= hours <= 14 else {})
    for seconds, cause in causes.items():
        if abs(abs(gap_ns) - seconds * S) < EARLY_NS:
            return seconds * S * (1 if gap_ns > 0 else -1), f" ({cause})"
    if stamp_ns < EPOCH_NS < stamp_ns + lag_ns:
        return gap_ns, f" (it counts from power-on, and reads {stamp_ns / S:.0f} s)"
    return gap_ns, _OR_BACKLOG if 0 < gap_ns < SURE_NS else ""
