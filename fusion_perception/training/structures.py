"""Walls, pillars, screens, roofs and canopies, built beside and over the boxes of a training scene.

Objects, clutter and empty ground get them alike, so that what stands around a thing tells nothing of what it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.pillars import HIGHEST_M
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M, depth_image, in_sight
from fusion_perception.training.scenes import CLUTTER, RING_DEG, UNLABELLED, TrainingScene, box_rows, training_cloud

RANGE_M = (3.0, 50.0)
UPWARD_DEG = (15.0, 45.0)  # how far up the LiDAR looks
DOWNWARD_DEG = -25.0
FIRING_DEG = (0.18, 0.4)
NOISE_M = 0.015
VEHICLE_M = 2.5  # a longer box is drawn less often: vehicles are many, and their structures are large
EMPTY_PLACES = 2
# Merged LiDARs and non-repetitive patterns leave no rings on a surface, and see behind what stands before it.
SCATTERED_SHARE = 0.3
SCATTERED_PER_M2 = (6.0, 90.0)
MAX_SCATTERED = 1500


@dataclass(frozen=True, eq=False)
class Structure:
    box: Array  # x, y, z, length, width, height, yaw
    passes: float = 0.0  # the share of rays that go through it
    depth_m: float = 0.0  # how far a ray may get in, as with leaves
    scattered: bool = False  # its points are strewn and not ray-cast, and it casts no shadow
    is_pillar: bool = False


def with_structures(scene: TrainingScene, share: float, rng: np.random.Generator) -> TrainingScene:
    """About that share of the boxes gets some. Pillars join the boxes as clutter."""
    objects = scene.boxes[scene.boxes.label != CLUTTER]
    drawn = [structure for box in _places(scene, share, rng) for structure in _around(box, rng)]
    structures = [structure for structure in drawn if _is_clear(structure, objects)]
    pillars = [structure.box for structure in structures if structure.is_pillar]
    boxes = Boxes.join([scene.boxes, Boxes.of(pillars, [CLUTTER] * len(pillars))])
    return replace(build(scene, structures, rng), boxes=boxes)


def build(scene: TrainingScene, structures: list[Structure], rng: np.random.Generator) -> TrainingScene:
    """The scene with the structures' points, and without those in their shadows."""
    if not structures:
        return scene
    solids = np.array([[*each.box, each.passes, each.depth_m] for each in structures if not each.scattered])
    solids = solids.reshape(-1, 9)
    ring_rad = math.radians(RING_DEG * scene.ring_step)
    firing_rad = math.radians(rng.uniform(*FIRING_DEG))
    upward_rad = math.radians(rng.uniform(*UPWARD_DEG))
    cast = _cast(solids, ring_rad, firing_rad, upward_rad, scene.half_view_rad, rng)
    cast = cast[in_sight(cast, depth_image(scene.points), 0.0)]
    added = np.vstack([cast, *(_strewn(each.box, rng) for each in structures if each.scattered)])
    added = added[(added[:, 2] > 0) & (abs(added[:, 1]) < added[:, 0])]
    elevation = np.arctan2(added[:, 2] - SENSOR_HEIGHT_M, np.hypot(added[:, 0], added[:, 1]))
    rings = np.round(elevation / ring_rad) * scene.ring_step
    kept = scene.points.compress(_unshaded(scene.points, solids, rng), axis=0)
    return replace(scene, points=np.vstack([training_cloud(added, rings), kept]))


def _places(scene: TrainingScene, share: float, rng: np.random.Generator) -> Array:
    """Rows of the chosen boxes, and of a few of a person's size where there is nothing."""
    range_m = rng.uniform(5, 40, EMPTY_PLACES)
    azimuth = rng.uniform(-1, 1, EMPTY_PLACES) * scene.half_view_rad
    empty = [[r * math.cos(a), r * math.sin(a), 0.85, 0.7, 0.7, 1.7, 0] for r, a in zip(range_m, azimuth, strict=True)]
    rows = np.vstack([box_rows(scene.boxes[scene.boxes.label != UNLABELLED]), empty])
    range_m = np.hypot(rows[:, 0], rows[:, 1])
    chance = share * np.where(rows[:, 3] > VEHICLE_M, 0.4, 1.0)
    return np.asarray(rows[(rng.random(len(rows)) < chance) & (range_m > RANGE_M[0]) & (range_m < RANGE_M[1])])


