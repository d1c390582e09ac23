"""Gives each sweep of the leading LiDAR the nearest message of every other sensor.

Sensors fire at any phase, so the window and the wait follow from their rates, unless the rig file fixes them. A sweep
leaves as soon as no nearer message can come. A sensor that has fallen silent is not waited for, and when the leader
falls silent the next LiDAR leads, or with none left another sensor.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any

from fusion_perception.limits import MAX_QUEUED, MAX_QUEUED_BYTES

SILENT_FRAMES = 3  # a sensor unheard for so many frames is no longer waited for
SILENT_NS = 350_000_000  # a LiDAR unheard for so long no longer leads
SILENT_PERIODS = 2.5  # or for so many of its periods, if that is longer
STARTING_NS = 1_500_000_000  # while a LiDAR's period is unknown, no other kind of sensor leads for so long
JUMP_NS = 500_000_000  # a smaller step back is only a late message
LEAP_NS = 2_000_000_000  # a stamp that gains so much on the arrivals is believed once the next follows it
MIN_WINDOW_NS = 60_000_000
MAX_WINDOW_NS = 150_000_000
WINDOW_PERIODS = 0.65  # the nearest message lies within half a period, and the hysteresis adds to that
HYSTERESIS_PERIODS = 0.125  # so that a sensor half a period from the sweep keeps to one side of it
USUAL_WAIT_NS = 100_000_000
MAX_WAIT_NS = 200_000_000  # a later sensor would cost the planner more than it brings
JITTER_NS = 30_000_000  # of arrivals


@dataclass(frozen=True)
class Entry:
    stamp_ns: int
    arrival_ns: int
    message: Any
    correction_ns: int = 0
    middle_ns: int = 0  # from a sweep's stamp to the middle of its turn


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
    phase_ns: int = 0  # from the instant that was wanted to the message that was last used
    offsets_ns: deque[int] = field(default_factory=lambda: deque(maxlen=9))  # likewise, from the sweeps' stamps

    @property
    def period_ns(self) -> int | None:
        return median_high(self.gaps_ns) if self.gaps_ns else None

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
    def __init__(self, slop_ns: int | None = None, wait_ns: int | None = None) -> None:
        """Each that is None follows from the sensors' rates."""
        self.channels: dict[str, SensorQueue] = {}
        self._slop_ns = slop_ns
        self._wait_ns = wait_ns
        self._lidars: list[str] = []
        self._cameras: Collection[str] = ()
        self._epoch = 0
        self._sent_ns: int | None = None
        self._first_ns: dict[bool, int] = {}  # the first arrival from a LiDAR, and from another sensor
        self._last_arrival_ns = 0

    def expect(self, is_lidar: Mapping[str, bool], cameras: Collection[str] = ()) -> None:
        """Set the sensors. The first LiDAR leads, and the others follow in their order."""
        self.channels = {name: self.channels.get(name, SensorQueue()) for name in is_lidar}
        self._lidars = [name for name in is_lidar if is_lidar[name]]
        self._cameras = cameras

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
                channel.refused += 1
                channel.suspect = entry if jumped else None
                return
            if name == self._leader():
                self._restart()
            else:
                channel.restart()
        elif channel.stamp_ns is not None and entry.arrival_ns - entry.stamp_ns < channel.lag_ns - LEAP_NS:
            if not (channel.suspect and channel.stamp_ns < channel.suspect.stamp_ns < entry.stamp_ns):
                channel.refused += 1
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
            channel.stamp_ns += by_ns
            channel.lag_ns -= by_ns
            channel.suspect = None

    def poll(self, now_ns: int, patient: bool = False) -> list[Match]:
        """The sweeps that are ready, oldest first. A patient poll keeps each until its deadline."""
        leader = self._leader()
        matches = []
        while leader is not None and self.channels[leader].queue:
            leading = self.channels[leader]
            sweep = leading.queue[0]
            if self._sent_ns is not None and sweep.stamp_ns < self._sent_ns - 2 * JUMP_NS:
                self._epoch += 1  # its clock is not the last leader's
                self._sent_ns = None
            overtaken = self._sent_ns is not None and sweep.stamp_ns <= self._sent_ns
            if overtaken or sweep.stamp_ns == leading.used_ns:
                leading.queue.popleft()  # another sensor already led this instant
                continue
            others = [name for name in self.channels if name != leader]
            waits_ns = [self._wait_for_ns(name, leading) for name in others if self._is_awaited(name, sweep)]
            if patient:
                waits_ns.append(USUAL_WAIT_NS if self._wait_ns is None else self._wait_ns)
            if waits_ns and now_ns <= sweep.arrival_ns + max(waits_ns):
                break
            entries = {leader: leading.queue.popleft()}
            for name in others:
                if entry := self._take(name, sweep, leading):
                    entries[name] = entry
            self._sent_ns = sweep.stamp_ns
            matches.append(Match(sweep.stamp_ns, self._epoch, entries))
        return matches

    def window_ns(self, name: str) -> int:
        """How far a sensor's message may lie from the sweep."""
        if self._slop_ns is not None:
            return self._slop_ns
        period_ns = self.channels[name].period_ns or 0
        return min(max(round(WINDOW_PERIODS * period_ns), MIN_WINDOW_NS), MAX_WINDOW_NS)

    def _wanted_ns(self, name: str, sweep: Entry) -> int:
        """A camera that fires as the beam passes belongs with that turn, whichever end of it the stamp marks."""
        by_turn = self._slop_ns is None and name in self._cameras
        return sweep.stamp_ns + (sweep.middle_ns if by_turn else 0)

    def _aim_ns(self, name: str, sweep: Entry) -> int:
        """The message nearest to this is taken. It leans to the side on which the last one lay."""
        channel = self.channels[name]
        lean_ns = round(HYSTERESIS_PERIODS * (channel.period_ns or 0)) if self._slop_ns is None else 0
        return self._wanted_ns(name, sweep) + min(max(channel.phase_ns, -lean_ns), lean_ns)

    def _is_awaited(self, name: str, sweep: Entry) -> bool:
        channel = self.channels[name]
        return channel.unheard_frames < SILENT_FRAMES and not channel.has_nearest(self._aim_ns(name, sweep))

    def _wait_for_ns(self, name: str, leading: SensorQueue) -> int:
        """From the arrival of the leader's oldest sweep: longer than usual only where that will bring a message."""
        if self._wait_ns is not None:
            return self._wait_ns
        channel = self.channels[name]
        sweep = leading.queue[0]
        period_ns = channel.period_ns or leading.period_ns
        if channel.stamp_ns is None or not period_ns:
            starting = self._sent_ns is None and len(leading.queue) == 1 and channel.stamp_ns is None
            return MAX_WAIT_NS if starting else USUAL_WAIT_NS
        periods = max(round((self._aim_ns(name, sweep) - channel.stamp_ns) / period_ns), 1)
        due_ns = channel.stamp_ns + periods * period_ns + channel.lag_ns - sweep.arrival_ns
        if due_ns > MAX_WAIT_NS:
            return USUAL_WAIT_NS
        return min(max(due_ns + JITTER_NS, USUAL_WAIT_NS), MAX_WAIT_NS)

    def _take(self, name: str, sweep: Entry, leading: SensorQueue) -> Entry | None:
        channel = self.channels[name]
        wanted_ns = self._wanted_ns(name, sweep)
        aim_ns = self._aim_ns(name, sweep)
        window_ns = self.window_ns(name)
        if self._slop_ns is None and not channel.gaps_ns:
            # Its rate is unknown, so the leader's stands in. Its very first message may lie anywhere in the turn.
            share = 1 if channel.used_ns is None else WINDOW_PERIODS
            window_ns = max(window_ns, min(round(share * (leading.period_ns or MAX_WAIT_NS)), MAX_WAIT_NS))
        while channel.queue and channel.queue[0].stamp_ns < wanted_ns - window_ns:
            channel.queue.popleft()
        near = [entry for entry in channel.queue if entry.stamp_ns <= wanted_ns + window_ns]
        nearest = min(near, key=lambda entry: abs(entry.stamp_ns - aim_ns), default=None)
        if nearest is None:
            channel.unheard_frames += 1
            return None
        channel.unheard_frames = 1
        channel.used_ns = nearest.stamp_ns
        channel.phase_ns = nearest.stamp_ns - wanted_ns
        channel.offsets_ns.append(nearest.stamp_ns - sweep.stamp_ns)
        return nearest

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
        self._epoch += 1
        self._sent_ns = None
        for channel in self.channels.values():
            channel.restart()
