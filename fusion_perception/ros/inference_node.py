"""Runs the networks."""

from __future__ import annotations

import time

from fusion_perception.detectors.load_shedding import LoadShedder
from fusion_perception.detectors.loading import load_detector
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.pipeline import Inference
from fusion_perception.ros.process import spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage


class InferenceNode(Stage):
    upstream = (HOPS[1], CalibratedFrame)
    downstream = HOPS[2]
    readers = 2  # the publisher, and the calibration node's drift watch

    def __init__(self) -> None:
        super().__init__("inference")
        self._detector = load_detector(self.settings, self.get_logger().info)
        self._detector.warm_up()
        required = {name for name, sensor in self.settings.load_rig().sensors.items() if sensor.required}
        self._shedder = LoadShedder(Inference(self._detector).run, required)
        self._done_s = 0.0
        self.diagnostics.facts |= {"model": self.settings.model, "backend": self._detector.backend}

    def process(self, item: CalibratedFrame) -> Detections:
        detected = self._shedder.detect(item, self.mailbox.dropped, time.monotonic() - self._done_s)
        self._done_s = time.monotonic()
        self.diagnostics.facts["with_all_cameras"] = str(self._shedder.with_all)
        self.diagnostics.facts["backend"] = self._detector.backend  # it changes if the GPU is lost
        return detected


def main() -> None:
    spin([InferenceNode])


if __name__ == "__main__":
    main()
