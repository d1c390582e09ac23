"""From a message's own stamp to its time on the rig's clock."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from fusion_perception.config.rig import SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.clocks import MOTION, Clocks
from fusion_perception.ingest.clouds import decode_sweep, stamp_of, time_field
from fusion_perception.ingest.streams import Stream

SAME_CLOCK_NS = 2_000_000_000


class Timing:
    def __init__(self) -> None:
        self.clocks = Clocks()
        self.streams: dict[str, Stream] = {}
        self._ends_ns: dict[str, int] = {}  # from a sweep's stamp to its last point
        self._unstamped_ns: dict[str, tuple[int, int]] = {}  # the first and last arrival of a run of them

    def hear_motion(self, message: Any, now_ns: int) -> None:
        """Take a TFMessage, an odometry or a twist."""
        # A localiser dates its correction of `odom` ahead.
        entries = [
            each
            for each in getattr(message, "transforms", [message])
            if "odom" not in getattr(each, "child_frame_id", "")
        ]
        if now_ns and (stamp_ns := max(map(stamp_of, entries), default=0)):
            self.clocks.hear(MOTION, stamp_ns, now_ns)

    def hear(self, name: str, sensor: SensorEntry, message: Any, now_ns: int, offset_ns: int) -> int:
        """The message's stamp with this offset, and before the one that `clocks` finds."""
        if name not in self.streams:
            self.clocks.lidars |= {name} if sensor.kind == "lidar" else set()
            self.streams[name] = Stream(sensor.kind)
            self._ends_ns[name] = _end_ns(message)
        stamp_ns = stamp_of(message) + offset_ns
        if stamp_of(message):
            self._unstamped_ns.pop(name, None)
        else:  # the arrivals then serve as a clock that starts at the first of them
            self._unstamped_ns[name] = self._unstamped_ns.get(name, (now_ns,))[0], now_ns
            stamp_ns = now_ns - self._unstamped_ns[name][0]
        if now_ns:  # or simulated time has not begun
            self.clocks.hear(name, stamp_ns + self._ends_ns[name], now_ns)
        delay_ns = now_ns - stamp_ns - self.clocks.offset_ns(name)
        self.streams[name].add(stamp_ns, now_ns, delay_ns if abs(delay_ns) < SAME_CLOCK_NS else None)
        return stamp_ns

    def diagnostic(self, name: str) -> Diagnostic | None:
        if len(set(self._unstamped_ns.get(name, ()))) > 1:
            return Diagnostic(
                name, Code.CLOCK_OFFSET, "Its stamps are 0, so arrival times stand in. Make its driver set the stamp."
            )
        return self.clocks.diagnostic(name)


def _end_ns(message: Any) -> int:
    with suppress(PerceptionError):  # decoding will name it
        if hasattr(message, "fields") and time_field(message) and (times_s := decode_sweep(message)[1]) is not None:
            return round(float(times_s.max()) * 1e9)
    return 0
