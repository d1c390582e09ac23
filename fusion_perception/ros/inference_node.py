"""Runs the networks."""

from __future__ import annotations

from fusion_perception.frames import CalibratedFrame, DetectedFrame
from fusion_perception.inference.detector import Detector
from fusion_perception.ros.process import spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage


class InferenceNode(Stage):
    upstream, downstream = (HOPS[1], CalibratedFrame), HOPS[2]

    def __init__(self) -> None:
        super().__init__("inference")
        self._detector = Detector(self.settings, self.get_logger().info)
        self._detector.warm_up()
        self.diagnostics.facts = {"model": self.settings.model, "backend": self._detector.backend}

    def process(self, item: CalibratedFrame) -> DetectedFrame:
        detected = self._detector.detect(item)
        self.diagnostics.facts["backend"] = self._detector.backend  # it changes if the GPU is lost
        return detected


def main() -> None:
    spin([InferenceNode])


if __name__ == "__main__":
    main()