def _around(box: Array, rng: np.random.Generator) -> Iterator[Structure]:
    kind = rng.random()
    if kind < 0.5:
        yield wall(box, rng)
    if 0.35 < kind < 0.75:
        yield roof(box, rng) if rng.random() < 0.65 else canopy(box, rng)
    if 0.65 < kind < 0.9:
        yield pillar(box, rng)
    if kind > 0.87:
        yield screen(box, rng)


def wall(box: Array, rng: np.random.Generator) -> Structure:
    """Behind the box or beside it: masonry, railings or a hedge."""
    turn = rng.normal(0, 0.35) if rng.random() < 0.5 else rng.uniform(-1.5, 1.5)
    height = rng.uniform(2.4, HIGHEST_M + 0.5) if rng.random() < 0.75 else rng.uniform(1.0, 2.4)
    length = rng.uniform(1.5, 7)
    gap_m = rng.uniform(0, 0.9) ** 2
    if rng.random() < SCATTERED_SHARE:
        return Structure(_beside(box, turn, gap_m, (length, rng.uniform(0.01, 0.1), height), rng), scattered=True)
    if rng.random() < 0.2:
        return Structure(_beside(box, turn, gap_m, (length, 0.7, height), rng), 0.15, 0.5)
    return Structure(_beside(box, turn, gap_m, (length, 0.15, height), rng), 0.6 * (rng.random() < 0.15))


def pillar(box: Array, rng: np.random.Generator) -> Structure:
    """A post, a trunk or a column, on any side."""
    width = math.exp(rng.uniform(math.log(0.07), math.log(0.8)))
    height = rng.uniform(2.3, HIGHEST_M + 0.5) if rng.random() < 0.8 else rng.uniform(0.7, 1.3)
    turn = rng.uniform(-math.pi, math.pi)
    return Structure(_beside(box, turn, rng.uniform(0, 0.5), (width, width, height), rng), is_pillar=True)


def screen(box: Array, rng: np.random.Generator) -> Structure:
    """A low wall, a hedge or a railing in front, which hides the legs."""
    size = (rng.uniform(1, 6), rng.uniform(0.05, 0.6), rng.uniform(0.5, 1.15))
    where = _beside(box, math.pi + rng.normal(0, 0.6), rng.uniform(0.05, 1.2), size, rng)
    return Structure(where, rng.choice([0, 0.3, 0.6]), rng.choice([0, 0.3]))


def roof(box: Array, rng: np.random.Generator) -> Structure:
    thickness = rng.uniform(0.02, 0.2) if rng.random() < 0.7 else rng.uniform(0.2, 1.5)
    return Structure(_above(box, thickness, rng), scattered=rng.random() < 1.5 * SCATTERED_SHARE)


def canopy(box: Array, rng: np.random.Generator) -> Structure:
    where = _above(box, rng.uniform(0.8, 2.5), rng)
    return Structure(where, rng.uniform(0.1, 0.7), rng.uniform(2, 7), rng.random() < SCATTERED_SHARE)


def _beside(box: Array, turn: float, gap_m: float, size: tuple[float, float, float], rng: np.random.Generator) -> Array:
    """A box that stands on the ground next to this one, in the direction `turn` from the line of sight."""
    outward = math.atan2(box[1], box[0]) + turn
    reach = (abs(math.cos(outward - box[6])) * box[3] + abs(math.sin(outward - box[6])) * box[4]) / 2
    # A label is a little larger than its object.
    away = reach - 0.08 + gap_m + size[1] / 2
    along = rng.uniform(-0.45, 0.45) * size[0]
    x = box[0] + away * math.cos(outward) - along * math.sin(outward)
    y = box[1] + away * math.sin(outward) + along * math.cos(outward)
    return np.array([x, y, size[2] / 2, *size, outward + math.pi / 2])


def _above(box: Array, thickness_m: float, rng: np.random.Generator) -> Array:
    low = max(box[2] + box[5] / 2 + 0.2, rng.triangular(2.0, 2.5, HIGHEST_M))
    sides = rng.uniform(1.5, 7, 2)
    x, y = box[:2] + rng.uniform(-0.3, 0.3, 2) * sides.min()
    return np.array([x, y, low + thickness_m / 2, *sides, thickness_m, rng.uniform(0, math.pi)])


def _is_clear(structure: Structure, objects: Boxes) -> bool:
    """Whether it keeps away from the sensor and passes through no object."""
    x, y, z, length, _, height, yaw = structure.box
    along = np.linspace(-length / 2, length / 2, int(length / 0.2) + 2)
    level = max(z - height / 2, 0.8)
    line = np.column_stack([x + along * math.cos(yaw), y + along * math.sin(yaw), np.full(len(along), level)])
    return bool(line[:, 0].min() > 1.5 and not objects.contains(line, -0.1).any())


