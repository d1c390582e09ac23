"""How many of a LiDAR's messages make a sweep, by the directions that its first few cover.

A narrow view repeats with each message, a partial sweep moves on, and a thin one fills the gaps of the one before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.ingest.clouds import decode_sweep, stamp_of

MIN_MESSAGES = 3
MAX_MESSAGES = 1_000
MIN_POINTS = 50  # fewer say nothing of a message's directions
MAX_PART_GAP_NS = 130_000_000  # half a turn at 4 Hz
MAX_TURN_NS = 220_000_000
FAST_GAP_NS = 30_000_000  # no spinning LiDAR turns so fast
MAX_THIN_GAP_NS = 70_000_000
THIN_TURN_NS = 100_000_000  # thin point clouds are gathered for so long
MAX_THIN_POINTS = 40_000
MAX_FAST_THIN_POINTS = 15_000  # so few at a fast rate are thin even where their rays repeat
MAX_THIN_OVERLAP = 0.5
COARSE_DEG = 10.0
FINE_DEG = 2.0
RAY_DEG = 0.5
MAX_PART_SHARE = 0.85  # of the coarse sectors that all messages cover
MAX_PART_OVERLAP = 0.7  # of two parts' points, by coarse sector
FULL_SHARE = 0.98  # of the fine sectors
SPARE_SHARE = 0.04  # many small parts get so many more, or a slit would wander round the sweep

Sector = tuple[str, int]  # with its frame, since two LiDARs may share a topic
Sectors = frozenset[Sector]


@dataclass(frozen=True)
class SweepPattern:
    parts: int = 1
    turn_ns: int = 0
    what: str = ""  # each part is
    middle_ns: int = 0  # from a whole sweep's stamp to the middle of its points' times


WHOLE = SweepPattern()


class Directions:
    """In which one message has returns."""

    def __init__(self, cloud: Any) -> None:
        self.stamp_ns = stamp_of(cloud)
        self._frame_id = cloud.header.frame_id
        try:
            self.points, self.times_s = decode_sweep(cloud)
        except PerceptionError:  # it is named when its frame is decoded
            self.points = np.zeros((0, 4), np.float32)
            self.times_s = None

    @cached_property
    def shares(self) -> dict[Sector, float]:
        """Of its points, in each coarse sector that has any."""
        return self.shares_by(COARSE_DEG)

    def shares_by(self, width_deg: float) -> dict[Sector, float]:
        counts = np.bincount((self._azimuth_deg / width_deg).astype(int))
        return {(self._frame_id, int(sector)): counts[sector] / len(self.points) for sector in np.flatnonzero(counts)}

    @cached_property
    def rays(self) -> Array:
        x, y, z = self.points[:, :3].T
        elevation_deg = np.degrees(np.arctan2(z, np.hypot(x, y))) + 90
        columns = (self._azimuth_deg / RAY_DEG).astype(int)
        return np.unique(columns * round(360 / RAY_DEG) + (elevation_deg / RAY_DEG).astype(int))

    @cached_property
    def _azimuth_deg(self) -> Array:
        return np.asarray(np.degrees(np.arctan2(self.points[:, 1], self.points[:, 0])) + 180)


class PatternLearner:
    def __init__(self) -> None:
        self.suspects_parts = False
        self._seen: list[Directions] = []

    def add(self, cloud: Any) -> SweepPattern | None:
        """None until it is clear."""
        self._seen.append(Directions(cloud))
        if len(self._seen) < MIN_MESSAGES:
            return None
        self.suspects_parts = self._is_stream() and (self._is_partial() or 0 < self._gap_ns < FAST_GAP_NS)
        span_ns = self._seen[-1].stamp_ns - self._seen[0].stamp_ns
        if self.suspects_parts and span_ns < MAX_TURN_NS and len(self._seen) < MAX_MESSAGES:
            return None
        return self.conclude()

    def conclude(self) -> SweepPattern:
        """By what it has seen."""
        if len(self._seen) < MIN_MESSAGES or not self._is_stream():
            return self._whole()
        gap_ns = self._gap_ns
        points = median(len(each.points) for each in self._seen)
        if points < MIN_POINTS or not gap_ns:
            return self._whole()
        if self._is_partial():
            return self._partial()
        if self._is_thin(gap_ns, points):
            parts = max(round(THIN_TURN_NS / gap_ns), 2)
            return SweepPattern(parts, round(parts * gap_ns), f"a thin point cloud of about {points:.0f} points")
        return self._whole()

    @property
    def _gap_ns(self) -> float:
        return (self._seen[-1].stamp_ns - self._seen[0].stamp_ns) / (len(self._seen) - 1)

    def _is_stream(self) -> bool:
        return bool(self._seen[-1].stamp_ns) and 0 <= self._gap_ns <= MAX_PART_GAP_NS

    def _is_partial(self) -> bool:
        """No message covers all directions, and the bulk of the points moves: a view's edges may flicker."""
        shares = [each.shares for each in self._seen]
        if max(map(len, shares)) >= MAX_PART_SHARE * len(set().union(*shares)):
            return False
        first = next(filter(None, shares))
        overlaps = (sum(min(share, first.get(key, 0)) for key, share in each.items()) for each in shares if each)
        return any(overlap < MAX_PART_OVERLAP for overlap in overlaps)

    def _whole(self) -> SweepPattern:
        times_s = self._seen[-1].times_s if self._seen else None
        return WHOLE if times_s is None else SweepPattern(middle_ns=round((times_s.min() + times_s.max()) / 2 * 1e9))

    def _partial(self) -> SweepPattern:
        sectors = [frozenset(each.shares_by(FINE_DEG)) for each in self._seen]
        full = FULL_SHARE * len(frozenset().union(*sectors))
        parts = next(count for count in range(2, len(sectors) + 1) if _usual_cover(sectors, count) >= full)
        parts = min(parts + int(SPARE_SHARE * parts), len(sectors) - 1)
        stamps_ns = [each.stamp_ns for each in self._seen]
        turn_ns = median(later - earlier for earlier, later in zip(stamps_ns, stamps_ns[parts:], strict=False))
        return SweepPattern(parts, round(turn_ns), "part of a sweep") if turn_ns > 0 else self._whole()

    def _is_thin(self, gap_ns: float, points: float) -> bool:
        if gap_ns > MAX_THIN_GAP_NS or points > MAX_THIN_POINTS:
            return False
        if gap_ns < FAST_GAP_NS and points < MAX_FAST_THIN_POINTS:
            return True
        overlaps = [_overlap(one.rays, other.rays) for one, other in pairwise(self._seen)]
        return median(overlaps) < MAX_THIN_OVERLAP


def _usual_cover(sectors: Sequence[Sectors], count: int) -> float:
    """How many sectors so many messages in a row cover."""
    starts = range(len(sectors) - count + 1)
    tried = starts[:: len(starts) // 8 + 1]
    return median(len(frozenset().union(*sectors[start : start + count])) for start in tried)


def _overlap(rays: Array, others: Array) -> float:
    fewer = min(len(rays), len(others))
    return len(np.intersect1d(rays, others, assume_unique=True)) / fewer if fewer else 1.0
