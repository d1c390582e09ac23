"""Tells a camera that truly hangs at a roll from a slip in TF that gives the same numbers, by where its sky is.

An upside-down rear camera, for one, has the quaternion of an upright one that was written w first.
"""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

SAMPLED_ROWS = 24
MIN_SKY_LEVELS = 10.0  # by which the blue of the upper half must exceed that of the lower


class RollCheck:
    """For one pose of one camera. With no sky in view it confirms nothing, and the slip stays named."""

    def __init__(self, base_from_camera: Transform) -> None:
        self._stated_up = base_from_camera.rotation[2, :2]  # in the image
        self._images = 0
        self._as_stated = 0.0
        self._as_upright = 0.0

    def confirms(self, image: Array) -> bool:
        """By all its images so far."""
        stride = len(image) // SAMPLED_ROWS + 1
        blue = image[::stride, ::stride, 2].astype(float)
        self._images += 1
        self._as_stated += _sky_levels(blue, self._stated_up)
        self._as_upright += _sky_levels(blue, np.array([0.0, -1.0]))
        return self._as_stated > max(self._as_upright, MIN_SKY_LEVELS * self._images)


def _sky_levels(blue: Array, up: Array) -> float:
    rows, columns = np.indices(blue.shape)
    height = (columns - columns.mean()) * up[0] + (rows - rows.mean()) * up[1]
    upper = height > 0
    return float(blue[upper].mean() - blue[~upper].mean()) if upper.any() else 0.0
