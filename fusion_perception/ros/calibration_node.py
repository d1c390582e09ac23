"""Listens to TF, and places every sensor on the vehicle at its own time."""

from __future__ import annotations

from rclpy.qos import DurabilityPolicy, QoSProfile

from fusion_perception.calibration.calibrator import Calibrator
from fusion_perception.frames import CalibratedFrame, SyncedFrame
from fusion_perception.ingest.discovery import TF
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage


class CalibrationNode(Stage):
    upstream, downstream = (HOPS[0], SyncedFrame), HOPS[1]

    def __init__(self) -> None:
        super().__init__("calibration")
        self._calibrator = Calibrator(self.settings.load_rig())
        tf, latched = message_class(TF), QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(tf, "/tf", lambda message: self._calibrator.add_tf(message, False), 100)
        self.create_subscription(tf, "/tf_static", lambda message: self._calibrator.add_tf(message, True), latched)

    def process(self, item: SyncedFrame) -> CalibratedFrame:
        frame = self._calibrator.calibrate(item)
        self.diagnostics.facts = {
            "frame_id": frame.frame_id,
            "ego_pose": "known" if frame.odom_from_base else "unknown",
        }
        return frame


def main() -> None:
    spin([CalibrationNode])


if __name__ == "__main__":
    main()
