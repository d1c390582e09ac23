"""The calibration monitor: it picks keyframes for the estimator, and turns what that finds into corrections."""

from __future__ import annotations

from fusion_perception.calibration.corrections import NO_CORRECTIONS, Corrections
from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.drift_estimator import DriftEstimator, DriftSample
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array

PERIOD_NS = 480_000_000
URGENT_PERIOD_NS = 280_000_000  # from a first sign of drift until its correction
# A frame with more than these is sampled less often.
USUAL_POINTS = 150_000
USUAL_PIXELS = 4_000_000


class CalibrationMonitor:
    """One thread drives it. Others may read `corrections`, which is replaced and never changed."""

    def __init__(self, mode: str) -> None:
        """`mode` is the rig's `drift_watch`."""
        self.estimator = DriftEstimator()
        self.corrections = NO_CORRECTIONS
        self.sampled_ns: int | None = None  # the stamp of the newest frame that the estimator was given
        self._mode = mode
        self._due: tuple[int, int] | None = None  # epoch and stamp

    def observe(self, sample: DriftSample) -> None:
        if self.is_due(sample.frame):
            self.sampled_ns = sample.frame.stamp_ns
            self.estimator.observe(sample)
            self._due = sample.frame.epoch, sample.frame.stamp_ns + self._period_ns(sample.frame)
            self.corrections = self._corrections()

    def is_due(self, frame: CalibratedFrame) -> bool:
        waiting = self._due is not None and self._due[0] == frame.epoch and frame.stamp_ns < self._due[1]
        return self._mode != "off" and not waiting

    def add_boxes(self, detections: Detections) -> None:
        if self.estimator.wants_boxes:
            self.estimator.add_boxes(detections)

    def _period_ns(self, frame: CalibratedFrame) -> int:
        pixels = max((camera.intrinsics.width * camera.intrinsics.height for camera in frame.cameras), default=0)
        load = max(1, len(frame.points) / USUAL_POINTS + pixels / USUAL_PIXELS)
        urgent = any(drift.awaits_confirmation for drift in self.estimator.drifts.values())
        return round((URGENT_PERIOD_NS if urgent else PERIOD_NS) * load)

    def _corrections(self) -> Corrections:
        acting = self._mode == "correct"
        drifted = {name: drift for name, drift in self.estimator.drifts.items() if drift.state == "drifted"}
        corrected = {name: drift for name, drift in drifted.items() if acting and drift.corrected}
        return Corrections(
            {name: _in_own_frame(drift) for name, drift in corrected.items()},
            {name: round(drift.used.offset_s * 1e9) for name, drift in corrected.items() if drift.used.offset_s},
            tuple(drift.diagnostic(name, acting) for name, drift in drifted.items()),
        )


def _in_own_frame(drift: Drift) -> Array:
    """4 x 4, the correction to the sensor's extrinsics."""
    return (drift.stated.base_from_sensor.inverse() @ drift.used.base_from_sensor).matrix
