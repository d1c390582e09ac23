"""Common LiDARs, by their nominal patterns at 10 Hz. No unit's own calibration is in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array


@dataclass(frozen=True)
class Pattern:
    beams: int
    firings: int  # of each beam, across the field of view
    elevations_deg: tuple[float, ...]  # rising. The beams are shared evenly among the gaps between them.
    range_m: float  # at which it just sees a white target
    fov_deg: float = 360.0
    noise_m: float = 0.02
    dropout: float = 0.01
    swings: float = 0.0  # how often a beam crosses all elevations in one sweep, as Livox's do. They leave no rings.

    def rays(self) -> Array:
        """Unit directions, beam after beam from the lowest."""
        knots = np.arange(len(self.elevations_deg))
        places = np.linspace(0, knots[-1], self.beams)[:, None]
        if self.swings:
            turns = np.arange(self.beams)[:, None] / self.beams + np.linspace(0, self.swings, self.firings)
            places = knots[-1] * (1 + np.sin(2 * np.pi * turns)) / 2
        elevation = np.interp(places, knots, self.elevations_deg)
        azimuth = np.linspace(0, self.fov_deg, self.firings, endpoint=False) - self.fov_deg % 360 / 2
        azimuth = np.radians(azimuth)
        elevation = np.radians(elevation)
        axes = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
        return np.stack(np.broadcast_arrays(*axes), axis=2).reshape(-1, 3)


LIDARS = {
    "vlp-16": Pattern(16, 1800, (-15, 15), 100),
    "vlp-32c": Pattern(32, 1800, (-25, -7.3, -4, -2.7, -1.3, 0, 1.3, 3.3, 15), 200),
    "hdl-32e": Pattern(32, 2170, (-30.67, 10.67), 100),
    "hdl-64e": Pattern(64, 2080, (-24.8, -8.6, 2), 120),
    "vls-128": Pattern(128, 1800, (-25, -6, -4.2, -2.5, -0.8, 1, 15), 245),
    "os0-64": Pattern(64, 1024, (-45, 45), 75),
    "os1-32": Pattern(32, 1024, (-22.5, 22.5), 120),
    "os1-64": Pattern(64, 1024, (-22.5, 22.5), 120),
    "os1-128": Pattern(128, 1024, (-22.5, 22.5), 120),
    "os2-64": Pattern(64, 1024, (-11.25, 11.25), 240),
    "pandar-xt32": Pattern(32, 2000, (-16, 15), 120),
    "pandar64": Pattern(64, 1800, (-25, -6, -4.7, -3.3, -2, -0.7, 0.7, 2, 15), 200),
    "at128": Pattern(128, 1200, (-12.5, 12.9), 200, fov_deg=120),
    "livox-mid-360": Pattern(4, 5000, (-7, 52), 70, swings=181.3),
    "livox-hap": Pattern(36, 1250, (-12.5, 12.5), 150, fov_deg=120, swings=9.7),
}
# Training thins the beams by itself, so dense LiDARs are drawn more often.
_DRAWN = {
    "hdl-64e": 10,
    "pandar64": 2,
    "vlp-32c": 2,
    "os1-128": 2,
    "os1-64": 1,
    "hdl-32e": 1,
    "pandar-xt32": 1,
    "vlp-16": 1,
}


def worn(pattern: Pattern, rng: np.random.Generator) -> Pattern:
    """One unit of that make."""
    range_m = pattern.range_m * rng.uniform(0.8, 1.3)
    dropout = rng.uniform(0, 0.35) ** 2
    return replace(pattern, range_m=range_m, noise_m=rng.uniform(0.008, 0.03), dropout=dropout)


def random_pattern(rng: np.random.Generator, odds: Mapping[str, int] = _DRAWN) -> Pattern:
    shares = np.array(list(odds.values())) / sum(odds.values())
    return worn(LIDARS[rng.choice(list(odds), p=shares)], rng)
