"""The drift watch's part on the frame path: it picks frames for the watch, and acts on what that has found."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from fusion_perception.calibration.drift import CONFIDENT, Drift
from fusion_perception.calibration.drift_estimator import DriftEstimator, DriftSample
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.preprocess.preprocessor import Preprocessor

# the latter from a first doubt until the correction
PERIOD_NS = 480_000_000
URGENT_PERIOD_NS = 280_000_000
# a frame with more is sampled less often
USUAL_POINTS = 150_000
USUAL_PIXELS = 4_000_000


class CalibrationMonitor:
    def __init__(self, preprocessor: Preprocessor, correct_clock: Callable[[str, int], None], mode: str) -> None:
        self.watch = DriftEstimator()
        self._preprocessor = preprocessor
        self._correct_clock = correct_clock
        self._mode = mode
        self._due: tuple[int, int] | None = None  # epoch and stamp
        self._applied: dict[str, Drift] = {}

    def run(
        self, frames: Iterable[CalibratedFrame], detect: Callable[[CalibratedFrame], Detections]
    ) -> Iterator[Detections]:
        """Offline, with the watch in step, so that a recording always gives the same result."""
        for frame in frames:
            if sample := self.sample(frame):
                self.watch.observe(sample)
            detected = detect(self.screen(frame))
            if sample and self.watch.wants_boxes:
                self.watch.add_boxes(detected)
            yield detected

    def sample(self, frame: CalibratedFrame) -> DriftSample | None:
        """The calibrator's newest frame, if the watch should see it."""
        if self._mode == "off" or (self._due and self._due[0] == frame.epoch and frame.stamp_ns < self._due[1]):
            return None
        pixels = max((camera.intrinsics.width * camera.intrinsics.height for camera in frame.cameras), default=0)
        load = max(1, len(frame.points) / USUAL_POINTS + pixels / USUAL_PIXELS)
        urgent = any(0 < len(drift.doubts) < CONFIDENT and not drift.lost for drift in self.watch.drifts.values())
        self._due = frame.epoch, frame.stamp_ns + round((URGENT_PERIOD_NS if urgent else PERIOD_NS) * load)
        return DriftSample(frame, self._preprocessor.mounted)

    def screen(self, frame: CalibratedFrame) -> CalibratedFrame:
        """The frame without its drifted sensors. Corrections take effect from the next one."""
        drifts = self.watch.drifts
        acting = self._mode == "correct"
        drifted = {name: drift for name, drift in drifts.items() if drift.state == "drifted"}
        if not drifted and not self._applied:
            return frame
        frame = replace(
            frame, diagnostics=(*frame.diagnostics, *(d.diagnostic(name, acting) for name, d in drifted.items()))
        )
        if not acting:
            return frame
        corrected = {name: drift for name, drift in drifted.items() if drift.corrected}
        late = corrected.keys() - self._applied.keys()
        self._apply(corrected)
        leader = next((placed.sensor for placed in frame.sensor_poses if placed.kind == "lidar"), None)
        return _without(frame, {name for name, d in drifted.items() if d.withheld or name in late} - {leader})

    def _apply(self, corrected: dict[str, Drift]) -> None:
        self._preprocessor.corrections = {
            name: (drift.rig.base_from_sensor.inverse() @ drift.used.base_from_sensor).matrix
            for name, drift in corrected.items()
        }
        for name in sorted(corrected.keys() | self._applied.keys()):
            now, before = (round(d[name].used.offset_s * 1e9) if name in d else 0 for d in (corrected, self._applied))
            if now != before:
                self._correct_clock(name, now)
        self._applied = corrected


def _without(frame: CalibratedFrame, names: Collection[str]) -> CalibratedFrame:
    frame = replace(frame, cameras=tuple(camera for camera in frame.cameras if camera.sensor not in names))
    kept = np.array([placed.sensor not in names for placed in frame.sensor_poses], bool)
    if kept.all():
        return frame
    points, radar = (table[kept[table[:, 4].astype(int)]] for table in (frame.points, frame.radar))
    for table in (points, radar):
        table[:, 4] = (kept.cumsum() - 1)[table[:, 4].astype(int)]
    sensor_poses = tuple(placed for placed in frame.sensor_poses if placed.sensor not in names)
    earlier = frame.earlier if len(points) == len(frame.points) else None
    return replace(frame, points=points, radar=radar, sensor_poses=sensor_poses, earlier=earlier)
