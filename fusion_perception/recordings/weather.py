"""Simulated fog, rain and snow. One extinction coefficient dims both the LiDAR and the camera. Radars see through."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array

KOSCHMIEDER = 3.912  # extinction times visibility, at which 2% of the contrast is left
MAX_RANGE_M = 130.0  # at which the LiDAR just sees a white target in clear air
MIN_REFLECTANCE = 0.05
ECHO_M = (1.5, 8.0)  # where a drop or a flake is bright enough to be taken for a target


def rain_extinction_per_m(mm_per_h: float) -> float:
    """Twice the cross-section of Marshall and Palmer's drops, 8000 exp(-slope D) in each m3 and mm of diameter."""
    slope_per_mm = 4.1 * mm_per_h**-0.21
    return float(math.pi * 8000 / slope_per_mm**3 * 1e-6)


@dataclass(frozen=True)
class Weather:
    extinction_per_m: float
    particles: int = 0  # that show in an image
    streak: float = 0.0  # their length, as a share of the image's width
    width: float = 0.0  # their width, likewise
    opacity: float = 0.0

    def along_rays(self, points: Array, rng: np.random.Generator) -> Array:
        """A factor on each point's range, or 0 for no return.

        By the LiDAR equation, a return's power is its reflectance times exp(-2 extinction range) over range squared.
        Intensities mean something else on each LiDAR, so reflectance is drawn from what would be seen in clear air.
        """
        range_m = np.linalg.norm(points, axis=1)
        faintest = (range_m / MAX_RANGE_M) ** 2
        reflectance = rng.uniform(faintest.clip(MIN_REFLECTANCE, 1), 1)
        kept = reflectance * np.exp(-2 * self.extinction_per_m * range_m) >= faintest
        # Half of the extinction is diffraction, so particles block rays at half its rate.
        hit_m = ECHO_M[0] + rng.exponential(2 / self.extinction_per_m, len(points))
        echoes = (hit_m < np.minimum(range_m, ECHO_M[1])) & (~kept | (self.particles > 0))  # fog outshines no target
        return np.asarray(np.where(echoes, hit_m / range_m.clip(ECHO_M[0]), kept))

    def fallen(self, rgb: Array, air: float, rng: np.random.Generator) -> Array:
        """The image with drops or flakes in it. `air` is the brightness of the veil."""
        if not self.particles:
            return rgb
        height, width = rgb.shape[:2]
        drawn = rgb.copy()
        colour = (min(air / 0.85, 255.0),) * 3
        for x, y, nearness in rng.uniform((0, 0, 0.3), (width, height, 1), (self.particles, 3)):
            length = self.streak * width * nearness
            ends = (round(x), round(y)), (round(x + length / 5), round(y + length))
            cv2.line(drawn, *ends, colour, max(round(self.width * width * nearness), 1), cv2.LINE_AA)
        return cv2.addWeighted(drawn, self.opacity, rgb, 1 - self.opacity, 0)


FOG_M = 100
RAIN_MM_PER_H = 50
SNOW_M = 300
FOG = Weather(KOSCHMIEDER / FOG_M)
RAIN = Weather(rain_extinction_per_m(RAIN_MM_PER_H), particles=900, streak=0.03, width=0.001, opacity=0.35)
SNOW = Weather(KOSCHMIEDER / SNOW_M, particles=900, streak=0.003, width=0.004, opacity=0.8)
