"""What a cue says about a camera, as a Gaussian, so that cues can be joined.

A change is eight numbers: a rotation vector and a shift in the camera's optical axes, seconds to add to its stamps, and
the seconds by which the LiDAR's sweep lags for each radian to the right. That last one is 0 for a deskewed cloud.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array

SIZE = 8
TURN = slice(0, 3)
SHIFT = slice(3, 6)
TIME = 6
SWEEP = 7
TURN_AND_TIME = [0, 1, 2, TIME]


def spread(turn_deg: tuple[float, float, float], shift_m: float, time_ms: float, sweep_ms: float = 0) -> Array:
    """Eight numbers from readable units. The turns are pitch, yaw and roll."""
    return np.array([*np.radians(turn_deg), shift_m, shift_m, shift_m, time_ms / 1e3, sweep_ms / 1e3])


@dataclass(frozen=True, eq=False)
class Belief:
    mean: Array
    information: Array  # the inverse of the covariance, with zeros for what is not known

    @staticmethod
    def around(mean: Array, sigma: Array) -> Belief:
        return Belief(mean, np.diag(1 / sigma**2))

    @property
    def sigma(self) -> Array:
        return np.asarray(np.sqrt(np.diag(np.linalg.inv(self.information + _VAGUE))))

    def __and__(self, other: Belief) -> Belief:
        both = self.information + other.information
        pull = self.information @ self.mean + other.information @ other.mean
        return Belief(np.linalg.solve(both + _VAGUE, pull), both)

    def blurred(self, sigma: Array) -> Belief:
        """With an error added that no number of frames averages out."""
        return Belief(self.mean, self.information @ np.linalg.inv(np.eye(SIZE) + np.diag(sigma**2) @ self.information))

    def surprise(self, changes: Array) -> Array:
        """Squared Mahalanobis distances."""
        off = changes - self.mean
        return np.asarray(((off @ self.information) * off).sum(axis=-1))


_VAGUE = np.eye(SIZE) * 1e-2


def fit(errors: Callable[[Array], Array], start: Array, prior: Belief, rounds: int = 4) -> Belief:
    """Rotation and time by Gauss-Newton with Cauchy weights. Errors are in sigmas. The prior only steadies it."""
    change = start
    information = np.zeros((SIZE, SIZE))
    for _ in range(rounds):
        error = errors(change)
        slopes = np.zeros((len(error), SIZE))
        for axis in TURN_AND_TIME:
            slopes[:, axis] = (errors(change + np.eye(SIZE)[axis] * 1e-4) - error) / 1e-4
        weighted = slopes.T / (1 + error**2 / 4)
        information = weighted @ slopes
        pull = prior.information @ (prior.mean - change) - weighted @ error
        change = change + np.linalg.solve(information + prior.information, pull)
    return Belief(change, information)
