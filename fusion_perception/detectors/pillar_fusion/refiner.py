"""The points around each proposal into the point refiner, and its output back to better boxes."""

from __future__ import annotations

import math

import numpy as np
from numba import njit
from scipy.special import softmax

from fusion_perception.detectors.pillar_fusion.bev import (
    CODE,
    DOUBLE_YAW,
    FORWARD,
    HEIGHT,
    LOG_SIZE,
    OFFSET,
    QUALITY,
    Proposals,
)
from fusion_perception.detectors.pillar_fusion.pillars import HIGHEST_M, LOWEST_M
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.runtime import Network

POINTS = 128
FEATURES = 16
# The last features describe the proposal, and are the same for all its points.
SHARED = slice(9, FEATURES)
UNTURNED = (0.0, 1.0)  # the sine and cosine that a code of zeros stands for
CONTEXT_M = 0.9
CORE_M = 0.3
VOXEL_M = 0.09
GROUND_VOXEL_M = 0.4
GROUND_M = 0.12
# These two were chosen on held-out drives. A length is mostly guessed, and the fusion network's guess is the better.
LENGTH_TRUST = 0.35
SCORE_POWER = 0.7  # of the product of both networks' scores: it puts the steep rise in false boxes below 0.4
FARTHEST_M = 500.0
# These number the voxels.
X_STEP = 16411
Y_STEP = 127
FIRST_VOXEL = 2**34
# These hash that number.
MIX_A = 73856093
MIX_B = 19349663
MIX_SHIFT = 17
PRIME = 1000000007
OFF_OBJECT = 2.5  # multiplies the lot of a point beside the object. The lowest lots win.
MAX_SUPPORT = 1000
LOG_RESIZE = 2.0
MIN_QUALITY = 0.01
RETURN_HEIGHTS_M = (0.3, 1.3)
RADAR_MARK = 3.5  # taken off the last feature, out of its range for LiDAR points


def refine(network: Network, points: Array, proposals: Proposals, radar: bool = False) -> tuple[Boxes, Array]:
    """Each proposal with both networks' word on its class, score and front; and the count of voxels on it."""
    boxes = proposals.boxes
    if not len(boxes):
        return boxes, np.zeros(0)
    inputs, signs = encode(points, boxes, radar)
    output = network(inputs).astype(np.float64)
    chances = softmax(output[:, :-CODE], axis=1)[:, :-1]
    code = output[:, -CODE:]
    code[:, [OFFSET.start, LOG_SIZE.start]] *= LENGTH_TRUST

    def turned_back(vectors: Array) -> Array:
        x, y = (vectors * signs).T
        cos = np.cos(boxes.yaw)
        sin = np.sin(boxes.yaw)
        return np.column_stack([x * cos - y * sin, x * sin + y * cos])

    turn = np.arctan2(*(code[:, DOUBLE_YAW] + UNTURNED).T) / 2
    heading = turned_back(np.column_stack([np.cos(turn), np.sin(turn)]))
    heading[((proposals.forward + turned_back(code[:, FORWARD])) * heading).sum(axis=1) < 0] *= -1
    score = np.sqrt(chances.sum(axis=1) * np.clip(code[:, QUALITY], MIN_QUALITY, 1))
    refined = Boxes(
        center=boxes.center + np.column_stack([turned_back(code[:, OFFSET]), code[:, HEIGHT]]),
        size=boxes.size * np.exp(np.clip(code[:, LOG_SIZE], -LOG_RESIZE, LOG_RESIZE)),
        yaw=np.arctan2(heading[:, 1], heading[:, 0]),
        label=(chances * proposals.class_scores).argmax(axis=1),
        score=(boxes.score * score) ** SCORE_POWER,
    )
    return refined, np.round(np.expm1(2 * (inputs[0, :, 0, -1] + 2 + radar * RADAR_MARK)))


def encode(points: Array, proposals: Boxes, radar: bool = False) -> tuple[Array, Array]:
    """The network's input, and for each proposal the signs of x and y that put the sensor ahead and to its left.

    Points and proposals have the sensor above their origin, and z as height above the ground. With `radar`, the points
    are radars' returns.
    """
    inputs = np.zeros((1, len(proposals), POINTS, FEATURES), np.float32)
    signs = np.empty((len(proposals), 2))
    rows = np.column_stack([proposals.center, proposals.size, proposals.yaw])
    if radar:
        points = np.column_stack([points[:, :2], points[:, 2].clip(*RETURN_HEIGHTS_M)])
    _fill(inputs[0], signs, _one_per_voxel(points), rows)
    inputs[..., -1] -= radar * RADAR_MARK
    return inputs, signs


