"""Noise smears an object's depth along the rays, and far off that reaches metres beyond its box.

Behind a car that is being followed, the smear would be left standing in the lane as an obstacle of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.depth_image import DepthImage

SIGMAS = 3.0
MARGIN_M = 0.3
FATTENING_PX = 3.0  # a matcher's window widens whatever stands before its background


def is_smear(points: Array, boxes: Boxes, depths: Sequence[DepthImage]) -> Array:
    """Which solid points the noise of depth may have carried out of a box."""
    smear = np.zeros(len(points), bool)
    for depth in depths:
        optical = depth.camera_from_base.apply(points)
        rows = np.flatnonzero(
            depth.intrinsics.sees(depth.intrinsics.project(optical)) & (optical[:, 2] <= depth.reach_m)
        )
        camera = complex(*depth.position_m[:2])
        rays = points[rows, :2] @ (1, 1j) - camera
        spread = SIGMAS * depth.sigma_per_m * optical[rows, 2]
        for center, size, yaw in zip(boxes.center[:, :2] @ (1, 1j), boxes.size, boxes.yaw, strict=True):
            halves_m = size[:2] / 2 + MARGIN_M + FATTENING_PX / depth.intrinsics.fx * abs(center - camera)
            turn = np.exp(-1j * yaw)
            enters, leaves = _crossing((camera - center) * turn, rays * turn, halves_m)
            smear[rows] |= np.maximum(enters, 1 / (1 + spread)) <= np.minimum(leaves, 1 / (1 - spread))
    return smear


def _crossing(origin: complex, rays: Array, halves_m: Array) -> tuple[Array, Array]:
    """At which multiples of each ray it enters and leaves a rectangle round 0. Places are complex numbers."""
    with np.errstate(divide="ignore", invalid="ignore"):
        along = (np.array([[-halves_m[0]], [halves_m[0]]]) - origin.real) / rays.real
        across = (np.array([[-halves_m[1]], [halves_m[1]]]) - origin.imag) / rays.imag
    return np.maximum(along.min(axis=0), across.min(axis=0)), np.minimum(along.max(axis=0), across.max(axis=0))
