"""Cars, vans, lorries and buses, each drawn at random."""

from __future__ import annotations

import numpy as np

from fusion_perception.simulator.rays import Model, Solid, Surface
from fusion_perception.simulator.shapes import GLASS, STEEL, TYRE, block, rod, wheel
from fusion_perception.simulator.street import PAINTS

RUBBER = Surface(TYRE, 0.07)
HUB = Surface(STEEL, 0.3)
SEAT = Surface((50, 50, 55), 0.08)
PLATE = Surface((225, 225, 220), 3.0)
LAMP = Surface((190, 25, 25), 1.5)
SLACK_M = 0.04  # a label is this much longer and wider than the body. It leaves out the mirrors.
# Share; length, width and height; then as parts of the length: bonnet, windscreen, rear window and boot.
BODIES = {
    "two-seater": (0.02, 2.7, 1.55, 1.54, 0.14, 0.22, 0.06, 0.01),
    "city car": (0.14, 3.5, 1.6, 1.48, 0.19, 0.2, 0.1, 0.01),
    "hatchback": (0.24, 4.05, 1.7, 1.46, 0.23, 0.2, 0.14, 0.02),
    "saloon": (0.16, 4.55, 1.76, 1.43, 0.25, 0.18, 0.17, 0.13),
    "estate": (0.13, 4.55, 1.76, 1.47, 0.25, 0.17, 0.11, 0.01),
    "coupe": (0.03, 4.25, 1.76, 1.32, 0.29, 0.18, 0.22, 0.1),
    "suv": (0.11, 4.55, 1.85, 1.7, 0.24, 0.15, 0.09, 0.01),
    "people carrier": (0.08, 4.35, 1.78, 1.68, 0.17, 0.21, 0.06, 0.01),
    "pickup": (0.02, 5.4, 1.92, 1.83, 0.24, 0.12, 0.03, 0.32),
    "van": (0.05, 4.9, 1.9, 1.95, 0.15, 0.14, 0.02, 0.005),
    "tall van": (0.02, 5.7, 2.0, 2.5, 0.13, 0.14, 0.01, 0.005),
}


def _rounded(layers: list[tuple[float, float, float, float]], nose_m: float, surface: Surface) -> Solid:
    """The hull of outlines, each given as height, rear, front and half width, whose ends bulge by `nose_m`."""
    vertices = [
        (x, side * across * half, z)
        for z, rear, front, half in layers
        for across, back in ((0.4, 0), (0.82, 0.35), (1, 1.3))
        for x in (rear + 0.7 * back * nose_m, front - back * nose_m)
        for side in (-1, 1)
    ]
    return Solid.hull(np.array(vertices), surface)


def _paint(rng: np.random.Generator) -> Surface:
    reflectance = np.exp(rng.uniform(*np.log((0.003, 0.08) if rng.random() < 0.3 else (0.08, 0.8))))
    colour = (35, 36, 40) if reflectance < 0.05 else PAINTS[rng.integers(len(PAINTS))]
    return Surface(colour, reflectance, rng.uniform(0.8, 1), depth_m=rng.uniform(0, 0.045))  # for grilles and creases


def _glass(rng: np.random.Generator) -> Surface:
    return Surface(GLASS, np.exp(rng.uniform(-8, -3)), 0.95, passes=rng.uniform(0.3, 0.9))


