"""Solid points and free space from depth images: alone, or where a LiDAR's beams pass overhead."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.geometry.ground import Ground
from fusion_perception.obstacles.depth_segmentation import GROUND, STANDING, least_height_m, segment
from fusion_perception.obstacles.headroom import CAR_HEIGHT_M
from fusion_perception.obstacles.polar_grid import BIN_M, BINS, RAYS, ray_directions, ray_of
from fusion_perception.obstacles.solid_points import SolidPoints

BESIDE_LIDAR_M = 6.0  # further out, a LiDAR is the better judge
ABOVE_CAMERA_M = 0.2
CEILING_SIGMAS = 3.0
VOXEL_M = 0.04
SHORT_RAY = 1.1  # a ray may end this factor before a place, since the ground is no plane
_NO_POINTS = np.zeros((0, 3), np.float32)


def with_depth(lidar: SolidPoints | None, frame: CalibratedFrame, ground: Ground, body_m: float | None) -> SolidPoints:
    """`body_m` is the vehicle's height. A LiDAR's points all stay."""
    solid = lidar or _nothing_seen()
    for depth in frame.depths:
        assert depth.ground_plane is not None
        found = segment(depth)
        reach_m = min(depth.reach_m, BESIDE_LIDAR_M) if lidar else depth.reach_m
        camera_height_m = depth.ground_plane[3]
        top_m = max(CAR_HEIGHT_M, camera_height_m + ABOVE_CAMERA_M) if body_m is None else body_m
        depth_m = found.points[:, :, 2]
        ceiling_sigma_m = depth.sigma_per_m * depth_m * max(top_m - camera_height_m, 0)
        chosen = (found.states == STANDING) & (depth_m < reach_m)
        chosen &= found.height_m < top_m - CEILING_SIGMAS * ceiling_sigma_m
        points = depth.camera_from_base.inverse().apply(found.points[chosen])
        height_m = found.height_m[chosen]

        kept = _one_for_each_voxel(points)
        if lidar:
            beams_m = lidar.beams_m.ravel()[_polar_bins(ground.level_from_cloud.apply(points[kept]))]
            kept = kept[height_m[kept] < beams_m]
        solid = replace(
            solid,
            points=np.concatenate([solid.points, points[kept]]),
            height_m=np.concatenate([solid.height_m, height_m[kept]]),
            drivable=np.concatenate([solid.drivable, np.ones(len(kept), bool)]),
            beams_m=np.minimum(solid.beams_m, _clear_above_m(depth, found.states, ground, reach_m)),
        )
    return solid if lidar else replace(solid, first_bins=_first_bins(solid.beams_m))


def _nothing_seen() -> SolidPoints:
    beams_m = np.full((RAYS, BINS), np.inf, np.float32)
    first_bins = np.zeros(RAYS, np.int64)
    return SolidPoints(_NO_POINTS, np.zeros(0, np.float32), np.zeros(0, bool), beams_m, first_bins, _NO_POINTS)


def _one_for_each_voxel(points: Array) -> Array:
    """A near wall has a pixel every few millimetres."""
    x, y, z = np.floor(points / VOXEL_M).astype(np.int64).T
    return np.asarray(np.unique((x << 40) + (y << 20) + z, return_index=True)[1])


@njit(cache=True, nogil=True)
def _polar_bins(level: Array) -> Array:
    bins = np.empty(len(level), np.int64)
    for i in range(len(level)):
        x, y, _ = level[i]
        bins[i] = ray_of(x, y) * BINS + min(int(np.hypot(x, y) / BIN_M), BINS - 1)
    return bins


def _clear_above_m(depth: DepthImage, states: Array, ground: Ground, reach_m: float) -> Array:
    """(RAYS, BINS) where the ground is seen, the least height at which an obstacle would show. Infinity elsewhere."""
    assert depth.ground_plane is not None
    level_from_camera = ground.level_from_cloud @ depth.camera_from_base.inverse()
    camera = level_from_camera.translation_m
    bins = min(int((reach_m + np.hypot(*camera[:2])) / BIN_M), BINS)
    places = np.outer(ray_directions(), (np.arange(bins) + 0.5) * BIN_M).ravel()
    level = np.column_stack([places.real, places.imag, np.zeros(len(places))]).astype(np.float32)
    optical = level_from_camera.inverse().apply(level)
    plane = depth.ground_plane.astype(np.float32)
    intrinsics = depth.intrinsics
    pinhole = np.array([intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy])
    clear_m = np.full((RAYS, BINS), np.inf, np.float32)
    found = _clear_m(optical, plane, pinhole, states, depth.inverse_depth, depth.sigma_per_m, reach_m)
    clear_m[:, :bins] = found.reshape(RAYS, bins)
    return clear_m


@njit(cache=True, nogil=True)
def _clear_m(
    places: Array, plane: Array, pinhole: Array, states: Array, inverse: Array, sigma: float, reach_m: float
) -> Array:
    """A place is clear if the ray that passes just over it meets the ground, at the place or behind it."""
    fx, fy, cx, cy = pinhole
    clear_m = np.full(len(places), np.inf, np.float32)
    for i in range(len(places)):
        x, y, z = places[i]
        least_m = least_height_m(abs(z), plane[3], sigma)
        height_m = plane[0] * x + plane[1] * y + plane[2] * z + plane[3]
        for wanted_m in (0.0, least_m / 2, least_m):
            lift_m = wanted_m - height_m
            depth_m = z + lift_m * plane[2]
            if not 0.05 < depth_m < reach_m:
                continue
            column = int(np.floor((x + lift_m * plane[0]) / depth_m * fx + cx + 0.5))
            row = int(np.floor((y + lift_m * plane[1]) / depth_m * fy + cy + 0.5))
            if not (0 <= row < states.shape[0] and 0 <= column < states.shape[1]):
                continue
            if states[row, column] == STANDING and inverse[row, column] > 1 / depth_m:
                clear_m[i] = np.inf  # the foot of a wall passes for ground, so a higher ray has the last word
            elif states[row, column] == GROUND and inverse[row, column] < SHORT_RAY / depth_m + 2 * sigma:
                clear_m[i] = least_m
    return clear_m


def _first_bins(beams_m: Array) -> Array:
    """Where the view of the ground begins. In the other directions, the blind zone is taken to be as deep."""
    seen = beams_m < np.inf
    first = seen.argmax(axis=1)
    in_view = seen.any(axis=1)
    return np.where(in_view, first, int(np.median(first[in_view])) if in_view.any() else 0)
