"""Labelling as a batch job. A worker never touches the set, so it cannot meet a correction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fusion_perception.frames import CalibratedFrame, Kind
from fusion_perception.recordings.box_input import BoxInput
from fusion_perception.recordings.labelled import sets
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.autolabel.job import label_recording
from fusion_perception.tools.autolabel.review import refresh_review
from fusion_perception.tools.autolabel.teacher import Teacher
from fusion_perception.tools.batch.jobs import Job, Recipe, Reporter
from fusion_perception.tools.batch.sources import BatchInput

_loaded: dict[str, Teacher] = {}  # a worker keeps its networks from one recording to the next


@dataclass(frozen=True)
class Labelling:
    kinds: tuple[Kind, ...]
    every: int
    boxes: BoxInput | None = None

    def job(self, source: BatchInput, recipe: Recipe, out: Path) -> Job:
        sequence = out / source.folder_name()
        move = partial(_move, recipe.settings.range_m)
        work = partial(self._work, sequence.absolute())
        return Job(source, sequence, recipe, work, move=move, editable=(f"{sets.LABELS}/*", sets.REVIEW))

    def _work(self, sequence: Path, source: BatchInput, recipe: Recipe, folder: Path, reporter: Reporter) -> None:
        sets.check_replaceable(sequence)  # now, and not after the job's long part
        recording = source.open()
        runner = OfflineRunner(recording, recipe.rig, self.kinds)
        runner.box_source = self.boxes.open(recording, reporter.say) if self.boxes else None
        if recipe.key not in _loaded:
            _loaded.clear()
            _loaded[recipe.key] = Teacher(recipe.settings, reporter.say)

        def frames() -> Iterator[CalibratedFrame]:
            for frame in reporter.progress(runner.calibrated(), runner.sweeps, "Labelling"):
                if reporter.stopped():
                    raise InterruptedError  # a part of a drive must not replace the whole
                yield frame

        done = label_recording(recording, frames(), _loaded[recipe.key], folder, self.every)
        for diagnostic in done.diagnostics:
            reporter.say(f"warning: {diagnostic}")
        objects = ", ".join(f"{count} {name}" for name, count in done.objects.items()) or "no objects"
        reporter.say(f"{source.name}: {done.frames} frames model-labelled, {done.left_out} left out: {objects}")


def _move(range_m: float, made: Path, sequence: Path) -> None:
    with sets.replacing(sequence) as scratch:
        for path in made.iterdir():
            path.replace(scratch / path.name)
    if sets.corrected_frames(sequence) or sets.deleted_frames(sequence):
        refresh_review(sequence, range_m)
