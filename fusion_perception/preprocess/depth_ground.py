"""The ground plane in a depth image, and the noise that it shows.

Each image is levelled by its own ground, so neither a pitching vehicle nor a mount that is a few degrees off raises the
floor into an obstacle. The camera's height does not change, and that tells the floor from a platform or a lower storey.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage, pixel_rays
from fusion_perception.geometry.ground import STEEPEST_DEG

SAMPLED_PIXELS = 1_500
HYPOTHESES = 150
MAX_RANGE_M = 20.0
MIN_PIXELS = 40  # of those sampled
MIN_SHARE = 0.08  # of those that lie under the horizon
ROUGHNESS_M = 0.025
MIN_SPREAD_M = 0.08  # of the ground's points in their narrower direction. A level cut through a wall is a line.
MIN_HEIGHT_M = 0.05
# How far the camera's height over the ground may seem to vary: so much, plus this share of it.
HEIGHT_TOLERANCE_M = 0.08
HEIGHT_TOLERANCE = 0.06
MIN_STATED_HEIGHT_M = 0.15  # a camera this far over the base frame's origin means that it lies near the ground
REMEMBERED = 15  # images
MAD_TO_SIGMA = 1.48


@dataclass(frozen=True, eq=False)
class _Fit:
    plane: Array  # (4,) in the optical frame
    sigma_per_m: float


class DepthGround:
    """For one depth camera or stereo pair."""

    def __init__(self) -> None:
        self._fits: deque[_Fit] = deque(maxlen=REMEMBERED)

    @property
    def usual_plane(self) -> Array | None:
        """None until the ground has been seen."""
        if not self._fits:
            return None
        plane = np.median([fit.plane for fit in self._fits], axis=0)
        return np.append(plane[:3] / np.linalg.norm(plane[:3]), plane[3])

    def levelled(self, depth: DepthImage, may_assume: bool) -> DepthImage:
        """With its ground plane: as seen now, or lately, or else z = 0 of the base frame if that may be assumed."""
        stated = stated_plane(depth)
        is_placed = stated[3] >= MIN_STATED_HEIGHT_M
        usual = self.usual_plane
        if usual is not None:
            heights_m = [_about(plane[3]) for plane in ([usual, stated] if is_placed else [usual])]
        else:  # a base frame may lie on the ground or at any height over it
            heights_m = [(max(_about(stated[3])[0], MIN_HEIGHT_M), math.inf)]
        fit = _fit_plane(depth, stated[:3], heights_m)
        if fit:
            self._fits.append(fit)
        plane = fit.plane if fit else usual
        if plane is None and is_placed and may_assume:
            plane = stated
        shown = float(np.median([each.sigma_per_m for each in self._fits])) if self._fits else 0.0
        return replace(depth, ground_plane=plane, sigma_per_m=max(depth.sigma_per_m, shown))


def stated_plane(depth: DepthImage) -> Array:
    """The base frame's z = 0, in the optical frame."""
    return np.asarray(depth.camera_from_base.inverse().matrix[2])


def _about(height_m: float) -> tuple[float, float]:
    tolerance_m = HEIGHT_TOLERANCE_M + HEIGHT_TOLERANCE * abs(height_m)
    return height_m - tolerance_m, height_m + tolerance_m


def _fit_plane(depth: DepthImage, up: Array, heights_m: list[tuple[float, float]]) -> _Fit | None:
    """RANSAC on inverse depth, which for a plane is the product of each ray with one vector."""
    stride = max(round(math.sqrt(depth.inverse_depth.size / 2 / SAMPLED_PIXELS)), 1)
    rays = pixel_rays(depth.intrinsics)[::stride, ::stride].reshape(-1, 3)
    inverse = depth.inverse_depth[::stride, ::stride].ravel()
    below = (inverse > 1 / min(depth.reach_m, MAX_RANGE_M)) & (rays @ up < math.sin(math.radians(STEEPEST_DEG)) / 2)
    if depth.own_body is not None:
        below &= depth.own_body[::stride, ::stride].ravel() == 0
    rays = rays[below].astype(np.float64)
    inverse = inverse[below].astype(np.float64)
    if len(inverse) < MIN_PIXELS:
        return None

    # Half of the triples come from the lowest points, since walls may fill most of the view.
    rng = np.random.default_rng(0)
    lowest = np.argsort(rays @ up / inverse)[: max(len(inverse) // 5, MIN_PIXELS)]
    triples = np.vstack([rng.integers(len(inverse), size=(HYPOTHESES, 3)), rng.choice(lowest, (HYPOTHESES, 3))])
    triples = triples[abs(np.linalg.det(rays[triples])) > 1e-3]
    vectors = np.linalg.solve(rays[triples], inverse[triples, None])[:, :, 0]
    vectors = vectors[_may_be_ground(vectors, up, heights_m)][: HYPOTHESES // 2]
    if not len(vectors):
        return None
    excess = _excess(vectors, rays, inverse, depth.sigma_per_m)
    vector = vectors[((abs(excess) < 1).sum(axis=1) - (excess < -2).sum(axis=1) / 2).argmax()]
    for _ in range(3):
        on = abs(_excess(vector[None], rays, inverse, depth.sigma_per_m)[0]) < 1
        if on.sum() < max(MIN_PIXELS, MIN_SHARE * len(inverse)):
            return None
        vector = np.linalg.lstsq(rays[on], inverse[on], rcond=None)[0]
    spread_m = math.sqrt(abs(np.linalg.eigvalsh(np.cov((rays[on] / inverse[on, None]).T))[1]))
    if spread_m < MIN_SPREAD_M or not _may_be_ground(vector[None], up, heights_m)[0]:
        return None
    height_m = 1 / np.linalg.norm(vector)
    # Between near samples, since a road's camber is no noise.
    residuals = (inverse - rays @ vector)[on]
    sigma_per_m = MAD_TO_SIGMA * np.median(abs(residuals[2:] - residuals[:-2])) / math.sqrt(2)
    return _Fit(np.append(-vector * height_m, height_m), float(sigma_per_m))


def _may_be_ground(vectors: Array, up: Array, heights_m: list[tuple[float, float]]) -> Array:
    height_m = 1 / np.maximum(np.linalg.norm(vectors, axis=1), 1e-9)
    level = -(vectors @ up) * height_m > math.cos(math.radians(STEEPEST_DEG))
    return np.asarray(level & np.any([(least < height_m) & (height_m < most) for least, most in heights_m], axis=0))


def _excess(vectors: Array, rays: Array, inverse: Array, sigma_per_m: float) -> Array:
    """(planes, pixels) how far each point lies over each plane, where 1 is as far as noise and roughness explain."""
    on_plane = np.einsum("pk,nk->pn", vectors, rays)
    per_height = np.linalg.norm(vectors, axis=1)[:, None]
    return np.asarray((inverse - on_plane) / (2 * sigma_per_m + ROUGHNESS_M * per_height * inverse))