def car(rng: np.random.Generator) -> Model:
    row = np.array(list(BODIES.values())[rng.choice(len(BODIES), p=[body[0] for body in BODIES.values()])])
    length, width, height = row[1:4] * (1 + rng.normal(0, 0.02) + rng.normal(0, (0.03, 0.015, 0.02)))
    bonnet, screen, slope, boot = row[4:] * length * rng.uniform(0.85, 1.15, 4)
    end = length / 2
    half = width / 2
    paint = _paint(rng)
    nose = rng.uniform(0.18, 0.42)
    belt = min(height * rng.uniform(0.61, 0.69), 1.3)
    radius = 0.2 + 0.07 * min(height, 2)
    floor = rng.uniform(0.13, 0.27)
    lip = belt * rng.uniform(0.68, 0.86)
    eaves = height - rng.uniform(0.07, 0.13)
    body = [
        (floor, rng.uniform(0.1, 0.6) - end, end - rng.uniform(0.05, 0.25), half - 0.05),
        (0.48, -end, end, half),
        (lip, rng.uniform(0.03, 0.12) - end, end - rng.uniform(0.08, 0.22), half),
        (belt, 0.14 - end, end - 0.8 * bonnet, half - 0.06),
    ]
    sill = (0.14 + boot - end, end - bonnet, half - 0.07)
    roof = (sill[0] + slope, sill[1] - screen, half - rng.uniform(0.14 if height > 1.8 else 0.2, 0.29))
    parts = [
        _rounded(body, nose, paint),
        _rounded([(belt, *sill), (eaves, *roof)], 0.18, _glass(rng)),
        _rounded([(eaves, *roof), (height, roof[0] + 0.25, roof[1] - 0.35, roof[2] - 0.14)], 0.15, paint),
        block((0.03 - end, 0.15 - end), (-0.26, 0.26), np.add((0, 0.12), rng.uniform(0.42, 0.8)).tolist(), PLATE),
        block((0.03 - end, 0.3 - end), (0.3 - half, half - 0.3), (floor + 0.1, 0.5), RUBBER),
        block((end - 0.1, end + 0.005), (-0.26, 0.26), (0.36, 0.48), PLATE),
        block(np.add(sill[0], (0.6, 0.75)).tolist(), (-0.55, 0.55), (belt, belt + rng.uniform(0.05, 0.25)), SEAT),
    ]
    if row[3] > 1.9 and rng.random() < 0.65:  # no windows behind the driver
        cab = roof[1] - 0.6
        parts.append(_rounded([(belt, sill[0] - 0.02, cab, half - 0.05), (eaves, roof[0], cab, roof[2])], 0.05, paint))
    for side in (-1, 1):
        low = side * (sill[2] - 0.05)
        high = side * (roof[2] - 0.03)
        seat = (side * 0.25, side * 0.5)
        middle = (roof[0] + roof[1]) / 2 + 0.1
        lamp = (side * (half - 0.45), side * (half - 0.15))
        parts += [
            rod((sill[1] - 0.2, low, belt), (roof[1] - 0.15, high, eaves), 0.09, paint),
            rod((middle, low, belt), (middle, high, eaves), 0.11, paint),
            rod((sill[0] + 0.2, low, belt), (roof[0] + 0.15, high, eaves), 0.18, paint),
            block((middle - 0.1, middle + 0.05), seat, (belt, belt + 0.28), SEAT),
            block((sill[1] - 0.55, sill[1] - 0.45), (low, side * (half + 0.13)), (belt, belt + 0.13), paint),
            block((0.14 - end, 0.35 - end), lamp, (belt - 0.25, belt - 0.08), LAMP),
            block((end - 0.45, end - 0.17), lamp, (lip - 0.14, lip), HUB),
        ]
        for x in (0.18 * length - end, end - 0.19 * length):
            parts += [wheel(x, side * (half - 0.1), radius, 0.21, RUBBER)]
            parts += [wheel(x, side * (half - 0.08), 0.6 * radius, 0.19, HUB, radius)]
    return Model(parts, "car", (length + SLACK_M, width + SLACK_M, height + SLACK_M / 2))


def truck(rng: np.random.Generator) -> Model:
    """A bus or a tram, or a lorry with a box or an open bed."""
    paint = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.15, 0.8), 0.6)
    half = rng.uniform(1.1, 1.28)
    is_bus = rng.random() < 0.35
    if is_bus:
        end = rng.uniform(4.5, 7.5)
        height = rng.uniform(2.9, 3.5)
        half = half + 0.04
        sill = rng.uniform(1.1, 1.6)
        parts = [
            _rounded([(low, -end, end, half), (high, -end, end, half)], 0.15, surface)
            for low, high, surface in ((0.3, sill, paint), (sill, 2.5, _glass(rng)), (2.5, height, paint))
        ]
        posts = np.linspace(0.15 - end, end - 0.3, 8)
        parts += [block((x, x + 0.15), (y, y + 0.08), (sill, 2.5), paint) for x in posts for y in (-half, half - 0.08)]
    else:
        end = rng.uniform(2.9, 5) if rng.random() < 0.8 else rng.uniform(5, 8)
        cab = end - rng.uniform(1.6, 2.2)
        roof = min(1.6 + 0.25 * end, 3.5)
        bed = rng.uniform(0.85, 1.2)
        top = roof + rng.uniform(0.2, 0.8) if rng.random() < 0.7 else bed + rng.uniform(0.4, 1.2)
        height = max(top, roof)
        sill = 0.6 * roof
        parts = [
            block((-end, cab - 0.15), (-half, half), (bed, top), Surface((215, 215, 210), rng.uniform(0.2, 0.8))),
            block((0.2 - end, cab), (0.3 - half, half - 0.3), (0.45, bed), RUBBER),
            _rounded([(0.4, cab, end, half - 0.05), (sill, cab, end - 0.05, half - 0.05)], 0.15, paint),
            _rounded(
                [(sill, cab, end - 0.1, half - 0.07), (roof - 0.2, cab, end - 0.4, half - 0.15)], 0.1, _glass(rng)
            ),
            block((cab, cab + 0.6), (0.07 - half, half - 0.07), (sill, roof), paint),
            block((cab, end - 0.4), (0.15 - half, half - 0.15), (roof - 0.2, roof), paint),
        ]
    parts += [wheel(x, y, 0.47, 0.35, RUBBER) for x in (-0.55 * end, 0.7 * end) for y in (0.17 - half, half - 0.17)]
    return Model(parts, "bus" if is_bus else "truck", (2 * end + SLACK_M, 2 * half + SLACK_M, height + SLACK_M))


