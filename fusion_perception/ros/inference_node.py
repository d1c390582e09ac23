"""Runs the networks."""

from __future__ import annotations

from fusion_perception.detectors.load_shedding import LoadShedder
from fusion_perception.detectors.loading import load_detector
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.pipeline import Inference
from fusion_perception.ros.box_listener import BoxListener
from fusion_perception.ros.process import spin
from fusion_perception.ros.settings import HOPS, NodeSettings
from fusion_perception.ros.stage import Stage

QUICK_CHANGES = ("min_score", "stages")  # they need no other engine


class InferenceNode(Stage):
    upstream = (HOPS[1], CalibratedFrame)
    downstream = HOPS[2]
    readers = 2  # the publisher, and the calibration node's drift watch

    def __init__(self) -> None:
        super().__init__("inference")
        self._required = {name for name, sensor in self.settings.load_rig().sensors.items() if sensor.required}
        self._load(self.settings)
        self._boxes = BoxListener(self, self.settings.boxes_topic) if self.settings.boxes_topic else None

    def apply(self, settings: NodeSettings, changed: list[str]) -> None:
        slow = [name for name in changed if name not in QUICK_CHANGES]
        if slow and self.active:
            raise PerceptionError(
                f"A new {' and '.join(slow)} can take minutes to load, and no boxes would come meanwhile. "
                f"First run: ros2 lifecycle set {self.get_fully_qualified_name()} deactivate"
            )
        self._load(settings)

    def _load(self, settings: NodeSettings) -> None:
        """If it fails, the old detector stays."""
        detector = load_detector(settings, self.get_logger().info)
        detector.warm_up()
        self._detector = detector
        self._shedder = LoadShedder(Inference(detector).run, self._required)
        self.diagnostics.facts |= {"model": settings.model, "backend": detector.backend}

    def process(self, item: CalibratedFrame) -> Detections:
        if self._boxes:
            item = self._boxes.attach(item)
        detected = self._shedder.detect(item, self.mailbox.dropped, self.mailbox.waited_s)
        self.diagnostics.facts["with_all_cameras"] = str(self._shedder.with_all)
        self.diagnostics.facts["backend"] = self._detector.backend  # it changes if the GPU is lost
        return detected


def main() -> None:
    spin([InferenceNode])


if __name__ == "__main__":
    main()
