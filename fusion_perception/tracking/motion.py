"""Position and velocity of many objects at once: two interacting Kalman filters each, standing and moving."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array

STANDING = 0
MOVING = 1
STARTS_PER_S = 0.1
STOPS_PER_S = 1.0
STOPPING_MPS = 0.5  # only what is about this slow can come to stand
# A standing box still wanders, by so many metres in a second: its error changes as the view does.
WANDER_M = 0.25
OUTLIER_CHI2 = 6.0  # a box that is further off than this pulls no harder


@dataclass(eq=False)
class Motion:
    mean: Array  # (N, 2, 4): for each mode x, y, vx, vy
    covariance: Array  # (N, 2, 4, 4)
    odds: Array  # (N, 2): each mode's probability

    @staticmethod
    def begin(xy: Array, noise: Array, speed_covariance: Array, standing: Array) -> Motion:
        mean = np.zeros((len(xy), 2, 4))
        covariance = np.zeros((len(xy), 2, 4, 4))
        mean[:, :, :2] = xy[:, None]
        covariance[:, :, :2, :2] = noise[:, None]
        covariance[:, MOVING, 2:, 2:] = speed_covariance
        return Motion(mean, covariance, np.column_stack([standing, 1 - standing]))

    def blended(self) -> tuple[Array, Array]:
        """One mean (N, 4) and covariance (N, 4, 4), which holds the spread between the modes too."""
        return _blend(self.mean, self.covariance, self.odds)

    def predict(self, seconds: float, turn_rps: Array, agility: Array, may_stand: bool) -> None:
        """`agility` is (N, 2, 2): the covariance that a second adds to a velocity."""
        spread = STOPPING_MPS**2 + (self.covariance[:, MOVING, 2, 2] + self.covariance[:, MOVING, 3, 3]) / 2
        slow = STOPPING_MPS**2 / spread * np.exp(-0.5 * (self.mean[:, MOVING, 2:] ** 2).sum(axis=1) / spread)
        stops = -math.expm1(-STOPS_PER_S * seconds) * may_stand * slow
        starts = -math.expm1(-STARTS_PER_S * seconds) if may_stand else 1.0
        to_standing = self.odds * (1 - starts, 0) + self.odds * (0, 1) * stops[:, None]
        arriving = to_standing + 1e-12, self.odds - to_standing + 1e-12
        (rest, rest_spread), (mean, covariance) = (_blend(self.mean, self.covariance, each) for each in arriving)
        self.odds = np.column_stack([each.sum(axis=1) for each in arriving])

        rest[:, 2:] = rest_spread[:, 2:] = rest_spread[:, :, 2:] = 0
        half = rotations(turn_rps * seconds / 2)
        advance = np.zeros_like(covariance)
        advance[:, :2, :2] = np.eye(2)
        advance[:, :2, 2:] = half * seconds
        advance[:, 2:, 2:] = rotations(turn_rps * seconds)
        mean = (advance @ mean[:, :, None])[:, :, 0]
        covariance = advance @ covariance @ advance.swapaxes(1, 2)
        covariance[:, :2, :2] += agility * (seconds**3 / 3)
        covariance[:, :2, 2:] += agility * (seconds**2 / 2)
        covariance[:, 2:, :2] += agility * (seconds**2 / 2)
        covariance[:, 2:, 2:] += agility * seconds
        self.mean = np.stack([rest, mean], axis=1)
        self.covariance = np.stack([rest_spread, covariance], axis=1)
        self.covariance[:, :, (0, 1), (0, 1)] += WANDER_M**2 * seconds

    def turn(self, angle: float) -> None:
        """Express everything in axes in which it appears turned by this angle."""
        turn = np.zeros((4, 4))
        turn[:2, :2] = turn[2:, 2:] = rotations(np.array(angle))
        self.mean = self.mean @ turn.T
        self.covariance = turn @ self.covariance @ turn.T

    def fit(self, tracks: Array, xy: Array, noise: Array) -> tuple[Array, Array]:
        """For pairs of a track and a position, by mode: the squared Mahalanobis distance, and the density."""
        off = xy[:, None] - self.mean[tracks, :, :2]
        spread = self.covariance[tracks, :, :2, :2] + noise[:, None]
        a = spread[..., 0, 0]
        b = spread[..., 0, 1]
        d = spread[..., 1, 1]
        x = off[..., 0]
        y = off[..., 1]
        determinant = a * d - b * b
        chi2 = (d * x * x - 2 * b * x * y + a * y * y) / determinant
        # Student's t with 8 degrees of freedom, since a detector's errors have long tails.
        return chi2, self.odds[tracks] * (1 + chi2 / 8) ** -5 / (2 * np.pi * np.sqrt(determinant))

    def see(self, tracks: Array, xy: Array, noise: Array) -> Array:
        """Returns each position's squared Mahalanobis distance from the prediction, by mode."""
        chi2, density = self.fit(tracks, xy, noise)
        noise = noise * np.maximum(chi2.min(axis=1) / OUTLIER_CHI2, 1)[:, None, None]
        before = self.covariance[tracks]
        gain = before[..., :2] @ np.linalg.inv(before[..., :2, :2] + noise[:, None])
        self.mean[tracks] += (gain @ (xy[:, None] - self.mean[tracks, :, :2])[..., None])[..., 0]
        after = before - gain @ before[:, :, :2]
        self.covariance[tracks] = (after + after.swapaxes(2, 3)) / 2
        self.odds[tracks] = density / density.sum(axis=1, keepdims=True)
        return chi2

    def hear(self, tracks: Array, direction: Array, speed_mps: Array, noise_mps: float, max_chi2: float) -> Array:
        """Take in speeds along unit directions. Returns the tracks whose speed was believable."""
        row = np.pad(direction, ((0, 0), (2, 0)))[:, None]
        shared = (self.covariance[tracks] @ row[..., None])[..., 0]
        spread = (shared * row).sum(axis=2) + noise_mps**2
        off = speed_mps[:, None] - (self.mean[tracks] * row).sum(axis=2)
        good = ((off**2 / spread < max_chi2) & (self.odds[tracks] > 0.01)).any(axis=1)
        tracks = tracks[good]
        shared = shared[good]
        spread = spread[good]
        off = off[good]
        gain = shared / spread[..., None]
        self.mean[tracks] += gain * off[..., None]
        self.covariance[tracks] -= gain[..., None] * shared[..., None, :]
        density = self.odds[tracks] * np.exp(-0.5 * off**2 / spread) / np.sqrt(spread)
        self.odds[tracks] = density / density.sum(axis=1, keepdims=True)
        return np.asarray(tracks)


