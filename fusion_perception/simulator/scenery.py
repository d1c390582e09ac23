"""What stands beside a road and is no road user, each drawn at random. Much of it is the size of one."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.simulator.rays import Model, Solid, Surface
from fusion_perception.simulator.shapes import STEEL, block, loft, rod
from fusion_perception.simulator.street import WALLS

BARK = Surface((85, 65, 48), 0.3)
METAL = Surface(STEEL, 0.3)
SIGN = Surface((40, 90, 170), 3.0)
RUN_M = 6.0  # the length of a piece of fence, wall, hedge or rail


def leaves(rng: np.random.Generator, max_depth_m: float) -> Surface:
    green = (int(rng.integers(55, 90)), int(rng.integers(95, 130)), 55)
    return Surface(green, rng.uniform(0.15, 0.5), depth_m=np.exp(rng.uniform(np.log(0.05), np.log(max_depth_m))))


def stone(rng: np.random.Generator, passes: float = 0.0, windows: bool = False) -> Surface:
    return Surface(WALLS[rng.integers(len(WALLS))], np.exp(rng.uniform(-2.5, -0.4)), passes=passes, windows=windows)


def lump(centre: ArrayLike, radii: ArrayLike, surface: Surface, rng: np.random.Generator) -> Solid:
    directions = rng.normal(size=(18, 3))
    return Solid.hull(directions / np.linalg.norm(directions, axis=1)[:, None] * radii + centre, surface)


def post(x: float, radius: float, height: float, surface: Surface = METAL, y: float = 0.0) -> Solid:
    return loft([(z, x - radius, x + radius, radius) for z in (-0.3, height)], surface, y)


def bush(rng: np.random.Generator) -> Model:
    size = np.exp(rng.uniform(np.log((0.4, 0.4, 0.5)), np.log((2.6, 1.4, 3.0))))
    foliage = leaves(rng, 0.7)
    centres = rng.uniform((-0.6, -0.5, 0.2), (0.6, 0.5, 0.6), (rng.integers(2, 8), 3)) * size
    return Model([lump(centre, size * rng.uniform(0.35, 0.75, 3), foliage, rng) for centre in centres])


def bed(rng: np.random.Generator) -> Model:
    """Shrubs in a row, or one clipped block of them, perhaps in a trough."""
    end, half, height = rng.uniform((1, 0.5, 0.5), (3, 1.1, 1.9))
    if rng.random() < 0.35:
        inset = rng.uniform(0, 0.4)
        parts = [loft([(0, -end, end, half), (height, inset - end, end - inset, half - inset)], leaves(rng, 0.4))]
    else:
        spots = rng.uniform((-end, -0.4 * half, 0.2), (end, 0.4 * half, 0.5 * height), (rng.integers(3, 9), 3))
        parts = [lump(at, rng.uniform(0.5, 1, 3) * (1, half, 0.7 * height), leaves(rng, 0.5), rng) for at in spots]
    if rng.random() < 0.3:
        parts.append(block((-end, end), (-half, half), (-0.2, rng.uniform(0.15, 0.7)), stone(rng)))
    return Model(parts)


def weeds(rng: np.random.Generator) -> Model:
    foliage = Surface((120, 135, 70), 0.35, depth_m=rng.uniform(0.4, 3))
    spots = rng.uniform((-2, -0.6, 0), (2, 0.6, 0.2), (4, 3))
    return Model([lump(spot, rng.uniform((0.5, 0.3, 0.2), (2, 1, 1.1)), foliage, rng) for spot in spots])


def tree(rng: np.random.Generator) -> Model:
    stem = rng.uniform(1.8, 4.5)
    reach = rng.uniform(1, 3.5)
    girth = rng.uniform(0.06, 0.35)
    foliage = leaves(rng, 2.5)
    if rng.random() < 0.15:  # a conifer
        cone = [(rng.uniform(0.2, 1.5), -0.6 * reach, 0.6 * reach, 0.6 * reach), (3 * reach, -0.1, 0.1, 0.1)]
        return Model([post(0, girth, stem, BARK), loft(cone, foliage)], size=(reach, reach, 3 * reach))
    boughs = rng.uniform((-0.6, -0.6, 0.4), (0.6, 0.6, 1.6), (6, 3)) * reach + (0, 0, stem)
    parts = [post(0, girth, stem, BARK), *(rod((0, 0, stem), bough, girth, BARK) for bough in boughs[:3])]
    parts += [lump(bough, reach * rng.uniform(0.4, 0.8, 3), foliage, rng) for bough in boughs]
    return Model(parts, size=(2 * girth, 2 * girth, stem))


def hedge(rng: np.random.Generator) -> Model:
    end = RUN_M / 2
    half = rng.uniform(0.3, 0.9)
    height = rng.uniform(0.6, 2.4)
    foliage = leaves(rng, 0.35)
    parts = [loft([(-0.2, -end, end, half), (height, 0.1 - end, end - 0.1, half * rng.uniform(0.6, 1))], foliage)]
    shoots = rng.uniform((-end, -0.2, 0.4 * height), (end, 0.2, 0.9 * height), (rng.integers(8), 3))
    return Model(parts + [lump(shoot, rng.uniform(0.5, 1.4, 3) * half, foliage, rng) for shoot in shoots])


def fence(rng: np.random.Generator) -> Model:
    """A wall, boards, railings or wire, with posts and perhaps a plinth."""
    span = (-RUN_M / 2, RUN_M / 2)
    height = rng.uniform(0.6, 2.1)
    masonry = stone(rng)
    kind = rng.random()
    half, passes = (rng.uniform(0.04, 0.2), 0.0) if kind < 0.4 else (0.02, rng.uniform(0.2, 0.92))
    parts = [block(span, (-half, half), (-0.3, height), stone(rng, passes))]
    if rng.random() < 0.5:
        parts.append(block(span, (-0.12, 0.12), (-0.3, rng.uniform(0.2, 0.6)), masonry))
    radius = rng.uniform(0.03, 0.22 if rng.random() < 0.4 else 0.06)
    return Model(parts + [post(x, radius, height + 0.08, masonry) for x in (-2, 0, 2)])


def rail(rng: np.random.Generator) -> Model:
    top = rng.uniform(0.65, 1.1)
    beam = block((-RUN_M / 2, RUN_M / 2), (-0.06, 0.06), (top - rng.uniform(0.06, 0.4), top), METAL)
    return Model([beam, *(post(x, 0.05, top) for x in (-2, 0, 2))])


def pole(rng: np.random.Generator) -> Model:
    """A bollard, a sign or a lamp."""
    height = rng.uniform(*[(0.7, 1.3), (1.5, 3.4), (4, 9)][rng.integers(3)])
    parts = [post(0, rng.uniform(0.03, 0.13), height)]
    if 1.5 < height < 4:
        half = rng.uniform(0.15, 0.5)
        tall = rng.uniform(0.3, 1.1)
        parts.append(block((-0.06, rng.uniform(0, 0.2)), (-half, half), (height - tall, height), SIGN))
    return Model(parts, size=(0.3, 0.3, height))


def clutter(rng: np.random.Generator) -> Model:
    """Bins in a row, a cabinet or a skip, a heap, steps, a shelter, a board on legs, or a jumble."""
    kind = rng.integers(7)
    masonry = stone(rng)
    end, half, height = np.exp(rng.uniform(np.log((0.25, 0.2, 0.5)), np.log((2.8, 1.2, 2.6))))
    if kind == 0:
        r = rng.uniform(0.25, 0.55)
        height = rng.uniform(0.9, 1.5)
        count = rng.integers(1, 5)
        places = (np.arange(count) - (count - 1) / 2) * r * rng.uniform(2.1, 2.8)
        parts = [loft([(0, x - 0.8 * r, x + 0.8 * r, 0.8 * r), (height, x - r, x + r, r)], masonry) for x in places]
    elif kind == 1:
        parts = [block((-end, end), (-half, half), (-0.2, height), masonry)]
    elif kind == 2:
        parts = [lump((x * end, 0, 0), (end, 1.5 * half, 0.7 * height), masonry, rng) for x in (-0.4, 0, 0.4)]
    elif kind == 3:
        parts = [block((end * (i / 3 - 1), end), (-half, half), (-0.2, 0.2 * (i + 1)), masonry) for i in range(5)]
    elif kind == 4:
        parts = [post(x, 0.05, 2.3, y=y) for x in (-2, 2) for y in (-0.7, 0.7)]
        parts += [
            block((-2.1, 2.1), (-0.8, 0.8), (2.3, 2.45), masonry),
            block((-1, 1), (0.2, 0.6), (0.4, 0.5), masonry),
        ]
        parts += [block((-2, 2), (0.68, 0.72), (0.2, 2.3), stone(rng, rng.uniform(0, 0.9)))]
    elif kind == 5:
        parts = [post(-end, 0.05, height), post(end, 0.05, height)]
        parts += [block((-end, end), (-0.05, half / 3), (height * rng.uniform(0.2, 0.7), height), masonry)]
    else:
        spans = np.sort(rng.uniform((-end, -half, 0), (end, half, height), (rng.integers(2, 7), 2, 3)), axis=1)
        parts = [block((a[0], b[0] + 0.1), (a[1], b[1] + 0.1), (0, b[2] + 0.1), masonry) for a, b in spans]
    return Model(parts)


def house(rng: np.random.Generator) -> Model:
    """With panes that return little, and porches, bays and balconies."""
    end, half, height = rng.uniform((3.5, 3.5, 2.8), (10, 6, 12))
    wall = stone(rng, windows=True)
    trim = stone(rng)
    pane = Surface((70, 85, 105), rng.uniform(0.001, 0.02))
    parts = [block((-end, end), (-half, half), (-2, height), wall)]
    ridge = [(height, -end - 0.3, end + 0.3, half + 0.4), (height + rng.uniform(0.3, 4), -end, end, 0.1)]
    parts.append(loft(ridge, Surface((130, 70, 55), 0.25)))
    sill = rng.uniform(0.4, 1.5)
    wide = rng.uniform(0.8, 2)
    for x in np.arange(0.6 - end, end - wide, wide + rng.uniform(0.6, 2.5)):
        parts.append(block((x, x + wide), (-half - 0.01, half + 0.01), (sill, sill + 1.3), pane))
    for _ in range(rng.integers(4)):
        x = rng.uniform(-end, end - 2)
        out = half + rng.uniform(0.15, 1.3)
        low = rng.choice([-1, -1, 2.3])
        parts.append(block((x, x + rng.uniform(0.4, 4)), (-out, out), (low, low + rng.uniform(1.3, 4)), trim))
    return Model(parts)


def shed(rng: np.random.Generator) -> Model:
    """A garage or a container."""
    end, half, height = rng.uniform((1.2, 1.1, 1.9), (4.5, 2.8, 3.1))
    return Model([block((-end, end), (-half, half), (-0.5, height), stone(rng))])
