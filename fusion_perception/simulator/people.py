"""Pedestrians and cyclists, each drawn at random. They keep one pose."""

from __future__ import annotations

import numpy as np

from fusion_perception.simulator.rays import Model, Solid, Surface
from fusion_perception.simulator.shapes import SKIN, STEEL, TYRE, block, loft, rod, wheel
from fusion_perception.simulator.street import PAINTS

FACE = Surface(SKIN, 0.3)
FRAME = Surface(STEEL, 0.2)
SPOKES = Surface(TYRE, 0.1, passes=0.65)
Joint = tuple[float, float]  # x and z


def _figure(
    hip: Joint, neck: Joint, legs: list[list[Joint]], hands: list[Joint], rng: np.random.Generator
) -> list[Solid]:
    """A leg is its knee and its foot."""
    coat, trousers = (Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.06, 0.6)) for _ in range(2))
    x, z = hip
    front, top = neck
    deep = rng.uniform(0.11, 0.17)
    half = rng.uniform(0.18, 0.24)
    hem = z - rng.uniform(0.03, 0.35 if rng.random() < 0.25 else 0.1)
    head = ((0, 0.05), (0.15, 0.1), (0.26, 0.06))
    parts = [
        loft([(hem, x - deep, x + deep, half - 0.02), (top - 0.04, front - deep + 0.02, front + deep, half)], coat),
        loft([(top + up - 0.02, front - r, front + r + 0.03, 0.9 * r) for up, r in head], FACE),
    ]
    for side, (knee, foot), hand in zip((-1, 1), legs, hands, strict=True):
        y = side * 0.11
        arm = side * (half + 0.04)
        parts += [
            rod((x, y, z), (knee[0], y, knee[1]), 0.17, trousers),
            rod((knee[0], y, knee[1]), (foot[0], y, foot[1]), 0.12, trousers),
            rod((front, arm, top - 0.1), (hand[0], arm * 1.1, hand[1]), 0.1, coat),
        ]
    if rng.random() < 0.25:  # a rucksack
        back = (x + front) / 2 - deep
        parts.append(block((back - 0.17, back + 0.05), (-0.15, 0.15), (z + 0.1, top - 0.08), trousers))
    return parts


def pedestrian(rng: np.random.Generator) -> Model:
    height = rng.normal(1.73, 0.09) if rng.random() < 0.93 else rng.uniform(1.15, 1.6)
    hip = 0.52 * height
    stride = rng.uniform(0, 0.22) * height * rng.choice([-1, 1])
    legs = [[(side * stride / 2 + 0.04, hip / 2), (side * stride, 0.06)] for side in (-1, 1)]
    hands = [(-0.6 * side * stride + rng.uniform(0, 0.1), hip * rng.uniform(0.9, 1.2)) for side in (-1, 1)]
    parts = _figure((0, hip), (rng.uniform(0, 0.07), height - 0.24), legs, hands, rng)
    return Model(parts, "pedestrian", (max(2 * abs(stride) + 0.25, 0.65), 0.68, height + 0.03))


def bicycle(rng: np.random.Generator) -> Model:
    """With no rider it is no road user."""
    return Model(_bicycle(rng))


def _bicycle(rng: np.random.Generator) -> list[Solid]:
    joints = [(-0.54, 0, 0.34), (-0.25, 0, 0.92), (-0.1, 0, 0.3), (0.38, 0, 0.95), (0.54, 0, 0.34)]
    parts = [rod(joints[i], joints[i + 1], 0.06, FRAME) for i in range(4)]
    parts += [wheel(x, 0, 0.34, 0.05, SPOKES) for x in (-0.54, 0.54)]
    if rng.random() < 0.3:  # panniers, or a basket
        parts.append(block((-0.8, -0.45), (-0.18, 0.18), (rng.uniform(0.4, 0.7), 0.85), FRAME))
    return [*parts, rod((0.38, -0.28, 1.02), (0.38, 0.28, 1.02), 0.04, FRAME)]


def cyclist(rng: np.random.Generator) -> Model:
    lean = rng.uniform(0.1, 0.8)
    crank = rng.uniform(0, 2 * np.pi)
    saddle = rng.uniform(0.9, 1.05)
    neck = (0.58 * np.sin(lean) - 0.25, saddle + 0.58 * np.cos(lean))
    pedals = [(side * 0.17 * np.cos(crank) - 0.1, side * 0.17 * np.sin(crank) + 0.32) for side in (-1, 1)]
    legs = [[(0.35 * z - 0.05, z + 0.38), (x, z)] for x, z in pedals]
    parts = _bicycle(rng) + _figure((-0.25, saddle), neck, legs, [(0.38, 1.04)] * 2, rng)
    return Model(parts, "cyclist", (1.8, 0.66, neck[1] + 0.27))


