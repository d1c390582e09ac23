"""Yaw and yaw rate of many objects at once, and which end of each is its front."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array

FIRST_RATE_RPS = 0.15
STEERING_RPS = 0.25  # how much a second changes a yaw rate
STRAIGHTENING_S = 6.0
OUTLIER_CHI2 = 4.0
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
        advance = np.array([[1, seconds], [0, np.exp(-seconds / STRAIGHTENING_S)]])
        noise = STEERING_RPS**2 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self.mean = self.mean @ advance.T
        self.covariance = advance @ self.covariance @ advance.T + noise * (0.02 + moving)[:, None, None]

    def see(self, tracks: Array, yaw: Array, noise_rad: Array, score: Array) -> None:
        turn = wrapped(yaw - self.mean[tracks, 0])
        off = wrapped(2 * turn) / 2
        before = self.covariance[tracks]
        spread = before[:, 0, 0] + noise_rad**2
        gain = before[:, 0] / np.maximum(spread, off**2 / OUTLIER_CHI2)[:, None]
        self.mean[tracks] += gain * off[:, None]
        self.covariance[tracks] -= gain[:, :, None] * before[:, None, 0]
        # Boxes that keep disagreeing must win in the end.
        self.covariance[tracks, 0, 0] += 0.05 * np.maximum(off**2 - OUTLIER_CHI2 * spread, 0)
        votes = np.minimum(self.votes[tracks] + np.sign(np.cos(turn)) * score, MAX_VOTES)
        self.votes[tracks] = np.where(self.resolved[tracks], MOTION_VOTES, votes)
        outvoted = self.votes < -TURNING_VOTES
        self.mean[:, 0] += np.pi * outvoted
        self.votes[outvoted] *= -1

    def follow(self, velocity: Array, least_mps: Array) -> None:
        """What moves along its length at such a speed is going forwards."""
        along = velocity[:, 0] * np.cos(self.mean[:, 0]) + velocity[:, 1] * np.sin(self.mean[:, 0])
        self.mean[:, 0] += np.pi * (along < -least_mps)
        self.votes[abs(along) > least_mps] = MOTION_VOTES


def wrapped(angle: Array) -> Array:
    return np.asarray((angle + np.pi) % (2 * np.pi) - np.pi)