def light_truck(rng: np.random.Generator) -> Model:
    """As long as a car or a van, with a box, a tarpaulin or an open bed that is wider than its cab."""
    paint = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.15, 0.8), 0.6)
    end = rng.uniform(2.15, 3.3)
    half = min(0.3 * end + rng.uniform(0.12, 0.36), 1.2)
    narrow = half - rng.uniform(0.03, 0.15)
    bonnet = rng.uniform(0.5, 0.9) * (rng.random() < 0.25)
    cab = end - bonnet - rng.uniform(1.45, 1.8)
    roof = half + rng.uniform(0.95, 1.25)
    bed = half - rng.uniform(0.05, 0.25)
    top = roof + rng.uniform(0.1, 0.9) if rng.random() < 0.75 else bed + rng.uniform(0.4, 1.1)
    sill = 0.58 * roof
    screen = end - bonnet
    parts = [
        block((-end, cab - 0.12), (-half, half), (bed, top), Surface((215, 215, 210), rng.uniform(0.1, 0.8))),
        block((cab - 0.2, cab - 0.12), (-half, half), (bed, roof), paint),
        block((0.2 - end, cab), (0.4 - half, half - 0.4), (0.4, bed), RUBBER),
        block((-0.15 * end, cab - 0.2), (0.1 - half, half - 0.1), (0.35, rng.uniform(0.45, bed)), HUB),
        _rounded([(0.35, cab, end, narrow), (sill, cab, end - 0.05, narrow)], 0.12, paint),
        _rounded(
            [(sill, cab, screen - 0.08, narrow), (roof - 0.15, cab, screen - 0.35, narrow - 0.1)], 0.1, _glass(rng)
        ),
        block((cab, cab + 0.45), (-narrow, narrow), (sill, roof), paint),
        block((cab, screen - 0.35), (0.1 - narrow, narrow - 0.1), (roof - 0.15, roof), paint),
    ]
    parts += [wheel(x, y, 0.38, 0.3, RUBBER) for x in (-0.5 * end, end - 1) for y in (0.2 - half, half - 0.2)]
    return Model(parts, "truck", (2 * end + SLACK_M, 2 * half + SLACK_M, max(top, roof) + SLACK_M))


def bus(rng: np.random.Generator) -> Model:
    """From a minibus to a coach, with a closed back and boxes on the roof."""
    paint = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.1, 0.8), 0.7)
    end = rng.uniform(5, 6.3) if rng.random() < 0.75 else rng.uniform(3.4, 5)
    half = min(0.85 + 0.08 * end, 1.28)
    eaves = min(2.2 + 0.13 * end, 3.0) + rng.uniform(-0.1, 0.5)
    height = eaves + rng.uniform(0.05, 0.3)
    sill = eaves - rng.uniform(1.3, 1.8)
    lintel = eaves - 0.35
    tiers = ((0.3, sill, paint), (sill, lintel, _glass(rng)), (lintel, eaves, paint))
    parts = [_rounded([(low, -end, end, half), (high, -end, end, half)], 0.15, skin) for low, high, skin in tiers]
    parts += [
        block((-end, 0.5 - end), (0.1 - half, half - 0.1), (sill, rng.uniform(sill + 0.2, eaves)), paint),
        block((-0.5 * end, 0.2 * end), (-0.8, 0.8), (eaves, height), paint),
    ]
    for x in np.linspace(0.15 - end, end - 0.3, round(1.4 * end)):
        parts += [block((x, x + 0.14), (y, y + 0.08), (sill, lintel), paint) for y in (-half, half - 0.08)]
        parts.append(block((x, x + 0.12), (0.1 - half, half - 0.1), (sill, sill + 0.35), SEAT))
    parts += [wheel(x, y, 0.48, 0.35, RUBBER) for x in (-0.45 * end, 0.6 * end) for y in (0.17 - half, half - 0.17)]
    return Model(parts, "bus", (2 * end + SLACK_M, 2 * half + SLACK_M, height + SLACK_M))