@njit(cache=True, nogil=True)
def _blend(means: Array, covariances: Array, weights: Array) -> tuple[Array, Array]:
    mean = np.empty((len(means), 4))
    covariance = np.empty((len(means), 4, 4))
    for n in range(len(means)):
        share = weights[n, MOVING] / (weights[n, STANDING] + weights[n, MOVING])
        for i in range(4):
            mean[n, i] = (1 - share) * means[n, STANDING, i] + share * means[n, MOVING, i]
            for j in range(4):
                apart = (means[n, MOVING, i] - means[n, STANDING, i]) * (means[n, MOVING, j] - means[n, STANDING, j])
                covariance[n, i, j] = (1 - share) * (covariances[n, STANDING, i, j] + share * apart)
                covariance[n, i, j] += share * covariances[n, MOVING, i, j]
    return mean, covariance


def rotations(angle: Array) -> Array:
    """(..., 2, 2)"""
    result = np.empty((*angle.shape, 2, 2))
    result[..., 0, 0] = result[..., 1, 1] = np.cos(angle)
    result[..., 1, 0] = np.sin(angle)
    result[..., 0, 1] = -result[..., 1, 0]
    return result


def ellipses(angle: Array, sigma: Array) -> Array:
    """(N, 2, 2) covariances from (N, 2) standard deviations along each angle and across it."""
    axes = rotations(angle) * sigma[:, None]
    return np.asarray(axes @ axes.swapaxes(1, 2))
