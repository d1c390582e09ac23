"""Whether a LiDAR's mount fits the ground, and which slip explains one that does not."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.ground_view import GroundView, view_ground
from fusion_perception.health.slips import LONGEST_M
from fusion_perception.health.suspects import Suspect

LEVEL_DEG = 3.0  # braking and the camber of a road stay under this
BUMPY_DEG = 6.0  # no single sweep of a level LiDAR leans by so much, so a slip is judged at once
BASE_HEIGHT_M = (-0.5, 1.3)  # on the ground, at an axle, or at an IMU
SOME_GROUND = 0.08
MUCH_GROUND = 0.15
# a slip that changes less cannot be told from a bump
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
    doubtful = abs(z_m) > 0.2 if strictly else z_m < -0.2 and "base" in found.pose.dst
    height_fits = BASE_HEIGHT_M[0] < found.base_height_m < (BASE_HEIGHT_M[1] if doubtful else np.inf)
    return found.tilt_deg < BUMPY_DEG and height_fits and not is_far(found.pose)


def explain(
    sample: Array, pose: Transform, stated: GroundView | None, suspects: Iterable[Suspect], others_agree: float | None
) -> tuple[Suspect, GroundView] | None:
    """`stated` is the ground as the pose has it, and `others_agree` the base's height by the other LiDARs."""
    least, fine = SOME_GROUND, False
    if stated:
        vouched = others_agree is not None and abs(stated.base_height_m - others_agree) < TELLING_M
        fine = fits(stated) or (vouched and stated.tilt_deg < BUMPY_DEG)
        least = max(least, stated.share * (2 if fine else 0.8))  # a wall may pass for the ground, but less of it
    fitting = []
    for suspect in suspects:
        raised_m = abs(suspect.pose.translation_m[2] - pose.translation_m[2])
        telling = tilt_between(suspect.pose, pose) > TELLING_DEG or (raised_m > TELLING_M and not fine)
        if suspect.slip.evident or (telling and least < 1):
            found = view_ground(sample, suspect.pose)
            if found and fits(found, strictly=True) and found.share >= (SOME_GROUND if suspect.slip.evident else least):
                fitting.append((suspect, found))

    def doubt(pair: tuple[Suspect, GroundView]) -> tuple[bool, bool, float]:
        return not pair[0].slip.evident, not pair[0].slip.whole, pair[1].tilt_deg + abs(pair[1].base_height_m)

    return min(fitting, key=doubt, default=None)
