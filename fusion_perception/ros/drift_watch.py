"""The drift watch of the calibration node: a thread of its own, its diagnostics, and its clock corrections."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from contextlib import suppress

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String, UInt8MultiArray

from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.calibration.store import CorrectionStore, default_folder
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame, Detections, Diagnostic
from fusion_perception.preprocess.preprocessor import Preprocessor
from fusion_perception.ros import wire
from fusion_perception.ros.mailbox import Mailbox
from fusion_perception.ros.ring import Overwritten
from fusion_perception.ros.settings import CLOCKS, HOPS
from fusion_perception.ros.stage import Stage

PLAYER = "rosbag2_player"  # without --clock, only its name tells a bag from a drive


class DriftWatch:
    def __init__(self, node: Stage, preprocessor: Preprocessor, rig: Rig) -> None:
        self._node = node
        self._rig = rig
        self._guard = CalibrationMonitor(preprocessor, self._correct_clock, rig.drift_watch)
        self._samples = Mailbox()
        self._detections = Mailbox()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="drift watch")
        self._offsets_ns: dict[str, int] = {}
        self._failure: list[Diagnostic] = []
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._clocks = node.create_publisher(String, CLOCKS, latched)
        self._clocks.publish(String(data="{}"))  # ingest may still hold those of a node that died

    def start(self, inference: Stage | None) -> None:
        if inference:
            inference.listeners.append(self._detections.put)
        else:
            self._node.create_subscription(UInt8MultiArray, HOPS[2], self._detections.put, QoSProfile(depth=1))
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def screen(self, frame: CalibratedFrame) -> CalibratedFrame:
        """On the frame path, so it waits for nothing."""
        if sample := self._guard.sample(frame):
            self._samples.put(sample)
        return self._guard.screen(frame)

    def report(self) -> Iterable[Diagnostic]:
        """Puts each sensor's drift on its status, and returns the faults that no frame carries."""
        watch = self._guard.watch
        diagnostics = self._node.diagnostics
        diagnostics.details = {
            name: {
                "state": drift.state,
                "drift_deg": "unknown" if drift.degrees is None else f"{drift.degrees:.2f}",
                "drift_ms": "unknown" if drift.milliseconds is None else f"{drift.milliseconds:.0f}",
                "in_fusion": str(not (drift.withheld and self._rig.drift_watch == "correct")).lower(),
                "corrected": str(drift.corrected and self._rig.drift_watch == "correct").lower(),
            }
            for name, drift in watch.drifts.items()
        }
        return [*self._failure, *(watch.store.diagnostics.values() if watch.store else ())]

    def _correct_clock(self, sensor: str, offset_ns: int) -> None:
        self._offsets_ns[sensor] = offset_ns
        self._clocks.publish(String(data=json.dumps(self._offsets_ns)))

    def _is_live(self) -> bool:
        played = any(name.startswith(PLAYER) for name in self._node.get_node_names())
        return not played and not self._node.get_parameter("use_sim_time").value

    def _work(self) -> None:
        watch, first = self._guard.watch, True
        try:
            while not self._closing.is_set():
                sample = self._samples.take(0.1)
                detected = self._detections.take(0)
                if sample and first and self._rig.drift_watch == "correct" and self._is_live():
                    watch.store = CorrectionStore(default_folder(), self._rig)
                if sample:
                    first = False
                    watch.observe(sample)
                if detected and watch.wants_boxes:
                    with suppress(Overwritten, PerceptionError):  # the publisher reports an unreadable message
                        whole = isinstance(detected, Detections)
                        watch.add_boxes(detected if whole else wire.decode(detected.data, Detections))
        except Exception as error:  # boxes matter more than the watch, so the node goes on
            text = f"It has stopped with {error!r}, so drift goes unnoticed. Restart this node."
            self._failure = [Diagnostic("drift watch", "failure", text)]
            raise
