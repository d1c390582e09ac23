"""The whole algorithm on a recording. The four nodes drive the same four objects live."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace

from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS, CalibratedFrame, Detections, Diagnostic, Kind, TrackedFrame
from fusion_perception.ingest.discovery import CAMERA_INFO, TF, choose_motion
from fusion_perception.ingest.selection import Selection, decode
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.prefetch import Prefetch
from fusion_perception.preprocess.preprocessor import Preprocessor
from fusion_perception.recordings.bag_reader import Bag
from fusion_perception.recordings.recording import Recording, is_static
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.scene import Scene

END_OF_TIME_NS = 2**63


class OfflineRunner:
    def __init__(
        self,
        recording: Recording,
        rig: Rig,
        kinds: Collection[Kind] = KINDS,
        timer: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`lap` is told the name of each step that ends, on that step's thread. Idling is "wait"."""
        self._timer = timer
        self.synchroniser = Synchroniser(rig, kinds)
        self.preprocessor = Preprocessor(rig)
        self._recording = recording
        for topic, kind in self.synchroniser.connect(recording.types).items():
            if kind != CAMERA_INFO and not rig.sensors and (first := next(recording.messages([topic]), None)):
                self.synchroniser.classify(topic, first.value)
        self.topics = self.synchroniser.connect({})
        self.tf_topics = [topic for topic, kind in recording.types.items() if kind == TF]
        self.motion_topics = [topic] if (topic := choose_motion(rig, recording.types) or "") else []
        self._scene = Scene(rig)
        self.guard = CalibrationMonitor(self.preprocessor, self.synchroniser.correct_clock, rig.drift_watch)
        sensors = self.synchroniser.sensors.values()
        needed = [sensor for sensor in sensors if sensor.kind == "lidar"] or sensors
        if not any(sensor.topic in self.topics for sensor in needed):
            fault = next(fault for fault in self.synchroniser.faults(None) if fault.error)
            raise Unusable(recording.name, [fault, *self._losses()])

    @property
    def sweeps(self) -> int:
        """Of the leading sensor."""
        topics = (self.synchroniser.sensors[name].topic for name in self.synchroniser.by_rank())
        return self._recording.counts[next(topic for topic in topics if topic in self.topics)]

    def run(self, detector: Detector) -> Generator[TrackedFrame, None, None]:
        detections = Prefetch(self.detect(detector))
        for detected in detections:
            detections.prepare()
            self._timer("wait")
            tracked = self._scene.update(detected)
            self._timer("track")
            yield tracked

    def detect(self, detector: Detector) -> Iterator[Detections]:
        """The detector's own boxes, with no tracks and no unknown obstacles."""
        frames = Prefetch(self.calibrated())

        def detect_one(frame: CalibratedFrame) -> Detections:
            frames.prepare()  # only now, since the guard has just set the corrections for that frame
            self._timer("drift watch")
            return detector.detect(frame)

        def timed() -> Iterator[CalibratedFrame]:
            for frame in frames:
                self._timer("wait")
                yield frame

        return self.guard.run(timed(), detect_one)

    def calibrated(self) -> Iterator[CalibratedFrame]:
        for selection in self.selections():
            self._timer("read")
            synced = decode(selection)
            self._timer("decode")
            frame = self.preprocessor.calibrate(synced)
            self._timer("calibrate")
            yield frame
            self._timer("wait")

    def selections(self) -> Iterator[Selection]:
        """As each comes out, the calibrator has had the TF and odometry up to it."""
        for message in self._recording.messages(list(filter(is_static, self.tf_topics))):  # wherever they lie
            self.preprocessor.add_tf(message.value, static=True)
        for message in self._recording.messages([*self.topics, *self.tf_topics, *self.motion_topics]):
            yield from self._due(message.arrival_ns)  # deadlines that passed before this message came
            if message.topic in self.topics:
                self.synchroniser.offer(message.topic, message.value, message.arrival_ns)
                continue
            if message.topic in self.tf_topics:
                self.preprocessor.add_tf(message.value, is_static(message.topic))
            else:
                self.preprocessor.add_motion(message.topic, message.value)
            if not is_static(message.topic):
                self.synchroniser.offer_motion(message.value, message.arrival_ns)
        yield from self._due(END_OF_TIME_NS)

    def _due(self, now_ns: int) -> Iterator[Selection]:
        for selection in self.synchroniser.poll(now_ns):
            if (
                isinstance(self._recording, SampleRecording) and not selection.has_lidar
            ):  # labels go by the sweep's stamp
                selection = replace(selection, stamp_ns=self._recording.nearest(selection.stamp_ns).stamp_ns)
            yield selection

    def faults(self) -> list[Diagnostic]:
        """What no frame carries, once all are out."""
        return [*self._losses(), *self.synchroniser.faults(None)]

    def _losses(self) -> list[Diagnostic]:
        losses = self._recording.losses() if isinstance(self._recording, Bag) else []
        return [Diagnostic("recording", f"damage {number}", text) for number, text in enumerate(losses)]


class Unusable(PerceptionError):
    """A recording from which no frame can come."""

    def __init__(self, name: str, diagnostics: list[Diagnostic]) -> None:
        super().__init__(f"{name}: {' '.join(diagnostic.text for diagnostic in diagnostics)}")
        self.diagnostics = diagnostics
