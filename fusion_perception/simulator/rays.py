"""Casting rays at models, which are made of convex solids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull

from fusion_perception.geometry.arrays import Array
from fusion_perception.simulator.land import Land
from fusion_perception.simulator.tracing import trace

Colour = tuple[int, int, int]
MAX_RANGE_M = 300.0


@dataclass(frozen=True)
class Surface:
    colour: Colour
    reflectance: float = np.inf  # to a LiDAR. The default returns every ray.
    gloss: float = 0.0  # the share of that which is lost at a grazing angle
    passes: float = 0.0  # the share of rays that go through, as with glass or railings
    depth_m: float = 0.0  # how far a ray gets in on average, as with leaves
    windows: bool = False  # which only a camera sees


@dataclass(frozen=True, eq=False)
class Solid:
    planes: Array  # rows of an outward normal and an offset
    vertices: Array
    surface: Surface

    @staticmethod
    def hull(vertices: Array, surface: Surface | Colour) -> Solid:
        planes = np.array(sorted({*map(tuple, ConvexHull(vertices).equations.round(6).tolist())}))
        return Solid(planes, vertices, surface if isinstance(surface, Surface) else Surface(surface))


class Model:
    """Solids in their own axes. Many things may share one."""

    def __init__(self, solids: Sequence[Solid], label: str = "", size: Sequence[float] | None = None) -> None:
        vertices = np.concatenate([solid.vertices for solid in solids])
        low = vertices.min(axis=0)
        high = vertices.max(axis=0)
        self.label = label
        self.corners = np.array(list(product(*zip(low, high, strict=True))))
        self.size = np.array(size or (*(2 * np.maximum(-low, high)[:2]), high[2]))  # of its box, which stands on 0
        self.planes = np.concatenate([s.planes for s in solids])
        self.faces = [len(s.planes) for s in solids]
        self.table = np.array([_row(solid) for solid in solids])


# The columns of a model's table, after the six that `trace` reads.
REFLECTANCE = 6
GLOSS = 7
WINDOWS = 8
COLOUR = slice(9, 12)


def _row(solid: Solid) -> list[float]:
    centre = solid.vertices.mean(axis=0)
    s = solid.surface
    radius = np.linalg.norm(solid.vertices - centre, axis=1).max()
    return [*centre, radius, s.passes, s.depth_m, s.reflectance, s.gloss, s.windows, *s.colour]


@dataclass(frozen=True, eq=False)
class Hits:
    """One row for each ray."""

    distance_m: Array  # infinite for the sky
    thing: Array  # -1 for the ground and the sky
    solid: Array  # rows of the RayScene's table
    normal: Array


class RayScene:
    """The models of a world's things, packed for `trace`."""

    def __init__(self, models: Sequence[Model], land: Land) -> None:
        numbers = {model: i for i, model in enumerate(dict.fromkeys(models))}
        which = np.array([numbers[model] for model in models])
        firsts = np.cumsum([0, *(len(m.faces) for m in numbers)])
        self.table = np.concatenate([model.table for model in numbers])
        self._land = land
        self._planes = np.concatenate([model.planes for model in numbers])
        self._ends = np.cumsum([0, *(count for model in numbers for count in model.faces)])
        self._parts = np.column_stack([firsts[which], firsts[which + 1]])
        self._corners = np.array([model.corners for model in numbers])[which]

    def cast(self, poses: Array, origin: Array, rays: Array, rng: np.random.Generator) -> Hits:
        """`poses` has a 3 x 4 matrix for each thing, which may also stretch it. Rays are of unit length."""
        near = np.flatnonzero(np.linalg.norm(poses[:, :, 3] - origin, axis=1) < MAX_RANGE_M)
        axes = poses[near, :, :3]
        offsets = poses[near, :, 3:] - origin[:, None]
        rays = np.ascontiguousarray(rays)
        inverse = np.linalg.inv(axes)
        local = np.concatenate([inverse, -inverse @ offsets], axis=2)
        corners = np.ascontiguousarray((axes @ self._corners[near].swapaxes(1, 2) + offsets).swapaxes(1, 2))
        distance, hit = trace(self._planes, self._ends, self.table, self._parts[near], local, corners, rays, rng)
        ground = self._land.distances(origin, rays, distance, rng)
        on = np.flatnonzero(distance < ground)
        thing = np.full(len(rays), -1)
        normal = np.tile((0.0, 0.0, 1.0), (len(rays), 1))
        turned = np.einsum("ni,nij->nj", self._planes[hit[on, 2], :3], inverse[hit[on, 0]])
        thing[on] = near[hit[on, 0]]
        normal[on] = turned / np.sqrt(np.einsum("ni,ni->n", turned, turned))[:, None]
        return Hits(np.minimum(distance, ground), thing, hit[:, 1], normal)


def cast(solids: Sequence[Solid], origin: Array, directions: Array) -> tuple[Array, Array, Array]:
    """At loose solids on level ground: each ray's distance, the solid's index (-1 for the ground) and the normal."""
    scene = RayScene([Model([solid]) for solid in solids], Land())
    poses = np.tile(np.eye(3, 4), (len(solids), 1, 1))
    hits = scene.cast(poses, np.asarray(origin, float), np.asarray(directions, float), np.random.default_rng(0))
    return hits.distance_m, hits.thing, hits.normal
