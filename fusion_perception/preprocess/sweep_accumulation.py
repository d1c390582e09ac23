"""Earlier sweeps, moved into the present to fill the gaps between a sparse LiDAR's beams."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame, Ego
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

AUTO_SWEEPS = 3
SPARSE_POINTS_PER_DEG = 120  # 64 beams give about 330, and 16 about 80
MAX_AGE_NS = 650_000_000
MIN_SHARE = 0.05  # of an earlier sweep's points. Filling a sweep with fewer would pass the past off as the present.
REACH_M = 128.0
CELL_M = 0.25
GROUND_CELL_M = 2.0
UPRIGHT_M = 0.35
CELLS = int(2 * REACH_M / CELL_M)
GROUND_CELLS = int(2 * REACH_M / GROUND_CELL_M)


class SweepAccumulator:
    def __init__(self, count: int | Literal["auto"]) -> None:
        self._auto = count == "auto"
        self._epoch = 0
        self._kept: deque[tuple[int, Ego, Array]] = deque(maxlen=AUTO_SWEEPS if count == "auto" else count)

    def accumulate(self, frame: CalibratedFrame) -> CalibratedFrame:
        assert frame.ego is not None
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._kept.clear()
        return replace(frame, earlier=self.fill(frame.stamp_ns, frame.ego, frame.points))

    def fill(self, stamp_ns: int, ego: Ego, points: Array) -> Array | None:
        """The points to add to these, as (N, 3). None where the vehicle's motion since is unknown."""
        if not len(points) or (self._auto and not is_sparse(points)):
            return None
        base_from_odom = ego.odom_from_base.inverse()
        parts = [
            (base_from_odom @ then.odom_from_base).apply(sweep[:, :3])
            for at_ns, then, sweep in self._kept
            if then.since_ns == ego.since_ns
            and 0 < stamp_ns - at_ns <= MAX_AGE_NS
            and len(points) >= MIN_SHARE * len(sweep)
        ]
        self._kept.append((stamp_ns, ego, points))
        if not parts:
            return None
        earlier = np.concatenate(parts)
        lowest = cv2.erode(np.minimum(_lowest(points), _lowest(earlier)), np.ones((3, 3), np.uint8))
        return earlier.compress(_still_there(points, earlier, lowest), axis=0)


def is_sparse(points: Array) -> bool:
    """By the points in a degree of the directions that the LiDARs cover."""
    stride = len(points) // 2000 + 1
    counts = np.bincount(((np.degrees(np.arctan2(points[::stride, 1], points[::stride, 0])) + 180) / 10).astype(int))
    return bool(np.median(counts[counts > counts.max() / 10]) * stride / 10 < SPARSE_POINTS_PER_DEG)


@njit(cache=True, nogil=True)
def _lowest(points: Array) -> Array:
    lowest = np.full((GROUND_CELLS, GROUND_CELLS), np.inf, np.float32)
    for i in range(len(points)):
        if abs(points[i, 0]) < REACH_M and abs(points[i, 1]) < REACH_M:
            u = int((points[i, 0] + REACH_M) / GROUND_CELL_M)
            v = int((points[i, 1] + REACH_M) / GROUND_CELL_M)
            lowest[u, v] = min(lowest[u, v], points[i, 2])
    return lowest


@njit(cache=True, nogil=True)
def _still_there(points: Array, earlier: Array, lowest: Array) -> Array:
    """The ground, and what stands where something stands now. The rest would be the trail of what moves."""
    stands = np.zeros((CELLS, CELLS), np.bool_)
    keep = np.zeros(len(earlier), np.bool_)
    for i in range(len(points)):
        x, y = points[i, 0] + REACH_M, points[i, 1] + REACH_M
        if 0 < x < 2 * REACH_M and 0 < y < 2 * REACH_M:
            upright = points[i, 2] > lowest[int(x / GROUND_CELL_M), int(y / GROUND_CELL_M)] + UPRIGHT_M
            stands[int(x / CELL_M), int(y / CELL_M)] |= upright
    for i in range(len(earlier)):
        x, y = earlier[i, 0] + REACH_M, earlier[i, 1] + REACH_M
        if 0 < x < 2 * REACH_M and 0 < y < 2 * REACH_M:
            upright = earlier[i, 2] > lowest[int(x / GROUND_CELL_M), int(y / GROUND_CELL_M)] + UPRIGHT_M
            keep[i] = not upright or stands[int(x / CELL_M), int(y / CELL_M)]
    return keep


def warm_up() -> None:
    """Compile the loops, so that no real frame waits for that."""
    sweeps = SweepAccumulator(1)
    ego = Ego(Transform.identity("base"), 0, "")
    for stamp_ns in (0, 1):
        sweeps.fill(stamp_ns, ego, np.ones((1, 5), np.float32))