def posed_pedestrian(rng: np.random.Generator) -> Model:
    """Standing or walking, of any build, perhaps stooping, with a bag, a suitcase, an umbrella or a pram."""
    height = rng.normal(1.69, 0.1) if rng.random() < 0.92 else rng.uniform(1.1, 1.5)
    hip = 0.52 * height
    stride = rng.uniform(-0.22, 0.22) * height * (rng.random() < 0.6)
    lean = rng.uniform(0.2, 0.7) if rng.random() < 0.1 else rng.uniform(0, 0.12)
    back = height - 0.24 - hip
    neck = (back * np.sin(lean), hip + back * np.cos(lean))
    legs = [[(side * stride / 2 + 0.04, hip / 2), (side * stride, 0.06)] for side in (-1, 1)]
    hands = [(rng.uniform(-0.2, 0.35), hip * rng.uniform(0.85, 1.6)) for _ in range(2)]
    parts = _figure((0, hip), neck, legs, hands, rng)
    cloth = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.06, 0.6))
    load = rng.random()
    if load < 0.2:  # a bag
        low = rng.uniform(0.3, 0.9)
        parts.append(block((-0.18, 0.18), (0.24, 0.38), (low, low + 0.35), cloth))
    elif load < 0.26:  # a suitcase
        parts.append(block((-0.8, -0.5), (0.1, 0.5), (0.03, 0.7), cloth))
    elif load < 0.33:  # an umbrella
        parts.append(loft([(height + 0.03, -0.45, 0.55, 0.5), (height + 0.25, 0, 0.1, 0.05)], cloth))
    elif load < 0.4:  # a pram
        parts.append(loft([(0.35, 0.65, 1.25, 0.22), (0.95, 0.5, 1.0, 0.25)], cloth))
        parts += [wheel(x, y, 0.13, 0.04, SPOKES) for x in (0.6, 1.2) for y in (-0.25, 0.25)]
    elif load < 0.55:  # a skirt or a long coat
        parts.append(loft([(rng.uniform(0.2, 0.5), -0.2, 0.2, 0.23), (hip, -0.13, 0.13, 0.18)], cloth))
    return Model(parts, "pedestrian", (max(2 * abs(stride) + 0.25, 0.65), 0.68, neck[1] + 0.27))


def _motorcycle(end: float, rng: np.random.Generator) -> list[Solid]:
    paint = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.05, 0.6), 0.7)
    radius = rng.uniform(0.22, 0.32)
    half = rng.uniform(0.14, 0.24)
    parts = [wheel(x, 0, radius, 0.13, Surface(TYRE, 0.07)) for x in (radius - end, end - radius)]
    parts += [
        loft([(0.3, 0.3 - end, 0.0, half), (0.78, 0.05 - end, 0.05, half)], paint),
        block((-0.1, end - 0.5), (-half, half), (0.18, rng.uniform(0.3, 0.9)), paint),
        loft([(0.3, end - 0.6, end - 0.3, half), (rng.uniform(0.95, 1.25), end - 0.6, end - 0.45, half)], paint),
        rod((end - 0.6, -0.34, 1.02), (end - 0.6, 0.34, 1.02), 0.05, FRAME),
    ]
    if rng.random() < 0.4:  # a top case, or a courier's box
        parts.append(block((-end, 0.4 - end), (-0.21, 0.21), (0.8, rng.uniform(1.05, 1.35)), paint))
    return parts


def motorcycle(rng: np.random.Generator) -> Model:
    """With no rider it is no road user."""
    return Model(_motorcycle(rng.uniform(0.8, 1.1), rng))


def motorcyclist(rng: np.random.Generator) -> Model:
    """On a scooter or a motorcycle, perhaps with a passenger, a load on two rear wheels, or a sunshade."""
    end = rng.uniform(0.8, 1.1)
    lean = rng.uniform(0, 0.45)
    seat = rng.uniform(0.75, 0.88)
    neck = (0.56 * np.sin(lean) - 0.2, seat + 0.56 * np.cos(lean))
    legs = [[(0.2, seat), (rng.uniform(0, 0.25), 0.3)]] * 2
    parts = _motorcycle(end, rng) + _figure((-0.2, seat), neck, legs, [(end - 0.6, 1.04)] * 2, rng)
    if rng.random() < 0.15:
        legs = [[(-0.25, seat), (-0.35, 0.4)]] * 2
        parts += _figure((-0.55, seat), (-0.5, neck[1]), legs, [(-0.25, 1.0)] * 2, rng)
    width = 0.75
    if rng.random() < 0.15:
        width = rng.uniform(0.9, 1.25)
        load = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.1, 0.6))
        parts.append(block((-end, -0.4), (-width / 2, width / 2), (0.35, rng.uniform(0.7, 1.6)), load))
    top = neck[1] + 0.28
    if rng.random() < 0.2:
        shade = Surface(PAINTS[rng.integers(len(PAINTS))], rng.uniform(0.1, 0.6))
        eaves = top + rng.uniform(0.0, 0.15)
        top = eaves + 0.2
        parts.append(loft([(eaves, -end, end - 0.2, rng.uniform(0.35, 0.65)), (top, -0.5, 0.3, 0.1)], shade))
    return Model(parts, "motorcyclist", (2 * end + 0.05, width, top))
