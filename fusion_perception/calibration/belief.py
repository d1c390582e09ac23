"""What a cue says about a camera, as a Gaussian, so that cues can be joined.

A change is eight numbers: a rotation vector and a shift in the camera's optical axes, seconds to add to its stamps, and
the seconds by which the LiDAR's sweep lags for each radian to the right. That last one is 0 for a deskewed sweep.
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
TURN_AXES = [0, 1, 2]
SHIFT_AXES = [3, 4, 5]
TURN_AND_TIME = [*TURN_AXES, TIME]
# This much information keeps a matrix invertible where a cue says nothing.
_MIN_INFORMATION = np.eye(SIZE) * 1e-2
_DIFFERENCE_STEP = 1e-4


def camera_change(turn_deg: tuple[float, float, float], shift_m: float, time_ms: float, sweep_ms: float = 0) -> Array:
    """The eight numbers from readable units. The turns are pitch, yaw and roll."""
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
        covariance = np.linalg.inv(self.information + _MIN_INFORMATION)
        return np.asarray(np.sqrt(np.diag(covariance)))

    def __and__(self, other: Belief) -> Belief:
        """The product of two independent beliefs."""
        information = self.information + other.information
        weighted_means = self.information @ self.mean + other.information @ other.mean
        return Belief(np.linalg.solve(information + _MIN_INFORMATION, weighted_means), information)

    def weakened(self, factor: float) -> Belief:
        """With its variance multiplied by `factor`."""
        return Belief(self.mean, self.information / factor)

    def with_bias(self, sigma: Array) -> Belief:
        """With an error added that no number of frames averages out."""
        inflation = np.eye(SIZE) + np.diag(sigma**2) @ self.information
        return Belief(self.mean, self.information @ np.linalg.inv(inflation))

    def chi_square(self, changes: Array) -> Array:
        """The squared Mahalanobis distance of each change from the mean."""
        offsets = changes - self.mean
        return np.asarray(((offsets @ self.information) * offsets).sum(axis=-1))


def fit(residuals_of: Callable[[Array], Array], start: Array, prior: Belief, rounds: int = 4) -> Belief:
    """Rotation and time by Gauss-Newton with Cauchy weights. Residuals are in sigmas. The prior only steadies it."""
    change = start
    information = np.zeros((SIZE, SIZE))
    for _ in range(rounds):
        residuals = residuals_of(change)
        jacobian = np.zeros((len(residuals), SIZE))
        for axis in TURN_AND_TIME:
            nudged = change + np.eye(SIZE)[axis] * _DIFFERENCE_STEP
            jacobian[:, axis] = (residuals_of(nudged) - residuals) / _DIFFERENCE_STEP
        weighted = jacobian.T / (1 + residuals**2 / 4)
        information = weighted @ jacobian
        descent = prior.information @ (prior.mean - change) - weighted @ residuals
        change = change + np.linalg.solve(information + prior.information, descent)
    return Belief(change, information)
