"""Casting rays at convex solids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial import ConvexHull

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

Colour = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Solid:
    planes: Array  # rows of an outward normal and an offset
    sphere: Array  # centre and radius, to skip most rays
    colour: Colour

    @staticmethod
    def hull(vertices: Array, colour: Colour) -> Solid:
        centre = vertices.mean(axis=0)
        planes = np.unique(ConvexHull(vertices).equations.round(6), axis=0)
        return Solid(planes, np.append(centre, np.linalg.norm(vertices - centre, axis=1).max()), colour)

    def moved(self, pose: Transform) -> Solid:
        normals = self.planes[:, :3] @ pose.rotation.T
        planes = np.column_stack([normals, self.planes[:, 3] - normals @ pose.translation_m])
        return Solid(planes, np.append(pose.apply(self.sphere[:3]), self.sphere[3]), self.colour)


def cast(solids: Sequence[Solid], origin: Array, directions: Array) -> tuple[Array, Array, Array]:
    """For each unit direction: the distance, the solid's index (-1 for the ground, at z = 0) and the normal."""
    ends = np.cumsum([0, *(len(solid.planes) for solid in solids)])
    planes, spheres = np.concatenate([solid.planes for solid in solids]), np.array([solid.sphere for solid in solids])
    distance, hit, face = _cast(planes, ends, spheres, np.array(origin), np.ascontiguousarray(directions))
    return distance, hit, np.where(hit[:, None] < 0, (0, 0, 1), planes[face, :3])


@njit(cache=True)
def _cast(planes: Array, ends: Array, spheres: Array, origin: Array, rays: Array) -> tuple[Array, Array, Array]:
    distance, hit, face = np.full(len(rays), np.inf), np.full(len(rays), -1), np.zeros(len(rays), np.int64)
    outside = (planes[:, :3] * origin).sum(axis=1) + planes[:, 3]
    centres = spheres[:, :3] - origin
    tangent = (centres**2).sum(axis=1) - spheres[:, 3] ** 2
    for i in range(len(rays)):
        x, y, z = rays[i, 0], rays[i, 1], rays[i, 2]
        if z < 0:
            distance[i] = -origin[2] / z
        for j in range(len(spheres)):
            along = centres[j, 0] * x + centres[j, 1] * y + centres[j, 2] * z
            if tangent[j] > 0 and (along < 0 or along * along < tangent[j]):
                continue
            enter, leave, entered = 0.0, distance[i], -1
            for k in range(ends[j], ends[j + 1]):
                rate = planes[k, 0] * x + planes[k, 1] * y + planes[k, 2] * z
                crossing = -outside[k] / (rate if rate else 1e-12)
                if rate >= 0:
                    leave = min(leave, crossing)
                elif crossing > enter:
                    enter, entered = crossing, k
                if enter >= leave:
                    break
            if entered >= 0 and enter < leave:
                distance[i], hit[i], face[i] = enter, j, entered
    return distance, hit, face
