"""GT sampling: crops are put into a sweep so that they stand free, are hidden by what is nearer, and cast shadows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.scenes import (
    BUS,
    CAR,
    CLUTTER,
    IGNORED,
    LOOSE_SIGMA_M,
    OBSTACLE_M,
    PEDESTRIAN,
    RING,
    SMALL_CLASSES,
    TRUCK,
    Crop,
    TrainingScene,
    box_rows,
)

SENSOR_HEIGHT_M = 1.73
MIN_RANGE_M = 1.2
# The depth image covers the half space ahead, in bins of about 0.3 by 0.5 degrees.
AZIMUTHS = 600
ELEVATIONS = 184
FOOTPRINT_CELL_M = 0.2
FOOTPRINT_CELLS = 800
HEADROOM_M = 2.2  # what begins higher takes no ground
TRIES = 8
MIN_VISIBLE_SHARE = 0.35
MIN_VISIBLE_POINTS = 4
GROUP_INSET_M = 0.16  # members of a group may reach so far into each other's boxes, as arms and bags do
AGAINST_SHARE = 0.5  # of the groups, which stand against something in the scene
PAVEMENT_SHARE = 0.25  # of the groups, which stand higher than the ground that is found
PAVEMENT_M = (0.08, 0.3)
SMALL_M = 2.0  # the length up to which a crop could be taken for a person or a rider
CHILD_SHARE = 0.06
DARK_SHARE = 0.12  # of the small crops


class Variation(NamedTuple):
    stretch: Array
    mirror: bool = False
    turn: float = 0.0
    farther: float = 1.0  # a factor on the range
    lift_m: float = 0.0
    lean: float = 0.0  # metres along its heading for each metre of height


def sample_into(
    scene: TrainingScene,
    crops: Sequence[Crop],
    rng: np.random.Generator,
    vary: bool = True,
    layouts: Sequence[list[Crop]] = (),
    groups: Sequence[list[Crop]] = (),
) -> TrainingScene:
    """Without `vary`, each of `crops` keeps its shape and range, and is only carried round the sensor.

    A layout's crops keep their places, so that cars stand in rows along the street and hide each other.
    A group's crops stand shoulder to shoulder, often against a wall, a pole or a car of the scene.
    """
    placer = _Placer(scene, rng, vary)
    for layout in layouts:
        for crop, variation, azimuth in _in_place(layout, scene.half_view_rad, placer.taken, rng):
            points, box = placer.varied(crop, variation)
            placer.place(crop, points, box, np.array([[box[0], azimuth]]))
    for crop in crops:
        points, box = placer.varied(crop, _variation(crop, rng) if vary else Variation(np.ones(3)))
        placer.place(crop, points, box, placer.anywhere(box[0]))
    for group in groups:
        placer.place_group(group)
    return placer.result()


class _Placer:
    """A scene while crops are put into it. A spot is a range and an azimuth."""

    def __init__(self, scene: TrainingScene, rng: np.random.Generator, spills: bool) -> None:
        self._scene = scene
        self._rng = rng
        self._spills = spills
        self._depth = depth_image(scene.points)
        self._shadow = np.full_like(self._depth, np.inf)
        self._placed: list[tuple[Crop, Array, Array]] = []
        self.taken = _footprints(scene.points, box_rows(scene.boxes))
        some = scene.points[::7]
        self._standing = some[(abs(some[:, 2] - 1.1) < 0.6) & (some[:, IGNORED] == 0), :2]

    def varied(self, crop: Crop, variation: Variation) -> tuple[Array, Array]:
        """Copies of its points and its box, straight ahead of the sensor."""
        rng = self._rng
        points = crop.points.copy()
        if self._spills and crop.box[3] < SMALL_M and rng.random() < DARK_SHARE:
            points = _with_a_dark_band(points, rng)
        box = crop.box.copy()
        if self._spills and crop.label != CLUTTER:
            _spill(points, box, rng.random((len(points), 2), np.float32), rng.normal(0, (0.035, 0.025)))
        _reshape(points, box, *variation)
        points[:, RING] += rng.integers(12) // crop.ring_step * crop.ring_step
        return points, box

    def anywhere(self, range_m: float) -> Array:
        azimuths = self._rng.uniform(-1, 1, TRIES) * self._scene.half_view_rad
        return np.column_stack([np.full(TRIES, range_m), azimuths])

    def place(self, crop: Crop, points: Array, box: Array, spots: Array, inset_m: float = 0.0) -> bool:
        """On the first spot that suits, if any does. The box is moved there."""
        kept = _place(points, box, spots, inset_m, self._depth, self._shadow, self.taken)
        if kept:
            self._placed.append((crop, points[:kept], box))
        return kept > 0

    def place_group(self, group: list[Crop]) -> None:
        rng = self._rng
        pavement_m = rng.uniform(*PAVEMENT_M) * (rng.random() < PAVEMENT_SHARE)
        members: list[Array] = []
        for crop in group:
            variation = _variation(crop, rng)
            points, box = self.varied(crop, variation._replace(lift_m=variation.lift_m + pavement_m))
            if members:
                neighbours = np.array(members)[rng.integers(len(members), size=TRIES)]
                touching_m = (neighbours[:, 3:5].min(axis=1) + box[3:5].min()) / 2
                spots = self._beside(neighbours[:, :2], touching_m.clip(0.55) * rng.uniform(0.95, 1.8, TRIES), math.pi)
            else:
                spots = self._against(box) if rng.random() < AGAINST_SHARE else np.zeros((0, 2))
                spots = np.vstack([spots, self.anywhere(box[0])])
            if self.place(crop, points, box, spots, GROUP_INSET_M):
                members.append(box)

    def result(self) -> TrainingScene:
        scene = self._scene
        clouds = [scene.points.compress(in_sight(scene.points, self._shadow, 0.3), axis=0)]
        # A crop must not shade itself, so it gets its own length as grace.
        clouds += [points.compress(in_sight(points, self._shadow, box[3]), axis=0) for _, points, box in self._placed]
        added = Boxes.of([box for _, _, box in self._placed], [crop.label for crop, _, _ in self._placed])
        loose = np.array([crop.origin == "boxless" for crop, _, _ in self._placed])
        added = replace(added, range_sigma_m=LOOSE_SIGMA_M * loose)
        return replace(scene, points=np.concatenate(clouds), boxes=Boxes.join([scene.boxes, added]))

    def _against(self, box: Array) -> Array:
        """Spots just before or beside what stands at about this box's range."""
        similar = self._standing[abs(np.hypot(*self._standing.T) / box[0] - 1) < 0.3]
        if not len(similar):
            return np.zeros((0, 2))
        anchors = similar[self._rng.integers(len(similar), size=2 * TRIES)]
        return self._beside(anchors, box[3:5].min() / 2 + self._rng.uniform(0.05, 0.5, len(anchors)), 1.8)

    def _beside(self, anchors: Array, gaps_m: Array, max_turn: float) -> Array:
        """Spots in view at these distances from the anchors, up to `max_turn` off the direction to the sensor."""
        turns = self._rng.uniform(-max_turn, max_turn, len(anchors))
        direction = np.arctan2(-anchors[:, 1], -anchors[:, 0]) + turns
        x = anchors[:, 0] + gaps_m * np.cos(direction)
        y = anchors[:, 1] + gaps_m * np.sin(direction)
        spots = np.column_stack([np.hypot(x, y), np.arctan2(y, x)])
        return np.asarray(spots[(abs(spots[:, 1]) < self._scene.half_view_rad) & (spots[:, 0] > MIN_RANGE_M)])


