"""LiDAR points drawn on a camera's image, coloured by distance."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.frames import CameraImage
from fusion_perception.geometry.arrays import Array

MIN_RANGE_M = 3.0
MAX_RANGE_M = 60.0
OPACITY = 0.75


def draw_points(camera: CameraImage, points: Array) -> Array:
    """Red is near and blue is far."""
    optical = camera.camera_from_base.apply(points[:, :3])
    pixels = camera.intrinsics.project(optical)
    seen = np.flatnonzero(camera.intrinsics.sees(pixels))
    nearness = np.log(MAX_RANGE_M / np.linalg.norm(optical[seen], axis=1)) / np.log(MAX_RANGE_M / MIN_RANGE_M)
    levels: Array = np.zeros(camera.image.shape[:2], np.uint8)
    u, v = pixels[seen].astype(int).T
    np.maximum.at(levels, (v, u), (1 + 254 * nearness.clip(0, 1)).astype(np.uint8))
    dot_px = max(round(camera.intrinsics.width / 700), 2)
    levels = cv2.dilate(levels, np.ones((dot_px, dot_px), np.uint8))
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[:, :, ::-1]
    blended = OPACITY * colours + (1 - OPACITY) * camera.image
    return np.where(levels[:, :, None] > 0, blended, camera.image).astype(np.uint8)
