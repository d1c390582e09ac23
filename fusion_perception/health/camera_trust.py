"""Keeps a camera that goes on disagreeing with the LiDAR out of early fusion, so that its frames run only once.

The detector still compares such a camera with the LiDAR's boxes, and it is trusted again as soon as they agree.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame, Detections
from fusion_perception.health.codes import Code

DISTRUSTED_AFTER = 2  # frames in a row


class CameraTrust:
    def __init__(self) -> None:
        self._disagreements: Counter[str] = Counter()
        self._stamp_ns = 0

    def mark(self, frame: CalibratedFrame) -> CalibratedFrame:
        if not 0 < frame.stamp_ns - self._stamp_ns <= LONGEST_PERIOD_NS:
            self._disagreements.clear()
        self._stamp_ns = frame.stamp_ns
        cameras = (replace(c, trusted=self._disagreements[c.sensor] < DISTRUSTED_AFTER) for c in frame.cameras)
        return replace(frame, cameras=tuple(cameras))

    def update(self, detections: Detections) -> None:
        codes = {(diagnostic.source, diagnostic.code) for diagnostic in detections.diagnostics}
        for camera in detections.frame.cameras:
            if (camera.sensor, Code.DISAGREES) in codes:
                self._disagreements[camera.sensor] += 1
            elif (camera.sensor, Code.LOAD_SHEDDING) not in codes:
                self._disagreements[camera.sensor] = 0