def _in_place(
    layout: list[Crop], half_view_rad: float, taken: Array, rng: np.random.Generator
) -> list[tuple[Crop, Variation, float]]:
    """Nearest first, under the slight turn or mirroring that leaves room for most of them."""
    layout = sorted(layout, key=lambda crop: crop.range_m)
    boxes = np.array([crop.box for crop in layout])
    distance_m = np.hypot(boxes[:, 0], boxes[:, 1])
    bearing = np.arctan2(boxes[:, 1], boxes[:, 0])

    def room(choice: tuple[int, float]) -> int:
        azimuth = choice[0] * bearing + choice[1]
        moved = boxes.copy()
        moved[:, 0] = distance_m * np.cos(azimuth)
        moved[:, 1] = distance_m * np.sin(azimuth)
        moved[:, 6] = choice[0] * boxes[:, 6] + choice[1]
        return sum(not _touch(box, 0.0, taken, False) for box in moved)

    sides = rng.permutation([1, -1, 1, -1]).tolist()
    side, turn = max(zip(sides, rng.normal(0, 0.06, len(sides)), strict=True), key=room)
    return [
        (crop, Variation(np.ones(3), side < 0, lift_m=_lift_m(range_m, rng)), azimuth)
        for crop, range_m, azimuth in zip(layout, distance_m, side * bearing + turn, strict=True)
        if abs(azimuth) < half_view_rad
    ]


