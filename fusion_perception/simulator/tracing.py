"""The ray caster's inner loops."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

SECTORS = 720


@njit(cache=True)
def _sector(azimuth: float) -> int:
    return math.floor(azimuth / (2 * math.pi) * SECTORS)


@njit(cache=True)
def _outlines(corners: Array) -> tuple[Array, Array]:
    """Of boxes seen from the origin: the least distance, the least and most rise of a ray; and the sectors."""
    reach = np.empty((len(corners), 3))
    sectors = np.empty((len(corners), 2), np.int64)
    for j, box in enumerate(corners):
        x = box[:, 0].mean()
        y = box[:, 1].mean()
        turns = np.arctan2(box[:, 1] * x - box[:, 0] * y, box[:, 0] * x + box[:, 1] * y)
        middle = math.atan2(y, x)
        near = max((box[:, 0] * x + box[:, 1] * y).min() / (math.hypot(x, y) + 1e-9), 0.0)
        far = np.hypot(box[:, 0], box[:, 1]).max()
        low = box[:, 2].min()
        high = box[:, 2].max()
        reach[j, 0] = near
        reach[j, 1] = math.sin(math.atan2(low, near if low < 0 else far))
        reach[j, 2] = math.sin(math.atan2(high, near if high > 0 else far))
        if turns.max() - turns.min() > 3 or math.hypot(x, y) < 0.01:  # the origin may be over it
            sectors[j] = 0, SECTORS - 1
        else:
            sectors[j] = _sector(middle + turns.min()), _sector(middle + turns.max())
    return reach, sectors


@njit(cache=True, error_model="numpy")
def trace(
    planes: Array,
    ends: Array,
    solids: Array,
    parts: Array,
    local: Array,
    corners: Array,
    rays: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Rays from the origin: the distance, and the thing, solid and plane that each hits, or -1.

    A solid's row is its sphere, the share of rays that it lets through, and its depth. Each thing has its span of
    solids in `parts`, the 3 x 4 matrix into its model's axes in `local`, and the corners of its bounds.
    """
    reach, sectors = _outlines(corners)
    listed = np.empty((SECTORS, len(parts)), np.int32)
    counts = np.zeros(SECTORS, np.int32)
    for j in np.argsort(reach[:, 0]):
        for turn in range(sectors[j, 0], sectors[j, 1] + 1):
            listed[turn % SECTORS, counts[turn % SECTORS]] = j
            counts[turn % SECTORS] += 1
    distance = np.full(len(rays), np.inf)
    hit = np.full((len(rays), 3), -1)
    for i in range(len(rays)):
        u, v, w = rays[i, 0], rays[i, 1], rays[i, 2]
        sector = _sector(math.atan2(v, u)) % SECTORS
        for n in range(counts[sector]):
            j = listed[sector, n]
            if reach[j, 0] > distance[i]:
                break
            if w < reach[j, 1] or w > reach[j, 2]:
                continue
            # The ray's direction and its origin, in the model's axes.
            x = local[j, 0, 0] * u + local[j, 0, 1] * v + local[j, 0, 2] * w
            y = local[j, 1, 0] * u + local[j, 1, 1] * v + local[j, 1, 2] * w
            z = local[j, 2, 0] * u + local[j, 2, 1] * v + local[j, 2, 2] * w
            x0 = local[j, 0, 3]
            y0 = local[j, 1, 3]
            z0 = local[j, 2, 3]
            for s in range(parts[j, 0], parts[j, 1]):
                # Most rays miss the solid's bounding sphere.
                a = solids[s, 0] - x0
                b = solids[s, 1] - y0
                c = solids[s, 2] - z0
                tangent = a * a + b * b + c * c - solids[s, 3] ** 2
                if (a * x + b * y + c * z) ** 2 < tangent * (x * x + y * y + z * z):
                    continue
                enter = 0.0
                leave = distance[i]
                entered = -1
                for k in range(ends[s], ends[s + 1]):
                    rate = planes[k, 0] * x + planes[k, 1] * y + planes[k, 2] * z
                    outside = planes[k, 0] * x0 + planes[k, 1] * y0 + planes[k, 2] * z0 + planes[k, 3]
                    crossing = -outside / (rate if rate else 1e-12)
                    if rate >= 0:
                        leave = min(leave, crossing)
                    elif crossing > enter:
                        enter = crossing
                        entered = k
                    if enter >= leave:
                        break
                if entered < 0 or enter >= leave or (solids[s, 4] and rng.random() < solids[s, 4]):
                    continue
                if solids[s, 5]:
                    enter -= solids[s, 5] * math.log(1 - rng.random())
                if enter < leave:
                    distance[i] = enter
                    hit[i, 0] = j
                    hit[i, 1] = s
                    hit[i, 2] = entered
    return distance, hit
