"""What the checks of a LiDAR's view need to know of its place."""

from __future__ import annotations

import numpy as np

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array

ROOF_M = 1.8  # taken for its height where no ground is seen
# Returns this near come from dirt or a cover. A robot passes walls closer than a car does, so it goes by the height.
COVER_SHARE = 0.6
MIN_COVER_M = 0.3
MAX_COVER_M = 1.0


def heights_m(frame: CalibratedFrame, origins: Array) -> Array:
    return frame.ground.flatten(origins)[:, 2] if frame.ground else np.full(len(origins), ROOF_M)


def cover_range_m(height_m: Array | float) -> Array:
    return np.asarray(np.clip(COVER_SHARE * height_m, MIN_COVER_M, MAX_COVER_M))
