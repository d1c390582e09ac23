"""From pixels back to directions."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel

_ANGLES = np.radians(np.arange(0, 120, 0.25))


def rays_through(intrinsics: CameraModel, pixels: Array) -> Array:
    """(N, 3) directions in the optical frame, of any length."""
    plain = (pixels - (intrinsics.cx, intrinsics.cy)) / (intrinsics.fx, intrinsics.fy)
    if intrinsics.model == "equidistant":  # OpenCV's inverse stops at 90 degrees
        fan = np.column_stack([np.sin(_ANGLES), np.zeros(len(_ANGLES)), np.cos(_ANGLES)])
        radii = (intrinsics.project(fan)[:, 0] - intrinsics.cx) / intrinsics.fx
        radius = np.maximum(np.hypot(*plain.T), 1e-9)
        angle = np.interp(radius, radii[np.isfinite(radii)], _ANGLES[np.isfinite(radii)])
        return np.column_stack([plain * (np.sin(angle) / radius)[:, None], np.cos(angle)])
    if any(intrinsics.distortion) and len(plain):
        coefficients = np.pad(intrinsics.distortion, (0, 8 - len(intrinsics.distortion)))
        plain = np.asarray(cv2.undistortPoints(plain[:, None], np.eye(3), coefficients)[:, 0], np.float64)
    return np.column_stack([plain, np.ones(len(plain))])
