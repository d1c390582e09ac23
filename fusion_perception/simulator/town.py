"""A random road with its traffic and its surroundings."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from fusion_perception.geometry.arrays import Array
from fusion_perception.simulator import city, people, scenery, vehicles
from fusion_perception.simulator.land import OFFSETS_M, SIDE, Land
from fusion_perception.simulator.plots import PLOTS
from fusion_perception.simulator.site import Maker, Plot, Site, Span
from fusion_perception.simulator.world import World

AROUND_M = 85.0  # how far the town goes on before and after the drive
OWN_ROOM_M = 7.0  # that is kept free ahead of the base frame and behind it
PARKING = ((0.3, 0.0, 0.0), (0.55, 0.0, 2.1), (0.1, math.pi / 2, 5.2), (0.05, 0.9, 5.2))  # share, yaw and width


@dataclass(frozen=True)
class District:
    """What a road is lined with, and who uses it."""

    plots: Mapping[Plot, float]  # and how usual each is
    trucks: tuple[Maker, ...]
    truck_share: float  # of the moving vehicles
    riders: tuple[Maker, ...]
    max_gap_m: float  # between vehicles, on average, in the emptiest lane
    grass_share: float  # of the roadsides
    furnish: Callable[[Site, Span], None] | None = None  # adds to the pavement between two offsets


SUBURB = District(
    plots=PLOTS,
    trucks=(vehicles.truck,),
    truck_share=0.16,
    riders=(people.cyclist,),
    max_gap_m=120,
    grass_share=0.7,
)
CITY = District(
    plots=city.PLOTS,
    trucks=(*[vehicles.light_truck] * 4, *[vehicles.bus, vehicles.long_truck] * 2, vehicles.truck, vehicles.trailer),
    truck_share=0.4,
    riders=(people.cyclist, people.motorcyclist, people.motorcyclist),
    max_gap_m=50,
    grass_share=0.15,
    furnish=city.furnish,
)


def random_town(rng: np.random.Generator, seconds: float, district: District = SUBURB) -> World:
    """Large enough for a drive of that length."""
    speed_mps = rng.uniform(3, 14)
    lane_m = rng.uniform(2.8, 3.7)
    hand = 1 if rng.random() < 0.8 else -1
    site = Site((-AROUND_M, AROUND_M + speed_mps * seconds), rng, district.trucks)
    first = -int(rng.random() < 0.2)
    last = int(rng.choice(4, p=[0.15, 0.55, 0.2, 0.1]))
    edges = sorted((hand * (first - 0.5) * lane_m, hand * (last + 0.5) * lane_m))
    site.claim(site.span_m, (edges[0] + 0.4, edges[1] - 0.4))
    for lane in range(first, last + 1):
        pace_mps = speed_mps if lane == 0 else rng.uniform(0, 14) * (-1 if lane > last // 2 else 1)
        _traffic(site, district, hand * lane * lane_m, pace_mps, (speed_mps - pace_mps) * seconds)
    odds = rng.dirichlet(list(district.plots.values()))
    section = np.zeros((len(OFFSETS_M), 2))
    right, left = (_roadside(site, district, edge, odds, section) for edge in edges)
    noise = [gaussian_filter(rng.normal(size=(SIDE, SIDE)), cells, mode="wrap") for cells in (10, 2)]
    hills = sum(part / part.std() * rng.uniform(0, max_m) for part, max_m in zip(noise, (1.3, 0.12), strict=True))
    wave = rng.uniform(0.008, 0.025)
    bend = (rng.uniform(0, 0.3) ** 2 * 3 / wave, wave, rng.uniform(0, 2 * np.pi))
    reflectance = (rng.uniform(0.06, 0.25), rng.uniform(0.15, 0.4))
    land = Land((right, left), hand * lane_m / 2, reflectance, bend, np.asarray(hills), section)
    return World(site.things, land, speed_mps)


def _traffic(site: Site, district: District, offset: float, pace_mps: float, gained_m: float) -> None:
    """A lane has one speed, so nothing in it collides. The vehicle gains `gained_m` on it during the drive."""
    rng = site.rng
    x = -AROUND_M + min(gained_m, 0)
    gap_m = np.exp(site.rng.uniform(np.log(8), np.log(district.max_gap_m)))
    while (x := x + 1.5 + rng.exponential(gap_m)) < AROUND_M + max(gained_m, 0):
        rides = abs(pace_mps) < 7 and rng.random() < 0.15
        model = site.draw_any(district.riders) if rides else site.vehicle(district.truck_share)
        half = 0.52 * model.size[0]
        if offset or abs(x + half) > OWN_ROOM_M + half:
            site.put(model, x + half, offset + rng.uniform(-0.2, 0.2), np.pi * (pace_mps < 0), abs(pace_mps), True)
        x += 2 * half


def _roadside(site: Site, district: District, edge: float, odds: Array, section: Array) -> float:
    """Everything beyond one edge of the lanes, with its part of the land's section. Returns the kerb's offset."""
    rng = site.rng
    side = math.copysign(1, edge)
    span = site.span_m
    length = span[1] - span[0]
    if rng.random() < 0.4:  # a cycle lane
        pace_mps = rng.uniform(3, 7)
        for x in rng.uniform(*span, rng.poisson(length / 35)):
            site.put(site.draw_any(district.riders), x, edge + side * 0.6, np.pi * (side > 0), pace_mps)
        edge += side * 1.2
    _, yaw, width = PARKING[rng.choice(len(PARKING), p=[kind[0] for kind in PARKING])]
    kerb = edge + side * (width + rng.uniform(0.1, 0.4))
    front = kerb + side * rng.uniform(1.2, 5)
    pavement = (kerb + side * 0.3, front - side * 0.3)
    x = span[0]
    crowd = np.exp(rng.uniform(-4.5, -2))
    if not width and rng.random() < 0.3:
        site.run(scenery.rail, (span[0], pavement[0]), (span[1], pavement[0]), gaps=0.1)
    while x < span[1]:
        plot = (x, x + rng.uniform(16, 40))
        x = plot[1]
        if width and rng.random() < 0.8:
            strip = edge + side * (width / 2 + 0.1)
            truck_share = 0.0 if yaw else 0.04
            site.park(plot, strip, yaw + np.pi * (side > 0), rng.uniform(0.3, 1), truck_share)
        if width:  # in the gaps of the parking strip
            for make in (scenery.bed, scenery.bush, scenery.clutter, scenery.tree, people.pedestrian):
                site.scatter(make, 0.8, plot, (edge + side * 1.4, kerb), square=True)
        fill = list(district.plots)[rng.choice(len(odds), p=odds)]
        fill(site, plot, front)
    if district.furnish:
        district.furnish(site, pavement)
    if rng.random() < 0.4:  # an avenue
        for x in np.arange(*span, rng.uniform(7, 20)):
            site.put(site.draw(scenery.tree), x, kerb + side * 0.8, rng.uniform(0, 2 * np.pi))
    site.scatter(scenery.pole, length / 12, span, (pavement[0], kerb + side), square=True)
    for make, every_m in ((scenery.clutter, 25), (people.bicycle, 60), (scenery.bush, 40), (scenery.bed, 30)):
        site.scatter(make, length / every_m, span, pavement, square=True)
    site.scatter(people.pedestrian, length * crowd / 2, span, pavement)
    for x in rng.uniform(*span, rng.poisson(length * crowd)):
        walk = np.pi * rng.integers(2), rng.uniform(0.8, 1.7)
        site.put(site.draw(people.pedestrian), x, rng.uniform(min(pavement), max(pavement)), *walk)

    past_kerb = side * (OFFSETS_M - kerb)
    past_front = side * (OFFSETS_M - front)
    section[:, 0] += (past_kerb > 0) * rng.uniform(0.02, 0.16) - rng.uniform(0, 0.025) * (side * OFFSETS_M).clip(0, 6)
    if rng.random() < 0.35:  # a bank, up or down
        section[:, 0] += rng.normal(0.3, 0.9) * (past_front / rng.uniform(4, 15)).clip(0, 1)
    section[past_front > 0, 1] = rng.uniform(0.1, 0.45) ** 2 * (rng.random() < district.grass_share)
    return kerb
