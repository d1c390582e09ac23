"""Whether the sensors still see what they used to. A blind sector must never pass for a clear road."""

from __future__ import annotations

import numpy as np
from numba import njit

from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.fields_of_view import FieldsOfView
from fusion_perception.health.required import GRACE_NS

SECTOR_DEG = 10
NEAREST_M = 1.0  # nearer returns come from dirt or a cover
# a LiDAR that never sees past this in a direction sees only its own vehicle there
FAR_M = 4.5
FAR_SHARE = 0.1
SAMPLED_POINTS = 4_000
# A sector counts as covered once it holds a fair share of the fullest one's points, twice running.
COVERED_SHARE = 0.1
MIN_POINTS = 20
LOST_SHARE = 0.02


class CoverageCheck:
    def __init__(self) -> None:
        self._usual = np.zeros(360 // SECTOR_DEG)  # points in each sector; 0 if it never was covered
        self._reaches: dict[str, Array] = {}  # by LiDAR, the sectors in which it has seen past the vehicle
        self._had_lidar = False
        self._views = FieldsOfView(len(self._usual), GRACE_NS)
        self._before: tuple[int, Array] | None = None

    def check(self, frame: CalibratedFrame) -> list[Diagnostic]:
        """Why a planner must not be given this frame."""
        self._had_lidar |= any(placed.kind == "lidar" for placed in frame.sensor_poses)
        lost = self._lost_sectors(frame) if self._had_lidar else self._views.lost(frame)
        if not lost.any():
            return []
        kind = "LiDAR" if self._had_lidar else "sensor"
        text = (
            f"No {kind} sees {_directions(lost)} any more (left of x in {frame.frame_id!r}), so the planner topics "
            f"have stopped. Check that every {kind} is running and clean. If the rig has changed, restart the nodes."
        )
        return [Diagnostic("coverage", Code.COVERAGE_LOST, text)]

    def _lost_sectors(self, frame: CalibratedFrame) -> Array:
        origins = np.array([placed.base_from_sensor.translation_m for placed in frame.sensor_poses]).reshape(-1, 3)
        counts = np.zeros_like(self._usual)
        for placed, (every, far) in zip(frame.sensor_poses, _count(frame.points, origins), strict=True):
            self._reaches[placed.sensor] = self._reaches.get(placed.sensor, False) | (far > FAR_SHARE * every)
            counts += every * self._reaches[placed.sensor]
        lost = counts < LOST_SHARE * self._usual
        full = counts * (counts >= max(COVERED_SHARE * counts.max(), MIN_POINTS))
        if self._before and 0 < frame.stamp_ns - self._before[0] <= LONGEST_PERIOD_NS:
            steady = np.minimum(full, self._before[1])
            self._usual = np.where(steady > 0, steady, self._usual)
        self._before = frame.stamp_ns, full
        silent = {each.source for each in frame.diagnostics if each.code is Code.SILENT} - self._reaches.keys()
        if any(kind == "lidar" and name in silent for name, kind in frame.rig_sensors):
            lost |= counts == 0  # it was lost before this stage started, so any gap may be its share
        return np.asarray(lost)


@njit(cache=True, nogil=True)
def _count(points: Array, origins: Array) -> Array:
    """Each sensor's points by direction: all, and the far ones. The odd stride is out of step with a LiDAR's rows."""
    counts = np.zeros((len(origins), 2, 360 // SECTOR_DEG))
    stride = len(points) // SAMPLED_POINTS | 1
    for i in range(0, len(points), stride):
        x = points[i, 0] - origins[int(points[i, 4]), 0]
        y = points[i, 1] - origins[int(points[i, 4]), 1]
        if x * x + y * y > NEAREST_M**2:
            sector = int((np.degrees(np.arctan2(y, x)) + 180) / SECTOR_DEG) % counts.shape[2]
            counts[int(points[i, 4]), 0, sector] += stride
            counts[int(points[i, 4]), 1, sector] += stride * (x * x + y * y > FAR_M**2)
    return counts


def _directions(lost: Array) -> str:
    if lost.all():
        return "any direction"
    starts = np.flatnonzero(lost & ~np.roll(lost, 1))
    ends = np.flatnonzero(lost & ~np.roll(lost, -1)) + 1
    ends = np.roll(ends, -1) if ends[0] <= starts[0] else ends
    spans = (f"{a * SECTOR_DEG - 180} to {b * SECTOR_DEG - 180}" for a, b in zip(starts, ends, strict=True))
    return f"from {' and from '.join(spans)} degrees"