def _strewn(box: Array, rng: np.random.Generator) -> Array:
    area_m2 = box[3] * max(box[4], box[5])
    count = min(int(area_m2 * math.exp(rng.uniform(*np.log(SCATTERED_PER_M2)))), MAX_SCATTERED)
    along, across, up = (rng.uniform(-0.5, 0.5, (count, 3)) * box[3:6]).T
    cos = math.cos(box[6])
    sin = math.sin(box[6])
    return np.asarray(np.column_stack([along * cos - across * sin, along * sin + across * cos, up]) + box[:3])


@njit(cache=True, fastmath=True)
def _frames(solids: Array) -> Array:
    """For each: the cosine and sine of its yaw, the sensor's place in its axes, and its squared radius in BEV."""
    frames = np.empty((len(solids), 6))
    for j, solid in enumerate(solids):
        cos = math.cos(solid[6])
        sin = math.sin(solid[6])
        frames[j, 0] = cos
        frames[j, 1] = sin
        frames[j, 2] = -solid[0] * cos - solid[1] * sin
        frames[j, 3] = solid[0] * sin - solid[1] * cos
        frames[j, 4] = SENSOR_HEIGHT_M - solid[2]
        frames[j, 5] = (solid[3] ** 2 + solid[4] ** 2) / 4
    return frames


@njit(cache=True, fastmath=True, inline="always")
def _crossing(solids: Array, frames: Array, j: int, x: float, y: float, z: float) -> tuple[float, float]:
    """The multiples of a ray at which it enters and leaves a solid. It misses unless the first is the less."""
    if (solids[j, 0] * y - solids[j, 1] * x) ** 2 > frames[j, 5] * (x * x + y * y):
        return 1.0, 0.0
    rates = (x * frames[j, 0] + y * frames[j, 1], y * frames[j, 0] - x * frames[j, 1], z * 1.0)
    enter = 0.0
    leave = 1e9
    for axis in range(3):
        inverse = 1 / (rates[axis] if abs(rates[axis]) > 1e-9 else 1e-9)
        middle = -frames[j, 2 + axis] * inverse
        half = abs(solids[j, 3 + axis] / 2 * inverse)
        enter = max(enter, middle - half)
        leave = min(leave, middle + half)
    return enter, leave


@njit(cache=True, fastmath=True)
def _cast(
    solids: Array, ring_rad: float, firing_rad: float, upward_rad: float, half_view_rad: float, rng: np.random.Generator
) -> Array:
    """Where a LiDAR's rays meet the solids. A solid's row is its box, the share that passes, and its depth."""
    frames = _frames(solids)
    rises = np.tan(np.arange(int(math.radians(DOWNWARD_DEG) / ring_rad), int(upward_rad / ring_rad)) * ring_rad)
    azimuths = np.arange(-half_view_rad, half_view_rad, firing_rad)
    points = np.empty((len(rises) * len(azimuths), 3), np.float32)
    nearest = np.empty(len(rises))
    count = 0
    for azimuth in azimuths:
        x = math.cos(azimuth)
        y = math.sin(azimuth)
        nearest[:] = 1e9
        for j in range(len(solids)):
            if (solids[j, 0] * y - solids[j, 1] * x) ** 2 > frames[j, 5]:
                continue
            for i, rise in enumerate(rises):
                enter, leave = _crossing(solids, frames, j, x, y, rise)
                if 0 < enter < leave and rng.random() >= solids[j, 7]:
                    nearest[i] = min(nearest[i], enter + rng.random() * min(solids[j, 8], leave - enter))
        for i, rise in enumerate(rises):
            if nearest[i] < 1e9:
                range_m = nearest[i] + rng.normal(0, NOISE_M)
                points[count, 0] = range_m * x
                points[count, 1] = range_m * y
                points[count, 2] = range_m * rise + SENSOR_HEIGHT_M
                count += 1
    return points[:count]


@njit(cache=True, fastmath=True)
def _unshaded(points: Array, solids: Array, rng: np.random.Generator) -> Array:
    frames = _frames(solids)
    lit = np.ones(len(points), np.bool_)
    for j in range(len(solids)):
        for i in range(len(points)):
            x = np.float64(points[i, 0])
            y = np.float64(points[i, 1])
            enter, leave = _crossing(solids, frames, j, x, y, points[i, 2] - SENSOR_HEIGHT_M)
            if 0 < enter < min(leave, 1.0) and rng.random() >= solids[j, 7]:
                lit[i] = False
    return lit
