"""The range of what a camera has found, from a depth image, and then by matching the object across a stereo pair.

The guessed box gives the shape of the surface that its pixels show. Only that surface's distance is sought.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.special import erf

from fusion_perception.detectors.pillar_fusion.monocular import Guesses
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage, StereoImages
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform

# Where a box is sampled, as shares of its outline. Vehicles have the road under them, and glass and sky higher up.
ACROSS = np.linspace(-0.8, 0.8, 13)
UP = np.linspace(0.3, 0.85, 8)
MIN_VEHICLE_M = 2.5
# How far the surface lies inside the box: of a vehicle's body, of its cabin, and of a person or rider.
BODY_INSET_M = 0.15
CABIN_FROM = 0.62  # of the height
CABIN_INSET = (0.2, 0.1)  # of the length and of the width
SLIM_INSET = 0.3  # of both
SURFACE_SIGMA_M = 0.3
MIN_PRIOR_SIGMA = 0.2
PRIOR_WEIGHT = 0.02
LOG_SCALES = np.linspace(-0.6, 0.6, 61)
SEEN_THROUGH = 0.3  # how much a ray that passes the surface speaks against it. One that ends before it says nothing.
MIN_SUPPORT = 0.15
MIN_FITTING = 4
MIN_FACTOR = 0.25
MIN_ANSWERED = 0.25
FULL_SUPPORT = 0.7
MIN_BELIEF = 0.5
NEAR_ENOUGH_M = 2.0
# For matching across the pair.
SHIFTS_PX = np.linspace(-1.5, 1.5, 13)
PATCH_PX = 3
MIN_CORRELATION = 0.5
MATCH_SIGMA_PX = 0.2


@dataclass(frozen=True)
class _Measurement:
    belief: float  # a factor for the score: 1 where depth shows the guessed surface, and NaN where it shows nothing
    shift_m: float | None = None  # by how much further off the surface lies than was guessed
    sigma_m: float = np.inf


def ranged(guesses: Guesses, depths: Sequence[DepthImage], ground: Ground, wanted: Array) -> Guesses:
    """The wanted ones that a depth image shows are slid onto it. Its transform starts from the ground's cloud frame."""
    if not depths:
        return guesses
    surfaces = _surfaces(guesses)
    range_m = guesses.range_m
    factor = np.ones(len(range_m))
    sigma = guesses.sigma.copy()
    belief = np.full(len(range_m), np.nan)
    for depth in depths:
        camera_from_level = depth.camera_from_base @ ground.level_from_cloud.inverse()
        for row in np.flatnonzero(wanted):
            prior_sigma = sigma[row] if factor[row] != 1 else max(sigma[row], MIN_PRIOR_SIGMA)
            found = _measure(surfaces[row], guesses.camera_m, prior_sigma, depth, camera_from_level)
            belief[row] = np.fmax(belief[row], found.belief)
            if found.shift_m is None:
                continue
            shift = found.shift_m / range_m[row]
            shift_sigma = found.sigma_m / range_m[row]
            share = prior_sigma**2 / (prior_sigma**2 + shift_sigma**2)
            factor[row] = max(factor[row] + share * (1 + shift - factor[row]), MIN_FACTOR)
            sigma[row] = prior_sigma * np.sqrt(1 - share) / factor[row]
    # Far off, a box that is surely on a car may yet not be where the car is.
    belief *= np.where(factor != 1, erf(NEAR_ENOUGH_M / (np.sqrt(2) * sigma * factor * range_m)), 1)
    # As in late fusion, nothing counts against a person or a rider.
    belief = np.where(guesses.boxes.size[:, 0] > MIN_VEHICLE_M, np.nan_to_num(belief, nan=1.0), 1.0)
    slid = guesses.farther(factor)
    return replace(slid, boxes=replace(slid.boxes, score=slid.boxes.score * belief), sigma=sigma)


def _surfaces(guesses: Guesses) -> list[Array]:
    """For each guess, (N, 3) points on its near side, from the camera that found it."""
    boxes = guesses.boxes
    is_vehicle = boxes.size[:, :1] > MIN_VEHICLE_M
    body = np.where(is_vehicle, boxes.size[:, :2] / 2 - BODY_INSET_M, boxes.size[:, :2] * (0.5 - SLIM_INSET))
    cabin = np.where(is_vehicle, boxes.size[:, :2] * np.subtract(0.5, CABIN_INSET), body)
    halves = np.where(UP[:, None, None] < CABIN_FROM, body[:, None, None], cabin[:, None, None])  # (boxes, up, 1, 2)

    # In each box's own axes, as complex numbers.
    heading = np.exp(1j * boxes.yaw)[:, None, None]
    centre = (boxes.center - guesses.camera_m)[:, :2] @ (1, 1j)
    camera = -centre[:, None, None] / heading
    sideways = 1j * camera / abs(camera)
    half_outline = abs(sideways.real) * halves[..., 0] + abs(sideways.imag) * halves[..., 1]
    rays = sideways * half_outline * ACROSS - camera
    with np.errstate(divide="ignore", invalid="ignore"):
        along = (-np.sign(rays.real) * halves[..., 0] - camera.real) / rays.real
        across = (-np.sign(rays.imag) * halves[..., 1] - camera.imag) / rays.imag
    hits = np.fmax(along, across).clip(0.1, 1.5) * rays * heading
    z_m = (boxes.center[:, 2] - guesses.camera_m[2])[:, None] + boxes.size[:, 2:] * (UP - 0.5)
    points = np.stack(np.broadcast_arrays(hits.real, hits.imag, z_m[:, :, None]), axis=3)
    return list(points.reshape(len(boxes), -1, 3))


