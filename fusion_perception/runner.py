"""Runs the pipeline on a recording, whose arrival times drive the deadlines.

Three threads overlap: reading with the camera network, the rest of the detector, and tracking. They keep in step, so
the result is `Pipeline.step`'s.
"""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from fusion_perception.calibration.drift_estimator import DriftSample
from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.box_source import BoxSource
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.frames import KINDS, CalibratedFrame, Detections, Kind, TrackedFrame
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.discovery import CAMERA_INFO, is_static
from fusion_perception.ingest.routing import Router, pose_topics
from fusion_perception.ingest.selection import Selection, decode
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.pipeline import Inference, Preprocessor, Scene
from fusion_perception.prefetch import Prefetch
from fusion_perception.recordings.bag_reader import Bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.timer import Timer, untimed

END_OF_TIME_NS = 2**63


class Unusable(PerceptionError):
    """A recording from which no frame can come."""

    def __init__(self, name: str, diagnostics: list[Diagnostic]) -> None:
        super().__init__(f"{name}: {' '.join(diagnostic.text for diagnostic in diagnostics)}")
        self.diagnostics = diagnostics


def run_path(recording: Path, rig: Path | None, settings: Mapping[str, object]) -> Iterator[TrackedFrame]:
    runner = OfflineRunner(open_recording(recording), load_rig(rig))
    return runner.run(load_detector(validated(DetectorSettings, settings, "Settings"), lambda _: None))


class OfflineRunner:
    def __init__(self, recording: Recording, rig: Rig, kinds: Collection[Kind] = KINDS, timer: Timer = untimed) -> None:
        """The timer hears of idling as "wait"."""
        self.synchroniser = Synchroniser(rig, kinds)
        self.preprocessor = Preprocessor(rig)
        self.calibration = CalibrationMonitor(rig.drift_watch)
        self.box_source: BoxSource | None = None  # another detector, whose boxes stand in for our proposals
        self._recording = recording
        self._rig = rig
        self._timer = timer
        self._preview()
        self.topics = self.synchroniser.connect({})
        self.pose_topics = pose_topics(rig, recording.types)
        sensors = self.synchroniser.sensors.values()
        needed = [sensor for sensor in sensors if sensor.kind == "lidar"] or sensors
        if not any(sensor.topic in self.topics for sensor in needed):
            causes = [each for each in self.synchroniser.faults(None) if each.code in (Code.NO_SENSORS, Code.NO_TOPIC)]
            raise Unusable(recording.name, [*causes, *self._losses()])

    @property
    def sweeps(self) -> int:
        """Of the leading sensor."""
        topics = (self.synchroniser.sensors[name].topic for name in self.synchroniser.by_rank())
        topic = next(topic for topic in topics if topic in self.topics)
        return self._recording.counts[topic] // self.synchroniser.messages_per_frame(topic)

    def run(self, detector: Detector) -> Generator[TrackedFrame, None, None]:
        scene = Scene(self._rig)
        all_detections = Prefetch(self.detect(detector))
        for detections in all_detections:
            all_detections.prepare()
            self._timer("wait")
            tracked = scene.update(detections)
            self._timer("track")
            yield tracked

    def detect(self, detector: Detector, selections: Iterator[Selection] | None = None) -> Iterator[Detections]:
        """The detector's own boxes, with no tracks and no unknown obstacles: of all frames, or of those selected."""
        inference = Inference(detector)
        preprocessed = self.preprocessed(selections)
        frames = Prefetch((frame, sample, inference.find_image_boxes(frame)) for frame, sample in preprocessed)
        for frame, sample, image_boxes in frames:
            self._timer("wait")
            self.calibration.observe(sample)
            frames.prepare()  # only now, since that has set the next frame's corrections
            self._timer("drift watch")
            detections = inference.run(frame, image_boxes)
            self.calibration.add_boxes(detections)
            yield detections

    def calibrated(self) -> Iterator[CalibratedFrame]:
        """With no drift watch."""
        return (frame for frame, _ in self.preprocessed())

    def preprocessed(
        self, selections: Iterator[Selection] | None = None
    ) -> Iterator[tuple[CalibratedFrame, DriftSample]]:
        for selection in selections or self.selections():
            self._timer("read")
            synced = decode(selection)
            self._timer("decode")
            frame, sample = self.preprocessor.run(synced, self.calibration.corrections)
            if self.box_source:
                frame = self.box_source.attach(frame)
            self._timer("preprocess")
            yield frame, sample
            self._timer("wait")
            self.synchroniser.correct_clocks(self.calibration.corrections.clocks_ns)

    def selections(self) -> Iterator[Selection]:
        """As each comes out, the preprocessor has had the TF and odometry up to it."""
        router = Router(self.synchroniser, self.preprocessor.placer)
        types = self._recording.types
        for message in self._recording.messages(list(filter(is_static, self.pose_topics))):  # wherever they lie
            router.offer(message.topic, types[message.topic], message.value, message.arrival_ns)
        for message in self._recording.messages([*self.topics, *self.pose_topics]):
            yield from self._due(message.arrival_ns)  # deadlines that passed before this message came
            router.offer(message.topic, types[message.topic], message.value, message.arrival_ns)
        yield from self._due(END_OF_TIME_NS)

    def faults(self) -> list[Diagnostic]:
        """What no frame carries, once all are out."""
        return [*self._losses(), *self.synchroniser.faults(None)]

    def _preview(self) -> None:
        """So that the first frame already has the right sensors, and whole sweeps."""
        for topic, kind in self.synchroniser.connect(self._recording.types).items():
            if kind != CAMERA_INFO:
                self.synchroniser.preview(topic, (message.value for message in self._recording.messages([topic])))

    def _due(self, now_ns: int) -> Iterator[Selection]:
        for selection in self.synchroniser.poll(now_ns):
            if isinstance(self._recording, SampleRecording) and not self.synchroniser.has_lidar:
                # A data set's labels go by the sweep's stamp.
                selection = replace(selection, stamp_ns=self._recording.nearest(selection.stamp_ns).stamp_ns)
            yield selection

    def _losses(self) -> list[Diagnostic]:
        losses = self._recording.losses() if isinstance(self._recording, Bag) else []
        return [Diagnostic("recording", Code.DAMAGED_RECORDING, " ".join(losses))] if losses else []
