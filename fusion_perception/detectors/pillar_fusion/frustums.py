"""Where along a 2D box's frustum its object stands, by the LiDAR points or radar returns inside."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.monocular import Guesses
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

REACH = 3.0  # standard deviations of the camera's range
MIN_SIGMA = 0.05
SURFACE_M = 1.5  # the depth of the part of an object that gives most of its points


def search_frustums(guesses: Guesses, points: Array, margin_m: float, known: Boxes) -> tuple[Guesses, Array, Array]:
    """The guesses slid onto the likeliest cluster; its count of points; and which points lie near any of them.

    Points have z as height above the ground, and only those that stand are given. `margin_m` widens each frustum.
    The points of `known` boxes belong to those.
    """
    offsets = points[:, :2] - guesses.camera_m[:2].astype(np.float32)
    expected_m = guesses.range_m - guesses.near_side_m
    sigma = np.maximum(guesses.sigma, MIN_SIGMA)
    angle = guesses.boxes.yaw - guesses.bearing
    length, width, _ = guesses.boxes.size.T
    half_width_m = (abs(np.sin(angle)) * length + abs(np.cos(angle)) * width) / 2
    columns = replace(known, size=known.size * (1, 1, 10))
    reach_m = known.size[:, 0] / 2 + 1
    factor = np.ones(len(angle))
    count = np.zeros(len(angle), int)
    near = np.zeros(len(points), bool)
    for i, (bearing, range_m, sigma_m) in enumerate(
        zip(guesses.bearing, guesses.range_m, sigma * guesses.range_m, strict=True)
    ):
        cos = np.float32(np.cos(bearing))
        sin = np.float32(np.sin(bearing))
        along = offsets[:, 0] * cos + offsets[:, 1] * sin
        across = abs(offsets[:, 1] * cos - offsets[:, 0] * sin)
        inside = (abs(along - expected_m[i]) < REACH * sigma_m + SURFACE_M) & (
            across < half_width_m[i] / range_m * along + margin_m
        )
        rows = np.flatnonzero(inside)
        beside = columns[abs((known.center[:, :2] - guesses.camera_m[:2]) @ (-sin, cos)) < half_width_m[i] + reach_m]
        inside[rows] = ~beside.contains(points[rows], 0.3).any(axis=0)
        if not inside.any():
            continue
        depths = np.sort(along[inside])
        held = np.searchsorted(depths, depths + SURFACE_M) - np.arange(len(depths))
        # The root keeps a wall behind the object from winning by its many points.
        best = np.argmax(np.sqrt(held) * np.exp(-0.5 * ((depths - expected_m[i]) / sigma_m) ** 2))
        centre_m = depths[best + held[best] // 5] + guesses.near_side_m[i]
        factor[i] = centre_m / range_m
        count[i] = held[best]
        near |= (abs(along - centre_m) < length[i] + 1) & (across < length[i] + 1)
    return replace(guesses.farther(factor), sigma=np.where(count > 0, 0, guesses.sigma)), count, near
