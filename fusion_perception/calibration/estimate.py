"""What an estimator measured of one sensor, and which part of that is sure enough to act on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fusion_perception.geometry.arrays import Array

# A change to a calibration is these seven values. Multiplied by UNITS, they are in the units of their names.
VALUES = ("roll_deg", "pitch_deg", "yaw_deg", "x_m", "y_m", "z_m", "time_offset_ms")
UNITS = np.array([*np.degrees([1, 1, 1]), 1, 1, 1, 1e3])
ROLL, PITCH, YAW, X, Y, Z, LATE = range(len(VALUES))
ROTATION = slice(ROLL, X)
TRANSLATION = slice(X, LATE)
CLOCK = slice(LATE, None)
# A value with a larger sigma counts as not shown by the data.
MAX_SIGMA = np.array([0.7, 0.7, 0.7, 0.08, 0.08, 0.08, 25]) / UNITS
# A value is clearly off once it is this many sigmas from zero.
SIGMAS = 3.0
# Neighbouring frames share their errors, so scatter is taken between this many stretches of the drive.
BLOCKS = 10


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rotation vector about the sensor, a translation, and the seconds to add to its stamps.

    The axes are the vehicle's, or for a camera its own: x along its view, y left and z up.
    """

    change: Array = field(default_factory=lambda: np.zeros(7))
    sigma: Array = field(default_factory=lambda: np.full(7, np.inf))
    sensor_from_axes: Array = field(default_factory=lambda: np.eye(3))
    cues: tuple[str, ...] = ()
    # What to record instead, for each value that is looked for and may not be shown.
    advice: dict[int, str] = field(default_factory=dict)
    # For each value, whether the data fit clearly worse without it.
    convincing: Array = field(default_factory=lambda: np.ones(7, bool))

    @property
    def shown(self) -> Array:
        return np.asarray(self.sigma < MAX_SIGMA)

    @property
    def measured(self) -> Array:
        return np.where(self.shown, self.change, 0.0)

    @property
    def sure(self) -> Array:
        """The change to make: each group in which a value is clearly off. A good calibration stays as it is."""
        change = self.measured
        clearly_off = (abs(change) > SIGMAS * self.sigma) & self.convincing
        for group in (ROTATION, TRANSLATION, CLOCK):
            change[group] *= clearly_off[group].any()
        return change

    def own(self, change: Array) -> Array:
        """A change in the sensor's own axes, as `SensorCalibration.changed` takes it."""
        rotation = self.sensor_from_axes @ change[ROTATION]
        translation = self.sensor_from_axes @ change[TRANSLATION]
        return np.array([*rotation, *translation, change[LATE]])

    def chi_square(self, own_change: Array) -> float:
        """How badly a change in the sensor's own axes fits the extrinsics that are shown, in squared sigmas."""
        rotation = self.sensor_from_axes.T @ own_change[ROTATION]
        translation = self.sensor_from_axes.T @ own_change[TRANSLATION]
        misfit = (np.concatenate([rotation, translation]) - self.change[:LATE]) / self.sigma[:LATE]
        return float((misfit[self.shown[:LATE]] ** 2).sum())


def in_blocks(rows: Array) -> list[Array]:
    """Rows in time order, split into stretches of the drive."""
    return np.array_split(rows, min(BLOCKS, len(rows)))


def median_with_sigma(rows: Array) -> tuple[Array, Array]:
    """The median of rows in time order, and its sigma from the scatter between stretches of the drive."""
    medians = np.array([np.median(block, axis=0) for block in in_blocks(rows)])
    independent = max(len(medians) / 2 - 1, 0.1)
    return np.median(rows, axis=0), medians.std(axis=0) / np.sqrt(independent)
