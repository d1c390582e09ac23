"""An image as the estimators need it: small, grey, without distortion, and with its edges marked."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel

# At this focal length a pixel is 0.14 degrees, which is about a LiDAR's step.
FOCAL_PX = 400.0
# A narrow field of view is not shrunk below this width.
MIN_WIDTH_PX = 450
MAX_PIXELS = 200_000
MAX_AZIMUTH_DEG = 50.0
MAX_ELEVATION_DEG = 30.0
SURROUNDINGS_PX = (17, 17)
SIDES, TOPS, PAINT = range(3)
# On a logarithmic scale, an edge counts as much in shade as in sun.
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 15)


@dataclass(frozen=True, eq=False)
class EdgeImage:
    grey: Array
    pinhole: CameraModel

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """(3, H, W) int8, then the same at half the size: upright edges, level ones, and the signed step to the right.

        Each is relative to its surroundings and averages zero, so that foliage attracts no more than a bare wall.
        """
        light = cv2.GaussianBlur(cv2.LUT(self.grey, _LOGARITHM), (5, 5), 0.8)
        right = cv2.Sobel(light, -1, 1, 0, ksize=1)
        down = cv2.Sobel(light, -1, 0, 1, ksize=1)
        gain = 1 / (cv2.blur(abs(right) + abs(down), SURROUNDINGS_PX) + 0.02)
        sides = _zero_mean(cv2.sqrt(abs(right) * gain))
        tops = _zero_mean(cv2.sqrt(abs(down) * gain))
        channels = [sides, tops, np.tanh(right * gain / 2)]
        return _as_int8(channels), _as_int8(map(cv2.pyrDown, channels))

    def forget_edges(self) -> None:
        """They take four times the room of the grey image."""
        vars(self).pop("edges", None)


def prepare_image(image: Array, intrinsics: CameraModel) -> EdgeImage:
    pinhole, halvings, maps = _undistortion(intrinsics)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    for _ in range(halvings):
        grey = cv2.pyrDown(grey)
    return EdgeImage(cv2.remap(grey, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), pinhole)


def _zero_mean(channel: Array) -> Array:
    return np.asarray(channel - cv2.blur(channel, SURROUNDINGS_PX))


def _as_int8(channels: Iterable[Array]) -> Array:
    return np.stack([(channel * 64).clip(-127, 127).astype(np.int8) for channel in channels])


@lru_cache(maxsize=16)
def _undistortion(intrinsics: CameraModel) -> tuple[CameraModel, int, tuple[Array, Array]]:
    """The small pinhole camera, how often the image is halved first, and OpenCV's maps from the one to the other."""
    left, right = _visible_tangents(intrinsics, 0, MAX_AZIMUTH_DEG)
    top, bottom = _visible_tangents(intrinsics, 1, MAX_ELEVATION_DEG)
    wanted_px = max(FOCAL_PX, MIN_WIDTH_PX / (right - left))
    affordable_px = np.sqrt(MAX_PIXELS / (right - left) / (bottom - top))
    focal_px = float(min(wanted_px, affordable_px, intrinsics.fx))
    width = max(int((right - left) * focal_px), 32)
    height = max(int((bottom - top) * focal_px), 32)
    pinhole = CameraModel(width, height, focal_px, focal_px, -left * focal_px, -top * focal_px)

    v, u = np.mgrid[:height, :width].reshape(2, -1) / focal_px
    rays = np.column_stack([u + left, v + top, np.ones(len(u))])
    halvings = int(np.log2(intrinsics.fx / focal_px))
    sources = np.nan_to_num(intrinsics.project(rays) / 2**halvings).reshape(height, width, 2)
    return pinhole, halvings, cv2.convertMaps(sources.astype(np.float32), np.empty(0), cv2.CV_16SC2)


def _visible_tangents(intrinsics: CameraModel, axis: int, max_angle_deg: float) -> tuple[float, float]:
    """How far the camera sees to either side of its centre, along one of the image's axes."""
    max_angle_rad = np.radians(max_angle_deg)
    rays = np.tile([0.0, 0.0, 1.0], (801, 1))
    rays[:, axis] = np.tan(np.linspace(-max_angle_rad, max_angle_rad, len(rays)))
    visible = rays[intrinsics.sees(intrinsics.project(rays)), axis]
    return float(visible.min(initial=-0.02)), float(visible.max(initial=0.02))
