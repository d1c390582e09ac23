"""The cue that needs no overlap: the camera's own motion, from image to image, against the LiDAR's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from fusion_perception.calibration.belief import SHIFT, SIZE, TIME, TURN, Belief, camera_change, fit
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.geometry.arrays import Array

MIN_STEPS = 15
MIN_SPEED_MPS = 1.5
OFFSETS_S = np.arange(-0.3, 0.301, 0.01)
BIAS = camera_change((0.6, 0.4, 0.5), 0, 12)
# The odometry's noise is least midway between sweeps. Unsmoothed, that would draw the clock's offset there.
SMOOTHING_S = 0.3
# About this many steps share their error.
REPEATS = 16
# Both are for a step's rotation and then its direction. A larger error is that of a failed step.
_MAX_ERROR_RAD = np.repeat([0.01, 0.15], 3)
_MIN_SIGMA_RAD = np.repeat([1.5e-4, 2e-3], 3)


class _LidarPath:
    """The vehicle's twists by LiDAR odometry, summed over time."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        from scipy.interpolate import CubicSpline  # It loads slowly, and only `calibrate` needs it.

        self._times_s = np.array([keyframe.time_s for keyframe in keyframes])
        steps_s = np.array([keyframe.lidar_step_s for keyframe in keyframes])
        twists = np.array([keyframe.twist for keyframe in keyframes])
        elapsed_s = np.diff(self._times_s, prepend=self._times_s[0])
        self._spline = CubicSpline(self._times_s, np.cumsum(twists * elapsed_s[:, None], axis=0))
        self._gaps_so_far = np.cumsum(elapsed_s > 1.5 * steps_s)

    def between(self, starts_s: Array, ends_s: Array) -> Array:
        """(N, 6): the translation and the rotation vector."""
        return np.asarray(self._spline(ends_s) - self._spline(starts_s))

    def speed_mps(self, times_s: Array) -> Array:
        return np.asarray(np.linalg.norm(self._spline(times_s, 1)[:, :3], axis=1))

    def covers(self, starts_s: Array, ends_s: Array) -> Array:
        """Whether the odometry ran through each span without a gap."""
        first, last = np.searchsorted(self._times_s, [starts_s, ends_s])
        inside = (first > 0) & (last < len(self._times_s))
        unbroken = self._gaps_so_far[first - 1] == self._gaps_so_far[last.clip(0, len(self._times_s) - 1)]
        return np.asarray(inside & unbroken)


@dataclass(frozen=True, eq=False)
class _Steps:
    """The camera's steps from image to image, beside the LiDAR's path."""

    path: _LidarPath
    base_from_camera: Array  # 4 x 4
    ends_s: Array
    durations_s: Array
    seen: Array  # (N, 6) as `visual_step` gives them

    def errors(self, change: Array) -> Array:
        """(N, 6): how far the LiDAR's rotation and direction are from the camera's, given this change."""
        ends_s = self.ends_s + change[TIME]
        translation, rotation = np.split(self.path.between(ends_s - self.durations_s, ends_s), 2, axis=1)
        axes = self.base_from_camera[:3, :3] @ cv2.Rodrigues(change[TURN])[0]
        position = self.base_from_camera[:3, 3] + self.base_from_camera[:3, :3] @ change[SHIFT]
        travel = (translation + np.cross(rotation, position)) @ axes
        travel /= np.linalg.norm(travel, axis=1, keepdims=True)
        seen_rotation, seen_travel = np.split(self.seen, 2, axis=1)
        seen_travel = seen_travel * np.sign((travel * seen_travel).sum(axis=1, keepdims=True))
        errors = np.column_stack([rotation @ axes - seen_rotation, travel - seen_travel])
        return np.asarray(self._smoothing @ errors.clip(-_MAX_ERROR_RAD, _MAX_ERROR_RAD))

    def sigma(self, change: Array) -> Array:
        """Of each column of the errors, by their median absolute deviation."""
        errors = self.errors(change)
        deviations = abs(errors - np.median(errors, axis=0))
        return np.asarray(1.5 * np.median(deviations, axis=0) + _MIN_SIGMA_RAD)

    def residuals(self, sigma: Array, change: Array) -> Array:
        return np.asarray((self.errors(change) / sigma).ravel())

    @cached_property
    def _smoothing(self) -> Array:
        weights = np.exp(-0.5 * ((self.ends_s[:, None] - self.ends_s) / SMOOTHING_S) ** 2)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def motion_belief(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, prior: Belief) -> Belief | None:
    steps = _usable_steps(keyframes, name, calibrations)
    if steps is None:
        return None

    def misfit(change: Array) -> float:
        return float(np.log(steps.sigma(change)[:3]).sum() + prior.chi_square(change) / len(steps.ends_s))

    starts = prior.mean + np.outer(OFFSETS_S, np.eye(SIZE)[TIME])
    belief = Belief(min(starts, key=misfit), prior.information)
    for slack in (8, 2, 1):
        sigma = steps.sigma(belief.mean) * slack
        belief = fit(partial(steps.residuals, sigma), belief.mean, prior, rounds=3)
    return belief.weakened(REPEATS).with_bias(BIAS)


def _usable_steps(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> _Steps | None:
    """Those in which the vehicle drives, and which the LiDAR's odometry covers at every offset that is tried."""
    driven = [keyframe for keyframe in keyframes if keyframe.lidar_step_s and keyframe.twist is not None]
    shots = []
    rows = []
    for keyframe in driven:
        if (shot := keyframe.shots.get(name)) and shot.flow:
            shots.append(shot)
            rows.append((keyframe.time_s + shot.late_s + calibrations[name].offset_s, *shot.flow))
    if len(rows) < MIN_STEPS:
        return None
    ends_s, durations_s, seen = map(np.array, zip(*rows, strict=True))
    path = _LidarPath(driven)
    usable = path.covers(ends_s - durations_s + OFFSETS_S[0], ends_s + OFFSETS_S[-1])
    usable &= path.speed_mps(ends_s) > MIN_SPEED_MPS
    if usable.sum() < MIN_STEPS:
        return None
    base_from_camera = calibrations[name].base_from_sensor.matrix @ np.linalg.inv(shots[0].rectified_from_sensor)
    return _Steps(path, base_from_camera, ends_s[usable], durations_s[usable], seen[usable])
