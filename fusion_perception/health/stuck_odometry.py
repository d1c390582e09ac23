"""Odometry that stands while the vehicle drives would make every parked car move. The LiDAR's own odometry tells."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.frames import LONGEST_PERIOD_NS, PlacedFrame, PoseFix
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.lidar_odometry import LidarOdometry, PlacedSweep

STILL = 1e-4  # in any element of a pose's matrix
DRIVING_MPS = 1.0
SURE_AFTER = 2  # probes in a row
PROBE_EVERY_NS = 1_000_000_000  # a probe costs tens of milliseconds


class StuckOdometryCheck:
    def __init__(self) -> None:
        self._before: tuple[int, PlacedSweep] | None = None
        self._probed_ns: int | None = None
        self._driving = 0  # probes in a row that said so
        self._speed_mps = 0.0

    def screen(self, placed: PlacedFrame) -> PlacedFrame:
        """The frame without the sources of ego motion that are stuck."""
        still = [fix for fix in placed.fixes if _is_still(fix)]
        sweep = next(((reading.data, pose) for reading, pose in placed.of_kind("lidar")), None)
        if not still or still[0] is not placed.fixes[0] or sweep is None:
            self._before = None
            self._driving = 0
            return placed
        self._probe(placed.stamp_ns, sweep)
        if self._driving < SURE_AFTER:
            return placed
        text = (
            f"By {still[0].source} the vehicle stands, while the LiDAR sees it drive at {self._speed_mps:.1f} m/s, so "
            "that source is not used. Restart its publisher."
        )
        diagnostics = (*placed.diagnostics, Diagnostic("ego motion", Code.STALE_ODOMETRY, text))
        fixes = tuple(fix for fix in placed.fixes if fix not in still)
        return replace(placed, fixes=fixes, world_from_base=None, diagnostics=diagnostics)

    def _probe(self, stamp_ns: int, sweep: PlacedSweep) -> None:
        before = self._before
        self._before = stamp_ns, sweep
        unsure = 0 < self._driving < SURE_AFTER
        due = unsure or self._probed_ns is None or abs(stamp_ns - self._probed_ns) >= PROBE_EVERY_NS
        if due and before and 0 < stamp_ns - before[0] <= LONGEST_PERIOD_NS:
            self._probed_ns = stamp_ns
            seconds = (stamp_ns - before[0]) / 1e9
            # With no guess, since a fit that starts at standstill may well stay there.
            if (step := LidarOdometry().step(before[1], sweep, seconds, None)) is not None:
                self._speed_mps = float(np.hypot(*step[:2, 3])) / seconds
                self._driving = self._driving + 1 if self._speed_mps > DRIVING_MPS else 0
            elif unsure:
                self._driving = 0


def _is_still(fix: PoseFix) -> bool:
    matrices = np.array([pose.matrix for pose in fix.poses.values()])
    return len(matrices) > 1 and bool(np.ptp(matrices, axis=0).max() < STILL)
