"""Camera models: from the optical frame (z forward, x right, y down) to pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

# How many coefficients each of CameraInfo's distortion models may have.
COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
MIN_RANGE_M = 0.1
_OTHER_NAMES = {
    **dict.fromkeys(("", "none", "radtan", "pinhole", "brown_conrady", "radial_tangential"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala_brandt", "kannala_brandt4"), "equidistant"),
    "rational": "rational_polynomial",
}


def model_named(name: str) -> str:
    """CameraInfo's name for a model that other tools call otherwise."""
    plain = name.strip().lower().replace(" ", "_").replace("-", "_")
    return _OTHER_NAMES.get(plain, plain)


@dataclass(frozen=True)
class CameraModel:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def resized(self, width: int, height: int) -> CameraModel:
        """The intrinsics of a resampled image. Pixel centres lie on whole numbers."""
        sx = width / self.width
        sy = height / self.height
        cx = (self.cx + 0.5) * sx - 0.5
        cy = (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def project(self, points: Array) -> Array:
        """Pixels (N, 2) of points (N, 3). NaN where the model does not hold, as behind the camera."""
        k = self.distortion + (0.0,) * (8 - len(self.distortion))
        points = np.ascontiguousarray(points, np.result_type(points.dtype, np.float32))
        numbers = np.array([self.fx, self.fy, self.cx, self.cy, *k], float)
        return np.asarray(_project(points, numbers, self.model == "equidistant", _widest_angle(self.model, k)))

    def sees(self, pixels: Array) -> Array:
        u, v = pixels.T
        return np.asarray((u >= 0) & (u < self.width) & (v >= 0) & (v < self.height))


@njit(cache=True, nogil=True, error_model="numpy")
def _project(points: Array, numbers: Array, fisheye: bool, max_angle: float) -> Array:
    fx, fy, cx, cy, k0, k1, k2, k3, k4, k5, k6, k7 = numbers
    pixels = np.full((len(points), 2), np.nan, points.dtype)
    max_tan_squared = np.tan(max_angle) ** 2
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        across = x * x + y * y
        if fisheye:
            angle = np.arctan2(np.sqrt(across), z)
            if not (angle < max_angle and across + z * z > MIN_RANGE_M**2):
                continue
            s = angle * angle
            scale = angle * (1 + s * (k0 + s * (k1 + s * (k2 + s * k3)))) / max(np.sqrt(across), 1e-9)
            u, v = x * scale, y * scale
        else:
            if not (z > 0 and across < z * z * max_tan_squared and across + z * z > MIN_RANGE_M**2):
                continue
            a, b = x / z, y / z
            s = a * a + b * b
            scale = (1 + s * (k0 + s * (k1 + s * k4))) / (1 + s * (k5 + s * (k6 + s * k7)))
            u = a * scale + 2 * k2 * a * b + k3 * (s + 2 * a * a)
            v = b * scale + 2 * k3 * a * b + k2 * (s + 2 * b * b)
        pixels[i, 0] = u * fx + cx
        pixels[i, 1] = v * fy + cy
    return pixels


def _radius(model: str, k: tuple[float, ...], angle: Array) -> Array:
    """Distance from the image centre, in focal lengths, of a ray at this angle to the axis."""
    if model == "equidistant":
        s = angle * angle
        return np.asarray(angle * (1 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3])))))
    r = np.tan(angle)
    s = r * r
    return np.asarray(r * (1 + s * (k[0] + s * (k[1] + s * k[4]))) / (1 + s * (k[5] + s * (k[6] + s * k[7]))))


@lru_cache(maxsize=64)
def _widest_angle(model: str, k: tuple[float, ...]) -> float:
    """Past this angle the polynomial folds back, and would put far-off points inside the image."""
    angles = np.radians(np.arange(0, 120 if model == "equidistant" else 89, 0.1))
    folds = np.flatnonzero(np.diff(_radius(model, k, angles)) <= 0)
    return float(angles[folds[0] if len(folds) else -1])
