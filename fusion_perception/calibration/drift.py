"""One sensor's state in the watch, and the rules by which estimates change it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fusion_perception.calibration.estimate import LATE, SIGMAS, UNITS, YAW, Estimate, X
from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic

DriftState = Literal["learning", "good", "drifted"]
# Less than this does no harm to fusion, and is within what a calibration by target leaves.
HARMFUL = {
    "camera": np.array([0.6, 0.5, 0.5, np.inf, np.inf, np.inf, 30]) / UNITS,
    "lidar": np.array([0.4, 0.4, 0.4, 0.15, 0.15, 0.15, 30]) / UNITS,
    "radar": np.array([np.inf, np.inf, 0.8, np.inf, np.inf, np.inf, np.inf]) / UNITS,
}
# estimates in a row that agree
ALARM = 2
CONFIDENT = 4


@dataclass(frozen=True, eq=False)
class Drift:
    rig: SensorCalibration  # as the rig file or TF has it
    used: SensorCalibration  # with the correction
    state: DriftState = "learning"
    withheld: bool = False
    measured: Array | None = None  # the newest change from the rig, in the sensor's axes
    timed: bool = False  # whether that includes its clock
    doubts: tuple[Estimate, ...] = ()  # in a row, that agree that `used` is off
    lost: bool = False  # whether the last estimate showed nothing

    @property
    def corrected(self) -> bool:
        return self.used is not self.rig

    @property
    def mistimed(self) -> bool:
        return bool(self.doubts and self.doubts[-1].sure[LATE])

    @property
    def degrees(self) -> float | None:
        return None if self.measured is None else float(np.degrees(np.linalg.norm(self.measured[:X])))

    @property
    def milliseconds(self) -> float | None:
        return None if self.measured is None or not self.timed else float(self.measured[LATE] * 1e3)

    def after(self, estimate: Estimate, settled: bool) -> Drift:
        """Given an estimate of what is left after the correction. A settled one rests on many frames."""
        least = np.maximum(HARMFUL[self.rig.kind] * (0.5 if self.doubts else 1), SIGMAS * estimate.sigma)
        off = abs(estimate.measured) > least
        if not estimate.shown[:X].any() or (off.any() and not (off & estimate.convincing).any()):
            return replace(self, lost=True, doubts=self.doubts if self.withheld else ())
        # What is neither precise nor off would only be noise in the report.
        seen = self.used.changed(
            estimate.own(estimate.measured * (off.any() | (estimate.sigma < HARMFUL[self.rig.kind] / 2)))
        )
        drift = replace(
            self, lost=False, measured=self.rig.change_to(seen), timed=self.timed or bool(estimate.shown[LATE])
        )
        if not estimate.shown[LATE] and self.measured is not None and drift.measured is not None:
            drift.measured[LATE] = self.measured[LATE]
        whole = bool(estimate.shown[YAW] if self.rig.kind == "radar" else estimate.shown[:X].all())
        if not off.any():
            if self.corrected and settled and whole and estimate.sure.any():
                return drift.using(self.used.changed(estimate.own(estimate.sure)))
            cleared: DriftState = (
                "drifted" if self.corrected else "good" if whole or self.state != "learning" else "learning"
            )
            return replace(drift, state=cleared, withheld=False, doubts=())
        doubts = (*self.doubts, estimate) if self.doubts and _agree(self.doubts[-1], estimate) else (estimate,)
        if len(doubts) >= CONFIDENT and whole:
            return drift.using(self.used.changed(estimate.own(estimate.sure)))
        if len(doubts) >= ALARM:
            drift = replace(drift, state="drifted", withheld=True)
        return replace(drift, doubts=doubts[-CONFIDENT:])

    def using(self, seat: SensorCalibration) -> Drift:
        """A correction that has shrunk to almost nothing is given up for the rig's own values."""
        change = self.rig.change_to(seat)
        least = HARMFUL["lidar"] * 0.75
        if (abs(change) < least).all():
            return Drift(self.rig, self.rig, "good", False, change, self.timed)
        return Drift(self.rig, seat, "drifted", False, change, self.timed or bool(seat.offset_s))

    def diagnostic(self, name: str, acting: bool) -> Diagnostic:
        assert self.measured is not None
        amounts = [f"{self.degrees:.1f} degrees"]
        if (shift_m := np.linalg.norm(self.measured[X:LATE])) > 0.05:
            amounts.append(f"{shift_m:.2f} m")
        if self.timed:
            amounts.append(f"{self.milliseconds:+.0f} ms")
        code = Code.DRIFT_REPORTED
        action = "Nothing is changed, since drift_watch is `report`."
        if acting and self.withheld:
            code = Code.DRIFTED
            action = "It is left out of fusion until a correction is sure."
        elif acting:
            code = Code.DRIFT_CORRECTED
            action = "A correction is in use here; TF is unchanged."
        text = (
            f"This {self.rig.kind} has drifted by {' and '.join(amounts)} from its calibration. {action} "
            "Check its mount and its clock, then record a drive and run `fusion-perception calibrate`."
        )
        return Diagnostic(name, code, text)


def _agree(one: Estimate, other: Estimate) -> bool:
    both = one.shown & other.shown
    return bool((abs(one.change - other.change) < 2.5 * np.hypot(one.sigma, other.sigma))[both].all())
