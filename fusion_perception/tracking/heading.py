"""Yaw and yaw rate of many objects at once, and which end of each is its front."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

FIRST_RATE_RPS = 0.15
STEERING_RPS = 0.25  # how much a second changes a yaw rate
MIN_STEERING_SHARE = 0.02  # of that variance, which even what stands has
STRAIGHTENING_S = 6.0
OUTLIER_CHI2 = 4.0
YIELDING = 0.05  # so much of an outlier goes into the variance, since boxes that keep disagreeing must win in the end
# Each box is a vote for its end as the front. Motion outvotes any number of them.
MAX_VOTES = 5.0
TURNING_VOTES = 1.5  # the lead that the other end needs, so that a close vote does not flip to and fro
MOTION_VOTES = 100.0


@dataclass(eq=False)
class Heading:
    mean: Array  # (N, 2): yaw and yaw rate
    covariance: Array  # (N, 2, 2)
    votes: Array  # (N,)

    @staticmethod
    def begin(yaw: Array, noise_rad: Array, score: Array) -> Heading:
        covariance = np.zeros((len(yaw), 2, 2))
        covariance[:, 0, 0] = noise_rad**2
        covariance[:, 1, 1] = FIRST_RATE_RPS**2
        return Heading(np.column_stack([yaw, np.zeros(len(yaw))]), covariance, score.copy())

    @property
    def yaw(self) -> Array:
        return wrapped(self.mean[:, 0])

    @property
    def resolved(self) -> Array:
        return np.asarray(self.votes == MOTION_VOTES)

    def predict(self, seconds: float, moving: Array) -> None:
        """What stands does not turn."""
        _predict(self.mean, self.covariance, seconds, MIN_STEERING_SHARE + moving)

    def see(self, tracks: Array, yaw: Array, noise_rad: Array, score: Array) -> None:
        _see(self.mean, self.covariance, self.votes, tracks, yaw, noise_rad, score)

    def follow(self, velocity: Array, least_mps: Array) -> None:
        """What moves along its length at such a speed is going forwards."""
        along = velocity[:, 0] * np.cos(self.mean[:, 0]) + velocity[:, 1] * np.sin(self.mean[:, 0])
        self.mean[:, 0] += np.pi * (along < -least_mps)
        self.votes[abs(along) > least_mps] = MOTION_VOTES


def wrapped(angle: Array) -> Array:
    return np.asarray((angle + np.pi) % (2 * np.pi) - np.pi)


@njit(cache=True, nogil=True)
def _predict(mean: Array, covariance: Array, seconds: float, steering_share: Array) -> None:
    kept = math.exp(-seconds / STRAIGHTENING_S)
    for n in range(len(mean)):
        steering = STEERING_RPS**2 * steering_share[n]
        shared = covariance[n, 0, 1]
        rate = covariance[n, 1, 1]
        mean[n, 0] += seconds * mean[n, 1]
        mean[n, 1] *= kept
        covariance[n, 0, 0] += 2 * seconds * shared + seconds**2 * rate + steering * seconds**3 / 3
        covariance[n, 0, 1] = covariance[n, 1, 0] = kept * (shared + seconds * rate) + steering * seconds**2 / 2
        covariance[n, 1, 1] = kept**2 * rate + steering * seconds


@njit(cache=True, nogil=True)
def _see(mean: Array, covariance: Array, votes: Array, tracks: Array, yaw: Array, noise: Array, score: Array) -> None:
    for k, n in enumerate(tracks):
        turn = yaw[k] - mean[n, 0]
        off = (turn + np.pi / 2) % np.pi - np.pi / 2  # to whichever end is nearer
        variance = covariance[n, 0, 0]
        shared = covariance[n, 0, 1]
        spread = variance + noise[k] ** 2
        weight = 1 / max(spread, off**2 / OUTLIER_CHI2)
        mean[n, 0] += weight * variance * off
        mean[n, 1] += weight * shared * off
        covariance[n, 0, 0] += YIELDING * max(off**2 - OUTLIER_CHI2 * spread, 0.0) - weight * variance**2
        covariance[n, 0, 1] = covariance[n, 1, 0] = shared - weight * variance * shared
        covariance[n, 1, 1] -= weight * shared**2
        if votes[n] != MOTION_VOTES:
            votes[n] = min(votes[n] + math.copysign(score[k], math.cos(turn)), MAX_VOTES)
        if votes[n] < -TURNING_VOTES:
            mean[n, 0] += np.pi
            votes[n] *= -1
