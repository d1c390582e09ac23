"""A LiDAR that sends the same sweep again while the vehicle drives would show a road that has since been left."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fusion_perception.frames import Diagnostic, Ego, Reading
from fusion_perception.geometry.arrays import Array

DRIVEN_M = 3.0
SAMPLED_POINTS = 200


class StuckSweeps:
    def __init__(self) -> None:
        self._first: dict[str, tuple[Array, int, Ego]] = {}  # a sample of the sweep, its stamp, and where it first came

    def check(self, readings: Iterable[Reading], ego: Ego) -> list[Diagnostic]:
        diagnostics = []
        for lidar in (reading for reading in readings if reading.kind == "lidar"):
            sample = lidar.data[:: len(lidar.data) // SAMPLED_POINTS | 1].copy()
            first = self._first.get(lidar.sensor)
            if first is None or first[2].since_ns != ego.since_ns or not np.array_equal(sample, first[0]):
                self._first[lidar.sensor] = sample, lidar.stamp_ns, ego
                continue
            driven_m = np.linalg.norm(ego.odom_from_base.translation_m - first[2].odom_from_base.translation_m)
            if driven_m > DRIVEN_M:
                text = (
                    f"It has sent the same sweep for {(lidar.stamp_ns - first[1]) / 1e9:.1f} s while the vehicle drove "
                    f"{driven_m:.0f} m, so it is not used and the planner topics have stopped. Restart its driver."
                )
                diagnostics.append(Diagnostic(lidar.sensor, "frozen", text, error=True))
        return diagnostics
