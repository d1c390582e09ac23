"""A city's plots and pavements, where people and clutter alike stand by walls, under roofs and close together."""

from __future__ import annotations

import math

import numpy as np

from fusion_perception.simulator import furniture, people, plots, scenery
from fusion_perception.simulator.site import Maker, Plot, Site, Span
from fusion_perception.simulator.world import Thing

SMALL_CLUTTER: tuple[Maker, ...] = (
    furniture.hydrant,
    furniture.sign,
    furniture.sign,
    furniture.sapling,
    furniture.sapling,
    furniture.cone,
    furniture.barrel,
    furniture.barrier,
    furniture.gate,
    scenery.bush,
    scenery.pole,
    scenery.clutter,
    people.bicycle,
    people.motorcycle,
)
SHOULDERS_M = (0.55, 1.0)  # between the centres of neighbours in a group


def shops(site: Site, x_m: Span, front: float) -> None:
    """A facade at the pavement, with awnings."""
    _facades(site, x_m, front, site.rng.uniform(1, 3), 0.5)
    _line_wall(site, x_m, front)


def arcade(site: Site, x_m: Span, front: float) -> None:
    """A walk under the upper floors, behind a row of pillars."""
    rng = site.rng
    side = math.copysign(1, front)
    depth = rng.uniform(2, 6)
    wall = front + side * depth
    _facades(site, x_m, wall, depth, 1.0)
    pillar = site.draw(furniture.pillar)
    for x in np.arange(*x_m, rng.uniform(3, 7)):
        site.put(pillar, x, front + side * 0.4, 0)
    _line_wall(site, x_m, wall)
    _populate(site, x_m, (front, wall - side * 0.5), 7)


def square(site: Site, x_m: Span, front: float) -> None:
    """Open paving with trees, parasols and crowds, before a facade."""
    side = math.copysign(1, front)
    wall = front + side * site.rng.uniform(5, 18)
    area = (front, wall - side)
    length = x_m[1] - x_m[0]
    for make, every_m in ((scenery.tree, 8), (furniture.parasol, 12), (scenery.bed, 15), (people.motorcyclist, 25)):
        site.scatter(make, length / every_m, x_m, area)
    _populate(site, x_m, area, 6)
    shops(site, x_m, wall)


def furnish(site: Site, pavement_m: Span) -> None:
    """Groups of people, riders who wait, and clutter, all along a pavement."""
    _populate(site, site.span_m, pavement_m, site.rng.uniform(8, 30))
    site.scatter(people.motorcyclist, 3, site.span_m, pavement_m)


def _facades(site: Site, x_m: Span, wall: float, overhang_m: float, roof_share: float) -> None:
    count = math.ceil((x_m[1] - x_m[0]) / furniture.FACADE_M)
    length = (x_m[1] - x_m[0]) / count
    stretch = length / furniture.FACADE_M
    yaw = 0.0 if wall > 0 else math.pi
    roof = site.draw(furniture.roof)
    for x in x_m[0] + length * (np.arange(count) + 0.5):
        site.things.append(Thing(site.draw(furniture.facade), x, wall, yaw, 0, (stretch, 1, 1)))
        if site.rng.random() < roof_share:
            site.things.append(Thing(roof, x, wall, yaw, 0, (stretch, overhang_m, 1)))


def _line_wall(site: Site, x_m: Span, wall: float) -> None:
    side = math.copysign(1, wall)
    _populate(site, x_m, (wall - side * 0.8, wall - side * 0.4), 12, in_line=True)


def _populate(site: Site, x_m: Span, offset_m: Span, every_m: float, in_line: bool = False) -> None:
    """Groups of people, and more rows of clutter, so that company tells nothing of what a thing is."""
    rng = site.rng
    for _ in range(rng.poisson(2.5 * (x_m[1] - x_m[0]) / every_m)):
        x = rng.uniform(*x_m)
        offset = rng.uniform(min(offset_m), max(offset_m))
        count = int(rng.choice([1, 2, 3, 5], p=[0.5, 0.3, 0.12, 0.08]))
        if rng.random() < 0.4:
            _group(site, x, offset, count, 0.0 if in_line else rng.uniform(0, math.pi))
            continue
        model = site.draw_any(SMALL_CLUTTER)
        across = rng.random() < 0.5
        step = model.size[int(across)] + rng.uniform(0.2, 1.2)
        for i in range(count):
            site.put(model, x + i * step, offset, across * math.pi / 2)


def _group(site: Site, x: float, offset: float, count: int, direction: float) -> None:
    """People shoulder to shoulder along `direction`. Each claims only the ground under the trunk."""
    rng = site.rng
    for _ in range(count):
        if site.claim((x - 0.15, x + 0.15), (offset - 0.15, offset + 0.15)):
            yaw = direction + math.pi / 2 + rng.normal(0, 0.6) + math.pi * (rng.random() < 0.3)
            site.put(site.draw(people.posed_pedestrian), x, offset, yaw, anywhere=True)
        step = rng.uniform(*SHOULDERS_M)
        x += step * math.cos(direction)
        offset += step * math.sin(direction)


# How usual each is.
PLOTS: dict[Plot, float] = {
    shops: 1.5,
    arcade: 1.3,
    square: 1.0,
    plots.gardens: 0.4,
    plots.car_park: 0.3,
    plots.yard: 0.3,
    plots.wood: 0.4,
    plots.side_street: 0.6,
}
