"""One straight street with parked and moving road users. The vehicle drives along +x."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import LABELS, Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.training.simulator import shapes
from fusion_perception.training.simulator.rays import Colour, Solid

EGO_SPEED_MPS = 8.0
KERBS_M = (-4.6, 8.1)
_SHAPES = {"car": shapes.car, "truck": shapes.truck, "pedestrian": shapes.pedestrian, "cyclist": shapes.cyclist}
_PAINTS = ((175, 30, 35), (210, 212, 215), (40, 70, 140), (60, 62, 66), (150, 155, 160), (215, 170, 50))
_WALLS = ((196, 178, 150), (170, 120, 100), (205, 200, 190), (150, 160, 170))


@dataclass(frozen=True, eq=False)
class Actor:
    label: str
    size: tuple[float, float, float]
    start_xy: tuple[float, float]
    yaw: float
    speed_mps: float
    solids: list[Solid]

    def pose(self, time_s: float) -> Transform:
        xy = self.start_xy + self.speed_mps * time_s * np.array([np.cos(self.yaw), np.sin(self.yaw)])
        return Transform.from_rpy("odom", self.label, (0, 0, self.yaw), (*xy, 0))


def odom_from_base(time_s: float) -> Transform:
    return Transform.from_rpy("odom", "base_link", (0, 0, 0), (EGO_SPEED_MPS * time_s, 0, 0))


class Street:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self._actors: list[Actor] = []

        def add(
            label: str, size: tuple[float, float, float], x: float, y: float, yaw: float, speed_mps: float = 0
        ) -> None:
            colour: Colour = _PAINTS[len(self._actors) % len(_PAINTS)]
            self._actors.append(Actor(label, size, (x, y), yaw, speed_mps, _SHAPES[label](*size, colour)))

        for x, y, yaw in [(x, -3.5, 0.0) for x in (-14, -6, 13, 20, 41, 48)] + [
            (x, 7.0, np.pi) for x in (-9, 9, 27, 34, 55)
        ]:
            add(
                "car",
                (rng.uniform(3.9, 4.6), rng.uniform(1.7, 1.85), rng.uniform(1.42, 1.6)),
                x,
                y,
                yaw + rng.normal(0, 0.04),
            )
        add("car", (4.4, 1.8, 1.5), 19, 0.2, 0, 8.5)
        add("car", (4.2, 1.75, 1.48), 42, 3.5, np.pi, 7)
        add("car", (4.3, 1.8, 1.55), -15, 0.1, 0, 8)
        add("truck", (7.5, 2.45, 3.2), 66, 3.6, np.pi, 6)
        add("cyclist", (1.75, 0.6, 1.75), 12, -1.7, 0, 6)
        add("pedestrian", (0.8, 0.62, 1.78), 29, -5.4, 0.1, 1.3)
        add("pedestrian", (0.75, 0.6, 1.68), 21, 8.8, np.pi, 1.2)
        self.houses = [
            shapes.block(
                (x, x + rng.uniform(14, 18)),
                (y, y + side * 8),
                (0, rng.uniform(7, 13)),
                _WALLS[rng.integers(len(_WALLS))],
            )
            for x in range(-70, 130, 20)
            for side, y in ((-1, -9.5 - rng.uniform(0, 2)), (1, 13 + rng.uniform(0, 2)))
        ]
        self._trees = [
            part.moved(Transform.from_rpy("odom", "tree", (0, 0, 0), (x + y, y, 0)))
            for x in range(-40, 100, 22)
            for y in (-7.3, 10.8)
            for part in shapes.tree(rng.uniform(6, 8))
        ]

    def solids(self, time_s: float) -> list[Solid]:
        """The houses come first."""
        poses = [(actor, actor.pose(time_s)) for actor in self._actors]
        return [*self.houses, *self._trees, *(part.moved(pose) for actor, pose in poses for part in actor.solids)]

    def truth(self, time_s: float) -> Boxes:
        """In base_link."""
        rows = [[*a.pose(time_s).translation_m[:2], a.size[2] / 2, *a.size, a.yaw] for a in self._actors]
        return Boxes.of(rows, [LABELS.index(actor.label) for actor in self._actors]).moved(
            odom_from_base(time_s).inverse()
        )


def ground_colours(points: Array) -> Array:
    x, y = points[:, 0], points[:, 1]
    marking = (abs(y - 1.75) < 0.07) & (x % 6 < 3)
    pavement = (y < KERBS_M[0]) | (y > KERBS_M[1])
    return np.select([marking[:, None], pavement[:, None]], [(225, 225, 220), (150, 147, 140)], np.array((88, 90, 95)))
