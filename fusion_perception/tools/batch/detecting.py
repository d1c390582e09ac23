"""The work of `detect` on one recording."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.protocol import Detector
from fusion_perception.errors import PerceptionError
from fusion_perception.files import NO_ROOM
from fusion_perception.frames import Kind
from fusion_perception.health.codes import NOTES
from fusion_perception.recordings import output, results
from fusion_perception.recordings.box_input import BoxInput
from fusion_perception.recordings.kitti_results import kitti_writer
from fusion_perception.recordings.licences import is_non_commercial
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.results_bag import results_bag_writer
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.recordings.summary import InputSummary, Summary, Tally
from fusion_perception.recordings.video import video_writer
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.batch.jobs import Recipe, Reporter
from fusion_perception.tools.batch.sources import BatchInput
from fusion_perception.warm_up import compile_loops

_loaded: dict[str, Detector] = {}


def detector_of(recipe: Recipe, say: Callable[[str], None]) -> Detector:
    """A worker keeps its networks from one recording to the next."""
    if recipe.key not in _loaded:
        _loaded.clear()
        compile_loops(say)
        _loaded[recipe.key] = load_detector(recipe.settings, say)
    return _loaded[recipe.key]


@dataclass(frozen=True)
class Detecting:
    kinds: tuple[Kind, ...]
    formats: tuple[str, ...]
    shown: tuple[results.Write, ...] = ()
    boxes: BoxInput | None = None

    def __call__(self, source: BatchInput, recipe: Recipe, folder: Path, reporter: Reporter) -> None:
        """Makes a results folder. On a full disk that holds the whole lines so far, and the error is raised."""
        recording = source.open()
        tally = Tally()
        runner = OfflineRunner(recording, recipe.rig, self.kinds)
        runner.box_source = self.boxes.open(recording, reporter.say) if self.boxes else None
        output.reserve(folder)
        detector = detector_of(recipe, reporter.say)
        licence = load_pack(recipe.settings.model).card.origin.licence

        def sum_up(part: InputSummary, stopped: str | None) -> None:
            summary = Summary(
                model=recipe.settings.model,
                licence=licence,
                non_commercial=is_non_commercial(licence),
                backend=detector.backend,
                inputs=[part],
                stopped=stopped,
            )
            output.write_summary(folder, summary)

        try:
            with ExitStack() as stack:
                writers = map(stack.enter_context, self._writers(folder, recording, runner, recipe.settings.range_m))
                part = run_recording(source.name, runner, detector, [*writers, *self.shown], reporter, tally)
        except OSError as error:
            if error.errno in NO_ROOM and (lines := output.keep_whole_lines(folder)):
                part = tally.summary(source.name, runner.faults())
                sum_up(part.model_copy(update={"frames": lines}), error.strerror)
            raise
        sum_up(part, output.INTERRUPTED if reporter.stopped() else None)

    def _writers(
        self, folder: Path, recording: Recording, runner: OfflineRunner, range_m: float
    ) -> Iterator[AbstractContextManager[results.Write]]:
        if "jsonl" in self.formats:
            yield results.jsonl_writer(folder / output.LINES)
        if "mcap" in self.formats:
            yield results_bag_writer(folder / "detections")
        if "kitti" in self.formats and isinstance(recording, SampleRecording):
            yield kitti_writer(folder / "kitti", recording.samples)
        if "video" in self.formats:
            cameras = [name for name, sensor in runner.synchroniser.sensors.items() if sensor.kind == "camera"]
            yield video_writer(folder / "video.mp4", cameras, range_m)


def run_recording(
    name: str,
    runner: OfflineRunner,
    detector: Detector,
    writers: Sequence[results.Write],
    reporter: Reporter,
    tally: Tally | None = None,
) -> InputSummary:
    began = time.monotonic()
    tally = tally or Tally()
    say = reporter.say
    say(f"{name}, by {detector.backend}:")
    for sensor, entry in runner.synchroniser.sensors.items():
        say(f"  {entry.kind:<6} {sensor}: {entry.topic}")
    for topic, why in runner.synchroniser.left_out.items():
        say(f"  not {topic}: {why}")
    with closing(runner.run(detector)) as frames:  # its threads read ahead, and must rest before it is asked
        for detected in reporter.progress(frames, runner.sweeps, "Detecting"):
            tally.add(detected)
            for write in writers:
                write(detected)
            if reporter.stopped():
                break
    summary = tally.summary(name, runner.faults())
    if reporter.stopped():
        return summary
    if not summary.frames:
        reasons = " ".join(f"{diagnostic.source}: {diagnostic.text}" for diagnostic in summary.problems)
        raise PerceptionError(f"{name} gave no usable frame. {reasons}")
    for diagnostic in summary.problems:
        count = f", in {diagnostic.frames} frames" if diagnostic.frames else ""
        level = "note" if diagnostic.code in NOTES else "warning"
        say(f"{level}: {diagnostic.source}{count}: {diagnostic.text}")
    objects = ", ".join(f"{count} {label}" for label, count in summary.objects.items()) or "no objects"
    say(f"{summary.frames} frames in {time.monotonic() - began:.1f} s, {summary.with_camera} of them with a camera")
    say(f"Boxes in {' and '.join(summary.frame_ids)}: {objects}")
    return summary
