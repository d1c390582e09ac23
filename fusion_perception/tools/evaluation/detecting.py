"""The detector's runs for `eval`: a job for each subject and variant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import Kind
from fusion_perception.recordings.inputs import is_bag
from fusion_perception.recordings.output import BY_BAG, LINES
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.results import jsonl_writer
from fusion_perception.tools.batch.detecting import detector_of, run_recording
from fusion_perception.tools.batch.jobs import Job, Recipe, Reporter
from fusion_perception.tools.batch.sources import BatchInput
from fusion_perception.tools.evaluation.faults.clean_run import CleanRun
from fusion_perception.tools.evaluation.planner_run import PLANNER_LINES, PlannerRunner
from fusion_perception.tools.evaluation.scorer import Found, own_boxes
from fusion_perception.tools.evaluation.subjects import Subject, open_subject
from fusion_perception.tools.evaluation.variants import Variant

BACKEND = "backend.txt"


@dataclass(frozen=True)
class _EvalWork:
    kinds: tuple[Kind, ...]
    beam_step: int
    track_score: float

    def __call__(self, source: BatchInput, recipe: Recipe, folder: Path, reporter: Reporter) -> None:
        if is_bag(source.path):
            recordings = [source.open()]
        else:
            recordings = open_subject(source.path, source.split, recipe.rig, "", [], True).recordings(self.beam_step)
        detector = detector_of(recipe, reporter.say)
        detect(recordings, self.kinds, self.track_score, detector, recipe.rig, folder, reporter)


def jobs_of(subjects: Sequence[Subject], variant: Variant, rig: Rig, out: Path) -> dict[Subject, Job]:
    work = _EvalWork(variant.kinds, variant.beam_step, variant.track_score)
    recipe = Recipe.of(variant.settings, rig, work)
    jobs = {}
    for subject in subjects:
        source = BatchInput(str(subject.path), subject.path, subject.split)
        name = source.folder_name(recipe.settings, work, subject.split and subject.split.resolve())
        jobs[subject] = Job(source, out / BY_BAG / name, recipe, work, "eval")
    return jobs


def detect(
    recordings: Sequence[Recording],
    kinds: tuple[Kind, ...],
    track_score: float,
    detector: Detector,
    rig: Rig,
    folder: Path,
    reporter: Reporter,
    record_clean_runs: bool = False,
) -> list[CleanRun]:
    """Writes the lines that `detect` would, and those of the planner's tracks."""
    clean_runs = []
    with jsonl_writer(folder / LINES) as write, jsonl_writer(folder / PLANNER_LINES) as write_planned:
        for recording in recordings:
            runner = PlannerRunner(recording, rig, kinds, track_score, write_planned)
            used = {name: entry for name, entry in runner.synchroniser.sensors.items() if entry.topic in runner.topics}
            clean_runs.append(CleanRun(used))
            writers = [write, clean_runs[-1].add] if record_clean_runs else [write]
            run_recording(recording.name, runner, detector, writers, reporter)
            if reporter.stopped():
                break
    (folder / BACKEND).write_text(detector.backend, encoding="utf-8")
    return clean_runs


def gathered(subjects: Sequence[Subject], folders: Sequence[Path], joined: Path) -> tuple[Found, Found, str]:
    """All frames' boxes and planner's tracks, and what made them.

    Each subject is matched alone, since two may share their stamps.
    """
    with joined.open("wb") as file:
        file.writelines((folder / LINES).read_bytes() for folder in folders)
    found = []
    planned = []
    for subject, folder in zip(subjects, folders, strict=True):
        found += own_boxes(folder / LINES, subject.samples)
        planned += own_boxes(folder / PLANNER_LINES, subject.samples)
    backends = {(folder / BACKEND).read_text(encoding="utf-8") for folder in folders}
    return found, planned, ", ".join(sorted(backends))
