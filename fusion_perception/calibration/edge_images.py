"""An image as the estimators need it: small, grey, without distortion, and with its edges marked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel

FOCAL_PX = 400.0  # a pixel is then 0.14 degrees, about a LiDAR's step
NARROWEST_PX = 450  # a long lens is not shrunk below this
MAX_PIXELS = 200_000
WIDEST_DEG = (50.0, 30.0)  # to either side, and up and down
AROUND_PX = (17, 17)
SIDES, TOPS, PAINT = range(3)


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
        sides, tops = abs(right), abs(down)
        gain = 1 / (cv2.blur(sides + tops, AROUND_PX) + 0.02)
        marks = [mark - cv2.blur(mark, AROUND_PX) for mark in (cv2.sqrt(sides * gain), cv2.sqrt(tops * gain))]
        marks.append(np.tanh(right * gain / 2))
        fine, coarse = (
            np.stack([(mark * 64).clip(-127, 127).astype(np.int8) for mark in level])
            for level in (marks, map(cv2.pyrDown, marks))
        )
        return fine, coarse

    def forget_edges(self) -> None:
        """They take four times the room of the picture."""
        vars(self).pop("edges", None)


_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 15)  # so that an edge counts as much in shade as in sun


def take_picture(image: Array, intrinsics: CameraModel) -> EdgeImage:
    pinhole, halvings, where = _resampling(intrinsics)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    for _ in range(halvings):
        grey = cv2.pyrDown(grey)
    return EdgeImage(cv2.remap(grey, where[0], where[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), pinhole)


@lru_cache(maxsize=16)
def _resampling(intrinsics: CameraModel) -> tuple[CameraModel, int, tuple[Array, Array]]:
    extents = []
    for axis, widest in enumerate(np.radians(WIDEST_DEG)):
        rays = np.tile([0.0, 0.0, 1.0], (801, 1))
        rays[:, axis] = np.tan(np.linspace(-widest, widest, len(rays)))
        seen = np.append(rays[intrinsics.sees(intrinsics.project(rays)), axis], [-0.02, 0.02])
        extents.append((seen.min(), seen.max()))
    (left, right), (top, bottom) = extents
    focal = float(
        min(
            max(FOCAL_PX, NARROWEST_PX / (right - left)),
            intrinsics.fx,
            np.sqrt(MAX_PIXELS / (right - left) / (bottom - top)),
        )
    )
    width = max(int((right - left) * focal), 32)
    height = max(int((bottom - top) * focal), 32)
    v, u = np.mgrid[:height, :width].reshape(2, -1) / focal
    halvings = int(np.log2(intrinsics.fx / focal))
    pixels = intrinsics.project(np.column_stack([u + left, v + top, np.ones(len(u))])) / 2**halvings
    where = cv2.convertMaps(
        np.nan_to_num(pixels).reshape(height, width, 2).astype(np.float32), np.empty(0), cv2.CV_16SC2
    )
    return CameraModel(width, height, focal, focal, float(-left * focal), float(-top * focal)), halvings, where
