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
MIN_ODDS = 1e-12  # so that neither mode is ever ruled out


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
        starts = -math.expm1(-STARTS_PER_S * seconds) if may_stand else 1.0
        stops = -math.expm1(-STOPS_PER_S * seconds) if may_stand else 0.0
        self.mean, self.covariance = _interact(self.mean, self.covariance, self.odds, starts, stops)
        _advance(self.mean, self.covariance, seconds, turn_rps, agility)

    def turn(self, angle: float) -> None:
        """Express everything in axes in which it appears turned by this angle."""
        _turn(self.mean, self.covariance, angle)

    def see(self, tracks: Array, xy: Array, noise: Array) -> Array:
        """Returns each position's squared Mahalanobis distance from the prediction, by mode."""
        return np.asarray(_see(self.mean, self.covariance, self.odds, tracks, np.ascontiguousarray(xy), noise))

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
def mahalanobis2(x: float, y: float, first: Array, second: Array) -> tuple[float, float]:
    """An offset's squared Mahalanobis distance under the sum of two covariances, and that sum's determinant."""
    xx = first[0, 0] + second[0, 0]
    xy = first[0, 1] + second[0, 1]
    yy = first[1, 1] + second[1, 1]
    determinant = xx * yy - xy * xy
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant, determinant


@njit(cache=True, nogil=True)
def fit(mean: Array, covariance: Array, xy: Array, noise: Array) -> tuple[float, float]:
    """A position's squared Mahalanobis distance from one mode of one track, and its density."""
    chi2, determinant = mahalanobis2(xy[0] - mean[0], xy[1] - mean[1], covariance, noise)
    # Student's t with 8 degrees of freedom, since a detector's errors have long tails.
    return chi2, 1 / ((1 + chi2 / 8) ** 5 * 2 * np.pi * math.sqrt(determinant))


@njit(cache=True, nogil=True)
def _mix(means: Array, covariances: Array, share: float, mean: Array, covariance: Array) -> None:
    """Writes one track's modes, of which the moving one has this share, into one mean and covariance."""
    for i in range(4):
        mean[i] = (1 - share) * means[STANDING, i] + share * means[MOVING, i]
        for j in range(4):
            apart = (means[MOVING, i] - means[STANDING, i]) * (means[MOVING, j] - means[STANDING, j])
            standing = covariances[STANDING, i, j] + share * apart
            covariance[i, j] = (1 - share) * standing + share * covariances[MOVING, i, j]


@njit(cache=True, nogil=True)
def _blend(means: Array, covariances: Array, odds: Array) -> tuple[Array, Array]:
    mean = np.empty((len(means), 4))
    covariance = np.empty((len(means), 4, 4))
    for n in range(len(means)):
        share = odds[n, MOVING] / (odds[n, STANDING] + odds[n, MOVING])
        _mix(means[n], covariances[n], share, mean[n], covariance[n])
    return mean, covariance


@njit(cache=True, nogil=True)
def _interact(means: Array, covariances: Array, odds: Array, starts: float, stops: float) -> tuple[Array, Array]:
    """Each mode, mixed from those that it may have come from. The odds change in place."""
    mean = np.empty_like(means)
    covariance = np.empty_like(covariances)
    for n in range(len(means)):
        spread = STOPPING_MPS**2 + (covariances[n, MOVING, 2, 2] + covariances[n, MOVING, 3, 3]) / 2
        speed2 = means[n, MOVING, 2] ** 2 + means[n, MOVING, 3] ** 2
        slow = STOPPING_MPS**2 / spread * math.exp(-0.5 * speed2 / spread)
        stayed = odds[n, STANDING] * (1 - starts)
        stopped = odds[n, MOVING] * stops * slow
        started = odds[n, STANDING] - stayed
        went_on = odds[n, MOVING] - stopped
        for mode, from_standing, from_moving in ((STANDING, stayed, stopped), (MOVING, started, went_on)):
            odds[n, mode] = from_standing + from_moving + 2 * MIN_ODDS
            share = (from_moving + MIN_ODDS) / odds[n, mode]
            _mix(means[n], covariances[n], share, mean[n, mode], covariance[n, mode])
    return mean, covariance


@njit(cache=True, nogil=True)
def _transform(matrix: Array, mean: Array, covariance: Array, scratch: Array) -> None:
    """Takes one mean and its covariance through a 4 x 4 matrix, in place."""
    x, y, vx, vy = mean[0], mean[1], mean[2], mean[3]
    for i in range(4):
        a, b, c, d = matrix[i, 0], matrix[i, 1], matrix[i, 2], matrix[i, 3]
        mean[i] = a * x + b * y + c * vx + d * vy
        for j in range(4):
            scratch[i, j] = a * covariance[0, j] + b * covariance[1, j] + c * covariance[2, j] + d * covariance[3, j]
    for j in range(4):
        a, b, c, d = matrix[j, 0], matrix[j, 1], matrix[j, 2], matrix[j, 3]
        for i in range(4):
            covariance[i, j] = a * scratch[i, 0] + b * scratch[i, 1] + c * scratch[i, 2] + d * scratch[i, 3]


