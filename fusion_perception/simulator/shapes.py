"""Convex solids, and the plain road users and trees of the sample street. They stand on z = 0 and face +x."""

from __future__ import annotations

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.simulator.rays import Colour, Solid, Surface

TYRE = (22, 22, 24)
GLASS = (38, 48, 60)
SKIN = (205, 160, 135)
TROUSERS = (35, 42, 70)
STEEL = (120, 124, 128)
Span = tuple[float, float]
Finish = Surface | Colour


def block(x: Span, y: Span, z: Span, colour: Finish) -> Solid:
    return Solid.hull(np.array(list(product(x, y, z))), colour)


def loft(layers: list[tuple[float, float, float, float]], colour: Finish, y: float = 0.0) -> Solid:
    """The hull of octagons, each given as height, rear, front and half width."""
    vertices = []
    for z, rear, front, half in layers:
        cut = min(0.35 * half, 0.3 * (front - rear))
        outline = [(rear, half - cut), (rear + cut, half), (front - cut, half), (front, half - cut)]
        vertices += [(along, y + side * across, z) for along, across in outline for side in (-1, 1)]
    return Solid.hull(np.array(vertices), colour)


def wheel(x: float, y: float, radius: float, width: float, colour: Finish = TYRE, axle: float | None = None) -> Solid:
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rim = [(x + radius * np.cos(a), (axle or radius) + radius * np.sin(a)) for a in angles]
    return Solid.hull(np.array([(u, y + side * width / 2, z) for u, z in rim for side in (-1, 1)]), colour)


def rod(start: ArrayLike, end: ArrayLike, thickness: float, colour: Finish) -> Solid:
    """A limb, a pillar or a tube."""
    tips = np.vstack([np.eye(3), -np.eye(3)]) * 0.6 * thickness
    return Solid.hull(np.vstack([tips + np.asarray(start), tips + np.asarray(end)]), colour)


def car(length: float, width: float, height: float, colour: Colour) -> list[Solid]:
    end = length / 2
    half = width / 2
    belt = 0.63 * height
    body = [
        (0.22, 0.15 - end, end - 0.15, half - 0.05),
        (0.5, -end, end, half),
        (0.78, -end, end - 0.08, half),
        (belt, 0.08 - end, end - 1.0, half - 0.04),
    ]
    roof = (0.85 - end, end - 1.95, half - 0.22)
    parts = [
        loft(body, colour),
        loft([(belt, 0.18 - end, end - 1.1, half - 0.06), (height - 0.05, *roof)], GLASS),
        loft([(height - 0.06, *roof), (height, roof[0] + 0.15, roof[1] - 0.15, roof[2] - 0.08)], colour),
        block((-end - 0.01, end + 0.01), (-0.26, 0.26), (0.48, 0.6), (225, 225, 220)),
    ]
    for side in (-1, 1):
        lamp = (side * (half - 0.55), side * (half - 0.2))
        parts += [
            block((-end - 0.01, 0.2 - end), lamp, (0.68, 0.82), (190, 25, 25)),
            block((end - 0.3, end - 0.02), lamp, (0.62, 0.75), (240, 240, 225)),
        ]
        for x in (0.8 - end, end - 0.85):
            parts += [wheel(x, side * (half - 0.1), 0.32, 0.22), wheel(x, side * (half - 0.08), 0.19, 0.2, STEEL, 0.32)]
    return parts


def truck(length: float, width: float, height: float, colour: Colour) -> list[Solid]:
    end = length / 2
    half = width / 2
    return [
        block((-end, end - 1.9), (-half, half), (0.9, height), (215, 215, 210)),
        block((0.2 - end, end - 1.0), (0.3 - half, half - 0.3), (0.4, 0.9), TYRE),
        loft([(0.45, end - 1.8, end, half - 0.05), (1.6, end - 1.8, end, half - 0.05)], colour),
        loft([(1.6, end - 1.8, end - 0.02, half - 0.07), (2.5, end - 1.8, end - 0.3, half - 0.15)], GLASS),
        *(wheel(x, side * (half - 0.2), 0.48, 0.35) for x in (1.6 - end, end - 1.2) for side in (-1, 1)),
    ]


def _head(x: float, top: float) -> Solid:
    return loft(
        [(top - 0.25, x - 0.06, x + 0.07, 0.05), (top - 0.1, x - 0.1, x + 0.1, 0.085), (top, x - 0.05, x + 0.05, 0.04)],
        SKIN,
    )


def pedestrian(length: float, width: float, height: float, colour: Colour) -> list[Solid]:
    hip = 0.5 * height
    shoulder = height - 0.27
    stride = length / 2 - 0.12
    arm = width / 2 - 0.06
    parts = [loft([(hip, -0.12, 0.12, 0.18), (shoulder, -0.12, 0.12, 0.22)], colour), _head(0.02, height)]
    for side in (-1, 1):
        foot = side * stride
        hand = -side * 0.15
        parts.append(loft([(0, foot - 0.08, foot + 0.1, 0.06), (hip, -0.1, 0.1, 0.09)], TROUSERS, side * 0.09))
        parts.append(loft([(hip, hand - 0.04, hand + 0.04, 0.04), (shoulder, -0.06, 0.06, 0.05)], colour, side * arm))
    return parts


def cyclist(length: float, width: float, height: float, colour: Colour) -> list[Solid]:
    axle = length / 2 - 0.34
    shoulder = height - 0.26
    parts = [
        *(wheel(x, 0, 0.34, 0.05) for x in (-axle, axle)),
        block((-0.4, 0.45), (-0.03, 0.03), (0.55, 0.85), STEEL),
        loft([(0.95, -0.4, -0.1, 0.19), (shoulder, -0.13, 0.14, 0.22)], colour),
        _head(0.1, height),
    ]
    for side in (-1, 1):
        leg = [(0.3, -0.1 + side * 0.14, 0.08 + side * 0.14, 0.05), (0.98, -0.32, 0.0, 0.08)]
        parts.append(loft(leg, TROUSERS, side * 0.14))
        parts.append(loft([(1.05, 0.38, 0.48, 0.04), (shoulder, -0.03, 0.1, 0.05)], colour, side * (width / 2 - 0.06)))
    return parts


def tree(height: float) -> list[Solid]:
    crown = [(3.0, -0.8, 0.8, 0.8), (4.0, -1.9, 1.9, 1.9), (height - 1, -1.6, 1.6, 1.6), (height, -0.5, 0.5, 0.5)]
    return [loft([(0, -0.17, 0.17, 0.17), (3.2, -0.12, 0.12, 0.12)], (85, 65, 48)), loft(crown, (70, 112, 58))]
