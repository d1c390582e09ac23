"""The steps of `eval`: open the labels, get each run's boxes, score them, and write the results."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.files import released_with
from fusion_perception.recordings.output import Failure
from fusion_perception.recordings.result_files import Results
from fusion_perception.tools.batch.jobs import Job, Reporter
from fusion_perception.tools.evaluation.detecting import detect, gathered
from fusion_perception.tools.evaluation.faults.catalogue import Fault
from fusion_perception.tools.evaluation.faults.study import Study
from fusion_perception.tools.evaluation.faults.trials import Trials
from fusion_perception.tools.evaluation.protocols import ScoredRun, score_run
from fusion_perception.tools.evaluation.report import write_report
from fusion_perception.tools.evaluation.reuse import caching_detector
from fusion_perception.tools.evaluation.scorer import Found, Scorer
from fusion_perception.tools.evaluation.scores import ScoringProtocol
from fusion_perception.tools.evaluation.subjects import Subject
from fusion_perception.tools.evaluation.summary import as_json
from fusion_perception.tools.evaluation.variants import Variant

SCORES = "scores.json"
REPORT = "report.html"
released_files = released_with(SCORES, ("format_version", "datasets", "runs"), (REPORT, "run-[0-9]*.jsonl"))


def run_file(index: int) -> str:
    """The name of the file that keeps the boxes of one of the detector's runs."""
    return f"run-{index + 1}.jsonl"


@dataclass
class Evaluation:
    """Gathers the scored runs, whose files go into `folder`."""

    scorer: Scorer
    folder: Path
    protocols: Sequence[ScoringProtocol] | None
    track_score: float | None  # for result files
    reporter: Reporter
    runs: list[ScoredRun] = field(default_factory=list)
    studies: dict[int, Study] = field(default_factory=dict)  # by the index of their run

    def add_results(self, name: str, results: Results) -> None:
        """Someone's result file."""
        found = results.assign(self.scorer.samples)
        self._add(
            name,
            {"results": str(results.path)},
            found,
            None,
            -math.inf if self.track_score is None else self.track_score,
        )
        assigned = len(found) - found.count(None)
        if (spare := len(results.stamped) - assigned) > 0:
            self.reporter.say(
                f"warning: {name} has {spare} frames that are not scored. Check that it has the same --split."
            )

    def add_jobs(self, variant: Variant, jobs: Mapping[Subject, Job]) -> None:
        """The detector's boxes, which a batch has already made."""
        self._add_detections(variant, [jobs[subject].folder for subject in self.scorer.subjects])

    def run_detector(self, variant: Variant, rig: Rig, faults: Sequence[Fault] | None) -> None:
        """In this process. Unless `faults` is None it also runs under each of those, or if empty, the usual ones."""
        faulty = faults is not None
        detector = (caching_detector if faulty else load_detector)(variant.settings, self.reporter.say)
        with TemporaryDirectory(dir=self.folder) as scratch:
            folders = []
            clean_runs = []
            for number, subject in enumerate(self.scorer.subjects):
                folder = Path(scratch, str(number))
                folder.mkdir()
                recordings = subject.recordings(variant.beam_step)
                clean_runs.append(
                    detect(recordings, variant.kinds, variant.track_score, detector, rig, folder, self.reporter, faulty)
                )
                folders.append(folder)
            self._add_detections(variant, folders)
        if faults is not None:
            trials = Trials(self.scorer, variant, detector, rig, clean_runs)
            self.studies[len(self.runs) - 1] = trials.study(self.runs[-1], faults, self.reporter.progress)

    def write(self, failed: Sequence[Failure]) -> None:
        values = as_json(self.scorer.subjects, self.runs, self.studies)
        if failed:
            values["failed"] = [dict(failure) for failure in failed]
        (self.folder / SCORES).write_text(f"{json.dumps(values, indent=2)}\n", encoding="utf-8")
        write_report(self.folder / REPORT, self.scorer.subjects, self.runs, self.studies.values())

    def _add_detections(self, variant: Variant, folders: Sequence[Path]) -> None:
        found, planned, backend = gathered(self.scorer.subjects, folders, self.folder / run_file(len(self.runs)))
        used = {"backend": backend, "sensors": variant.kinds, "beam_step": variant.beam_step}
        self._add(variant.name, variant.settings.model_dump() | used, found, planned, variant.track_score)

    def _add(
        self, name: str, origin: dict[str, object], found: Found, planned: Found | None, track_score: float
    ) -> None:
        if missing := found.count(None):
            self.reporter.say(
                f"warning: {name} has no result for {missing} of {len(found)} frames. Their objects count as missed."
            )
        cases = self.scorer.cases(found, planned, track_score)
        self.runs.append(score_run(name, origin, missing, cases, self.protocols))
