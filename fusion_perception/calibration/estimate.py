"""What an estimator measured of one sensor, and which part of that is sure enough to act on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fusion_perception.geometry.arrays import Array

VALUES = ("roll_deg", "pitch_deg", "yaw_deg", "x_m", "y_m", "z_m", "time_offset_ms")
UNITS = np.array([*np.degrees([1] * 3), 1, 1, 1, 1e3])
ROLL, PITCH, YAW, X, Y, Z, LATE = range(7)
GROUPS = (slice(ROLL, X), slice(X, LATE), slice(LATE, None))
# A value with a larger standard deviation counts as not shown by the data.
VAGUEST = np.array([0.7, 0.7, 0.7, 0.08, 0.08, 0.08, 25]) / UNITS
SIGMAS = 3.0
BLOCKS = 10  # neighbouring frames share their errors, so scatter is taken between stretches of the drive


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rotation vector about the sensor, a shift, and seconds to add to its stamps.

    The axes are the vehicle's, or for a camera its own: x along its view, y left and z up.
    """

    change: Array = field(default_factory=lambda: np.zeros(7))
    sigma: Array = field(default_factory=lambda: np.full(7, np.inf))
    sensor_from_axes: Array = field(default_factory=lambda: np.eye(3))
    cues: tuple[str, ...] = ()
    advice: dict[int, str] = field(default_factory=dict)  # for each value that is looked for, in case it is not shown
    convincing: Array = field(default_factory=lambda: np.ones(7, bool))  # whether the data fit clearly worse without it

    @property
    def shown(self) -> Array:
        return np.asarray(self.sigma < VAGUEST)

    @property
    def measured(self) -> Array:
        return np.where(self.shown, self.change, 0.0)

    @property
    def sure(self) -> Array:
        """The change to make: each group in which a value is clearly off. A good calibration stays as it is."""
        change = self.measured
        off = (abs(self.measured) > SIGMAS * self.sigma) & self.convincing
        for group in GROUPS:
            change[group] *= off[group].any()
        return change

    def own(self, change: Array) -> Array:
        """A change in the sensor's own axes, as `Seat.changed` takes it."""
        return np.array([*self.sensor_from_axes @ change[:X], *self.sensor_from_axes @ change[X:LATE], change[LATE]])


def middle(values: Array) -> tuple[Array, Array]:
    """The median of rows in time order, and its standard deviation."""
    blocks = np.array([np.median(part, axis=0) for part in np.array_split(values, min(BLOCKS, len(values)))])
    return np.median(values, axis=0), blocks.std(axis=0) / np.sqrt(max(len(blocks) / 2 - 1, 0.1))
