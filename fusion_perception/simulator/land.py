"""The ground, and the road that winds over it along +x. An offset is measured from the road, to the left."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

SIDE = 128  # of the grid of hills, which repeats
HILL_CELL_M = 4.0
BUMP_CELL_M = 0.13
OFFSETS_M = np.arange(-60, 60, 0.05)
MAX_RANGE_M = 250.0
USUAL_SLOPE = 0.1  # sets the stride of the search. Steeper ground is found by going back.


@dataclass(frozen=True, eq=False)
class Land:
    """By default level, straight, and seen by a LiDAR at any range."""

    kerbs_m: tuple[float, float] = (-4.6, 8.1)
    marking_m: float = 1.75
    reflectance: tuple[float, float] = (np.inf, np.inf)  # of the road, and of the rest
    bend: tuple[float, float, float] = (0.0, 0.0, 0.0)  # a sine's amplitude in m, its rad/m and its phase
    hills_m: Array | None = None  # (SIDE, SIDE)
    section_m: Array = field(default_factory=lambda: np.zeros((len(OFFSETS_M), 2)))  # height and roughness, by offset

    def middle_m(self, x: Array) -> Array:
        return np.asarray(self.bend[0] * np.sin(self.bend[1] * x + self.bend[2]))

    def heading(self, x: Array) -> Array:
        return np.asarray(np.arctan(self.bend[0] * self.bend[1] * np.cos(self.bend[1] * x + self.bend[2])))

    def heights_m(self, xy: Array) -> Array:
        if self.hills_m is None:
            return np.zeros(len(xy))
        return np.asarray(_heights(self.hills_m, self.section_m, self.bend, xy))

    def distances(self, origin: Array, rays: Array, limits_m: Array, rng: np.random.Generator) -> Array:
        """Along each ray to the ground. It may be given as infinite beyond the ray's limit."""
        if self.hills_m is None:
            return np.where(rays[:, 2] < 0, -origin[2] / rays[:, 2].clip(max=-1e-12), np.inf)
        return np.asarray(_march(self.hills_m, self.section_m, self.bend, np.array(origin), rays, limits_m, rng))

    def is_road(self, points: Array) -> Array:
        offset = points[:, 1] - self.middle_m(points[:, 0])
        return np.asarray((offset >= self.kerbs_m[0]) & (offset <= self.kerbs_m[1]))

    def colours(self, points: Array) -> Array:
        x = points[:, 0]
        offset = points[:, 1] - self.middle_m(points[:, 0])
        marking = (abs(offset - self.marking_m) < 0.07) & (x % 6 < 3)
        grass = np.interp(offset, OFFSETS_M, self.section_m[:, 1]) > 0
        kinds = [marking[:, None], self.is_road(points)[:, None], grass[:, None]]
        return np.select(kinds, [(225, 225, 220), (88, 90, 95), (95, 125, 70)], np.array((150, 147, 140)))


@njit(cache=True, fastmath=True, inline="always")
def _between(grid: Array, x: float, y: float) -> float:
    """Bilinear interpolation in a grid that repeats."""
    i = math.floor(x)
    j = math.floor(y)
    a = i & (SIDE - 1)
    b = (i + 1) & (SIDE - 1)
    c = j & (SIDE - 1)
    d = (j + 1) & (SIDE - 1)
    near = grid[a, c] + (y - j) * (grid[a, d] - grid[a, c])
    far = grid[b, c] + (y - j) * (grid[b, d] - grid[b, c])
    return float(near + (x - i) * (far - near))


@njit(cache=True, fastmath=True, inline="always")
def _ground(hills: Array, section: Array, bend: tuple[float, float, float], x: float, y: float) -> tuple[float, float]:
    """Its height and its roughness. Rough ground has the same hills once more, as bumps."""
    row = min(max(int((y - bend[0] * math.sin(bend[1] * x + bend[2]) + 60) * 20), 0), len(section) - 1)
    height = _between(hills, x / HILL_CELL_M, y / HILL_CELL_M) + section[row, 0]
    if section[row, 1]:
        height += section[row, 1] * _between(hills, y / BUMP_CELL_M, x / BUMP_CELL_M)
    return height, section[row, 1]


@njit(cache=True)
def _heights(hills: Array, section: Array, bend: tuple[float, float, float], xy: Array) -> Array:
    return np.array([_ground(hills, section, bend, xy[i, 0], xy[i, 1])[0] for i in range(len(xy))])


@njit(cache=True, error_model="numpy")
def _march(
    hills: Array,
    section: Array,
    bend: tuple[float, float, float],
    origin: Array,
    rays: Array,
    limits: Array,
    rng: np.random.Generator,
) -> Array:
    distance = np.full(len(rays), np.inf)
    x0, y0, z0 = origin
    start = max(z0 - _ground(hills, section, bend, x0, y0)[0], 0.01)
    for i in range(len(rays)):
        x = rays[i, 0]
        y = rays[i, 1]
        z = rays[i, 2]
        limit = min(limits[i], MAX_RANGE_M)
        # The ground is crossed between `near` and `far`, where the ray is `above` and `below` it.
        near = far = 0.0
        above = below = start
        rough = 0.0
        while below > 0 and far < limit:
            near = far
            above = below
            far = min(near + 0.3 + 0.03 * near + above / max(USUAL_SLOPE - z, 0.05), limit)
            below = z0 + far * z - _ground(hills, section, bend, x0 + far * x, y0 + far * y)[0]
        if below > 0:
            continue
        for _ in range(6):
            middle = near + (far - near) * above / (above - below)
            height, rough = _ground(hills, section, bend, x0 + middle * x, y0 + middle * y)
            gap = z0 + middle * z - height
            if abs(gap) < 0.002:
                break
            if gap > 0:
                near = middle
                above = gap
            else:
                far = middle
                below = gap
        distance[i] = middle - (min(rough * rng.random() / max(-z, 0.1), middle / 2) if rough else 0)  # grass
    return distance