def _variation(crop: Crop, rng: np.random.Generator) -> Variation:
    stretch = np.ones(3)
    if crop.label == CLUTTER:
        strength = 0.4 if crop.origin == "boxless" else 1  # a bollard that is stretched far becomes a person
        stretch = np.exp(strength * rng.uniform((-0.3, -0.3, -0.25), (0.4, 0.4, 0.5)))
    elif crop.label == CAR and rng.random() < 0.3:  # cars elsewhere are larger than KITTI's
        stretch = 1 + rng.uniform(0, 1) * np.array([0.25, 0.17, 0.15]) + rng.uniform(-0.04, 0.04, 3)
    elif crop.label in SMALL_CLASSES:  # the crops show a few hundred individuals, again and again
        stretch = np.exp(rng.normal(0, (0.1, 0.1, 0.04)))
        if crop.label == PEDESTRIAN and rng.random() < CHILD_SHARE:
            stretch *= rng.uniform(0.68, 0.9)
    elif rng.random() < 0.6:  # a car's hidden length is guessed from its width and height, so keep its proportions
        stretch = 1 + (rng.uniform(-0.08, 0.08) + rng.uniform(-0.04, 0.04, 3)) * (0.4 if crop.label == CAR else 1)
    farther = rng.uniform(0.9, 1.15)
    if crop.label not in (TRUCK, BUS) and crop.range_m < 12 and rng.random() < 0.25:
        farther = rng.uniform(0.15, 0.9)  # KITTI labels little beside the vehicle
    # The side from which a boxless crop was seen is a guess.
    turn = rng.normal(0, 0.7 if crop.origin == "boxless" else 0.08)
    lean = rng.normal(0, 0.05) * (crop.box[3] < SMALL_M)
    return Variation(stretch, rng.random() < 0.5, turn, farther, _lift_m(crop.range_m, rng), lean)


def _with_a_dark_band(points: Array, rng: np.random.Generator) -> Array:
    """Dark trousers or a dark coat return little."""
    in_band = abs(points[:, 2] - rng.uniform(0.2, 1.3)) < rng.uniform(0.15, 0.45)
    return points[~in_band | (rng.random(len(points)) < rng.uniform(0, 0.4))]


def _lift_m(distance_m: float, rng: np.random.Generator) -> float:
    """As labels lie on the ground that is found."""
    return rng.normal(0.06 - 0.0023 * distance_m, 0.035 + 0.0012 * distance_m)


@njit(cache=True)
def _spill(points: Array, box: Array, lots: Array, shift: Array) -> None:
    """A crop ends at its box. Real objects have mirrors, limbs and noise beyond it, by about 8 cm."""
    cos = math.cos(box[6])
    sin = math.sin(box[6])
    for p, (lot, reach) in zip(points, lots):  # noqa: B905
        x = p[0] - box[0]
        y = p[1] - box[1]
        along = x * cos + y * sin
        across = y * cos - x * sin
        if lot < 0.03 and abs(along) > box[3] / 2 - 0.2:
            along += math.copysign(0.2 * reach, along)
        if lot > 0.96 and abs(across) > box[4] / 2 - 0.15:
            across += math.copysign(0.2 * reach, across)
        along += shift[0]
        across += shift[1]
        p[0] = along * cos - across * sin + box[0]
        p[1] = along * sin + across * cos + box[1]


@njit(cache=True)
def _reshape(
    points: Array, box: Array, stretch: Array, mirror: bool, turn: float, farther: float, lift: float, lean: float
) -> None:
    """Vary a crop and put it straight ahead, with the same side towards the sensor."""
    side = -1.0 if mirror else 1.0
    yaw = side * (box[6] - math.atan2(box[1], box[0])) + turn
    depth = abs(math.cos(yaw)) * box[3] + abs(math.sin(yaw)) * box[4]
    distance = max(math.hypot(box[0], box[1]) * farther, MIN_RANGE_M + depth / 2)
    cos = math.cos(box[6])
    sin = math.sin(box[6])
    new_cos = math.cos(yaw)
    new_sin = math.sin(yaw)
    for p in points:
        x = p[0] - box[0]
        y = p[1] - box[1]
        along = (x * cos + y * sin) * stretch[0] + lean * (p[2] - box[2])
        across = (y * cos - x * sin) * stretch[1] * side
        p[0] = along * new_cos - across * new_sin + distance
        p[1] = along * new_sin + across * new_cos
        p[2] = p[2] * stretch[2] + lift
    box[3:6] *= stretch
    box[0] = distance
    box[1] = 0.0
    box[2] = box[5] / 2 + lift
    box[6] = yaw


