"""A driver with a backlog may stamp each sweep as it sends it. Every obstacle is then nearer than it seems.

Such a LiDAR sees the vehicle brake and turn later than the odometry does. At a steady speed nothing tells.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from fusion_perception.frames import LONGEST_PERIOD_NS, Ego, PlacedFrame, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.lidar_odometry import LidarOdometry, PlacedSweep

AGES_S = np.arange(0, 1.51, 0.05)  # that are tried
WARNING_AGE_S = 0.15
STOPPING_AGE_S = 0.3
# A probe registers two sweeps this far apart. It costs tens of milliseconds, so probes rest once all is well.
BASELINE_S = 0.4
RESTING_S = 30.0
PAUSE_S = 2.0  # after probes that told nothing
SAMPLED_POINTS = 16_000
MAX_PROBES = 8
MIN_PROBES = 3
MIN_STOPPING_PROBES = 5
HISTORY_S = AGES_S[-1] + BASELINE_S + LONGEST_PERIOD_NS / 1e9
SIGMAS = np.array([0.025, np.radians(0.09)])  # of a probe's distance and turn
ROUGHNESS_SHARE = 0.6  # white noise in the speeds gives 0.4, and the rest is a margin
SCALE_SIGMA = 0.03  # of the odometry's distances and turns
MAX_PROBE_CHI2 = 25.0  # so that one failed registration decides nothing
# A probe is made only where it can tell this well between a fresh sweep and one of this age.
TELLING_CHI2 = 6.0
TELLING_AGE_S = 0.5
SURE_CHI2 = 30.0
MAX_LEFT_SHARE = 0.25  # of a fresh sweep's misfit, which a true age leaves


class SweepAgeCheck:
    """Of the first LiDAR. A gap in its sweeps, as when its driver restarts, clears all that was found."""

    def __init__(self) -> None:
        self._start(None, 0)

    def _start(self, stream: object, stamp_ns: int) -> None:
        self._stream = stream
        self._origin_ns = stamp_ns
        self._last_ns = stamp_ns
        self._odometry: deque[tuple[float, float, float]] = deque()  # seconds, distance driven and heading
        self._pose: Transform | None = None
        self._first: tuple[float, PlacedSweep] | None = None  # of the next probe
        self._due_s = 0.0
        self._probes: deque[tuple[Array, Array]] = deque(maxlen=MAX_PROBES)  # as seen, and as expected by age
        self._found: list[Diagnostic] = []

    def check(self, placed: PlacedFrame) -> list[Diagnostic]:
        ego = placed.ego
        if ego is None or ego.source in ("", "lidar") or not placed.of_kind("lidar"):
            return []
        lidar, mount = placed.of_kind("lidar")[0]
        stream = lidar.sensor, ego.since_ns
        if stream != self._stream or not 0 < placed.stamp_ns - self._last_ns <= LONGEST_PERIOD_NS:
            self._start(stream, placed.stamp_ns)
        self._last_ns = placed.stamp_ns
        now_s = (placed.stamp_ns - self._origin_ns) / 1e9
        self._follow(now_s, ego)
        sweep_s = (lidar.stamp_ns - self._origin_ns) / 1e9
        if self._first and sweep_s - self._first[0] >= BASELINE_S:
            self._probe(*self._first, sweep_s, lidar, mount, ego.source)
            self._first = None
        if self._first is None and sweep_s >= self._due_s:
            self._first = sweep_s, (_sampled(lidar), mount)
        return self._found

    def _follow(self, now_s: float, ego: Ego) -> None:
        _, distance_m, heading = self._odometry[-1] if self._odometry else (0.0, 0.0, 0.0)
        step = _travel((self._pose.inverse() @ ego.odom_from_base).matrix) if self._pose else (0.0, 0.0)
        self._pose = ego.odom_from_base
        self._odometry.append((now_s, distance_m + step[0], heading + step[1]))
        while now_s - self._odometry[0][0] > HISTORY_S:
            self._odometry.popleft()

    def _probe(
        self, then_s: float, first: PlacedSweep, now_s: float, lidar: Reading, mount: Transform, source: str
    ) -> None:
        times_s, *series = np.array(self._odometry).T
        starts_s = then_s - AGES_S
        ends_s = now_s - AGES_S
        expected = np.column_stack([np.interp(ends_s, times_s, s) - np.interp(starts_s, times_s, s) for s in series])
        expected[starts_s < times_s[0]] = np.nan  # before the odometry began
        sigmas = np.hypot(SIGMAS, [_roughness(times_s, each) for each in series])
        apart = (expected[np.searchsorted(AGES_S, TELLING_AGE_S)] - expected[0]) / sigmas
        if not apart @ apart > TELLING_CHI2:
            return
        distance_m, turn = expected[0]
        guess = Transform.from_twist(mount.dst, np.array([distance_m, 0, 0, 0, 0, turn]), 1.0).matrix
        step = LidarOdometry().step(first, (_sampled(lidar), mount), now_s - then_s, guess)
        if step is None:
            self._due_s = now_s + PAUSE_S
            return
        self._probes.append((_travel(step) / sigmas, expected / sigmas))
        if len(self._probes) >= MIN_PROBES:
            self._judge(now_s, lidar.sensor, source)

    def _judge(self, now_s: float, sensor: str, source: str) -> None:
        chi2 = _misfit(np.array([seen for seen, _ in self._probes]), np.array([each for _, each in self._probes]))
        best = int(np.argmin(chi2))
        refuted = chi2 - chi2[best] > SURE_CHI2
        if AGES_S[best] >= WARNING_AGE_S and refuted[0] and chi2[best] < MAX_LEFT_SHARE * chi2[0]:
            stops = AGES_S[best] >= STOPPING_AGE_S and len(self._probes) >= MIN_STOPPING_PROBES
            self._found = [_diagnostic(sensor, source, AGES_S[best], stops)]
        elif refuted[AGES_S >= TELLING_AGE_S].all() and AGES_S[best] < WARNING_AGE_S:
            self._found = []
            self._probes.clear()
            self._due_s = now_s + RESTING_S
        elif len(self._probes) == MAX_PROBES:
            self._due_s = now_s + PAUSE_S


def _sampled(lidar: Reading) -> Array:
    return lidar.data[:: len(lidar.data) // SAMPLED_POINTS | 1].copy()


def _travel(step: Array) -> tuple[float, float]:
    """The distance, which is negative in reverse, and the turn."""
    return float(np.copysign(np.hypot(*step[:2, 3]), step[0, 3])), float(np.arctan2(step[1, 0], step[0, 0]))


def _roughness(times_s: Array, series: Array) -> float:
    """What the odometry's own noise adds to a probe's sigma. Noise would else fit some age by chance."""
    periods_s = np.diff(times_s)
    jerks = np.diff(np.diff(series) / periods_s, 2)
    return float(ROUGHNESS_SHARE * jerks.std() * np.sqrt(periods_s.mean() * BASELINE_S)) if len(jerks) else np.inf


def _misfit(seen: Array, expected: Array) -> Array:
    """Chi squared by age, from (probes, 2) and (probes, ages, 2) in sigmas. The odometry may be off in scale."""
    errors = seen[:, None] - expected
    scale = np.nansum(errors * expected, axis=0) / (np.nansum(expected**2, axis=0) + SCALE_SIGMA**-2)
    by_probe = np.minimum(((errors - scale * expected) ** 2).sum(axis=2), MAX_PROBE_CHI2)
    # An age that a probe could not try is taken to fit it as a fresh sweep does.
    by_probe = np.where(np.isnan(by_probe), by_probe[:, :1], by_probe)
    return np.asarray(by_probe.sum(axis=0) + ((scale / SCALE_SIGMA) ** 2).sum(axis=1))


def _diagnostic(sensor: str, source: str, age_s: float, stops: bool) -> Diagnostic:
    text = (
        f"It sees the vehicle's motion about {age_s:.2f} s later than {source} does, so its sweeps are that much older "
        f"than their stamps{', and the planner topics have stopped' if stops else ''}. Restart its driver, and make it "
        "stamp sweeps when they are measured. "
        f"If the delay is steady, set time_offset_ms: {-1000 * age_s:.0f} in a rig file."
    )
    return Diagnostic(sensor, Code.STALE_SWEEPS if stops else Code.OLD_SWEEPS, text)
