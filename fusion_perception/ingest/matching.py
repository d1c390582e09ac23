"""Gives each sweep of the leading LiDAR the nearest message of every other sensor.

A sweep leaves as soon as no nearer message can come, and at the latest `wait_ns` after it arrived. A sensor that
has fallen silent is not waited for, and when the leader falls silent the next LiDAR leads, or with none left
another sensor.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fusion_perception.limits import MAX_QUEUED, MAX_QUEUED_BYTES

SILENT_FRAMES = 3  # a sensor unheard for so many frames is no longer waited for
# a LiDAR unheard for both no longer leads
SILENT_NS = 350_000_000
SILENT_PERIODS = 2.5
STARTING_NS = 1_500_000_000  # while a LiDAR's period is unknown, no other kind of sensor leads for so long
JUMP_NS = 500_000_000  # a smaller step back is only a late message
LEAP_NS = 2_000_000_000  # a stamp that gains so much on the arrivals is believed once the next follows it


@dataclass(frozen=True)
class Entry:
    stamp_ns: int
    arrival_ns: int
    message: Any
    correction_ns: int = 0


@dataclass(frozen=True)
class Match:
    stamp_ns: int
    epoch: int
    entries: dict[str, Entry]  # the leader's first


@dataclass
class SensorQueue:
    queue: deque[Entry] = field(default_factory=lambda: deque(maxlen=MAX_QUEUED))
    gaps_ns: deque[int] = field(default_factory=lambda: deque(maxlen=5))
    stamp_ns: int | None = None  # the newest
    arrival_ns: int | None = None
    lag_ns: int = 0  # arrival less stamp, of the newest
    used_ns: int | None = None  # the stamp that was last in a frame
    unheard_frames: int = 0
    refused: int = 0  # messages in a row whose stamp did not advance
    suspect: Entry | None = None  # from beyond a jump that a second message has yet to confirm

    def append(self, entry: Entry) -> None:
        if self.stamp_ns is not None:
            self.gaps_ns.append(entry.stamp_ns - self.stamp_ns)
        self.queue.append(entry)
        while len(self.queue) > max(MAX_QUEUED_BYTES // (len(getattr(entry.message, "data", ())) + 1), 2):
            self.queue.popleft()
        self.lag_ns = entry.arrival_ns - entry.stamp_ns
        self.stamp_ns = entry.stamp_ns
        self.refused = 0
        self.suspect = None

    def restart(self) -> None:
        rewound = self.suspect and self.suspect.stamp_ns < (self.stamp_ns or 0)
        self.queue.clear()
        self.stamp_ns = self.used_ns = None
        if self.suspect and rewound:
            self.append(self.suspect)

    def has_nearest(self, stamp_ns: int) -> bool:
        if self.stamp_ns is None:
            return False
        # A little under half the shortest period, since stamps jitter.
        return self.stamp_ns + min(self.gaps_ns, default=0) * 2 // 5 >= stamp_ns


class TimeMatcher:
    def __init__(self, slop_ns: int, wait_ns: int) -> None:
        self.channels: dict[str, SensorQueue] = {}
        self._slop_ns = slop_ns
        self._wait_ns = wait_ns
        self._lidars: list[str] = []
        self._epoch = 0
        self._sent_ns: int | None = None
        self._first_ns: dict[bool, int] = {}  # the first arrival from a LiDAR, and from another sensor
        self._last_arrival_ns = 0

    def expect(self, is_lidar: Mapping[str, bool]) -> None:
        """Set the sensors. The first LiDAR leads, and the others follow in their order."""
        self.channels = {name: self.channels.get(name, SensorQueue()) for name in is_lidar}
        self._lidars = [name for name in is_lidar if is_lidar[name]]

    def add(self, name: str, entry: Entry) -> None:
        if entry.arrival_ns < self._last_arrival_ns - JUMP_NS:  # simulated time began again
            self.channels = {name: SensorQueue() for name in self.channels}
            self._first_ns = {}
            self._restart()
        self._last_arrival_ns = entry.arrival_ns
        self._first_ns.setdefault(name in self._lidars, entry.arrival_ns)
        channel = self.channels[name]
        channel.arrival_ns = entry.arrival_ns
        channel.unheard_frames = 0
        if channel.stamp_ns is not None and entry.stamp_ns <= channel.stamp_ns:
            jumped = entry.stamp_ns < channel.stamp_ns - JUMP_NS
            if not (jumped and channel.suspect and entry.stamp_ns > channel.suspect.stamp_ns):
                channel.refused = channel.refused + 1
                channel.suspect = entry if jumped else None
                return
            if name == self._leader():
                self._restart()
            else:
                channel.restart()
        elif channel.stamp_ns is not None and entry.arrival_ns - entry.stamp_ns < channel.lag_ns - LEAP_NS:
            if not (channel.suspect and channel.stamp_ns < channel.suspect.stamp_ns < entry.stamp_ns):
                channel.refused = channel.refused + 1
                channel.suspect = entry
                return
            channel.append(channel.suspect)
        channel.append(entry)

    def shift(self, name: str, by_ns: int) -> None:
        """Move what a sensor has queued, now that its clock is better known."""
        channel = self.channels[name]
        for index, entry in enumerate(list(channel.queue)):
            channel.queue[index] = replace(entry, stamp_ns=entry.stamp_ns + by_ns)
        if channel.stamp_ns is not None:
            channel.stamp_ns = channel.stamp_ns + by_ns
            channel.lag_ns = channel.lag_ns - by_ns
            channel.suspect = None

    def poll(self, now_ns: int, patient: bool = False) -> list[Match]:
        """The sweeps that are ready, oldest first. A patient poll keeps each until its deadline."""
        leader = self._leader()
        matches = []
        while leader is not None and self.channels[leader].queue:
            sweep = self.channels[leader].queue[0]
            if self._sent_ns is not None and sweep.stamp_ns < self._sent_ns - 2 * JUMP_NS:
                # its clock is not the last leader's
                self._epoch = self._epoch + 1
                self._sent_ns = None
            if sweep.stamp_ns == self.channels[leader].used_ns or (
                self._sent_ns is not None and sweep.stamp_ns <= self._sent_ns
            ):
                self.channels[leader].queue.popleft()  # another sensor already led this instant
                continue
            others = {name: channel for name, channel in self.channels.items() if name != leader}
            settled = all(c.has_nearest(sweep.stamp_ns) or c.unheard_frames >= SILENT_FRAMES for c in others.values())
            if (patient or not settled) and now_ns <= sweep.arrival_ns + self._wait_ns:
                break
            entries = {leader: self.channels[leader].queue.popleft()}
            for name, channel in others.items():
                while channel.queue and channel.queue[0].stamp_ns < sweep.stamp_ns - self._slop_ns:
                    channel.queue.popleft()
                nearest = min(channel.queue, key=lambda entry: abs(entry.stamp_ns - sweep.stamp_ns), default=None)
                if nearest and abs(nearest.stamp_ns - sweep.stamp_ns) <= self._slop_ns:
                    entries[name] = nearest
                    channel.used_ns = nearest.stamp_ns
                channel.unheard_frames = 1 if name in entries else channel.unheard_frames + 1
            self._sent_ns = sweep.stamp_ns
            matches.append(Match(sweep.stamp_ns, self._epoch, entries))
        return matches

    def _leader(self) -> str | None:
        arrivals_ns = {name: c.arrival_ns for name, c in self.channels.items() if c.arrival_ns is not None}
        if not arrivals_ns:
            return None

        def first_alive(names: list[str]) -> str:
            """Judged among themselves."""
            heard_ns = [arrivals_ns[name] for name in names if name in arrivals_ns]
            began_ns = self._first_ns.get(names == self._lidars, 0)
            newest_ns = max(heard_ns, default=began_ns)
            return next(n for n in names if newest_ns - arrivals_ns.get(n, began_ns) <= self._patience_ns(n, SILENT_NS))

        newest_ns = max(arrivals_ns.values())
        began_ns = min(self._first_ns.values())
        if any(newest_ns - arrivals_ns.get(n, began_ns) <= self._patience_ns(n, STARTING_NS) for n in self._lidars):
            return first_alive(self._lidars)
        return first_alive([name for name in self.channels if name not in self._lidars])

    def _patience_ns(self, name: str, at_first_ns: int) -> float:
        gaps_ns = self.channels[name].gaps_ns
        return max(SILENT_NS, SILENT_PERIODS * min(gaps_ns)) if gaps_ns else at_first_ns

    def _restart(self) -> None:
        self._epoch = self._epoch + 1
        self._sent_ns = None
        for channel in self.channels.values():
            channel.restart()