def trailer(rng: np.random.Generator) -> Model:
    """A semi-trailer on its legs, with no tractor. It blocks a road as a truck does, and has that label."""
    load = Surface((215, 215, 210), rng.uniform(0.1, 0.8), 0.5)
    end = rng.uniform(3.5, 6.8)
    half = rng.uniform(1.2, 1.3)
    bed = rng.uniform(1.0, 1.3)
    top = rng.uniform(3.2, 4.0) if rng.random() < 0.8 else rng.uniform(1.9, 3.0)
    parts = [
        block((-end, end), (-half, half), (bed, top), load),
        block((0.05 - end, 0.15 - end), (0.1 - half, half - 0.1), (0.45, 0.6), HUB),
    ]
    for y in (0.3 - half, half - 0.3):
        parts.append(rod((end - 2.4, y, 0), (end - 2.4, y, bed), 0.14, HUB))
        parts += [wheel(x, y, 0.5, 0.45, RUBBER) for x in (-0.65 * end, 1.3 - 0.65 * end)]
    return Model(parts, "truck", (2 * end + SLACK_M, 2 * half + SLACK_M, top + SLACK_M))


def long_truck(rng: np.random.Generator) -> Model:
    """A heavy lorry or a tractor with its trailer, which carries a box, a tank or a tipper."""
    paint = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.15, 0.8), 0.6)
    load = Surface((215, 215, 210), rng.uniform(0.1, 0.8), 0.5)
    end = rng.uniform(4, 6.2) if rng.random() < 0.75 else rng.uniform(6.2, 8.3)
    half = rng.uniform(1.2, 1.3)
    cab = end - rng.uniform(1.8, 2.4)
    front = cab - rng.uniform(0.1, 0.7)
    roof = rng.uniform(2.7, 3.6)
    bed = rng.uniform(1.0, 1.35)
    top = rng.uniform(3.2, 4.0) if rng.random() < 0.7 else rng.uniform(2.0, 3.2)
    if rng.random() < 0.15:
        tiers = ((bed, 0.5), (0.7 * bed + 0.3 * top, 1.0), (0.3 * bed + 0.7 * top, 1.0), (top, 0.5))
        body = _rounded([(z, -end, front, share * half) for z, share in tiers], 0.2, load)
    else:
        body = block((-end, front), (-half, half), (bed, top), load)
    sill = 0.58 * roof
    parts = [
        body,
        block((0.3 - end, cab), (0.6 - half, half - 0.6), (0.6, bed), RUBBER),
        block((0.05 - end, 0.15 - end), (0.1 - half, half - 0.1), (0.45, 0.6), HUB),
        block((-0.2 * end, cab - 0.5), (0.05 - half, half - 0.05), (0.4, rng.uniform(0.5, bed)), HUB),
        _rounded([(0.35, cab, end, half - 0.03), (sill, cab, end - 0.03, half - 0.03)], 0.12, paint),
        _rounded([(sill, cab, end - 0.05, half - 0.05), (roof - 0.4, cab, end - 0.2, half - 0.1)], 0.1, _glass(rng)),
        block((cab, cab + 0.8), (0.05 - half, half - 0.05), (sill, roof), paint),
        block((cab, end - 0.25), (0.1 - half, half - 0.1), (roof - 0.4, roof), paint),
    ]
    axles = (-0.6 * end, 1.3 - 0.6 * end, end - 1.4)
    parts += [wheel(x, y, 0.5, 0.45, RUBBER) for x in axles for y in (0.25 - half, half - 0.25)]
    return Model(parts, "truck", (2 * end + SLACK_M, 2 * half + SLACK_M, max(top, roof) + SLACK_M))
