"""Camera models: from the optical frame (z forward, x right, y down) to pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fusion_perception.geometry.arrays import Array

# How many coefficients each of CameraInfo's distortion models may have.
COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
NEAREST_M = 0.1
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
class Lens:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def resized(self, width: int, height: int) -> Lens:
        """The same lens over a resampled image. Pixel centres lie on whole numbers."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def project(self, points: Array) -> Array:
        """Pixels (N, 2) of points (N, 3). NaN where the model does not hold, as behind the camera."""
        x, y, z = points.T
        k = self.distortion + (0.0,) * (8 - len(self.distortion))
        across = np.hypot(x, y)
        angle = np.arctan2(across, z)
        valid = (angle < _widest_angle(self.model, k)) & (np.hypot(across, z) > NEAREST_M)
        with np.errstate(all="ignore"):
            scale = _radius(self.model, k, angle) / np.maximum(across, 1e-9)
            u, v = x * scale, y * scale
            if self.model != "equidistant" and (k[2] or k[3]):
                a, b = x / z, y / z
                u = u + 2 * k[2] * a * b + k[3] * (3 * a * a + b * b)
                v = v + 2 * k[3] * a * b + k[2] * (a * a + 3 * b * b)
            pixels = np.stack([u * self.fx + self.cx, v * self.fy + self.cy], axis=1)
        pixels[~valid] = np.nan
        return pixels

    def sees(self, pixels: Array) -> Array:
        u, v = pixels.T
        return np.asarray((u >= 0) & (u < self.width) & (v >= 0) & (v < self.height))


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
