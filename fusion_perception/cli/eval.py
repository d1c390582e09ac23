"""`eval`"""

import json
import math
import shutil
from collections.abc import Sequence
from itertools import product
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
from fusion_perception.evaluation.pool import Case, Pool, count_points
from fusion_perception.evaluation.protocols import PROTOCOLS, Run, parse_protocols, score_pool, score_run
from fusion_perception.evaluation.report import write_report
from fusion_perception.evaluation.result_files import Results, read_results
from fusion_perception.evaluation.subjects import Subject, open_subject
from fusion_perception.evaluation.summary import as_json, tables
from fusion_perception.files import staged, validated
from fusion_perception.frames import Kind
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.results import jsonl_writer
from fusion_perception.recordings.sample import Labels

MIN_SCORE = 0.05  # AP needs the weak boxes too
NOTHING = Labels.join([])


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
    sensors: common.SensorsOption = "lidar,camera,radar",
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
    options = {"backend": backend, "min_score": min_score, "range_m": range_m}
    models = model or ([] if results and not beam_step else [DEFAULTS.model])
    detectors = [validated(DetectorSettings, options | {"model": name}, "Options") for name in models]
    asked, kinds, vehicle = parse_protocols(protocol), parse_kinds(sensors), load_rig(rig)
    splits: Sequence[Path | None] = (
        split * len(datasets) if split and not split[1:] else split or [None] * len(datasets)
    )
    if len(splits) != len(datasets):
        raise PerceptionError(
            f"There are {len(splits)} splits for {len(datasets)} data sets. Give one, or one for each."
        )
    given = [read_results(path) for path in results or []]
    subjects = [
        open_subject(path, frames, vehicle, truth_topic, given, bool(detectors))
        for path, frames in zip(datasets, splits, strict=True)
    ]
    samples = [sample for subject in subjects for sample in subject.samples]
    points = [count_points(sample) for sample in progress(samples, len(samples), "Counting points")]

    def cases(found: Sequence[Labels | None], least: float = -math.inf) -> list[list[Case]]:
        frames = zip(samples, points, found, strict=True)
        each = (Case(s, s.labels or NOTHING, n, f or NOTHING, least) for s, n, f in frames)
        return [[next(each) for _ in subject.samples] for subject in subjects]

    def scored(name: str, origin: dict[str, object], source: Results, usual_score: float) -> Run:
        found = source.assign(samples)
        if unanswered := found.count(None):
            say(
                f"warning: {name} has no result for {unanswered} of {len(found)} frames. Their objects count as missed."
            )
        if (spare := len(source.stamped) - len(found) + unanswered) > 0:
            say(
                f"warning: {name} has {spare} frames that are not scored. Check that it was made with the same --split."
            )
        return score_run(
            name, origin, unanswered, cases(found, usual_score if track_score is None else track_score), asked
        )

    if asked and detectors:  # a protocol that does not fit is refused before the long part
        score_pool(Pool([case for part in cases([None] * len(samples)) for case in part]), asked)
    with staged(out) as scratch:
        names = _names(results or [])
        runs = [
            scored(name, {"results": str(each.path)}, each, -math.inf) for name, each in zip(names, given, strict=True)
        ]
        variants = product(zip(_names([Path(name) for name in models]), detectors, strict=True), beam_step or [1])
        for (name, settings), step in variants:
            path = scratch / f"run-{len(runs) + 1}.jsonl"
            used = _detect(subjects, settings, vehicle, kinds, step, path)
            origin = settings.model_dump() | {"backend": used, "sensors": kinds, "beam_step": step}
            runs.append(
                scored(
                    name if step == 1 else f"{name}, 1 beam in {step}", origin, read_results(path), DEFAULTS.min_score
                )
            )
        (scratch / "scores.json").write_text(json.dumps(as_json(subjects, runs), indent=2) + "\n", encoding="utf-8")
        write_report(scratch / "report.html", subjects, runs)
    _print(subjects, runs)
    for each in () if asked else PROTOCOLS.values():
        if each.usual(runs[0].pool) and (reason := each.lacks(runs[0].pool)):
            say(f"Not scored by {each.name}: {reason}.")
    say(f"Wrote scores.json and report.html to {out}")


def _names(paths: Sequence[Path]) -> list[str]:
    """As few of their last parts as tell them apart."""
    parts = [path.absolute().parts for path in paths]
    depth = next((n for n in range(1, 9) if len({each[-n:] for each in parts}) == len(set(parts))), 0)
    return [str(Path(*each[-depth:])) for each in parts]


def _detect(
    subjects: Sequence[Subject], settings: DetectorSettings, rig: Rig, kinds: Sequence[Kind], beam_step: int, path: Path
) -> str:
    """Writes what `detect` would, and returns the backend that ran."""
    recordings = [recording for subject in subjects for recording in subject.recordings(beam_step)]
    detector = Detector(settings, say)
    with jsonl_writer(path) as write:
        for recording in recordings:
            run_recording(recording.name, Pipeline(recording, rig, kinds), detector, [write])
    return detector.backend


def _print(subjects: Sequence[Subject], runs: Sequence[Run]) -> None:
    # A figure that is cut short is worse than a line that wraps.
    console = Console(markup=False, highlight=False, emoji=False, width=max(shutil.get_terminal_size().columns, 160))
    for subject in subjects:
        console.print(
            f"{subject.path}: {len(subject.samples)} frames of {subject.samples[0].source.name}", soft_wrap=True
        )
    for table in tables(runs):
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, column in enumerate(table.columns):
            shown.add_column("\n".join(column.rsplit(" ", 1)), justify="left" if index < table.names else "right")
        for row in table.rows:
            shown.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(shown if table.rows else "No labelled object counts.")
