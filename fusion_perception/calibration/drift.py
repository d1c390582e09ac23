"""One sensor's drift, and the rules by which estimates change it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from fusion_perception.calibration.estimate import LATE, ROTATION, SIGMAS, TRANSLATION, UNITS, YAW, Estimate
from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic

# Less than this does no harm to fusion, and is within what a calibration by target leaves.
HARMFUL = {
    "camera": np.array([0.6, 0.5, 0.5, np.inf, np.inf, np.inf, 30]) / UNITS,
    "lidar": np.array([0.4, 0.4, 0.4, 0.15, 0.15, 0.15, 30]) / UNITS,
    "radar": np.array([np.inf, np.inf, 0.8, np.inf, np.inf, np.inf, np.inf]) / UNITS,
}
# A correction that has shrunk below this is given up for the stated values.
MIN_CORRECTION = HARMFUL["lidar"] * 0.75
ALARMS_TO_WITHHOLD = 2
ALARMS_TO_CORRECT = 4
# Two estimates agree if they lie within this many of their joint sigmas.
AGREEMENT_SIGMAS = 2.5


class Phase(Enum):
    LEARNING = auto()  # No estimate has shown the whole rotation yet.
    GOOD = auto()  # The stated calibration fits.
    WITHHELD = auto()  # The calibration in use is off, and no correction is sure yet.
    CORRECTED = auto()  # A correction is in use.


@dataclass(frozen=True, eq=False)
class Drift:
    stated: SensorCalibration  # as the rig file or TF has it
    used: SensorCalibration  # with the correction
    phase: Phase = Phase.LEARNING
    measured: Array | None = None  # the newest change from the stated calibration, in the sensor's axes
    clock_measured: bool = False
    alarms: tuple[Estimate, ...] = ()  # the estimates in a row that agree that `used` is off
    inconclusive: bool = False  # whether the last estimate showed nothing

    @property
    def state(self) -> Literal["learning", "good", "drifted"]:
        """As /diagnostics names it."""
        if self.phase is Phase.LEARNING:
            return "learning"
        return "good" if self.phase is Phase.GOOD else "drifted"

    @property
    def withheld(self) -> bool:
        return self.phase is Phase.WITHHELD

    @property
    def corrected(self) -> bool:
        """It stays true while a sensor that has drifted again is withheld."""
        return self.used is not self.stated

    @property
    def awaits_confirmation(self) -> bool:
        return 0 < len(self.alarms) < ALARMS_TO_CORRECT and not self.inconclusive

    @property
    def clock_suspected(self) -> bool:
        return bool(self.alarms and self.alarms[-1].sure[LATE])

    @property
    def degrees(self) -> float | None:
        return None if self.measured is None else float(np.degrees(np.linalg.norm(self.measured[ROTATION])))

    @property
    def milliseconds(self) -> float | None:
        return None if self.measured is None or not self.clock_measured else float(self.measured[LATE] * 1e3)

    def after(self, estimate: Estimate, settled: bool) -> Drift:
        """Given an estimate of what is left after the correction. A settled one rests on many keyframes."""
        # After a first alarm, half of the harmful amount confirms it.
        harmful = HARMFUL[self.stated.kind] * (0.5 if self.alarms else 1)
        off = abs(estimate.measured) > np.maximum(harmful, SIGMAS * estimate.sigma)
        unconvincing = off.any() and not (off & estimate.convincing).any()
        if unconvincing or not estimate.shown[ROTATION].any():
            return replace(self, inconclusive=True, alarms=self.alarms if self.withheld else ())

        drift = self._with_measurement(estimate, bool(off.any()))
        complete = bool(estimate.shown[YAW] if self.stated.kind == "radar" else estimate.shown[ROTATION].all())
        if off.any():
            return drift._alarmed(estimate, complete)
        if self.corrected and settled and complete and estimate.sure.any():
            return drift._corrected_by(estimate)
        if self.phase is Phase.LEARNING and not complete:
            return replace(drift, alarms=())
        return drift.confirmed()

    def confirmed(self) -> Drift:
        """Once the calibration in use has been found to fit."""
        return replace(self, phase=Phase.CORRECTED if self.corrected else Phase.GOOD, alarms=())

    def using(self, calibration: SensorCalibration) -> Drift:
        change = self.stated.change_to(calibration)
        if (abs(change) < MIN_CORRECTION).all():
            return Drift(self.stated, self.stated, Phase.GOOD, change, self.clock_measured)
        clock_measured = self.clock_measured or bool(calibration.offset_s)
        return Drift(self.stated, calibration, Phase.CORRECTED, change, clock_measured)

    def diagnostic(self, name: str, acting: bool) -> Diagnostic:
        assert self.measured is not None
        amounts = [f"{self.degrees:.1f} degrees"]
        if (shift_m := np.linalg.norm(self.measured[TRANSLATION])) > 0.05:
            amounts.append(f"{shift_m:.2f} m")
        if self.clock_measured:
            amounts.append(f"{self.milliseconds:+.0f} ms")
        if not acting:
            code = Code.DRIFT_REPORTED
            action = "Nothing is changed, since drift_watch is `report`."
        elif self.withheld:
            code = Code.DRIFTED
            action = "It is left out of fusion until a correction is sure."
        else:
            code = Code.DRIFT_CORRECTED
            action = "A correction is in use here; TF is unchanged."
        text = (
            f"This {self.stated.kind} has drifted by {' and '.join(amounts)} from its calibration. {action} "
            "Check its bracket and its clock, then record a drive and run `fusion-perception calibrate`."
        )
        return Diagnostic(name, code, text)

    def _with_measurement(self, estimate: Estimate, off: bool) -> Drift:
        # A value that is neither precise nor off would only be noise in the report.
        precise = estimate.sigma < HARMFUL[self.stated.kind] / 2
        reported = estimate.measured * (off | precise)
        measured = self.stated.change_to(self.used.changed(estimate.own(reported)))
        if not estimate.shown[LATE] and self.measured is not None:
            measured[LATE] = self.measured[LATE]
        clock_measured = self.clock_measured or bool(estimate.shown[LATE])
        return replace(self, inconclusive=False, measured=measured, clock_measured=clock_measured)

    def _alarmed(self, estimate: Estimate, complete: bool) -> Drift:
        earlier = self.alarms if self.alarms and _agree(self.alarms[-1], estimate) else ()
        alarms = (*earlier, estimate)[-ALARMS_TO_CORRECT:]
        if len(alarms) == ALARMS_TO_CORRECT and complete:
            return self._corrected_by(estimate)
        phase = Phase.WITHHELD if len(alarms) >= ALARMS_TO_WITHHOLD else self.phase
        return replace(self, phase=phase, alarms=alarms)

    def _corrected_by(self, estimate: Estimate) -> Drift:
        return self.using(self.used.changed(estimate.own(estimate.sure)))


def _agree(one: Estimate, other: Estimate) -> bool:
    near = abs(one.change - other.change) < AGREEMENT_SIGMAS * np.hypot(one.sigma, other.sigma)
    return bool(near[one.shown & other.shown].all())
