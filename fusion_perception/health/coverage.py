"""Whether the sensors still see what they used to. A blind sector must never pass for a clear road."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from numba import njit
from pydantic import Field

from fusion_perception.files import Strict
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.fields_of_view import FieldsOfView
from fusion_perception.health.required import GRACE_NS

SECTOR_DEG = 10
SECTORS = 360 // SECTOR_DEG
SAME_POSE = 0.2  # metres or radians. Another mounting covers other directions.
NEAREST_M = 1.0  # nearer returns come from dirt or a cover
# A LiDAR that never sees past this in a direction sees only its own vehicle there.
FAR_M = 4.5
FAR_SHARE = 0.1
SAMPLED_POINTS = 4_000
# A sector counts as covered once it holds a fair share of the fullest one's points, twice running.
COVERED_SHARE = 0.1
MIN_POINTS = 20
LOST_SHARE = 0.02


class KnownCoverage(Strict):
    """What has been learnt of a rig, in a form that a node can keep across its restarts."""

    format_version: Literal[1] = 1
    frame_id: str
    lidars: dict[str, list[float]]  # each one's place and forward axis
    usual: Annotated[list[float], Field(min_length=SECTORS, max_length=SECTORS)]
    reaches: dict[str, Annotated[list[bool], Field(min_length=SECTORS, max_length=SECTORS)]]


class CoverageCheck:
    def __init__(self) -> None:
        self._usual = np.zeros(SECTORS)  # points in each sector; 0 if it never was covered
        self._reaches: dict[str, Array] = {}  # by LiDAR, the sectors in which it has seen past the vehicle
        self._had_lidar = False
        self._views = FieldsOfView(len(self._usual), GRACE_NS)
        self._before: tuple[int, Array] | None = None
        self._frame_id: str | None = None
        self._lidars: dict[str, list[float]] = {}
        self.remembered: KnownCoverage | None = None  # from before a restart. It is taken up if the rig is the same.

    @property
    def covered(self) -> Array:
        """By sector, whether it ever was."""
        return self._usual > 0

    def known(self) -> KnownCoverage | None:
        if self._frame_id is None or not self.covered.any():
            return None
        reaches = {name: sectors.tolist() for name, sectors in self._reaches.items()}
        return KnownCoverage(frame_id=self._frame_id, lidars=self._lidars, usual=self._usual.tolist(), reaches=reaches)

    def _follow_rig(self, frame: CalibratedFrame) -> None:
        lidars = {
            pose.sensor: pose.base_from_sensor.matrix[:3, (3, 0)].ravel().tolist()
            for pose in frame.sensor_poses
            if pose.kind == "lidar"
        }
        if lidars and frame.frame_id != self._frame_id:  # the sectors lie in that frame's axes
            self._frame_id = frame.frame_id
            self._lidars = {}
            self._usual = np.zeros(SECTORS)
            self._reaches = {}
            if (known := self.remembered) and known.frame_id == frame.frame_id and _is_same_rig(known, lidars):
                self._lidars = dict(known.lidars)
                self._usual = np.array(known.usual)
                self._reaches = {name: np.array(sectors) for name, sectors in known.reaches.items()}
        self._lidars = lidars | self._lidars

    def check(self, frame: CalibratedFrame) -> list[Diagnostic]:
        """Why a planner must not be given this frame."""
        self._follow_rig(frame)
        self._had_lidar |= any(placed.kind == "lidar" for placed in frame.sensor_poses)
        lost = self._lost_sectors(frame) if self._had_lidar else self._views.lost(frame)
        if not lost.any():
            return []
        kind = "LiDAR" if self._had_lidar else "sensor"
        text = (
            f"No {kind} sees {_directions(lost)} any more (left of x in {frame.frame_id!r}), so the planner topics "
            f"have stopped. Check that every {kind} is running and clean. "
            "If the rig has changed, delete coverage.json under ROS_HOME/fusion_perception, and restart the nodes."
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


def _is_same_rig(known: KnownCoverage, lidars: dict[str, list[float]]) -> bool:
    """A LiDAR that is missing now may be the very fault, so only those that are there must match."""
    return all(
        len(known.lidars.get(name, ())) == len(pose) and np.allclose(known.lidars[name], pose, atol=SAME_POSE)
        for name, pose in lidars.items()
    )


@njit(cache=True, nogil=True)
def _count(points: Array, origins: Array) -> Array:
    """Each sensor's points by direction: all, and the far ones. The odd stride is out of step with a LiDAR's rows."""
    counts = np.zeros((len(origins), 2, SECTORS))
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
