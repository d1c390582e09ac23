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
