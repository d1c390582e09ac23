"""Which pixels of a depth image stand on the ground.

Noise moves a point along its ray, and rays meet the ground at a flat angle. So heights stay sharp where ranges are
smeared, and they decide. The ground may rise slowly along each direction from the camera, as on a ramp.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage

MIN_HEIGHT_M = 0.15
HEIGHT_SIGMAS = 2.5
HEIGHT_PER_RANGE = 0.006  # for the errors of calibration and of the plane, which no fit shows
MAX_SLOPE = 0.22
MAX_GAP_M = 1.0  # over which the ground may rise unseen
MAX_DROP_M = 0.1  # lower points are reflections, or lie beyond an edge
SECTORS = 180
BIN_M = 0.2
BINS = 160
# Neighbouring pixels are on one surface if their inverse depths differ by less than both together.
SURFACE_SIGMAS = 2.0
SURFACE_SHARE = 0.02
MIN_PIXELS = 12
MIN_AREA_M2 = 0.002
NOTHING = 0
GROUND = 1
STANDING = 2


@dataclass(frozen=True, eq=False)
class Segmentation:
    states: Array  # (H, W) uint8
    height_m: Array  # (H, W) float32: over the ground in that direction
    points: Array  # (H, W, 3) in the optical frame


def segment(depth: DepthImage) -> Segmentation:
    assert depth.ground_plane is not None
    up = depth.ground_plane[:3]
    camera_height_m = float(depth.ground_plane[3])
    aside = np.cross(up, np.eye(3)[abs(up).argmin()])
    aside /= np.linalg.norm(aside)
    level_from_camera = np.column_stack([[aside, np.cross(up, aside), up], (0, 0, camera_height_m)])
    points = depth.points()
    level = cv2.transform(points, level_from_camera)
    usable = points[:, :, 2] < depth.reach_m
    if depth.own_body is not None:
        usable &= depth.own_body == 0

    rise_m = np.zeros(usable.shape, np.float32)
    states = np.zeros(usable.shape, np.uint8)
    sigma = float(depth.sigma_per_m)
    states[usable], rise_m[usable] = _classify(level[usable], points[:, :, 2][usable], camera_height_m, sigma)
    _keep_surfaces(states, depth.inverse_depth, sigma, depth.intrinsics.fx)
    return Segmentation(states, level[:, :, 2] - rise_m, points)


@njit(cache=True, nogil=True)
def least_height_m(range_m: float, camera_height_m: float, sigma_per_m: float) -> float:
    """Of an obstacle that is told from the ground at this range."""
    by_noise_m = HEIGHT_SIGMAS * sigma_per_m * range_m * camera_height_m
    return float(np.hypot(MIN_HEIGHT_M, by_noise_m + HEIGHT_PER_RANGE * range_m))


@njit(cache=True, nogil=True)
def _classify(level: Array, depth_m: Array, camera_height_m: float, sigma: float) -> tuple[Array, Array]:
    """Each point's state, and the height of the ground under it."""
    cells = np.empty(len(level), np.int32)
    lowest = np.full((SECTORS, BINS), np.inf, np.float32)
    highest = np.full((SECTORS, BINS), -np.inf, np.float32)
    for i in range(len(level)):
        x, y, z = level[i]
        sector = int((np.arctan2(y, x) / (2 * np.pi) + 0.5) * SECTORS) % SECTORS
        here = min(int(np.hypot(x, y) / BIN_M), BINS - 1)
        cells[i] = sector * BINS + here
        lowest[sector, here] = min(lowest[sector, here], z)
        highest[sector, here] = max(highest[sector, here], z)
    ground = np.zeros((SECTORS, BINS), np.float32)
    for sector in range(SECTORS):
        _walk(lowest[sector], highest[sector], camera_height_m, sigma, ground[sector])

    rise_m = ground.ravel()[cells]
    states = np.empty(len(level), np.uint8)
    for i in range(len(level)):
        least_m = least_height_m(depth_m[i], camera_height_m, sigma)
        height_m = level[i, 2] - rise_m[i]
        states[i] = STANDING if height_m > least_m else GROUND if height_m > -least_m - MAX_DROP_M else NOTHING
    return states, rise_m


@njit(cache=True, nogil=True)
def _walk(lowest: Array, highest: Array, camera_height_m: float, sigma: float, ground: Array) -> None:
    """Outwards in one sector. Only a bin that is thin, and goes on from the ground before it, moves the ground."""
    height_m = 0.0
    last = -1
    for here in range(BINS):
        if lowest[here] < np.inf:
            least_m = least_height_m(here * BIN_M, camera_height_m, sigma)
            run_m = min((here - last) * BIN_M, MAX_GAP_M) if last >= 0 else BIN_M
            step_m = (lowest[here] + highest[here]) / 2 - height_m
            if highest[here] - lowest[here] < least_m and abs(step_m) < least_m / 2 + MAX_SLOPE * run_m:
                height_m += min(max(step_m, -MAX_SLOPE * run_m), MAX_SLOPE * run_m)
                last = here
        ground[here] = height_m


@njit(cache=True, nogil=True)
def _is_between(before: float, value: float, after: float, tolerance: float) -> bool:
    low, high = min(before, after), max(before, after)
    return bool(low > 0 and low + tolerance < value < high - tolerance)


@njit(cache=True, nogil=True)
def _keep_surfaces(states: Array, inverse: Array, sigma: float, focal_px: float) -> None:
    """Clears the standing pixels that fly between an edge and its background, and then the specks."""
    rows, columns = states.shape
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            if states[row, column] == STANDING:
                value = inverse[row, column]
                tolerance = SURFACE_SIGMAS * sigma + SURFACE_SHARE * value
                across = _is_between(inverse[row, column - 1], value, inverse[row, column + 1], tolerance)
                if across or _is_between(inverse[row - 1, column], value, inverse[row + 1, column], tolerance):
                    states[row, column] = NOTHING

    flat_states = states.ravel()
    flat_inverse = inverse.ravel()
    visited = flat_states != STANDING
    surface = np.empty(len(flat_states), np.int64)
    for seed in range(len(flat_states)):
        if not visited[seed]:
            count = _grow(seed, flat_inverse, columns, sigma, visited, surface)
            if count < max(MIN_PIXELS, MIN_AREA_M2 * (focal_px * flat_inverse[seed]) ** 2):
                flat_states[surface[:count]] = NOTHING


@njit(cache=True, nogil=True)
def _grow(seed: int, inverse: Array, columns: int, sigma: float, visited: Array, surface: Array) -> int:
    """Fills `surface` with the pixels that are joined to the seed, and returns their count."""
    surface[0] = seed
    visited[seed] = True
    count = 1
    done = 0
    while done < count:
        at = surface[done]
        done += 1
        tolerance = SURFACE_SIGMAS * sigma + SURFACE_SHARE * inverse[at]
        left = at - 1 if at % columns else -1
        right = at + 1 if (at + 1) % columns else -1
        for beside in (left, right, at - columns, at + columns):
            if 0 <= beside < len(visited) and not visited[beside] and abs(inverse[beside] - inverse[at]) < tolerance:
                visited[beside] = True
                surface[count] = beside
                count += 1
    return count
