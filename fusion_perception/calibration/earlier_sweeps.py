"""Earlier sweeps, moved into the present to fill the gaps between a sparse LiDAR's beams."""

from __future__ import annotations

from collections import deque
from typing import Literal

import numpy as np

from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array

AUTO_SWEEPS = 2
SPARSE_POINTS_PER_DEG = 120  # 64 beams give about 330, and 16 about 80
OLDEST_NS = 500_000_000  # what moves leaves a trail, which grows with age


class EarlierSweeps:
    def __init__(self, count: int | Literal["auto"]) -> None:
        self._auto = count == "auto"
        self._kept: deque[tuple[int, Ego, Array]] = deque(maxlen=AUTO_SWEEPS if count == "auto" else count)

    def fill(self, stamp_ns: int, ego: Ego, points: Array) -> Array | None:
        """The points to add to these, as (N, 3). None where the vehicle's motion since is unknown."""
        if not len(points) or (self._auto and not is_sparse(points)):
            return None
        base_from_odom = ego.odom_from_base.inverse()
        parts = [
            (base_from_odom @ then.odom_from_base).apply(sweep[:, :3])
            for at_ns, then, sweep in self._kept
            if then.since_ns == ego.since_ns and 0 < stamp_ns - at_ns <= OLDEST_NS
        ]
        self._kept.append((stamp_ns, ego, points))
        return np.concatenate(parts) if parts else None


def is_sparse(points: Array) -> bool:
    """By the points in a degree of the directions that the LiDARs cover."""
    stride = len(points) // 4000 + 1
    counts = np.histogram(np.arctan2(points[::stride, 1], points[::stride, 0]), 36, (-np.pi, np.pi))[0]
    return bool(np.median(counts[counts > counts.max() / 10]) * stride / 10 < SPARSE_POINTS_PER_DEG)
