"""A sensor that sends the same data again under new stamps shows a world that may since have changed.

Real data never repeats, since it is noisy. Only a simulator's does, while nothing moves.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fusion_perception.files import Strict
from fusion_perception.frames import Ego, PlacedFrame, Reading
from fusion_perception.health.codes import Code, Diagnostic

# A LiDAR is judged at its first repeat. Some drivers of other sensors fill a slow frame with the last one.
PATIENCE_NS = {"lidar": 0, "depth": 250_000_000, "camera": 250_000_000, "radar": 250_000_000}
STANDING_M = 0.05
USUAL_PERIOD_S = 0.1
SAMPLED_VALUES = 20_000


@dataclass(frozen=True, eq=False)
class _LastChange:
    fingerprint: int | None
    stamp_ns: int
    ego: Ego
    changes: bool = False  # whether it has ever been seen to
    noisy: bool = False  # whether it has changed while the vehicle stood


class Repeated(Strict):
    fingerprint: int
    code: Literal["frozen", "maybe_frozen"]


class FrozenSensors(Strict):
    """After a restart or a jump in time, the old data would else pass for new."""

    format_version: Literal[1] = 1
    sensors: dict[str, Repeated] = {}


class FrozenCheck:
    def __init__(self) -> None:
        self.memory = FrozenSensors()
        self._epoch: int | None = None
        self._last: dict[str, _LastChange] = {}
        self._repeats: dict[str, set[int]] = {}  # the first few stamps since then

    def check(self, placed: PlacedFrame) -> list[Diagnostic]:
        assert placed.ego is not None
        if placed.epoch != self._epoch:
            self._epoch = placed.epoch
            self._last = {}
        readings = [reading for reading, _ in placed.readings]
        for reading in readings:
            self._hear(reading, placed.ego)
        found = (self._with_memory(reading.sensor, self._judge(reading, placed.ego)) for reading in readings)
        return list(filter(None, found))

    def _with_memory(self, sensor: str, found: Diagnostic | None) -> Diagnostic | None:
        """Only new data clears a frozen sensor. Odometry also clears one that may be frozen."""
        fingerprint = self._last[sensor].fingerprint
        sensors = dict(self.memory.sensors)
        known = sensors.pop(sensor, None)
        is_milder = found is None or (known and known.code == "frozen" and found.code is not Code.FROZEN)
        if known and known.fingerprint == fingerprint and is_milder:
            text = "It still sends the data that it repeated before a restart or a jump in time. Restart its driver."
            found = Diagnostic(sensor, Code(known.code), text)  # type: ignore[call-arg]
        if found and found.code is not Code.REPEATING and fingerprint is not None:
            sensors[sensor] = Repeated(fingerprint=fingerprint, code=found.code.value)
        if sensors != self.memory.sensors:
            self.memory = FrozenSensors(sensors=sensors)
        return found

    def _hear(self, reading: Reading, ego: Ego) -> None:
        fingerprint = _fingerprint(reading)
        last = self._last.get(reading.sensor)
        if last is None:
            change = _LastChange(fingerprint, reading.stamp_ns, ego)
        elif fingerprint is None or fingerprint != last.fingerprint:
            driven_m = _driven_m(last.ego, ego)
            noisy = last.noisy or (driven_m is not None and driven_m < STANDING_M)
            change = _LastChange(fingerprint, reading.stamp_ns, ego, fingerprint != last.fingerprint, noisy)
        else:
            if len(self._repeats[reading.sensor]) < 2 and reading.stamp_ns > last.stamp_ns:
                self._repeats[reading.sensor].add(reading.stamp_ns)
            return
        self._last[reading.sensor] = change
        self._repeats[reading.sensor] = set()

    def _judge(self, reading: Reading, ego: Ego) -> Diagnostic | None:
        last = self._last[reading.sensor]
        same_ns = reading.stamp_ns - last.stamp_ns
        min_repeats = 1 if reading.kind == "lidar" else 2
        if same_ns <= PATIENCE_NS[reading.kind] or len(self._repeats[reading.sensor]) < min_repeats:
            return None
        seen = f"It has sent the same data for {same_ns / 1e9:.1f} s"
        driven_m = _driven_m(last.ego, ego)
        others_change = any(
            other.changes and other.stamp_ns > last.stamp_ns + same_ns / 2 for other in self._last.values()
        )
        if driven_m is not None and driven_m > STANDING_M:
            seen += f" while the vehicle drove {driven_m:.1f} m"
        elif others_change:
            seen += " while other sensors' changed"
        elif driven_m is not None and not last.noisy:
            text = f"{seen} while the vehicle stood. Unless it is simulated without noise, restart its driver."
            return Diagnostic(reading.sensor, Code.REPEATING, text)
        elif not last.changes:
            text = (
                f"{seen}, and no odometry shows that the vehicle stands, so the planner topics have stopped. "
                "Restart its driver. If it is simulated, give it noise or publish odometry."
            )
            return Diagnostic(reading.sensor, Code.MAYBE_FROZEN, text)
        return Diagnostic(reading.sensor, Code.FROZEN, f"{seen}, so it is not used. Restart its driver.")


def _driven_m(then: Ego, now: Ego) -> float | None:
    """None where only the LiDAR could tell, since a frozen one says that the vehicle stands."""
    if now.source in ("", "lidar"):
        return None
    if then.since_ns != now.since_ns:
        return None if now.twist is None else float(np.linalg.norm(now.twist[:3])) * USUAL_PERIOD_S
    step = then.odom_from_base.inverse() @ now.odom_from_base
    turn_m = np.linalg.norm(step.rotation - np.eye(3))  # about the way of a point that lies one metre out
    return float(np.linalg.norm(step.translation_m) + turn_m)


def _fingerprint(reading: Reading) -> int | None:
    """None for no data: a radar may well see nothing for long."""
    values = reading.data.ravel()
    return zlib.crc32(values[:: len(values) // SAMPLED_VALUES | 1].tobytes()) if len(values) else None
