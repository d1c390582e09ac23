"""What each motion prior of the class table assumes of an object."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fusion_perception.config.classes import UNKNOWN, ClassTable, MotionPrior
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.motion import ellipses

# What the vehicle's own motion adds to the speed and the agility, where it is unknown.
EGO_SPEED_MPS = 12.0
EGO_AGILITY_MPS = 3.0
# The floor of a centre's error, and the range at which the error has doubled.
NOISE_M = 0.04
NOISE_DOUBLES_M = 55.0
# A box that is far longer than the last has grown at one end or both, so its centre is off by a part of that.
USUAL_RESIZING_M = 1.5
RESIZING_SHARE = 0.5

# Columns: the share of such objects that stand; the sigmas of a moving one's velocity, along its heading and across
# it; those of that velocity's change in a second; its fastest reverse speed; the sigma of a box's yaw; that of its
# centre, as a share of its extent; and its top speed. An unknown box holds only what is seen, so its centre is vague.
_PRIORS: dict[MotionPrior, tuple[float, ...]] = {
    "car": (0.65, 13, 1.0, 1.6, 0.8, 2.5, 0.04, 0.025, np.inf),
    "truck": (0.65, 12, 1.0, 1.3, 0.7, 2.5, 0.05, 0.04, np.inf),
    "pedestrian": (0.3, 1.5, 1.5, 0.8, 0.8, 0.6, 0.4, 0.03, 5),
    "two_wheeler": (0.2, 5, 1.0, 1.0, 0.8, 1.0, 0.15, 0.03, 12),
    "motorcycle": (0.2, 13, 1.0, 2.0, 1.0, 1.0, 0.15, 0.03, np.inf),
    "static": (0.98, 1.0, 1.0, 0.8, 0.8, np.inf, 1.0, 0.03, 0.3),
    "unknown": (0.9, 2, 2, 1.0, 1.0, np.inf, 1.0, 0.3, np.inf),
}
# The cost, as a negative log likelihood, of a box with one prior on a track with another. Other pairs never match.
_CONFUSION: dict[tuple[MotionPrior, MotionPrior], float] = {
    ("car", "truck"): 1,
    ("pedestrian", "two_wheeler"): 2,
    ("car", "two_wheeler"): 6,
    ("two_wheeler", "motorcycle"): 1,
    ("pedestrian", "motorcycle"): 3,
    ("car", "motorcycle"): 6,
    ("pedestrian", "static"): 2,
}


@dataclass(frozen=True, eq=False)
class Priors:
    """One row for each label."""

    classes: ClassTable
    standing_share: Array
    speed_mps: Array
    agility_mps: Array
    max_reverse_mps: Array
    yaw_noise_rad: Array
    noise_share: Array
    max_speed_mps: Array
    confusion: Array  # (labels, labels)

    @property
    def is_vehicle(self) -> Array:
        """Whether its boxes' yaw is sharp enough to tell along from across."""
        return np.asarray(self.yaw_noise_rad < 0.1)


@lru_cache(maxsize=8)
def priors_of(classes: ClassTable) -> Priors:
    motions = [row.motion for row in classes.rows]
    table = np.array([_PRIORS[motion] for motion in motions])
    costs = _CONFUSION | {(b, a): cost for (a, b), cost in _CONFUSION.items()} | {(a, a): 0 for a in _PRIORS}
    confusion = np.array([[costs.get((a, b), np.inf) for b in motions] for a in motions])
    return Priors(
        classes,
        standing_share=table[:, 0],
        speed_mps=table[:, 1:3],
        agility_mps=table[:, 3:5],
        max_reverse_mps=table[:, 5],
        yaw_noise_rad=table[:, 6],
        noise_share=table[:, 7],
        max_speed_mps=table[:, 8],
        confusion=confusion,
    )


def noise_factor(boxes: Boxes) -> Array:
    """By how much each box's errors exceed those of a near and certain one."""
    distance = np.hypot(boxes.center[:, 0], boxes.center[:, 1])
    return np.asarray((1 + (distance / NOISE_DOUBLES_M) ** 2) * (2 - boxes.score))


def centre_noise(boxes: Boxes) -> Array:
    sigma = NOISE_M + priors_of(boxes.classes).noise_share[boxes.label, None] * boxes.size[:, :2]
    bearing = np.arctan2(boxes.center[:, 1], boxes.center[:, 0])
    along_the_ray = ellipses(bearing, np.outer(boxes.range_sigma_m, (1, 0.15)))
    return np.asarray(ellipses(boxes.yaw, sigma * noise_factor(boxes)[:, None]) + along_the_ray)


def resizing_noise(boxes: Boxes, size_before: Array) -> Array:
    """What a change of size adds to each centre's covariance, as when a bus's rear is taken for a car."""
    resized_m = np.maximum(abs(boxes.size[:, :2] - size_before[:, :2]) - USUAL_RESIZING_M, 0)
    return np.asarray(ellipses(boxes.yaw, RESIZING_SHARE * resized_m * (boxes.label != UNKNOWN)[:, None]))
