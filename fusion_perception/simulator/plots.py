"""What lines the road. Each plot fills a stretch of x, from the offset `front` outwards, on the side of its sign."""

from __future__ import annotations

import math

from fusion_perception.simulator import people, scenery, vehicles
from fusion_perception.simulator.site import Plot, Site, Span


def _border(site: Site, start: Span, end: Span, share: float) -> None:
    if site.rng.random() < share:
        site.run(scenery.hedge if site.rng.random() < 0.45 else scenery.fence, start, end, gaps=0.15)


def _houses(site: Site, x_m: Span, front: float, gap_m: float) -> None:
    x = x_m[0]
    while x < x_m[1] - 5:
        model = site.draw(scenery.house)
        back = 0.58 * model.size[1] + site.rng.uniform(0, gap_m / 2)
        site.put(model, x + model.size[0] / 2, front + math.copysign(back, front), 0, anywhere=not gap_m)
        x += model.size[0] * 0.95 + gap_m


def terrace(site: Site, x_m: Span, front: float) -> None:
    _houses(site, (x_m[0], x_m[1] - 5), front, 0)


def gardens(site: Site, x_m: Span, front: float) -> None:
    rng = site.rng
    side = math.copysign(1, front)
    length = x_m[1] - x_m[0]
    depth = side * rng.uniform(2.5, 10)
    for _ in range(rng.poisson(length / 18)):  # on drives
        place = rng.uniform(*x_m), front + side * rng.uniform(2, 7)
        site.put(site.draw(vehicles.car), *place, rng.choice([-1, 1]) * math.pi / 2 + rng.normal(0, 0.06))
    _border(site, (x_m[0], front + side * 0.5), (x_m[1], front + side * 0.5), 0.8)
    _border(site, (x_m[0], front + side), (x_m[0], front + 2 * depth), 0.6)
    _houses(site, x_m, front + depth, rng.uniform(3, 8))
    area = (front + side, front + depth)
    site.scatter(scenery.bed, length / 8, x_m, area, square=True)
    site.scatter(scenery.bush, length / 3, x_m, area)
    site.scatter(scenery.tree, length / 14, x_m, (front, front + 3 * depth))
    site.scatter(scenery.clutter, length / 10, x_m, area, square=True)
    site.scatter(scenery.shed, length / 25, x_m, (front + depth, front + 2 * depth), square=True)
    _houses(site, x_m, front + depth + side * 22, 8)


def car_park(site: Site, x_m: Span, front: float) -> None:
    rng = site.rng
    side = math.copysign(1, front)
    _border(site, (x_m[0], front + side * 0.5), (x_m[1], front + side * 0.5), 0.35)
    offset = front + side * rng.uniform(3.5, 6)
    filled = rng.uniform(0.3, 0.95)
    yaw = math.pi / 2 if rng.random() < 0.75 else rng.uniform(0.8, 1.2)
    for row in range(rng.integers(1, 4)):
        site.park((x_m[0] + 1.5, x_m[1] - 1.5), offset, yaw, filled)
        offset += side * (5.6 if row % 2 else 11)
    site.scatter(scenery.bed, 5, x_m, (front, offset), square=True)
    site.scatter(scenery.tree, 3, x_m, (front, offset))
    site.scatter(scenery.pole, 2, x_m, (front, offset))
    site.scatter(people.pedestrian, 1, x_m, (front, offset))
    (terrace if rng.random() < 0.5 else wood)(site, x_m, offset - side * 2)


def yard(site: Site, x_m: Span, front: float) -> None:
    area = (front + math.copysign(2, front), front + math.copysign(22, front))
    length = x_m[1] - x_m[0]
    _border(site, (x_m[0], front), (x_m[1], front), 0.4)
    for make, every_m in (
        (vehicles.truck, 30),
        (scenery.shed, 20),
        (scenery.bed, 15),
        (people.bicycle, 10),
        (scenery.clutter, 3),
    ):
        site.scatter(make, length / every_m, x_m, area, square=True)
    for make, every_m in ((vehicles.car, 10), (people.pedestrian, 12), (people.cyclist, 30), (scenery.weeds, 15)):
        site.scatter(make, length / every_m, x_m, area)
    terrace(site, x_m, area[1] + math.copysign(3, front))


def wood(site: Site, x_m: Span, front: float) -> None:
    side = math.copysign(1, front)
    amount = (x_m[1] - x_m[0]) * site.rng.uniform(0.3, 1.3)
    for _ in range(int(amount / 3)):  # undergrowth, which grows together
        place = site.rng.uniform(x_m[0] + 2, x_m[1] - 2), front + side * site.rng.uniform(2.5, 7)
        site.put(site.draw(scenery.bush), *place, site.rng.normal(0, 0.4), anywhere=True)
    site.scatter(scenery.tree, amount / 2.5, x_m, (front, front + side * 25))
    site.scatter(scenery.bush, amount / 4, x_m, (front, front + side * 25))
    site.scatter(scenery.weeds, amount / 6, x_m, (front, front + side * 5), square=True)


def field(site: Site, x_m: Span, front: float) -> None:
    area = (front, front + math.copysign(45, front))
    length = x_m[1] - x_m[0]
    _border(site, (x_m[0], front), (x_m[1], front), 0.25)
    for make, every_m in (
        (scenery.bush, 8),
        (scenery.tree, 12),
        (scenery.weeds, 2),
        (scenery.bed, 15),
        (scenery.clutter, 20),
    ):
        site.scatter(make, length / every_m, x_m, area)


def side_street(site: Site, x_m: Span, front: float) -> None:
    """Its vehicles are parked, or wait."""
    rng = site.rng
    side = math.copysign(1, front)
    middle = (x_m[0] + x_m[1]) / 2
    for across, filled in ((-4.3, 0.5), (-1.6, 0.2), (1.6, 0.2), (4.3, 0.5)):
        offset = front + side * rng.uniform(0, 4)
        while abs(offset) < 60:
            model = site.vehicle(0.04)
            step = side * (model.size[0] + rng.uniform(0.8, 3))
            if rng.random() < filled:
                site.put(model, middle + across, offset + step / 2, math.copysign(1.57, across) + rng.normal(0, 0.04))
            offset += step
    for across in (-7.5, 7.5):
        _border(site, (middle + across, front + side), (middle + across, front + side * 40), 0.7)
    for make, count in ((people.pedestrian, 2), (people.cyclist, 1), (scenery.pole, 4), (scenery.tree, 3)):
        site.scatter(make, count, x_m, (front, front + side * 20))


# How usual each is.
PLOTS: dict[Plot, float] = {
    terrace: 1.0,
    gardens: 1.6,
    car_park: 0.6,
    yard: 0.4,
    wood: 0.9,
    field: 0.5,
    side_street: 0.5,
}
