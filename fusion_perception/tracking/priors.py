"""What is assumed of each label, in the order of LABELS: car, truck, pedestrian, cyclist, unknown."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import LABELS, Boxes
from fusion_perception.tracking.motion import ellipses

UNKNOWN = LABELS.index("unknown")
STANDING_SHARE = np.array([0.65, 0.65, 0.3, 0.2, 0.9])
# Standard deviations along the heading and across it: of a moving object's velocity, and of its change in a second.
SPEED_MPS = np.array([[13, 1.0], [12, 1.0], [1.5, 1.5], [5, 1.0], [2, 2]])
AGILITY_MPS = np.array([[1.6, 0.8], [1.3, 0.7], [0.8, 0.8], [1.0, 0.8], [1.0, 1.0]])
# What the vehicle's own motion adds to both, where it is unknown.
EGO_SPEED_MPS = 12.0
EGO_AGILITY_MPS = 3.0
FASTEST_REVERSE_MPS = np.array([2.5, 2.5, 0.6, 1.0, np.inf])
YAW_NOISE_RAD = np.array([0.04, 0.05, 0.4, 0.15, 1.0])
# A centre's error: a floor, and a share of the box's extent. An unknown box holds only what is in sight.
NOISE_M = 0.04
NOISE_SHARE = np.array([0.025, 0.04, 0.03, 0.03, 0.3])
NOISE_DOUBLES_M = 55.0
# The cost, as a negative log likelihood, of a box of one label on a track of another.
_X = np.inf
CONFUSION = np.array(
    [[0, 1, _X, 6, _X], [1, 0, _X, _X, _X], [_X, _X, 0, 2, _X], [6, _X, 2, 0, _X], [_X, _X, _X, _X, 0]]
)


def doubt(boxes: Boxes) -> Array:
    """By how much each box's errors exceed those of a near and certain one."""
    distance = np.hypot(boxes.center[:, 0], boxes.center[:, 1])
    return np.asarray((1 + (distance / NOISE_DOUBLES_M) ** 2) * (2 - boxes.score))


def centre_noise(boxes: Boxes) -> Array:
    sigma = NOISE_M + NOISE_SHARE[boxes.label, None] * boxes.size[:, :2]
    bearing = np.arctan2(boxes.center[:, 1], boxes.center[:, 0])
    along_the_ray = ellipses(bearing, np.outer(boxes.range_sigma_m, (1, 0.15)))
    return np.asarray(ellipses(boxes.yaw, sigma * doubt(boxes)[:, None]) + along_the_ray)
