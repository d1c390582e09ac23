"""On a computer that cannot keep up, cameras take turns before sweeps are lost."""

from __future__ import annotations

from dataclasses import replace

from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import CalibratedFrame, Detections, Diagnostic

SPARE_S = 0.04  # idling so long before a frame earns one more camera
_SHEDDING = Diagnostic(
    "inference",
    "shedding",
    "Too slow for every camera in every frame, so they take turns. Lower range_m, list fewer cameras, or use a GPU.",
)


class LoadShedder:
    """It does nothing until a frame has been dropped, so that a run with none gives the boxes of `detect`."""

    def __init__(self, detector: Detector) -> None:
        self.with_all = 0  # frames in which no camera was left out
        self._detector = detector
        self._allowed = 0
        self._turn = 0

    def detect(self, frame: CalibratedFrame, dropped: int, idled_s: float) -> Detections:
        count = len(frame.cameras)
        if not (dropped and len(frame.points)):
            self._allowed = count
        else:
            self._allowed = min(max(self._allowed + (1 if idled_s > SPARE_S else -1), 0), count)
        if self._allowed == count:
            self.with_all += 1
            return self._detector.detect(frame)
        cameras = tuple(frame.cameras[(self._turn + i) % count] for i in range(self._allowed))
        self._turn += self._allowed
        detected = self._detector.detect(replace(frame, cameras=cameras))
        return replace(detected, frame=frame, image_boxes=(), diagnostics=(*detected.diagnostics, _SHEDDING))
