"""Whether the sensors still see what they used to. A blind sector must never pass for a clear road."""

from __future__ import annotations

from typing import Annotated, Literal, TypeVar

import numpy as np
from numba import njit
from pydantic import BeforeValidator, Field

from fusion_perception.files import Strict
from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.fields_of_view import FieldsOfView
from fusion_perception.health.lidar_place import cover_range_m, heights_m
from fusion_perception.health.required import GRACE_NS

SECTOR_DEG = 2
SECTORS = 360 // SECTOR_DEG
WINDOW = 4  # sectors in a row must be lost, since the edges of a view move a little
SAME_POSE = 0.2  # metres or radians. Another mounting covers other directions.
# A LiDAR that never sees past this in a direction sees only its own vehicle there.
FAR_M = 4.5
FAR_SHARE = 0.1
SAMPLED_POINTS = 8_000
# A sector counts as covered once it holds a fair share of the fullest one's points, twice running. Only those below
# the LiDAR count for that, since the others come and go with the buildings.
COVERED_SHARE = 0.1
MIN_POINTS = 4
LOW_M = 0.5  # over the ground, for a merged cloud whose origin lies on it
LOST_SHARE = 0.02
VIEW_SECTORS = 36  # of a rig with no LiDAR

Value = TypeVar("Value")


