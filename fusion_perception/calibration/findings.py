"""The whole rig from one survey: every sensor against the leading LiDAR, and that against the vehicle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.camera import estimate_camera
from fusion_perception.calibration.doppler import SIGN_ADVICE, doppler_sign
from fusion_perception.calibration.estimate import UNITS, VALUES, Estimate, X
from fusion_perception.calibration.keyframes import Keyframe, Seats, SensorCalibration
from fusion_perception.calibration.lidar_pair import estimate_lidar
from fusion_perception.calibration.radar import estimate_radar
from fusion_perception.calibration.vehicle import estimate_vehicle
from fusion_perception.geometry.arrays import Array

ESTIMATORS: dict[str, Callable[[Sequence[Keyframe], str, Seats], Estimate]] = {
    "lidar": estimate_lidar,
    "camera": estimate_camera,
    "radar": estimate_radar,
}


@dataclass(frozen=True, eq=False)
class SensorResult:
    name: str
    against: str
    before: SensorCalibration
    after: SensorCalibration
    estimate: Estimate
    applied: Array  # the part of the estimate that `after` holds
    relative: SensorCalibration  # `after`, on the leading LiDAR as it was before
    doppler: tuple[int, float, str] | None = None
    note: str = ""

    @property
    def change(self) -> Array:
        return self.before.change_to(self.after)

    @property
    def flipped(self) -> bool:
        return self.doppler is not None and self.doppler[0] < 0

    @property
    def verdict(self) -> str:
        if self.applied.any() or self.flipped:
            return "corrected"
        return "good" if self.estimate.shown[:X].any() else "not measured"

    @property
    def not_shown(self) -> dict[str, str]:
        """Advice, by the name of each value that the recording does not show."""
        missing = {VALUES[i]: text for i, text in sorted(self.estimate.advice.items()) if not self.estimate.shown[i]}
        return missing | ({"doppler_sign": SIGN_ADVICE} if self.before.kind == "radar" and not self.doppler else {})

    @property
    def values(self) -> dict[str, tuple[float, float, bool]]:
        """The measured correction, its standard deviation and whether it is made, for each value that is shown."""
        estimate = self.estimate
        rows = zip(VALUES, estimate.change * UNITS, estimate.sigma * UNITS, self.applied, estimate.shown, strict=True)
        return {name: (float(value), float(sigma), bool(made)) for name, value, sigma, made, shown in rows if shown}


def calibrate_rig(
    keyframes: Sequence[Keyframe], present: Seats, base_height_m: float | None = None
) -> list[SensorResult]:
    leader, *others = present
    first = _leader(keyframes, leader, present[leader], base_height_m)
    shift = first.after.base_from_sensor @ first.before.base_from_sensor.inverse()
    seats = dict(present)
    findings = [first]
    for name in sorted(others, key=lambda name: present[name].kind != "lidar"):  # the others use the LiDARs' points
        before = present[name]
        note = ""
        estimate = ESTIMATORS[before.kind](keyframes, name, seats)
        if first.applied.any():
            note = f"It moves with {leader}, whose mount was corrected."
            if not estimate.shown[:X].any():  # perhaps only the leader's mount was wrong, and by much
                kept = replace(before, base_from_sensor=shift.inverse() @ before.base_from_sensor)
                if (again := ESTIMATORS[before.kind](keyframes, name, seats | {name: kept})).shown[:X].any():
                    estimate = again
                    seats[name] = kept
                    note = ""
        for shot in (keyframe.shots[name] for keyframe in keyframes if name in keyframe.shots):
            shot.picture.forget_edges()
        seats[name] = seats[name].changed(estimate.own(estimate.sure))
        after = replace(seats[name], base_from_sensor=shift @ seats[name].base_from_sensor)
        sign = doppler_sign(keyframes, name, seats) if before.kind == "radar" else None
        findings.append(SensorResult(name, leader, before, after, estimate, estimate.sure, seats[name], sign, note))
    return findings


def _leader(
    keyframes: Sequence[Keyframe], name: str, seat: SensorCalibration, base_height_m: float | None
) -> SensorResult:
    mount = seat.base_from_sensor
    if mount.dst != mount.src:
        estimate = estimate_vehicle(keyframes, seat, base_height_m)
        return SensorResult(
            name, "the vehicle", seat, seat.changed(estimate.own(estimate.sure)), estimate, estimate.sure, seat
        )
    note = (
        "Its points are in the base frame itself, so there is no mount to correct. The values would put that frame "
        "level on the ground; to use them, give this LiDAR a mount in a rig file."
    )
    return SensorResult(
        name, "the ground", seat, seat, estimate_vehicle(keyframes, seat, 0.0), np.zeros(7), seat, note=note
    )