def _measure(
    offsets: Array, origin_m: Array, prior_sigma: float, depth: DepthImage, camera_from_level: Transform
) -> _Measurement:
    scales = np.exp(LOG_SCALES)
    tried = camera_from_level.apply(origin_m + scales[:, None, None] * offsets)
    measured = depth.measured_towards(tried.reshape(-1, 3)).reshape(len(scales), -1)
    expected = 1 / np.maximum(tried[:, :, 2], 0.1)
    step = LOG_SCALES[1] - LOG_SCALES[0]
    tolerance = np.sqrt(depth.sigma_per_m**2 + (SURFACE_SIGMA_M * expected**2) ** 2 + (step * expected) ** 2)
    misfit = np.where(measured > 0, (measured - expected) / tolerance, np.inf)
    fits = np.exp(-0.5 * misfit**2)
    in_view = np.maximum((~np.isnan(measured)).sum(axis=1), len(offsets) / 4)
    support = fits.sum(axis=1) / in_view
    against = SEEN_THROUGH * (misfit < -3).sum(axis=1) / in_view
    prior = PRIOR_WEIGHT * (LOG_SCALES / prior_sigma) ** 2
    best = int((support - against - np.log1p(prior)).argmax())
    fitting = abs(misfit[best]) < 2
    answered = np.count_nonzero(misfit[best] < 2)  # a ray that ends before the surface says nothing of it
    belief = np.nan
    if answered >= MIN_ANSWERED * len(offsets):
        belief = float(np.interp(fits[best].sum() / answered, (0, FULL_SUPPORT), (MIN_BELIEF, 1)))
    if support[best] < MIN_SUPPORT or fitting.sum() < MIN_FITTING:
        return _Measurement(belief)

    inverse = expected[best, fitting]
    change = float(np.median(measured[best, fitting] - inverse))
    sigma_per_m = depth.sigma_per_m
    if depth.stereo and (matched := _match_across(depth.stereo, tried[best, fitting], change)) is not None:
        change = matched
        sigma_per_m = MATCH_SIGMA_PX / (depth.stereo.intrinsics.fx * depth.stereo.baseline_m)
    usual = float(np.median(inverse))
    if usual + change <= 0:
        return _Measurement(belief)
    guessed_m = float(np.median(np.hypot(*offsets[fitting, :2].T)))
    surface_m = guessed_m * scales[best] * usual / (usual + change)
    sigma_m = float(np.hypot(sigma_per_m * surface_m / (usual + change), SURFACE_SIGMA_M))
    return _Measurement(belief, surface_m - guessed_m, sigma_m)


def _match_across(stereo: StereoImages, surface: Array, change: float) -> float | None:
    """The change of inverse depth at which patches round the surface's points look most alike in both images.

    The dense matcher works on smaller images, and leans towards whole pixels.
    """
    px_m = stereo.intrinsics.fx * stereo.baseline_m
    pixels = stereo.intrinsics.project(surface).astype(np.float32)
    disparity_px = (px_m * (1 / surface[:, 2] + change)).astype(np.float32)
    down, across = (np.indices((PATCH_PX, PATCH_PX), np.float32) - PATCH_PX // 2).reshape(2, -1)
    columns = pixels[:, :1] + across
    rows = pixels[:, 1:] + down

    def patches(image: Array, shifted_columns: Array) -> Array:
        """(shifts, points, pixels), each less its mean, since the cameras' exposures differ."""
        all_rows = np.tile(rows, (len(shifted_columns), 1))
        flat = shifted_columns.reshape(all_rows.shape).astype(np.float32)
        values = cv2.remap(image, flat, all_rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
        return np.asarray(values - values.mean(axis=1, keepdims=True)).reshape(shifted_columns.shape)

    left = patches(stereo.left, columns[None])
    right = patches(stereo.right, columns - disparity_px[:, None] - SHIFTS_PX[:, None, None])
    # Each patch is normalised, so that one bright edge does not outvote the rest. The floor mutes blank ones.
    floor = 4.0 * PATCH_PX**2
    norms = np.sqrt(((left**2).sum(axis=2) + floor) * ((right**2).sum(axis=2) + floor))
    correlation = ((left * right).sum(axis=2) / norms).mean(axis=1)
    peak = int(correlation.argmax())
    if not 0 < peak < len(SHIFTS_PX) - 1 or correlation[peak] < MIN_CORRELATION:
        return None
    before, at, after = correlation[peak - 1 : peak + 2]
    shift_px = SHIFTS_PX[peak] + (SHIFTS_PX[1] - SHIFTS_PX[0]) * (before - after) / (2 * (before - 2 * at + after))
    return float(change + shift_px / px_m)
