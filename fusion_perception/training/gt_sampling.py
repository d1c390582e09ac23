"""Pasting objects into a sweep, so that they stand on free ground, are hidden by what is nearer, and cast shadows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.scenes import CLUTTER, OBSTACLE_M, RING, Piece, TrainingScene

SENSOR_HEIGHT_M = 1.73
NEAREST_M = 1.2
# a depth image of the half space ahead, in bins of 0.3 by 0.5 degrees
AZIMUTHS = 600
ELEVATIONS = 96
FOOTPRINT_CELL_M = 0.4
FOOTPRINT_CELLS = 512
Variation = tuple[Array, bool, float, float, float]  # stretch, mirroring, turn, factor on the range, and lift


def paste(
    scene: TrainingScene,
    pieces: list[Piece],
    rng: np.random.Generator,
    vary: bool = True,
    layouts: Sequence[list[Piece]] = (),
) -> TrainingScene:
    """Without `vary`, each piece keeps its shape and range, and is only carried round the sensor.

    A layout's pieces keep their places, so that cars stand in rows along the street and hide each other.
    """
    depth = np.full(AZIMUTHS * ELEVATIONS, np.inf, np.float32)
    shadow = depth.copy()
    taken = np.zeros((FOOTPRINT_CELLS, FOOTPRINT_CELLS), np.bool_)
    boxes = scene.boxes
    _survey(scene.points, np.column_stack([boxes.center, boxes.size, boxes.yaw]), depth, taken)
    clouds, rows, labels = [], [], []
    plans = [plan for layout in layouts for plan in _in_place(layout, scene.half_view_rad, taken, rng)]
    for piece in pieces:
        variation = _variation(piece, rng) if vary else (np.ones(3), False, 0.0, 1.0, 0.0)
        plans.append((piece, variation, rng.uniform(-1, 1, 6) * scene.half_view_rad))
    for piece, variation, azimuths in plans:
        points, box = piece.points.copy(), piece.box.copy()
        if vary and piece.label != CLUTTER:
            _spill(points, box, rng.random((len(points), 2), np.float32), rng.normal(0, (0.035, 0.025)))
        _reshape(points, box, *variation)
        points[:, RING] += rng.integers(12) // piece.ring_step * piece.ring_step
        kept = _place(points, box, azimuths, depth, shadow, taken)
        if kept:
            clouds.append(points[:kept])
            rows.append(box)
            labels.append(piece.label)
    # A piece must not shade itself, so the pieces get a depth of grace that the scene does not.
    clouds = [
        cloud.compress(_lit(cloud, shadow, grace_m), axis=0)
        for cloud, grace_m in zip([scene.points, *clouds], [0.3, *(row[3] for row in rows)], strict=True)
    ]
    return replace(scene, points=np.concatenate(clouds), boxes=Boxes.join([boxes, Boxes.of(rows, labels)]))


def _in_place(
    layout: list[Piece], half_view_rad: float, taken: Array, rng: np.random.Generator
) -> list[tuple[Piece, Variation, Array]]:
    """Nearest first, under the slight turn or mirroring that leaves room for most of them."""
    layout = sorted(layout, key=lambda piece: math.hypot(piece.box[0], piece.box[1]))
    boxes = np.array([piece.box for piece in layout])
    distance_m = np.hypot(boxes[:, 0], boxes[:, 1])
    bearing = np.arctan2(boxes[:, 1], boxes[:, 0])

    def room(choice: tuple[int, float]) -> int:
        azimuth = choice[0] * bearing + choice[1]
        moved = boxes.copy()
        moved[:, 0] = distance_m * np.cos(azimuth)
        moved[:, 1] = distance_m * np.sin(azimuth)
        moved[:, 6] = choice[0] * boxes[:, 6] + choice[1]
        return sum(not _touch(box, taken, False) for box in moved)

    side, turn = max(zip(map(int, rng.permutation([1, -1, 1, -1])), rng.normal(0, 0.06, 4), strict=True), key=room)
    return [
        (piece, (np.ones(3), side < 0, 0.0, 1.0, _lift_m(range_m, rng)), np.array([azimuth]))
        for piece, range_m, azimuth in zip(layout, distance_m, side * bearing + turn, strict=True)
        if abs(azimuth) < half_view_rad
    ]


def _variation(piece: Piece, rng: np.random.Generator) -> Variation:
    stretch = np.ones(3)
    if piece.label == CLUTTER:
        stretch = np.exp(rng.uniform((-0.3, -0.3, -0.25), (0.4, 0.4, 0.5)))
    elif piece.label == 0 and rng.random() < 0.3:  # cars elsewhere are larger than KITTI's
        stretch = 1 + rng.uniform(0, 1) * np.array([0.25, 0.17, 0.15]) + rng.uniform(-0.04, 0.04, 3)
    elif rng.random() < 0.6:  # a car's hidden length is guessed from its width and height, so keep its proportions
        stretch = 1 + (rng.uniform(-0.08, 0.08) + rng.uniform(-0.04, 0.04, 3)) * (0.4 if piece.label == 0 else 1)
    distance_m = math.hypot(piece.box[0], piece.box[1])
    farther = rng.uniform(0.9, 1.15)
    if piece.label != 1 and distance_m < 12 and rng.random() < 0.25:
        farther = rng.uniform(0.15, 0.9)  # KITTI labels little beside the vehicle
    return stretch, rng.random() < 0.5, rng.normal(0, 0.08), farther, _lift_m(distance_m, rng)


def _lift_m(distance_m: float, rng: np.random.Generator) -> float:
    """As labels lie on the ground that is found."""
    return rng.normal(0.06 - 0.0023 * distance_m, 0.035 + 0.0012 * distance_m)


@njit(cache=True)
def _spill(points: Array, box: Array, lots: Array, shift: Array) -> None:
    """A crop ends at its box. Real objects have mirrors, limbs and noise beyond it, by about 8 cm."""
    cos, sin = math.cos(box[6]), math.sin(box[6])
    for p, (lot, reach) in zip(points, lots):  # noqa: B905
        x, y = p[0] - box[0], p[1] - box[1]
        along = x * cos + y * sin
        across = y * cos - x * sin
        if lot < 0.03 and abs(along) > box[3] / 2 - 0.2:
            along += math.copysign(0.2 * reach, along)
        if lot > 0.96 and abs(across) > box[4] / 2 - 0.15:
            across += math.copysign(0.2 * reach, across)
        along, across = along + shift[0], across + shift[1]
        p[0] = along * cos - across * sin + box[0]
        p[1] = along * sin + across * cos + box[1]


@njit(cache=True)
def _reshape(points: Array, box: Array, stretch: Array, mirror: bool, turn: float, farther: float, lift: float) -> None:
    """Vary a piece and put it straight ahead, with the same side towards the sensor."""
    side = -1.0 if mirror else 1.0
    yaw = side * (box[6] - math.atan2(box[1], box[0])) + turn
    depth = abs(math.cos(yaw)) * box[3] + abs(math.sin(yaw)) * box[4]
    distance = max(math.hypot(box[0], box[1]) * farther, NEAREST_M + depth / 2)
    cos = math.cos(box[6])
    sin = math.sin(box[6])
    new_cos = math.cos(yaw)
    new_sin = math.sin(yaw)
    for p in points:
        x, y = p[0] - box[0], p[1] - box[1]
        along = (x * cos + y * sin) * stretch[0]
        across = (y * cos - x * sin) * stretch[1] * side
        p[0] = along * new_cos - across * new_sin + distance
        p[1] = along * new_sin + across * new_cos
        p[2] = p[2] * stretch[2] + lift
    box[3:6] *= stretch
    box[0], box[1], box[2], box[6] = distance, 0.0, box[5] / 2 + lift, yaw


@njit(cache=True, fastmath=True)
def _ray(x: float, y: float, z: float) -> tuple[int, float]:
    distance = math.sqrt(x * x + y * y) + 1e-3
    column = min(max(int((y / (distance + abs(x)) + 1) * AZIMUTHS / 2), 0), AZIMUTHS - 1)
    row = min(max(int(((z - SENSOR_HEIGHT_M) / distance + 0.65) / 0.009), 0), ELEVATIONS - 1)
    return column * ELEVATIONS + row, distance


@njit(cache=True)
def _cell(metres: float) -> int:
    return min(max(int(metres / FOOTPRINT_CELL_M + FOOTPRINT_CELLS / 2), 0), FOOTPRINT_CELLS - 1)


@njit(cache=True)
def _touch(box: Array, taken: Array, claim: bool) -> bool:
    """Whether the box's footprint meets a taken cell; or, with `claim`, take its cells."""
    cos, sin = math.cos(box[6]), math.sin(box[6])
    for along in np.linspace(-box[3] / 2, box[3] / 2, int(box[3] / 0.28) + 2):
        for across in np.linspace(-box[4] / 2, box[4] / 2, int(box[4] / 0.28) + 2):
            x = _cell(box[0] + along * cos - across * sin)
            y = _cell(box[1] + along * sin + across * cos)
            if claim:
                taken[x, y] = True
            elif taken[x, y]:
                return True
    return False


