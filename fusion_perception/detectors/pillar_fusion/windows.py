"""The classifier's input: a window of fine voxels around each candidate, seen from the front and sliced by depth.

A wall behind a person falls into another slice, and a roof into other rows, so neither changes the person's voxels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.heads import VEHICLES, channels_of
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

SLICES = 8
SIDE = 32  # rows and columns. One more row holds the numbers that describe the window.
SHAPE = (SLICES, SIDE + 1, SIDE)
DESCRIBING = 7
FLOOR_M = -0.2
# Half the depth, half the width, and the top. A vehicle's window grows with its box.
SMALL_WINDOW_M = (1.2, 1.15, 2.6)
SMALL_SIZE_M = (1.0, 1.0, 1.7)
VEHICLE_GROWTH = 1.15
VEHICLE_MARGIN_M = 0.8
VEHICLE_TOP_M = 4.6
CORE = 0.35  # of the half depth and the half width
CORE_BOTTOM = 0.15  # of the height
MAX_CORE_POINTS = 100
FULL_PIXEL = 0.6  # of a point. A pixel with more sums to 1, so that a dense LiDAR's window looks like a sparser one's.
BUCKET_M = 2.0
BUCKETS = 128  # along each axis


@dataclass(frozen=True, eq=False)
class Windows:
    """Boxes and points have the sensor above their origin, and z as height above the ground."""

    center: Array  # (N, 2)
    away: Array  # (N, 2): the direction of depth
    across: Array  # (N, 2): of the columns
    extent_m: Array  # (N, 3): half the depth, half the width, and the top
    size_m: Array  # (N, 3): the box that a code of zeros stands for
    is_vehicle: Array

    @staticmethod
    def around(boxes: Boxes) -> Windows:
        """A person is seen along the line of sight, and a vehicle square to the face that shows most."""
        center = boxes.center[:, :2]
        sight = center / np.linalg.norm(center, axis=1, keepdims=True).clip(1e-6)
        heading = np.column_stack([np.cos(boxes.yaw), np.sin(boxes.yaw)])
        normal = _left_of(heading)
        shows_side = abs(_dot(sight, normal)) * boxes.size[:, :1] > abs(_dot(sight, heading)) * boxes.size[:, 1:2]
        is_vehicle = np.isin(channels_of(boxes), VEHICLES)[:, None]
        away = _turned_to(np.where(is_vehicle, np.where(shows_side, normal, heading), sight), sight)
        across = np.where(is_vehicle, _turned_to(_left_of(away), sight), _left_of(away))
        footprint = np.where(shows_side, boxes.size[:, 1::-1], boxes.size[:, :2])
        large = np.column_stack([VEHICLE_GROWTH * footprint / 2 + VEHICLE_MARGIN_M, np.full(len(boxes), VEHICLE_TOP_M)])
        extent_m = np.where(is_vehicle, large, SMALL_WINDOW_M)
        return Windows(center, away, across, extent_m, np.where(is_vehicle, boxes.size, SMALL_SIZE_M), is_vehicle[:, 0])

    def into(self, vectors: Array) -> Array:
        """Vectors of x and y, in each window's axes."""
        return np.hstack([_dot(vectors, self.away), _dot(vectors, self.across)])

    def out_of(self, vectors: Array) -> Array:
        return np.asarray(vectors[:, :1] * self.away + vectors[:, 1:] * self.across)

    @property
    def described(self) -> Array:
        """All but the last of the numbers that describe a window, which counts the points in its middle."""
        range_m = np.linalg.norm(self.center, axis=1, keepdims=True)
        return np.column_stack(
            [
                self.is_vehicle,
                np.log(self.extent_m[:, :2]),
                np.log(self.size_m[:, 2]),
                self.into(self.center)[:, 1:] / range_m.clip(1e-6),
                range_m.clip(max=80) / 40,
            ]
        )

    def encode(self, points: Array) -> Array:
        inputs = np.zeros((len(self.center), *SHAPE), np.float32)
        rows = np.column_stack([self.center, self.away, self.across, self.extent_m]).astype(np.float32)
        core_points = _fill(inputs, np.ascontiguousarray(points, np.float32), rows).clip(max=MAX_CORE_POINTS)
        inputs[:, 0, SIDE, :DESCRIBING] = np.column_stack([self.described, np.log1p(core_points) / 4])
        return inputs