@njit(cache=True, nogil=True)
def _one_per_voxel(points: Array) -> Array:
    """Evens out the density. Rows of x, y, z and a lot in [0, 1) that depends on the voxel alone."""
    seen = np.zeros(2 * len(points) + 1, np.int64)  # a hash set of voxels
    kept = np.empty((4, len(points)), np.float32)
    count = 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if LOWEST_M < z < HIGHEST_M + CONTEXT_M and abs(x) + abs(y) < FARTHEST_M:
            side = VOXEL_M if z > GROUND_M else GROUND_VOXEL_M
            voxel = (math.floor(x / side) * X_STEP + math.floor(y / side)) * Y_STEP + math.floor(z / side) + FIRST_VOXEL
            mixed = (voxel * MIX_A ^ voxel * MIX_B >> MIX_SHIFT) % PRIME
            slot = mixed % len(seen)
            while seen[slot] != 0 and seen[slot] != voxel:
                slot = (slot + 1) % len(seen)
            if seen[slot] == 0:
                seen[slot] = voxel
                kept[0, count] = x
                kept[1, count] = y
                kept[2, count] = z
                kept[3, count] = mixed / PRIME
                count += 1
    return np.ascontiguousarray(kept[:, :count])


@njit(cache=True, nogil=True, fastmath=True)
def _fill(inputs: Array, signs: Array, cloud: Array, boxes: Array) -> None:
    near = np.empty((cloud.shape[1], 4), np.float32)
    lots = np.empty(cloud.shape[1], np.float32)
    cloud, starts = _in_strips(cloud)
    for j, (x0, y0, z0, length, width, height, yaw) in enumerate(boxes):
        cos = math.cos(yaw)
        sin = math.sin(yaw)
        top = z0 + height / 2
        ahead, left = -x0 * cos - y0 * sin, x0 * sin - y0 * cos
        signs[j, 0] = 1 if ahead >= 0 else -1
        signs[j, 1] = 1 if left >= 0 else -1
        reach = math.hypot(length / 2 + CONTEXT_M, width / 2 + CONTEXT_M)
        count = 0
        core = 0
        for i in range(starts[_strip(x0 - reach)], starts[_strip(x0 + reach) + 1]):
            if abs(cloud[1, i] - y0) < reach:
                dx = cloud[0, i] - x0
                dy = cloud[1, i] - y0
                z = cloud[2, i]
                x = (dx * cos + dy * sin) * signs[j, 0]
                y = (dy * cos - dx * sin) * signs[j, 1]
                outside = max(abs(x) - length / 2, abs(y) - width / 2, z - top)
                if outside < CONTEXT_M:
                    on_object = outside < CORE_M and z > GROUND_M
                    near[count, 0] = x
                    near[count, 1] = y
                    near[count, 2] = z
                    near[count, 3] = cloud[4, i]
                    lots[count] = cloud[3, i] * (1 if on_object else OFF_OBJECT)
                    count, core = count + 1, core + on_object
        chosen = np.argsort(lots[:count]) if count > POINTS else np.argsort(near[:count, 3])
        distance = math.hypot(x0, y0) + 1e-3
        shared = (
            math.log(length),
            math.log(width),
            math.log(height),
            2 * abs(ahead) / distance - 1,
            2 * abs(left) / distance - 1,
            min(distance, 80.0) / 25 - 1,
            math.log(min(core, MAX_SUPPORT) + 1.0) / 2 - 2,
        )
        for k in range(POINTS):
            row = inputs[j, k]
            for c, value in enumerate(shared):
                row[9 + c] = value
            if count:
                i = chosen[k % count]
                x, y, z = near[i, 0], near[i, 1], near[i, 2]
                row[0] = x * min(1.0, 5 / length)
                row[1] = 1.5 * y
                row[2] = 1.5 * (z - 0.8)
                # Steep near the faces, where centimetres count.
                row[3] = _soft(2.5 * (length / 2 - x))
                row[4] = _soft(2.5 * (length / 2 + x))
                row[5] = _soft(4 * (width / 2 - y))
                row[6] = _soft(4 * (width / 2 + y))
                row[7] = _soft(4 * (top - z))
                row[8] = _soft(4 * (z - 0.25))


@njit(cache=True, nogil=True)
def _in_strips(cloud: Array) -> tuple[Array, Array]:
    """Ordered by strips of x, with a row of their former places; and where each strip starts."""
    starts = np.zeros(_strip(FARTHEST_M) + 3, np.int64)
    for x in cloud[0]:
        starts[_strip(x) + 2] += 1
    starts = starts.cumsum()
    ordered = np.empty((5, cloud.shape[1]), np.float32)
    for i in range(cloud.shape[1]):
        place = starts[_strip(cloud[0, i]) + 1]
        starts[_strip(cloud[0, i]) + 1] += 1
        for k in range(4):
            ordered[k, place] = cloud[k, i]
        ordered[4, place] = i
    return ordered, starts


@njit(cache=True)
def _strip(x_m: float) -> int:
    return int(min(x_m + FARTHEST_M, 2 * FARTHEST_M)) if x_m > -FARTHEST_M else 0


@njit(cache=True, fastmath=True)
def _soft(value: float) -> float:
    return value / (1 + abs(value) / 2) - 0.5
