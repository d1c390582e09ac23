"""Depth from a depth camera or from a stereo pair, in one form.

It is kept as inverse depth, in which the noise of triangulation is the same at every range, and a plane is linear.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform

# Depth counts out to where its sigma has grown to this share of the range.
MAX_RELATIVE_SIGMA = 0.05
MAX_REACH_M = 30.0
MIN_SIGMA_PER_M = 0.003  # that is believed of a depth camera: 1.2% of the range at 4 m


@dataclass(frozen=True, eq=False)
class StereoImages:
    """A rectified pair, at a finer scale than its depth image and in the same frame."""

    left: Array  # (H, W) uint8
    right: Array
    intrinsics: CameraModel
    baseline_m: float


@dataclass(frozen=True, eq=False)
class DepthImage:
    sensors: tuple[str, ...]  # a depth camera, or the left and right cameras of a stereo pair
    inverse_depth: Array  # (H, W) float32: 1 / z in the optical frame, and 0 where nothing was measured
    intrinsics: CameraModel  # without distortion
    camera_from_base: Transform  # from the vehicle at the frame's stamp to the camera at its own
    sigma_per_m: float = MIN_SIGMA_PER_M  # of the inverse depth, so the sigma of z is this times z squared
    ground_plane: Array | None = None  # (4,) in the optical frame: the upward normal, and the camera's height
    own_body: Array | None = None  # (H, W) uint8: 1 where a pixel shows our own vehicle
    stereo: StereoImages | None = None

    @property
    def name(self) -> str:
        return " and ".join(self.sensors)

    @property
    def position_m(self) -> Array:
        """In the base frame."""
        return self.camera_from_base.inverse().translation_m

    @property
    def reach_m(self) -> float:
        return min(MAX_RELATIVE_SIGMA / self.sigma_per_m, MAX_REACH_M)

    def points(self, stride: int = 1) -> Array:
        """(H, W, 3) in the optical frame, and NaN where nothing was measured."""
        inverse = self.inverse_depth[::stride, ::stride]
        depth_m = 1 / np.where(inverse > 0, inverse, np.float32(np.nan))
        return np.asarray(pixel_rays(self.intrinsics)[::stride, ::stride] * depth_m[:, :, None])

    def measured_towards(self, optical_points: Array) -> Array:
        """(N,) the inverse depth in each point's direction: 0 where none was measured, and NaN out of view."""
        return values_at(self.inverse_depth, self.intrinsics, optical_points)


def values_at(image: Array, intrinsics: CameraModel, optical_points: Array) -> Array:
    """(N,) the value of the pixel that shows each point, or NaN."""
    pixels = intrinsics.project(optical_points) + 0.5
    in_view = intrinsics.sees(pixels)
    columns, rows = pixels[in_view].astype(int).T
    values = np.full(len(pixels), np.nan, np.float32)
    values[in_view] = image[rows, columns]
    return values


@lru_cache(maxsize=16)
def pixel_rays(pinhole: CameraModel) -> Array:
    """(H, W, 3) float32: each pixel's point at a depth of 1 m."""
    across = (np.arange(pinhole.width) - pinhole.cx) / pinhole.fx
    down = (np.arange(pinhole.height) - pinhole.cy) / pinhole.fy
    return np.stack(np.broadcast_arrays(across, down[:, None], 1.0), axis=2).astype(np.float32)


def source_pixels(pinhole: CameraModel, source: CameraModel, source_from_pinhole: Array) -> Array:
    """(H, W, 2) the map for `cv2.remap` that turns a camera by a rotation and takes out its distortion."""
    rays = cv2.transform(pixel_rays(pinhole), source_from_pinhole)
    pixels = source.project(rays.reshape(-1, 3))
    return np.asarray(np.nan_to_num(pixels, nan=-source.width)).reshape(pinhole.height, pinhole.width, 2)
