"""`eval`"""

import json
import math
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import rich.box
import rich.table
from rich.console import Console
from typer import Argument, Option

from fusion_perception.calibration.rig import Rig, load_rig
from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.cli.detect import DEFAULTS, run_recording
from fusion_perception.errors import PerceptionError
from fusion_perception.evaluation.faults.catalogue import parse_faults
from fusion_perception.evaluation.faults.study import Study
from fusion_perception.evaluation.faults.survey import Survey
from fusion_perception.evaluation.faults.trials import Trials
from fusion_perception.evaluation.pool import count_points
from fusion_perception.evaluation.protocols import PROTOCOLS, Run, parse_protocols, score_pool, score_run
from fusion_perception.evaluation.report import write_report
from fusion_perception.evaluation.result_files import read_results
from fusion_perception.evaluation.reuse import remembering_detector
from fusion_perception.evaluation.scorer import Found, Scorer
from fusion_perception.evaluation.subjects import Subject, open_subject
from fusion_perception.evaluation.summary import as_json, fault_table, tables
from fusion_perception.evaluation.variants import Variant, short_names, variants
from fusion_perception.files import staged
from fusion_perception.inference.detector import Detector
from fusion_perception.inference.stages import STAGES
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.results import jsonl_writer

MIN_SCORE = 0.05  # AP needs the weak boxes too


def evaluate(
    datasets: Annotated[list[Path], Argument(help="Data set folders, or bags with ground truth. Several are pooled.")],
    out: Annotated[Path, Option(help="Folder for scores.json and report.html.")] = Path("eval"),
    results: Annotated[
        list[Path] | None,
        Option(
            help="Score these, not the detector: a .jsonl, KITTI folder or .txt, nuScenes .json or bag. Repeatable."
        ),
    ] = None,
    model: Annotated[list[str] | None, Option(help="A shipped pack's name, or a pack's folder. Repeatable.")] = None,
    split: Annotated[
        list[Path] | None, Option(help="A file of frame names: one for all data sets, or for each.")
    ] = None,
    protocol: Annotated[str | None, Option(help=f"Any of {', '.join(PROTOCOLS)}. By default, all that fit.")] = None,
    beam_step: Annotated[list[int] | None, Option(min=1, help="Keep every Nth beam of the LiDAR. Repeatable.")] = None,
    rig: common.RigOption = None,
    backend: common.BackendOption = DEFAULTS.backend,
    precision: common.PrecisionOption = DEFAULTS.precision,
    sensors: Annotated[
        list[str] | None, Option(help="The kinds of sensor to use, with commas: by default all. Repeatable.")
    ] = None,
    stages: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join(STAGES)} with commas, or none. Repeatable.")
    ] = None,
    faults: Annotated[bool, Option("--faults", help="Also replay the recording under each usual fault.")] = False,
    fault: Annotated[
        list[str] | None, Option(help="Replay it under this fault, such as camera-dark or fog. Repeatable.")
    ] = None,
    min_score: common.MinScoreOption = MIN_SCORE,
    track_score: Annotated[
        float | None,
        Option(
            help=f"Tracking is scored on boxes from this score up: by default {DEFAULTS.min_score} for ours, else all."
        ),
    ] = None,
    range_m: common.RangeOption = DEFAULTS.range_m,
    truth_topic: Annotated[str, Option(help="Where a bag holds its ground truth.")] = ground_truth.TOPIC,
) -> None:
    """Score the detector, or anyone's results, against labels."""
    options = {"backend": backend, "precision": precision, "min_score": min_score, "range_m": range_m}
    faulty = bool(faults or fault)
    detects = not results or model or stages or beam_step or faulty
    ours = (
        variants(dict(options), model or [DEFAULTS.model], sensors or [], stages or [], beam_step or [])
        if detects
        else []
    )
    asked, chosen, vehicle = parse_protocols(protocol), parse_faults(fault or []), load_rig(rig)
    splits: Sequence[Path | None] = (
        split * len(datasets) if split and not split[1:] else split or [None] * len(datasets)
    )
    if len(splits) != len(datasets):
        raise PerceptionError(
            f"There are {len(splits)} splits for {len(datasets)} data sets. Give one, or one for each."
        )
    given = [read_results(path) for path in results or []]
    subjects = [
        open_subject(path, frames, vehicle, truth_topic, given, bool(ours))
        for path, frames in zip(datasets, splits, strict=True)
    ]
    samples = [sample for subject in subjects for sample in subject.samples]
    scorer = Scorer(subjects, [count_points(sample) for sample in progress(samples, len(samples), "Counting points")])

    def scored(name: str, origin: dict[str, object], found: Found, usual_score: float) -> Run:
        if unanswered := found.count(None):
            say(
                f"warning: {name} has no result for {unanswered} of {len(found)} frames. Their objects count as missed."
            )
        cases = scorer.cases(found, usual_score if track_score is None else track_score)
        return score_run(name, origin, unanswered, cases, asked)

    if asked and ours:  # a protocol that does not fit is refused before the long part
        score_pool(scorer.pool([None] * len(samples)), asked)
    with staged(out) as scratch:
        runs, studies = list[Run](), dict[int, Study]()
        for name, theirs in zip(short_names(results or []), given, strict=True):
            runs.append(scored(name, {"results": str(theirs.path)}, found := theirs.assign(samples), -math.inf))
            if (spare := len(theirs.stamped) - len(found) + found.count(None)) > 0:
                say(f"warning: {name} has {spare} frames that are not scored. Check that it has the same --split.")
        for variant in ours:
            path = scratch / f"run-{len(runs) + 1}.jsonl"
            detector = (remembering_detector if faulty else Detector)(variant.settings, say)
            surveys = [_detect(subject, variant, detector, vehicle, path, faulty) for subject in subjects]
            used = {"backend": detector.backend, "sensors": variant.kinds, "beam_step": variant.beam_step}
            origin = variant.settings.model_dump() | used
            runs.append(scored(variant.name, origin, scorer.own_boxes(path), DEFAULTS.min_score))
            if faulty:
                trials = Trials(scorer, variant, detector, vehicle, surveys)
                studies[len(runs) - 1] = trials.study(runs[-1], chosen, progress)
        text = json.dumps(as_json(subjects, runs, studies), indent=2)
        (scratch / "scores.json").write_text(f"{text}\n", encoding="utf-8")
        write_report(scratch / "report.html", subjects, runs, studies.values())
    _print(subjects, runs, studies.values())
    for each in () if asked else PROTOCOLS.values():
        if each.usual(runs[0].pool) and (reason := each.lacks(runs[0].pool)):
            say(f"Not scored by {each.name}: {reason}.")
    say(f"Wrote scores.json and report.html to {out}")


