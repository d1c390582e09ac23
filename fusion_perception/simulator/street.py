"""The sample street: straight and level, with parked and moving road users, and surfaces that return every ray."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.simulator import shapes
from fusion_perception.simulator.land import Land
from fusion_perception.simulator.rays import Model, Surface
from fusion_perception.simulator.world import Thing, World

EGO_SPEED_MPS = 8.0
_SHAPES = {"car": shapes.car, "truck": shapes.truck, "pedestrian": shapes.pedestrian, "cyclist": shapes.cyclist}
PAINTS = ((175, 30, 35), (210, 212, 215), (40, 70, 140), (60, 62, 66), (150, 155, 160), (215, 170, 50))
WALLS = ((196, 178, 150), (170, 120, 100), (205, 200, 190), (150, 160, 170))


def odom_from_base(time_s: float) -> Transform:
    return Transform.from_rpy("odom", "base_link", (0, 0, 0), (EGO_SPEED_MPS * time_s, 0, 0))


class Street(World):
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        things = list[Thing]()

        def add(label: str, size: tuple[float, float, float], x: float, y: float, yaw: float, speed: float = 0) -> None:
            model = Model(_SHAPES[label](*size, PAINTS[len(things) % len(PAINTS)]), label, size)
            things.append(Thing(model, x, y, yaw, speed))

        for places, y, yaw in (((-14, -6, 13, 20, 41, 48), -3.5, 0.0), ((-9, 9, 27, 34, 55), 7.0, np.pi)):
            for x in places:
                size = (rng.uniform(3.9, 4.6), rng.uniform(1.7, 1.85), rng.uniform(1.42, 1.6))
                add("car", size, x, y, yaw + rng.normal(0, 0.04))
        add("car", (4.4, 1.8, 1.5), 19, 0.2, 0, 8.5)
        add("car", (4.2, 1.75, 1.48), 42, 3.5, np.pi, 7)
        add("car", (4.3, 1.8, 1.55), -15, 0.1, 0, 8)
        add("truck", (7.5, 2.45, 3.2), 66, 3.6, np.pi, 6)
        add("cyclist", (1.75, 0.6, 1.75), 12, -1.7, 0, 6)
        add("pedestrian", (0.8, 0.62, 1.78), 29, -5.4, 0.1, 1.3)
        add("pedestrian", (0.75, 0.6, 1.68), 21, 8.8, np.pi, 1.2)
        for x in range(-70, 130, 20):
            for side, y in ((-1, -9.5 - rng.uniform(0, 2)), (1, 13 + rng.uniform(0, 2))):
                spans = (x, x + rng.uniform(14, 18)), (y, y + side * 8), (0, rng.uniform(7, 13))
                wall = Surface(WALLS[rng.integers(len(WALLS))], windows=True)
                things.append(Thing(Model([shapes.block(*spans, wall)])))
        for x in range(-40, 100, 22):
            things += [Thing(Model(shapes.tree(rng.uniform(6, 8))), x + y, y) for y in (-7.3, 10.8)]
        super().__init__(things, Land(), EGO_SPEED_MPS)

    def truth(self, time_s: float) -> Boxes:
        """In base_link."""
        return self.labels(time_s).boxes
