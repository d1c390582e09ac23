"""Whether a LiDAR's extrinsics fit the ground, and which slip explains those that do not."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.ground_view import GroundView, view_ground
from fusion_perception.health.slips import LONGEST_M
from fusion_perception.health.suspects import Suspect

LEVEL_DEG = 3.0  # Braking and a load tilt a vehicle on its lane by less.
BUMPY_DEG = 6.0  # No single sweep of a level LiDAR leans by so much, so a slip is judged at once.
BASE_HEIGHT_M = (-0.5, 1.3)  # on the ground, at an axle, or at an IMU
# Shares of the surfaces in view.
SOME_GROUND = 0.08
MUCH_GROUND = 0.15
# A slip that changes less cannot be told from a bump.
TELLING_DEG = 8.0
TELLING_M = 0.4


def is_far(pose: Transform) -> bool:
    return bool(np.linalg.norm(pose.translation_m) > LONGEST_M)


def tilt_between(one: Transform, other: Transform) -> float:
    """In degrees."""
    return float(np.degrees(np.arccos(np.clip(one.rotation[2] @ other.rotation[2], -1, 1))))


def fits(found: GroundView, strictly: bool = False) -> bool:
    """A stated pose and a suspected one may lean alike. A base may lie at the LiDAR itself, but hardly above it."""
    z_m = found.pose.translation_m[2]
    lowest_m, highest_m = BASE_HEIGHT_M
    must_be_low = abs(z_m) > 0.2 if strictly else (z_m < -0.2 and "base" in found.pose.dst)
    height_fits = found.base_height_m > lowest_m and (found.base_height_m < highest_m or not must_be_low)
    return found.tilt_deg < BUMPY_DEG and height_fits and not is_far(found.pose)


def explain(
    sample: Array, pose: Transform, stated: GroundView | None, suspects: Iterable[Suspect], others_agree: float | None
) -> tuple[Suspect, GroundView] | None:
    """`stated` is the ground as the pose has it, and `others_agree` the base's height by the other LiDARs."""
    min_share = SOME_GROUND
    fine = False
    if stated:
        vouched = others_agree is not None and abs(stated.base_height_m - others_agree) < TELLING_M
        fine = fits(stated) or (vouched and stated.tilt_deg < BUMPY_DEG)
        # A wall may pass for the ground, but there is less of it.
        min_share = max(min_share, stated.share * (2 if fine else 0.8))
    fitting = []
    for suspect in suspects:
        raised_m = abs(suspect.pose.translation_m[2] - pose.translation_m[2])
        telling = tilt_between(suspect.pose, pose) > TELLING_DEG or (raised_m > TELLING_M and not fine)
        if suspect.slip.evident or (telling and min_share < 1):
            found = view_ground(sample, suspect.pose)
            needed_share = SOME_GROUND if suspect.slip.evident else min_share
            if found and fits(found, strictly=True) and found.share >= needed_share:
                fitting.append((suspect, found))
    return min(fitting, key=lambda pair: _implausibility(*pair), default=None)


def _implausibility(suspect: Suspect, found: GroundView) -> tuple[bool, bool, float]:
    return not suspect.slip.evident, not suspect.slip.whole, found.tilt_deg + abs(found.base_height_m)
