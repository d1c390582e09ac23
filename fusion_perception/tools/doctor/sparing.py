"""A detector that runs on only a few of `doctor`'s frames, since the other checks need no boxes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import KINDS, CalibratedFrame, Detections
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.health.image_check import EVERY_NS, KEPT


class SparingDetector:
    def __init__(self, load: Callable[[], Detector], calibration: CalibrationMonitor, span_ns: int) -> None:
        self._load = load
        self._calibration = calibration
        self._gap_ns = max(EVERY_NS, span_ns // KEPT)
        self._runs_ns: list[int] = []
        self._last: Detections | None = None

    @cached_property
    def _detector(self) -> Detector:
        return self._load()

    @property
    def backend(self) -> str:
        return self._detector.backend

    def warm_up(self) -> None:
        self._detector.warm_up()

    def detect(self, frame: CalibratedFrame) -> Detections:
        """Between its runs it gives no boxes, and repeats what the last run found wrong."""
        if self._last is None or self._is_due(frame):
            self._runs_ns.append(frame.stamp_ns)
            self._last = self._detector.detect(frame)
            return self._last
        last = self._last
        left_out = set(last.frame.present.values()) - set(last.sensors)
        kinds = tuple(kind for kind in KINDS if kind in frame.present.values() and kind not in left_out)
        evidence = [each for each in last.diagnostics if each not in last.frame.diagnostics]
        return Detections(frame, Boxes.of([], []) if kinds else None, kinds, (*frame.diagnostics, *evidence))

    def _is_due(self, frame: CalibratedFrame) -> bool:
        assert self._last is not None
        wanted = self._calibration.estimator.wants_boxes and self._calibration.sampled_ns == frame.stamp_ns
        spaced = abs(frame.stamp_ns - self._runs_ns[-1]) >= self._gap_ns
        changed = frame.present != self._last.frame.present
        return wanted or (len(self._runs_ns) < KEPT and (spaced or changed))