@njit(cache=True, nogil=True)
def _set_rotation(block: Array, angle: float, scale: float) -> None:
    block[0, 0] = block[1, 1] = scale * math.cos(angle)
    block[1, 0] = scale * math.sin(angle)
    block[0, 1] = -block[1, 0]


@njit(cache=True, nogil=True)
def _advance(mean: Array, covariance: Array, seconds: float, turn_rps: Array, agility: Array) -> None:
    advance = np.zeros((4, 4))
    advance[0, 0] = advance[1, 1] = 1
    scratch = np.empty((4, 4))
    for n in range(len(mean)):
        _set_rotation(advance[:2, 2:], turn_rps[n] * seconds / 2, seconds)
        _set_rotation(advance[2:, 2:], turn_rps[n] * seconds, 1.0)
        moving = covariance[n, MOVING]
        standing = covariance[n, STANDING]
        _transform(advance, mean[n, MOVING], moving, scratch)
        for i in range(2):
            for j in range(2):
                moving[i, j] += agility[n, i, j] * seconds**3 / 3
                moving[i, j + 2] += agility[n, i, j] * seconds**2 / 2
                moving[i + 2, j] += agility[n, i, j] * seconds**2 / 2
                moving[i + 2, j + 2] += agility[n, i, j] * seconds
                standing[i, j + 2] = standing[i + 2, j] = standing[i + 2, j + 2] = 0
            mean[n, STANDING, i + 2] = 0
            moving[i, i] += WANDER_M**2 * seconds
            standing[i, i] += WANDER_M**2 * seconds


@njit(cache=True, nogil=True)
def _turn(mean: Array, covariance: Array, angle: float) -> None:
    turn = np.zeros((4, 4))
    _set_rotation(turn[:2, :2], angle, 1.0)
    _set_rotation(turn[2:, 2:], angle, 1.0)
    scratch = np.empty((4, 4))
    for n in range(len(mean)):
        for mode in range(2):
            _transform(turn, mean[n, mode], covariance[n, mode], scratch)


@njit(cache=True, nogil=True)
def _see(mean: Array, covariance: Array, odds: Array, tracks: Array, xy: Array, noise: Array) -> Array:
    chi2 = np.empty((len(tracks), 2))
    scratch = np.empty((4, 4))
    for k, n in enumerate(tracks):
        for mode in range(2):
            chi2[k, mode], density = fit(mean[n, mode], covariance[n, mode], xy[k], noise[k])
            odds[n, mode] *= density
        total = odds[n, STANDING] + odds[n, MOVING]
        inflation = max(min(chi2[k, STANDING], chi2[k, MOVING]) / OUTLIER_CHI2, 1.0)
        for mode in range(2):
            odds[n, mode] /= total
            _correct(mean[n, mode], covariance[n, mode], xy[k], noise[k], inflation, scratch)
    return chi2


@njit(cache=True, nogil=True)
def _correct(mean: Array, covariance: Array, xy: Array, noise: Array, inflation: float, after: Array) -> None:
    """The Kalman update of one mode with a position. `after` is scratch space."""
    spread_xx = covariance[0, 0] + inflation * noise[0, 0]
    spread_xy = covariance[0, 1] + inflation * noise[0, 1]
    spread_yy = covariance[1, 1] + inflation * noise[1, 1]
    determinant = spread_xx * spread_yy - spread_xy**2
    off_x = xy[0] - mean[0]
    off_y = xy[1] - mean[1]
    for i in range(4):
        gain_x = (covariance[i, 0] * spread_yy - covariance[i, 1] * spread_xy) / determinant
        gain_y = (covariance[i, 1] * spread_xx - covariance[i, 0] * spread_xy) / determinant
        mean[i] += gain_x * off_x + gain_y * off_y
        for j in range(4):
            after[i, j] = covariance[i, j] - gain_x * covariance[0, j] - gain_y * covariance[1, j]
    for i in range(4):
        for j in range(4):
            covariance[i, j] = (after[i, j] + after[j, i]) / 2


def rotations(angle: Array) -> Array:
    """(..., 2, 2)"""
    result = np.empty((*angle.shape, 2, 2))
    result[..., 0, 0] = result[..., 1, 1] = np.cos(angle)
    result[..., 1, 0] = np.sin(angle)
    result[..., 0, 1] = -result[..., 1, 0]
    return result


@njit(cache=True, nogil=True)
def ellipses(angle: Array, sigma: Array) -> Array:
    """(N, 2, 2) covariances from (N, 2) standard deviations along each angle and across it."""
    covariance = np.empty((len(angle), 2, 2))
    for n in range(len(angle)):
        cos = math.cos(angle[n])
        sin = math.sin(angle[n])
        along = sigma[n, 0] ** 2
        across = sigma[n, 1] ** 2
        covariance[n, 0, 0] = along * cos**2 + across * sin**2
        covariance[n, 1, 1] = along * sin**2 + across * cos**2
        covariance[n, 0, 1] = covariance[n, 1, 0] = (along - across) * cos * sin
    return covariance
