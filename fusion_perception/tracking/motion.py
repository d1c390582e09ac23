"""Position and velocity of many objects at once: two interacting Kalman filters each, standing and moving."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array

STANDING, MOVING = 0, 1
STARTS_PER_S, STOPS_PER_S = 0.1, 1.0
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
        mean, covariance = np.zeros((len(xy), 2, 4)), np.zeros((len(xy), 2, 4, 4))
        mean[:, :, :2], covariance[:, :, :2, :2] = xy[:, None], noise[:, None]
        covariance[:, MOVING, 2:, 2:] = speed_covariance
        return Motion(mean, covariance, np.column_stack([standing, 1 - standing]))

    def blended(self, weights: Array | None = None) -> tuple[Array, Array]:
        """One mean (N, 4) and covariance (N, 4, 4), which holds the doubt between the modes too."""
        weights = self.odds if weights is None else weights
        mean = (weights[:, :, None] * self.mean).sum(axis=1)
        off = self.mean - mean[:, None]
        return mean, (weights[:, :, None, None] * (self.covariance + off[..., None] * off[..., None, :])).sum(axis=1)

    def predict(self, seconds: float, turn_rps: Array, agility: Array, may_stand: bool) -> None:
        """`agility` is (N, 2, 2): the covariance that a second adds to a velocity."""
        spread = STOPPING_MPS**2 + np.trace(self.covariance[:, MOVING, 2:, 2:], axis1=1, axis2=2) / 2
        slow = STOPPING_MPS**2 / spread * np.exp(-0.5 * (self.mean[:, MOVING, 2:] ** 2).sum(axis=1) / spread)
        stops = -np.expm1(-STOPS_PER_S * seconds) * slow * may_stand
        starts = np.full(len(stops), -np.expm1(-STARTS_PER_S * seconds) if may_stand else 1.0)
        for_mode = [self.odds * np.column_stack(to) + 1e-12 for to in ((1 - starts, stops), (starts, 1 - stops))]
        self.odds = np.column_stack([weights.sum(axis=1) for weights in for_mode])
        mixed = [self.blended(weights / weights.sum(axis=1, keepdims=True)) for weights in for_mode]
        mean, covariance = (np.stack(part, axis=1) for part in zip(*mixed, strict=True))

        half = rotations(turn_rps * seconds / 2)
        advance, noise = np.zeros_like(covariance), np.zeros_like(covariance)
        advance[:, :, :2, :2], noise[:, :, :2, :2] = np.eye(2), WANDER_M**2 * seconds * np.eye(2)
        advance[:, MOVING, :2, 2:], advance[:, MOVING, 2:, 2:] = half * seconds, half @ half
        noise[:, MOVING, :2, :2] += agility * seconds**3 / 3
        noise[:, MOVING, :2, 2:] = noise[:, MOVING, 2:, :2] = agility * seconds**2 / 2
        noise[:, MOVING, 2:, 2:] = agility * seconds
        self.mean = (advance @ mean[..., None])[..., 0]
        self.covariance = advance @ covariance @ advance.swapaxes(2, 3) + noise

    def turn(self, angle: float) -> None:
        """Express everything in axes in which it appears turned by this angle."""
        turn = np.zeros((4, 4))
        turn[:2, :2] = turn[2:, 2:] = rotations(np.array(angle))
        self.mean, self.covariance = self.mean @ turn.T, turn @ self.covariance @ turn.T

    def fit(self, tracks: Array, xy: Array, noise: Array) -> tuple[Array, Array]:
        """For pairs of a track and a position, by mode: the squared Mahalanobis distance, and the density."""
        off, spread = xy[:, None] - self.mean[tracks, :, :2], self.covariance[tracks, :, :2, :2] + noise[:, None]
        a, b, d = spread[..., 0, 0], spread[..., 0, 1], spread[..., 1, 1]
        x, y, determinant = off[..., 0], off[..., 1], a * d - b * b
        chi2 = (d * x * x - 2 * b * x * y + a * y * y) / determinant
        # Student's t with 8 degrees of freedom, since a detector's errors have long tails.
        return chi2, self.odds[tracks] * (1 + chi2 / 8) ** -5 / (2 * np.pi * np.sqrt(determinant))

    def see(self, tracks: Array, xy: Array, noise: Array) -> None:
        chi2, density = self.fit(tracks, xy, noise)
        noise = noise * np.maximum(chi2.min(axis=1) / OUTLIER_CHI2, 1)[:, None, None]
        before = self.covariance[tracks]
        gain = before[..., :2] @ np.linalg.inv(before[..., :2, :2] + noise[:, None])
        self.mean[tracks] += (gain @ (xy[:, None] - self.mean[tracks, :, :2])[..., None])[..., 0]
        after = before - gain @ before[:, :, :2]
        self.covariance[tracks] = (after + after.swapaxes(2, 3)) / 2
        self.odds[tracks] = density / density.sum(axis=1, keepdims=True)

    def hear(self, tracks: Array, direction: Array, speed_mps: Array, noise_mps: float, most_chi2: float) -> Array:
        """Take in speeds along unit directions. Returns the tracks whose speed was believable."""
        row = np.pad(direction, ((0, 0), (2, 0)))[:, None]
        shared = (self.covariance[tracks] @ row[..., None])[..., 0]
        spread = (shared * row).sum(axis=2) + noise_mps**2
        off = speed_mps[:, None] - (self.mean[tracks] * row).sum(axis=2)
        good = ((off**2 / spread < most_chi2) & (self.odds[tracks] > 0.01)).any(axis=1)
        tracks, shared, spread, off = tracks[good], shared[good], spread[good], off[good]
        gain = shared / spread[..., None]
        self.mean[tracks] += gain * off[..., None]
        self.covariance[tracks] -= gain[..., None] * shared[..., None, :]
        density = self.odds[tracks] * np.exp(-0.5 * off**2 / spread) / np.sqrt(spread)
        self.odds[tracks] = density / density.sum(axis=1, keepdims=True)
        return np.asarray(tracks)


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