def _in_fine_sectors(values: object) -> object:
    """Format 1 had 36 sectors."""
    return np.repeat(values, SECTORS // 36).tolist() if isinstance(values, list) and len(values) == 36 else values


BySector = Annotated[list[Value], Field(min_length=SECTORS, max_length=SECTORS), BeforeValidator(_in_fine_sectors)]
Place = Annotated[list[float], Field(min_length=6, max_length=6)]  # x, y and z, each of the origin and the x axis


class KnownCoverage(Strict):
    """What has been learnt of a rig, in a form that a node can keep across its restarts."""

    format_version: Literal[1, 2] = 2
    frame_id: str = ""
    lidars: dict[str, Place] = {}
    usual: BySector[float] = [0.0] * SECTORS
    reaches: dict[str, BySector[bool]] = {}


class CoverageCheck:
    def __init__(self) -> None:
        self.memory = KnownCoverage()
        self._usual = np.zeros(SECTORS)  # points in each sector; 0 if it never was covered
        self._reaches: dict[str, Array] = {}  # by LiDAR, the sectors in which it has seen past the vehicle
        self._had_lidar = False
        self._views = FieldsOfView(VIEW_SECTORS, GRACE_NS)
        self._before: tuple[int, Array] | None = None
        self._frame_id: str | None = None
        self._lidars: dict[str, list[float]] = {}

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

    def _follow_rig(self, frame: CalibratedFrame) -> None:
        """The sectors lie in the frame's axes, which are a LiDAR's own until TF has come."""
        lidars = {
            pose.sensor: pose.base_from_sensor.matrix[:3, (3, 0)].ravel().tolist()
            for pose in frame.sensor_poses
            if pose.kind == "lidar"
        }
        if lidars and frame.frame_id != self._frame_id:
            self._frame_id = frame.frame_id
            self._before = None
            known = self.memory
            same_axes = known.frame_id == frame.frame_id
            shared = sorted(lidars.keys() & known.lidars.keys())
            if not shared or (same_axes and not _is_same_rig(known, lidars)):
                known = self.memory = KnownCoverage()
            turn = _heading(lidars[shared[0]]) - _heading(known.lidars[shared[0]]) if known.lidars else 0
            shift = 0 if same_axes else round(turn / SECTOR_DEG)
            self._lidars = dict(known.lidars) if same_axes else {}
            self._usual = np.roll(known.usual, shift)
            self._reaches = {name: np.roll(sectors, shift) for name, sectors in known.reaches.items()}
        self._lidars = lidars | self._lidars

    def _lost_sectors(self, frame: CalibratedFrame) -> Array:
        origins = np.array([placed.base_from_sensor.translation_m for placed in frame.sensor_poses]).reshape(-1, 3)
        above_m = heights_m(frame, origins)
        low_z_m = origins[:, 2] + np.maximum(LOW_M - above_m, 0)
        by_sensor = _count(frame.points, origins, cover_range_m(above_m).astype(float), low_z_m)
        counts = np.zeros(SECTORS)
        low_counts = np.zeros(SECTORS)
        for placed, (every, far, low) in zip(frame.sensor_poses, by_sensor, strict=True):
            self._reaches[placed.sensor] = self._reaches.get(placed.sensor, False) | (far > FAR_SHARE * every)
            counts += every * self._reaches[placed.sensor]
            low_counts += low * self._reaches[placed.sensor]
        was_covered = _in_windows(self._usual > 0) == WINDOW
        lost = was_covered & (_in_windows(counts) < LOST_SHARE * _in_windows(self._usual))
        self._learn(frame, low_counts)
        silent = {each.source for each in frame.diagnostics if each.code is Code.SILENT} - self._reaches.keys()
        if any(kind == "lidar" and name in silent for name, kind in frame.rig_sensors):
            lost |= _in_windows(counts) == 0  # it was lost before this stage started, so any gap may be its share
        return np.asarray(np.roll(_in_windows(lost), WINDOW - 1) > 0)

    def _learn(self, frame: CalibratedFrame, counts: Array) -> None:
        full = counts * (counts >= max(COVERED_SHARE * counts.max(), MIN_POINTS))
        before = self._before
        self._before = frame.stamp_ns, full
        if before is None or not 0 < frame.stamp_ns - before[0] <= LONGEST_PERIOD_NS:
            return
        steady = np.minimum(full, before[1])
        gained = ((steady > 0) & (self._usual == 0)).any()
        self._usual = np.where(steady > 0, steady, self._usual)
        if gained:
            reaches = {name: sectors.tolist() for name, sectors in self._reaches.items()}
            self.memory = KnownCoverage(
                frame_id=frame.frame_id, lidars=self._lidars, usual=self._usual.tolist(), reaches=reaches
            )


def _in_windows(values: Array) -> Array:
    """The sum of each sector and those that follow it in its window."""
    return np.convolve(np.append(values, values[: WINDOW - 1]), np.ones(WINDOW), "valid")


def _heading(place: list[float]) -> float:
    return float(np.degrees(np.arctan2(place[3], place[1])))


def _is_same_rig(known: KnownCoverage, lidars: dict[str, list[float]]) -> bool:
    """A LiDAR that is missing now may be the very fault, so only those that are there must match."""
    return all(
        name in known.lidars and np.allclose(known.lidars[name], pose, atol=SAME_POSE) for name, pose in lidars.items()
    )


@njit(cache=True, nogil=True)
def _count(points: Array, origins: Array, cover_m: Array, low_z_m: Array) -> Array:
    """Each sensor's points by direction: all, the far and the low. The odd stride is out of step with its rows."""
    counts = np.zeros((len(origins), 3, SECTORS))
    stride = len(points) // SAMPLED_POINTS | 1
    for i in range(0, len(points), stride):
        sensor = int(points[i, 4])
        x = points[i, 0] - origins[sensor, 0]
        y = points[i, 1] - origins[sensor, 1]
        if x * x + y * y > cover_m[sensor] ** 2:
            sector = int((np.degrees(np.arctan2(y, x)) + 180) / SECTOR_DEG) % SECTORS
            counts[sensor, 0, sector] += stride
            counts[sensor, 1, sector] += stride * (x * x + y * y > FAR_M**2)
            counts[sensor, 2, sector] += stride * (points[i, 2] < low_z_m[sensor])
    return counts


def _directions(lost: Array) -> str:
    if lost.all():
        return "any direction"
    starts = np.flatnonzero(lost & ~np.roll(lost, 1))
    ends = np.flatnonzero(lost & ~np.roll(lost, -1)) + 1
    ends = np.roll(ends, -1) if ends[0] <= starts[0] else ends
    step_deg = 360 // len(lost)
    spans = (f"{a * step_deg - 180} to {b * step_deg - 180}" for a, b in zip(starts, ends, strict=True))
    return f"from {' and from '.join(spans)} degrees"
