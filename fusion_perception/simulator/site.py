"""A town while it is being built: the things so far, and the ground that they take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fusion_perception.simulator import furniture, people, scenery, vehicles
from fusion_perception.simulator.rays import Model
from fusion_perception.simulator.world import Thing

Maker = Callable[[np.random.Generator], Model]
Span = tuple[float, float]
Plot = Callable[["Site", Span, float], None]  # fills a stretch of x, from an offset outwards
CELL_M = 0.25
HALF_WIDTH_M = 80.0
# How many models of a kind there are. The other kinds have 60.
VARIANTS: dict[Maker, int] = {
    vehicles.car: 400,
    vehicles.light_truck: 200,
    people.motorcyclist: 200,
    furniture.hydrant: 200,
    furniture.sign: 200,
    furniture.gate: 200,
    furniture.sapling: 200,
    people.posed_pedestrian: 1200,
    scenery.clutter: 300,
    scenery.bush: 200,
    scenery.bed: 200,
}


@cache
def _model(make: Maker, variant: int) -> Model:
    return make(np.random.default_rng(variant))


class Site:
    def __init__(self, span_m: Span, rng: np.random.Generator, trucks: Sequence[Maker]) -> None:
        self._trucks = trucks
        self.span_m = span_m
        self.rng = rng
        self.things = list[Thing]()
        self._taken = np.zeros((int((span_m[1] - span_m[0]) / CELL_M), int(2 * HALF_WIDTH_M / CELL_M)), bool)

    def draw(self, make: Maker) -> Model:
        return _model(make, int(self.rng.integers(VARIANTS.get(make, 60))))

    def draw_any(self, makers: Sequence[Maker]) -> Model:
        return self.draw(makers[int(self.rng.integers(len(makers)))])

    def vehicle(self, truck_share: float) -> Model:
        return self.draw_any(self._trucks) if self.rng.random() < truck_share else self.draw(vehicles.car)

    def claim(self, x_m: Span, offset_m: Span) -> bool:
        """Takes the ground, and tells whether it was free."""
        rows = slice(*(max(round((x - self.span_m[0]) / CELL_M), 0) for x in sorted(x_m)))
        columns = slice(*(max(round((y + HALF_WIDTH_M) / CELL_M), 0) for y in sorted(offset_m)))
        if self._taken[rows, columns].any():
            return False
        self._taken[rows, columns] = True
        return True

    def put(
        self, model: Model, x: float, offset: float, yaw: float, speed_mps: float = 0.0, anywhere: bool = False
    ) -> None:
        """A little stretched, and only on free ground unless `anywhere`."""
        vary = 0.03 if model.label else 0.15
        a, b, c = (1 + vary * (2 * self.rng.random(3) - 1)).tolist()
        cos = abs(math.cos(yaw)) / 2
        sin = abs(math.sin(yaw)) / 2
        length, width, _ = model.size.tolist()
        along = a * length * cos + b * width * sin
        across = a * length * sin + b * width * cos
        if self.claim((x - along, x + along), (offset - across, offset + across)) or anywhere:
            self.things.append(Thing(model, x, offset, yaw, speed_mps, (a, b, c)))

    def scatter(self, make: Maker, mean_count: float, x_m: Span, offset_m: Span, square: bool = False) -> None:
        """`square` things stand along the road or across it."""
        for u, v, turn in self.rng.random((self.rng.poisson(mean_count), 3)).tolist():
            x = x_m[0] + u * (x_m[1] - x_m[0])
            offset = offset_m[0] + v * (offset_m[1] - offset_m[0])
            self.put(self.draw(make), x, offset, int(4 * turn) * math.pi / 2 if square else turn * 2 * math.pi)

    def run(self, make: Maker, start: Span, end: Span, gaps: float = 0.0) -> None:
        """A fence, a hedge or a rail between two places, with a share of its pieces left out."""
        model = self.draw(make)
        dx, dy = np.subtract(end, start).tolist()
        count = math.ceil(math.hypot(dx, dy) / scenery.RUN_M)
        yaw = math.atan2(dy, dx)
        for i in range(count):
            x = start[0] + dx * (i + 0.5) / count
            y = start[1] + dy * (i + 0.5) / count
            half = model.size[1] / 4
            along = max(abs(dx) / count / 2 - 0.3, half)
            across = max(abs(dy) / count / 2 - 0.3, half)
            if self.rng.random() >= gaps and self.claim((x - along, x + along), (y - across, y + across)):
                self.things.append(Thing(model, x, y, yaw, 0, (math.hypot(dx, dy) / count / scenery.RUN_M, 1, 1)))

    def park(self, x_m: Span, offset: float, yaw: float, filled: float, truck_share: float = 0.0) -> None:
        """A row of vehicles along the road: nose to tail, side by side, or at an angle."""
        x = x_m[0]
        rng = self.rng
        lengthwise = abs(math.sin(yaw)) < 0.3
        while True:
            model = self.vehicle(truck_share)
            gap = 0.5 + rng.exponential(0.8) if lengthwise else rng.uniform(0.5, 1.1)
            room = model.size[0] + gap if lengthwise else (model.size[1] + gap) / abs(math.sin(yaw))
            if (x := x + room) > x_m[1]:
                return
            if rng.random() < filled:
                turn = yaw + rng.normal(0, 0.03) + math.pi * (rng.random() < 0.2)
                # At an angle, the rectangles that neighbours claim overlap though they do not.
                slanted = abs(math.sin(2 * yaw)) > 0.3
                self.put(model, x - room / 2, offset + rng.normal(0, 0.12), turn, anywhere=slanted)
