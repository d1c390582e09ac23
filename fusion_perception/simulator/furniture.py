"""What a city puts on its pavements and over them, each drawn at random. Much of it is the size of a person."""

from __future__ import annotations

import numpy as np

from fusion_perception.simulator.rays import Model, Surface
from fusion_perception.simulator.scenery import BARK, METAL, SIGN, leaves, lump, post, stone
from fusion_perception.simulator.shapes import block, loft, rod

FACADE_M = 8.0  # the length of a piece of facade or roof
ORANGE = Surface((235, 110, 30), 1.5)


def hydrant(rng: np.random.Generator) -> Model:
    """Or a parking meter, a ticket machine or a post box: a head on a stem."""
    height = rng.uniform(0.6, 1.7)
    stem = rng.uniform(0.04, 0.15)
    half = stem + rng.uniform(0.02, 0.16)
    neck = height - rng.uniform(0.15, 0.6)
    head = loft([(neck, -half, half, half), (height, -0.8 * half, 0.8 * half, 0.8 * half)], METAL)
    nozzles = rod((0, -half - 0.06, neck), (0, half + 0.06, neck), 0.1, METAL)
    return Model([post(0, stem, neck), head, *[nozzles] * (height < 1)])


def sign(rng: np.random.Generator) -> Model:
    """A traffic light, a low sign, a poster case or a sandwich board."""
    kind = rng.integers(4)
    half = rng.uniform(0.2, 0.55)
    if kind == 0:
        low = rng.uniform(1.9, 2.8)
        button = block((-0.15, 0.1), (-0.1, 0.1), (0.95, rng.uniform(1.15, 1.6)), METAL)
        return Model([post(0, 0.06, low + 1), block((-0.3, 0.1), (-0.17, 0.17), (low, low + 0.9), METAL), button])
    height = rng.uniform(1.0, 2.3)
    if kind == 1:
        plate = block((-0.05, 0), (-half, half), (height - rng.uniform(0.4, 0.9), height), SIGN)
        return Model([post(0, 0.035, height), plate])
    if kind == 2:
        return Model([block((0, rng.uniform(0.08, 0.4)), (-half, half), (-0.2, height), stone(rng))])
    return Model([loft([(0, -0.3, 0.3, half), (0.6 * height, -0.03, 0.03, half)], SIGN)])


def cone(rng: np.random.Generator) -> Model:
    height = rng.uniform(0.45, 0.95)
    foot = height * rng.uniform(0.17, 0.24)
    parts = [
        loft([(0, -foot, foot, foot), (height, -0.025, 0.025, 0.025)], ORANGE),
        block((-1.3 * foot, 1.3 * foot), (-1.3 * foot, 1.3 * foot), (0, 0.04), ORANGE),
    ]
    return Model(parts, "traffic_cone", (2.6 * foot, 2.6 * foot, height))


def barrel(rng: np.random.Generator) -> Model:
    foot = rng.uniform(0.22, 0.32)
    tip = 0.8 * foot
    return Model([loft([(0, -foot, foot, foot), (rng.uniform(0.6, 1.1), -tip, tip, tip)], ORANGE)])


def barrier(rng: np.random.Generator) -> Model:
    end = rng.uniform(0.6, 1.3)
    height = rng.uniform(0.8, 1.3)
    boards = [block((-end, end), (-0.03, 0.03), (top - 0.22, top), ORANGE) for top in (height / 2, height)]
    return Model([post(-end, 0.04, height), post(end, 0.04, height), *boards])


def sapling(rng: np.random.Generator) -> Model:
    """A young tree with its stakes, or a clipped shrub in a pot."""
    if rng.random() < 0.5:
        stem = rng.uniform(1.5, 2.6)
        feet = rng.uniform(0.2, 1.3) * np.array([(1, 0, 0), (-0.5, 0.87, 0), (-0.5, -0.87, 0)])
        tie_m = rng.uniform(0.55, 0.9) * stem
        stakes = [rod(foot, (0, 0, tie_m), rng.uniform(0.05, 0.1), BARK) for foot in feet[: rng.integers(5)]]
        crown = lump((0, 0, stem + 0.7), rng.uniform(0.5, 1.3, 3), leaves(rng, 1.5), rng)
        return Model([post(0, rng.uniform(0.04, 0.2), stem, BARK), crown, *stakes], size=(0.6, 0.6, stem))
    radius = rng.uniform(0.2, 0.45)
    half_height = rng.uniform(0.3, 0.8)
    shrub = lump((0, 0, 0.4 + half_height), (1.3 * radius, 1.3 * radius, half_height), leaves(rng, 0.4), rng)
    return Model([post(0, radius, 0.5, stone(rng)), shrub])


def gate(rng: np.random.Generator) -> Model:
    """Piers, lockers and booths of several heights close together, as at an entrance."""
    parts = []
    for x, y in rng.uniform((-0.8, -0.5), (0.8, 0.5), (rng.integers(2, 5), 2)):
        half = rng.uniform(0.1, 0.35)
        height = rng.uniform(0.9, 2.0) if rng.random() < 0.7 else rng.uniform(2.0, 3.5)
        parts.append(block((x - half, x + half), (y - half, y + half), (-0.2, height), stone(rng)))
    return Model(parts)


def parasol(rng: np.random.Generator) -> Model:
    reach = rng.uniform(1, 2)
    eaves = rng.uniform(2.05, 2.6)
    shade = loft([(eaves, -reach, reach, reach), (eaves + 0.5, -0.1, 0.1, 0.1)], stone(rng))
    return Model([post(0, 0.03, eaves), shade], size=(0.2, 0.2, eaves))


def pillar(rng: np.random.Generator) -> Model:
    half = rng.uniform(0.08, 0.5)
    if rng.random() < 0.5:
        return Model([post(0, half, 4.5, stone(rng))])
    return Model([block((-half, half), (-half, half), (-0.5, 4.5), stone(rng))])


def facade(rng: np.random.Generator) -> Model:
    """Its face lies at y = 0, with shop windows and pilasters, and the building behind it towards +y."""
    end = FACADE_M / 2
    wall = stone(rng, windows=True)
    parts = [block((-end, end), (0, 6), (-2, rng.uniform(4, 15)), wall)]
    pane = Surface((70, 85, 105), rng.uniform(0.001, 0.05))
    bay = FACADE_M / rng.integers(1, 5)
    pier = rng.uniform(0.3, 1.0)
    glazed = rng.random() < 0.5
    relief = rng.uniform(0.02, 0.3)
    for x in np.arange(-end, end - 0.1, bay):
        parts.append(block((x, x + pier), (-relief, 0.1), (-1, 4), wall))
        if glazed:
            parts.append(block((x + pier, x + bay), (-0.01, 0.1), (rng.uniform(0.1, 0.9), 2.6), pane))
    return Model(parts)


def roof(rng: np.random.Generator) -> Model:
    """An awning or an upper floor, which reaches from y = 0 to y = -1 until it is stretched."""
    end = FACADE_M / 2
    low = rng.uniform(2.2, 4)
    thickness = rng.uniform(0.05, 0.4) if rng.random() < 0.5 else rng.uniform(0.8, 6)
    return Model([block((-end, end), (-1, 0), (low, low + thickness), stone(rng))])
