"""The whole algorithm on a recording. The four nodes drive the same four objects live."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path

from fusion_perception.calibration.calibrator import Calibrator
from fusion_perception.calibration.rig import Rig, load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.frames import KINDS, DetectedFrame, Kind, TrackedFrame
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.ingest.discovery import CLOUD, TF, choose_motion
from fusion_perception.ingest.intake import Intake
from fusion_perception.ingest.selection import decode
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.recording import Recording, is_static
from fusion_perception.scene import Scene

END_OF_TIME_NS = 2**63


def perceive(recording: str | Path, rig: str | Path | None = None, **settings: object) -> Iterator[TrackedFrame]:
    """Every frame of a bag or a data set. The settings are those of `detect`, such as `range_m=50`."""
    pipeline = Pipeline(open_recording(Path(recording)), load_rig(Path(rig) if rig else None))
    return pipeline.run(Detector(validated(DetectorSettings, settings, "Settings"), lambda _: None))


class Pipeline:
    def __init__(self, recording: Recording, rig: Rig, kinds: Collection[Kind] = KINDS) -> None:
        self.intake, self._calibrator, self._recording = Intake(rig, kinds), Calibrator(rig), recording
        for topic, kind in self.intake.connect(recording.types).items():
            if kind == CLOUD and (first := next(recording.messages([topic]), None)):
                self.intake.classify(topic, first.value)
        self.topics = self.intake.connect({})
        self.tf_topics = [topic for topic, kind in recording.types.items() if kind == TF]
        self.motion_topics = [topic] if (topic := choose_motion(rig, recording.types) or "") else []
        self._scene = Scene(rig)
        if not any(s.kind == "lidar" and s.topic in self.topics for s in self.intake.sensors.values()):
            fault = next(fault for fault in self.intake.faults(None) if fault.error)
            raise PerceptionError(f"{recording.name}: {fault.text}")

    @property
    def sweeps(self) -> int:
        """Of the leading LiDAR."""
        lidars = (s.topic for s in self.intake.sensors.values() if s.kind == "lidar" and s.topic in self.topics)
        return self._recording.counts[next(lidars)]

    def run(self, detector: Detector) -> Iterator[TrackedFrame]:
        return map(self._scene.update, self.detect(detector))

    def detect(self, detector: Detector) -> Iterator[DetectedFrame]:
        """The detector's own boxes, with no tracks and no unknown obstacles."""
        for message in self._recording.messages(
            list(filter(is_static, self.tf_topics))
        ):  # wherever they lie in the bag
            self._calibrator.add_tf(message.value, static=True)
        for message in self._recording.messages([*self.topics, *self.tf_topics, *self.motion_topics]):
            yield from self._due(detector, message.arrival_ns)  # deadlines that passed before this message came
            if message.topic in self.tf_topics:
                self._calibrator.add_tf(message.value, is_static(message.topic))
            elif message.topic in self.motion_topics:
                self._calibrator.add_motion(message.topic, message.value)
            else:
                self.intake.offer(message.topic, message.value, message.arrival_ns)
        yield from self._due(detector, END_OF_TIME_NS)

    def _due(self, detector: Detector, now_ns: int) -> Iterator[DetectedFrame]:
        for selection in self.intake.poll(now_ns):
            synced = decode(selection)
            calibrated = self._calibrator.calibrate(synced)
            yield detector.detect(calibrated)
