"""What a camera should also see in a sweep: the outlines of objects, and changes of intensity on a surface."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusion_perception.calibration.range_image import DOWN, LEFT, OPEN, OPPOSITE, RIGHT, UP, surface_neighbours
from fusion_perception.geometry.arrays import Array

# Nearer points may be the vehicle's own.
MIN_RANGE_M = 3.0
MAX_RANGE_M = 80.0
MIN_POINTS = 100
# Between sparser rings, a top edge could be anywhere.
MAX_STEP_RAD = math.radians(0.9)
MIN_CONTRAST = 0.2
MAX_ROAD_HEIGHT_M = 0.3
MAX_ROUGHNESS_M = 0.25


@dataclass(frozen=True, eq=False)
class Outlines:
    points: Array  # (N, 3) float32
    across: Array  # (N, 3) unit vectors over each edge: out of the object, or towards the brighter side
    painted: Array  # (N,) whether it is a step in intensity, and not in depth
    weight: Array  # (N,) how surely a camera sees it too


class _DepthSteps(NamedTuple):
    rows: Array  # the last point before each edge
    side: Array  # on which the edge lies
    spacing_rad: Array  # from that point's beam to the next
    contrast: Array  # 0 for a step in depth

    @staticmethod
    def in_depth(rows: Array, side: int, spacing_rad: Array) -> _DepthSteps:
        return _DepthSteps(rows, np.full(len(rows), side), spacing_rad, np.zeros(len(rows), np.float32))


def find_outlines(points: Array, intensity: Array, height_m: Callable[[Array], Array]) -> Outlines:
    """Of one LiDAR, in its own frame. `height_m` gives points' heights above the ground."""
    x, y, z = np.ascontiguousarray(points.T, np.float32)
    level_m = np.sqrt(x * x + y * y)
    range_m = np.sqrt(level_m * level_m + z * z)
    kept = np.flatnonzero((range_m > MIN_RANGE_M) & (range_m < MAX_RANGE_M))
    if len(kept) < MIN_POINTS:
        return Outlines(np.zeros((0, 3), np.float32), np.zeros((0, 3)), np.zeros(0, bool), np.zeros(0))
    azimuth = np.arctan2(y, x)[kept]
    elevation = np.arctan2(z, level_m)[kept]
    range_m = range_m[kept]
    neighbours = surface_neighbours(azimuth, elevation, range_m)

    found = [
        _depth_steps(neighbours, LEFT, azimuth),
        _depth_steps(neighbours, RIGHT, azimuth),
        _depth_steps(neighbours, UP, elevation),
        _lone_ring_steps(neighbours, LEFT, azimuth, range_m),
        _lone_ring_steps(neighbours, RIGHT, azimuth, range_m),
        _intensity_steps(neighbours, azimuth, intensity[kept]),
    ]
    rows, side, spacing_rad, contrast = map(np.concatenate, zip(*found, strict=True))
    leftward = np.array([1, -1, 0, 0], np.float32)[side]
    upward = (side == UP).astype(np.float32)
    # The edge lies somewhere between this beam and the next, so halfway is the best guess.
    edge_azimuth = azimuth[rows] + leftward * spacing_rad / 2
    edge_elevation = elevation[rows] + upward * spacing_rad / 2
    cosine = np.cos(edge_azimuth)
    sine = np.sin(edge_azimuth)
    rays = np.column_stack([np.cos(edge_elevation) * cosine, np.cos(edge_elevation) * sine, np.sin(edge_elevation)])
    edges = rays * range_m[rows, None]
    across = np.column_stack([-sine * leftward, cosine * leftward, upward]) * np.where(contrast < 0, -1, 1)[:, None]

    painted = contrast != 0
    edge_height_m = height_m(edges)
    # Road markings look alike to both sensors, and other paint seldom does.
    paint_weight = np.where(edge_height_m < MAX_ROAD_HEIGHT_M, 1, 0.25)
    # Low tops are grass and kerbs.
    top_weight = np.clip(edge_height_m, 0.2, 1.5)
    return Outlines(edges, across, painted, np.select([painted, side == UP], [paint_weight, top_weight], 1))


def _surface_ends(neighbours: Array, side: int) -> Array:
    """For each point, whether its surface ends on that side. OPEN and HIDDEN, used as indices, give False."""
    return np.append(neighbours[side] == OPEN, [False, False])


def _depth_steps(neighbours: Array, side: int, angle: Array) -> _DepthSteps:
    """Where a solid surface ends, and ends alike beside it. Foliage does neither for long."""
    inward = neighbours[OPPOSITE[side]]
    along_edge = (LEFT, RIGHT) if side == UP else (UP, DOWN)
    ends = _surface_ends(neighbours, side)
    rows = np.flatnonzero(ends[:-2] & (inward >= 0))
    support = sum(ends[neighbours[way, rows]].astype(int) for way in along_edge)
    spacing_rad = abs(angle[inward[rows]] - angle[rows])
    kept = (support >= (2 if side == UP else 1)) & (spacing_rad < MAX_STEP_RAD)
    return _DepthSteps.in_depth(rows[kept], side, spacing_rad[kept])


def _lone_ring_steps(neighbours: Array, side: int, azimuth: Array, range_m: Array) -> _DepthSteps:
    """Where a smooth stretch of one ring ends with no other ring near, as on the sloping outline of a car."""
    inward = neighbours[OPPOSITE[side]]
    ends = _surface_ends(neighbours, side)
    rows = np.flatnonzero(ends)
    rows = rows[~ends[neighbours[UP, rows]] & ~ends[neighbours[DOWN, rows]]]
    stretch = [rows]
    for _ in range(3):
        stretch.append(np.where(stretch[-1] >= 0, inward[stretch[-1]], OPEN))
    roughness_m = abs(np.diff(range_m[stretch], 2, axis=0)).max(axis=0)
    kept = (stretch[-1] >= 0) & (roughness_m < MAX_ROUGHNESS_M)
    spacing_rad = abs(azimuth[stretch[1]] - azimuth[rows])
    return _DepthSteps.in_depth(rows[kept], side, spacing_rad[kept])


def _intensity_steps(neighbours: Array, azimuth: Array, intensity: Array) -> _DepthSteps:
    """Only along a ring, since each laser has a gain of its own. Relative, since each driver has its own scale."""
    left = neighbours[LEFT]
    right = neighbours[RIGHT]
    level = np.nan_to_num(intensity.astype(np.float32), posinf=0).clip(0)
    # Two points on either side of the step are summed.
    here = level + level[right]
    there = level[left] + level[left[left]]
    usual = 2 * np.median(level[::16])
    on_one_surface = (left >= 0) & (right >= 0) & (left[left] >= 0)
    contrast = np.where(on_one_surface, (there - here) / (there + here + usual + 1e-9), 0)
    strength = abs(contrast)
    strongest = (strength >= strength[left]) & (strength > strength[right])
    bright = np.maximum(here, there) > usual  # Steps among dark returns are noise.
    rows = np.flatnonzero((strength > MIN_CONTRAST) & bright & strongest)
    return _DepthSteps(rows, np.full(len(rows), LEFT), azimuth[left[rows]] - azimuth[rows], contrast[rows])
