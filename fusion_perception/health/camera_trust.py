"""Each camera's record of agreeing with the LiDAR, which the detector cannot know from one frame.

A camera that has just agreed takes more evidence to be left out. One that goes on disagreeing stays out of early
fusion, so that its frames run only once. The detector still compares it, and it returns as soon as it agrees.
"""

from __future__ import annotations

from dataclasses import replace

from fusion_perception.frames import LONGEST_PERIOD_NS, CalibratedFrame, CameraImage, Detections
from fusion_perception.health.codes import Code

REFUTED_AFTER = 2  # frames in a row


class CameraTrust:
    def __init__(self) -> None:
        self._disagreements: dict[str, int] = {}  # in a row, of each camera that has been compared
        self._stamp_ns = 0

    def mark(self, frame: CalibratedFrame) -> CalibratedFrame:
        if not 0 < frame.stamp_ns - self._stamp_ns <= LONGEST_PERIOD_NS:
            self._disagreements.clear()
        self._stamp_ns = frame.stamp_ns
        return replace(frame, cameras=tuple(map(self._marked, frame.cameras)))

    def update(self, detections: Detections) -> None:
        disagreeing = {each.source for each in detections.diagnostics if each.code is Code.DISAGREES}
        for camera in detections.frame.cameras:
            before = self._disagreements.get(camera.sensor, 0)
            self._disagreements[camera.sensor] = before + 1 if camera.sensor in disagreeing else 0

    def _marked(self, camera: CameraImage) -> CameraImage:
        disagreements = self._disagreements.get(camera.sensor)
        if disagreements == 0:
            return replace(camera, record="sound")
        return replace(camera, record="refuted") if (disagreements or 0) >= REFUTED_AFTER else camera