@njit(cache=True, fastmath=True)
def _ray(x: float, y: float, z: float) -> tuple[int, float]:
    """A point's bin in the depth image, and its range."""
    distance = math.sqrt(x * x + y * y) + 1e-3
    column = min(max(int((y / (distance + abs(x)) + 1) * AZIMUTHS / 2), 0), AZIMUTHS - 1)
    row = min(max(int(((z - SENSOR_HEIGHT_M) / distance + 0.65) / 0.009), 0), ELEVATIONS - 1)
    return column * ELEVATIONS + row, distance


@njit(cache=True)
def _cell(metres: float) -> int:
    return min(max(int(metres / FOOTPRINT_CELL_M + FOOTPRINT_CELLS / 2), 0), FOOTPRINT_CELLS - 1)


@njit(cache=True)
def _touch(box: Array, inset_m: float, taken: Array, claim: bool) -> bool:
    """Whether the box's footprint, less the inset, meets a taken cell; or, with `claim`, take its cells."""
    cos = math.cos(box[6])
    sin = math.sin(box[6])
    length = max(box[3] - 2 * inset_m, 0.1)
    width = max(box[4] - 2 * inset_m, 0.1)
    step_m = 0.7 * FOOTPRINT_CELL_M
    acrosses = np.linspace(-width / 2, width / 2, int(width / step_m) + 2)
    for along in np.linspace(-length / 2, length / 2, int(length / step_m) + 2):
        for across in acrosses:
            x = _cell(box[0] + along * cos - across * sin)
            y = _cell(box[1] + along * sin + across * cos)
            if claim:
                taken[x, y] = True
            elif taken[x, y]:
                return True
    return False


@njit(cache=True)
def depth_image(points: Array) -> Array:
    """For each bin of directions, the range of the nearest point that stands above the ground."""
    depth = np.full(AZIMUTHS * ELEVATIONS, np.inf, np.float32)
    for i in range(len(points)):
        if points[i, 2] > OBSTACLE_M:
            ray, distance = _ray(points[i, 0], points[i, 1], points[i, 2])
            depth[ray] = min(depth[ray], distance)
    return depth


@njit(cache=True)
def in_sight(points: Array, depth: Array, grace_m: float) -> Array:
    """Which points lie no more than `grace_m` behind a depth image."""
    seen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        ray, distance = _ray(points[i, 0], points[i, 1], points[i, 2])
        seen[i] = distance < depth[ray] + grace_m
    return seen


@njit(cache=True)
def _footprints(points: Array, boxes: Array) -> Array:
    taken = np.zeros((FOOTPRINT_CELLS, FOOTPRINT_CELLS), np.bool_)
    for i in range(len(points)):
        if OBSTACLE_M < points[i, 2] < HEADROOM_M:
            taken[_cell(points[i, 0]), _cell(points[i, 1])] = True
    for box in boxes:
        _touch(box, 0.0, taken, True)
    return taken


@njit(cache=True)
def _place(points: Array, box: Array, spots: Array, inset_m: float, depth: Array, shadow: Array, taken: Array) -> int:
    """Carry the crop to the first spot that suits. Its visible points move to the front; returns their count."""
    first_range_m = box[0]
    yaw = box[6]
    visible = np.empty_like(points)
    for spot in range(len(spots)):
        range_m = spots[spot, 0]
        cos = math.cos(spots[spot, 1])
        sin = math.sin(spots[spot, 1])
        box[0] = range_m * cos
        box[1] = range_m * sin
        box[6] = yaw + spots[spot, 1]
        if _touch(box, inset_m, taken, False):
            continue
        kept = 0
        for i in range(len(points)):
            ahead = points[i, 0] + range_m - first_range_m
            x = ahead * cos - points[i, 1] * sin
            y = ahead * sin + points[i, 1] * cos
            ray, reach = _ray(x, y, points[i, 2])
            if reach < depth[ray]:
                for k in range(2, points.shape[1]):
                    visible[kept, k] = points[i, k]
                visible[kept, 0] = x
                visible[kept, 1] = y
                kept += 1
        if kept >= max(MIN_VISIBLE_POINTS, MIN_VISIBLE_SHARE * len(points)):
            points[:kept] = visible[:kept]
            for i in range(kept):
                ray, reach = _ray(points[i, 0], points[i, 1], points[i, 2])
                depth[ray] = min(depth[ray], reach)
                shadow[ray] = min(shadow[ray], reach)
            _touch(box, inset_m, taken, True)
            return kept
    return 0