def _left_of(vectors: Array) -> Array:
    return np.asarray(vectors[:, ::-1] * (-1, 1))


def _dot(first: Array, second: Array) -> Array:
    return np.asarray((first * second).sum(axis=1, keepdims=True))


def _turned_to(vectors: Array, direction: Array) -> Array:
    return np.where(_dot(vectors, direction) < 0, -vectors, vectors)


@njit(cache=True, nogil=True, fastmath=True)
def _fill(inputs: Array, points: Array, windows: Array) -> Array:
    """Spreads each point over its eight voxels. Returns how many stand in the middle of each window."""
    firsts, links = _in_buckets(windows)
    sums = np.zeros((len(windows), SIDE + 2, SIDE + 2, SLICES + 1), np.float32)
    core_points = np.zeros(len(windows), np.int64)
    for i in range(len(points)):
        link = firsts[_bucket(points[i, 0]), _bucket(points[i, 1])]
        while link >= 0:
            j = links[link, 0]
            link = links[link, 1]
            dx = points[i, 0] - windows[j, 0]
            dy = points[i, 1] - windows[j, 1]
            depth = (dx * windows[j, 2] + dy * windows[j, 3]) / windows[j, 6]
            across = (dx * windows[j, 4] + dy * windows[j, 5]) / windows[j, 7]
            up = (points[i, 2] - FLOOR_M) / (windows[j, 8] - FLOOR_M)
            if not (abs(depth) < 1 and abs(across) < 1 and 0 < up < 1):
                continue
            core_points[j] += abs(depth) < CORE and abs(across) < CORE and up > CORE_BOTTOM
            # The slices are thinnest at the middle.
            level = (1.5 * depth / (abs(depth) + 0.5) + 1) * (SLICES - 1) / 2
            row = up * SIDE + 0.5
            column = (across + 1) * SIDE / 2 + 0.5
            deeper = level - int(level)
            for r in range(2):
                for c in range(2):
                    weight = abs(1 - r - (row - int(row))) * abs(1 - c - (column - int(column)))
                    sums[j, int(row) + r, int(column) + c, int(level)] += weight * (1 - deeper)
                    sums[j, int(row) + r, int(column) + c, int(level) + 1] += weight * deeper
    for j in range(len(windows)):
        for r in range(SIDE):
            for c in range(SIDE):
                total = 0.0
                for k in range(SLICES):
                    total += sums[j, r + 1, c + 1, k]
                if total > 0:
                    for k in range(SLICES):
                        inputs[j, k, r, c] = sums[j, r + 1, c + 1, k] / max(total, FULL_PIXEL)
    return core_points


@njit(cache=True, nogil=True)
def _in_buckets(windows: Array) -> tuple[Array, Array]:
    """For each square of ground, a linked list of the windows that may touch it: rows of a window and the next row."""
    reach_m = np.hypot(windows[:, 6], windows[:, 7])
    firsts = np.full((BUCKETS, BUCKETS), -1, np.int32)
    links = np.empty((int(((2 * reach_m / BUCKET_M + 2) ** 2).sum()) + 1, 2), np.int32)
    count = 0
    for j in range(len(windows)):
        for x in range(_bucket(windows[j, 0] - reach_m[j]), _bucket(windows[j, 0] + reach_m[j]) + 1):
            for y in range(_bucket(windows[j, 1] - reach_m[j]), _bucket(windows[j, 1] + reach_m[j]) + 1):
                links[count, 0] = j
                links[count, 1] = firsts[x, y]
                firsts[x, y] = count
                count += 1
    return firsts, links


@njit(cache=True, inline="always")
def _bucket(metres: float) -> int:
    return min(max(math.floor(metres / BUCKET_M) + BUCKETS // 2, 0), BUCKETS - 1)
