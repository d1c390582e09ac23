"""The drift watch of the calibration node: a thread of its own, its diagnostics, and its clock corrections."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from contextlib import suppress

from rclpy.qos import QoSProfile
from std_msgs.msg import String, UInt8MultiArray

from fusion_perception.calibration.drift_estimator import DriftSample
from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.calibration.store import CorrectionStore
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Detections
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ros import wire
from fusion_perception.ros.mailbox import Mailbox
from fusion_perception.ros.ring import Overwritten
from fusion_perception.ros.settings import CLOCKS, HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.ros.subscribing import latched_qos

POLL_S = 0.1


class DriftWatch:
    def __init__(self, node: Stage, rig: Rig) -> None:
        self._node = node
        self._rig = rig
        self.monitor = CalibrationMonitor(rig.drift_watch)
        self._samples = Mailbox()
        self._detections = Mailbox()
        self._observed = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="drift watch")
        self._offsets_ns: dict[str, int] = {}
        self._failure: list[Diagnostic] = []
        self._clocks = node.create_publisher(String, CLOCKS, latched_qos(1))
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

    def offer(self, sample: DriftSample) -> None:
        """On the frame path, so it waits for nothing, except in lockstep."""
        if not self.monitor.is_due(sample.frame):
            return
        self._observed.clear()
        self._samples.put(sample)
        while self._node.settings.lockstep and self._thread.is_alive() and not self._observed.wait(POLL_S):
            pass

    def report(self) -> Iterable[Diagnostic]:
        """Puts each sensor's drift on its status, and returns the faults that no frame carries."""
        estimator = self.monitor.estimator
        diagnostics = self._node.diagnostics
        diagnostics.details = {
            name: {
                "state": drift.state,
                "drift_deg": "unknown" if drift.degrees is None else f"{drift.degrees:.2f}",
                "drift_ms": "unknown" if drift.milliseconds is None else f"{drift.milliseconds:.0f}",
                "in_fusion": str(not (drift.withheld and self._rig.drift_watch == "correct")).lower(),
                "corrected": str(drift.corrected and self._rig.drift_watch == "correct").lower(),
            }
            for name, drift in estimator.drifts.items()
        }
        return [*self._failure, *(estimator.store.diagnostics.values() if estimator.store else ())]

    def _observe(self, sample: DriftSample) -> None:
        correcting = self.monitor.sampled_ns is None and self._rig.drift_watch == "correct"
        if correcting and (folder := self._node.state_folder(sample.frame.stamp_ns)):
            self.monitor.estimator.store = CorrectionStore(folder / "corrections", self._rig)
        self.monitor.observe(sample)
        if self.monitor.corrections.clocks_ns != self._offsets_ns:
            self._offsets_ns = dict(self.monitor.corrections.clocks_ns)
            self._clocks.publish(String(data=json.dumps(self._offsets_ns)))

    def _work(self) -> None:
        try:
            while not self._closing.is_set():
                if sample := self._samples.take(POLL_S):
                    self._observe(sample)
                    self._observed.set()
                detections = self._detections.take(0)
                if detections and self.monitor.estimator.wants_boxes:
                    with suppress(Overwritten, PerceptionError):  # the publisher reports an unreadable message
                        whole = isinstance(detections, Detections)
                        self.monitor.add_boxes(detections if whole else wire.decode(detections.data, Detections))
        except Exception as error:  # boxes matter more than the watch, so the node goes on
            text = f"It has stopped with {error!r}, so drift goes unnoticed. Restart this node."
            self._failure = [Diagnostic("drift watch", Code.DRIFT_UNWATCHED, text)]
            raise
