"""What `calibrate` found for one sensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from fusion_perception.calibration.doppler import SIGN_ADVICE, DopplerSign
from fusion_perception.calibration.estimate import ROTATION, UNITS, VALUES, Estimate
from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.geometry.arrays import Array

VEHICLE = "the vehicle"
GROUND = "the ground"


class MeasuredValue(NamedTuple):
    correction: float
    sigma: float
    applied: bool


@dataclass(frozen=True, eq=False)
class SensorResult:
    name: str
    against: str  # the leading LiDAR's name, or for that LiDAR, VEHICLE or GROUND
    before: SensorCalibration
    after: SensorCalibration
    estimate: Estimate
    applied: Array  # the part of the estimate that `after` holds
    relative: SensorCalibration  # `after`, on the leading LiDAR as it was before
    doppler: DopplerSign | None = None
    note: str = ""
    in_frames: bool = True  # whether it gave any usable frame

    @property
    def change(self) -> Array:
        return self.before.change_to(self.after)

    @property
    def flipped(self) -> bool:
        return self.doppler is not None and self.doppler.sign < 0

    @property
    def verdict(self) -> str:
        if self.applied.any() or self.flipped:
            return "corrected"
        return "good" if self.estimate.shown[ROTATION].any() else "not measured"

    @property
    def not_shown(self) -> dict[str, str]:
        """Advice, by the name of each value that the recording does not show."""
        advice = sorted(self.estimate.advice.items())
        missing = {VALUES[index]: text for index, text in advice if not self.estimate.shown[index]}
        if self.before.kind == "radar" and self.in_frames and not self.doppler:
            missing["doppler_sign"] = SIGN_ADVICE
        return missing

    @property
    def values(self) -> dict[str, MeasuredValue]:
        """Those that the recording shows, by name."""
        correction = self.estimate.change * UNITS
        sigma = self.estimate.sigma * UNITS
        return {
            name: MeasuredValue(float(correction[index]), float(sigma[index]), bool(self.applied[index]))
            for index, name in enumerate(VALUES)
            if self.estimate.shown[index]
        }