@njit(cache=True)
def _survey(points: Array, boxes: Array, depth: Array, taken: Array) -> None:
    for i in range(len(points)):
        if points[i, 2] > OBSTACLE_M:
            ray, distance = _ray(points[i, 0], points[i, 1], points[i, 2])
            depth[ray] = min(depth[ray], distance)
            if points[i, 2] < 2.5:
                taken[_cell(points[i, 0]), _cell(points[i, 1])] = True
    for box in boxes:
        _touch(box, taken, True)


@njit(cache=True)
def _place(points: Array, box: Array, azimuths: Array, depth: Array, shadow: Array, taken: Array) -> int:
    """Turn the piece to the first azimuth that suits. Its visible points move to the front; returns their count."""
    distance, yaw = box[0], box[6]
    visible = np.empty_like(points)
    for azimuth in azimuths:
        cos, sin = math.cos(azimuth), math.sin(azimuth)
        box[0] = distance * cos
        box[1] = distance * sin
        box[6] = yaw + azimuth
        if _touch(box, taken, False):
            continue
        kept = 0
        for i in range(len(points)):
            x = points[i, 0] * cos - points[i, 1] * sin
            y = points[i, 0] * sin + points[i, 1] * cos
            ray, reach = _ray(x, y, points[i, 2])
            if reach < depth[ray]:
                for k in range(2, points.shape[1]):
                    visible[kept, k] = points[i, k]
                visible[kept, 0] = x
                visible[kept, 1] = y
                kept += 1
        if kept >= max(4, 0.35 * len(points)):
            points[:kept] = visible[:kept]
            for i in range(kept):
                ray, reach = _ray(points[i, 0], points[i, 1], points[i, 2])
                depth[ray] = min(depth[ray], reach)
                shadow[ray] = min(shadow[ray], reach)
            _touch(box, taken, True)
            return kept
    return 0


@njit(cache=True)
def _lit(points: Array, shadow: Array, grace_m: float) -> Array:
    lit = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        ray, distance = _ray(points[i, 0], points[i, 1], points[i, 2])
        lit[i] = distance < shadow[ray] + grace_m
    return lit