def _detect(
    subject: Subject, variant: Variant, detector: Detector, rig: Rig, path: Path, surveying: bool
) -> list[Survey]:
    """Appends what `detect` would write."""
    surveys = []
    with jsonl_writer(path) as write:
        for recording in subject.recordings(variant.beam_step):
            pipeline = Pipeline(recording, rig, variant.kinds)
            surveys.append(Survey({n: s for n, s in pipeline.intake.sensors.items() if s.topic in pipeline.topics}))
            run_recording(recording.name, pipeline, detector, [write, surveys[-1].add] if surveying else [write])
    return surveys


def _print(subjects: Sequence[Subject], runs: Sequence[Run], studies: Iterable[Study]) -> None:
    # A figure that is cut short is worse than a line that wraps.
    console = Console(markup=False, highlight=False, emoji=False, width=max(shutil.get_terminal_size().columns, 160))
    for subject in subjects:
        console.print(
            f"{subject.path}: {len(subject.samples)} frames of {subject.samples[0].source.name}", soft_wrap=True
        )
    for table, notes in [*((t, []) for t in tables(runs)), *((fault_table(s), s.notes()) for s in studies)]:
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, column in enumerate(table.columns):
            shown.add_column("\n".join(column.rsplit(" ", 1)), justify="left" if index < table.names else "right")
        for row in table.rows:
            shown.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(shown if table.rows else "No labelled object counts.")
        for note in notes:
            console.print(note, soft_wrap=True)
