"""`eval`"""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.cli.detect import DEFAULTS
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import STAGES
from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.output import Failure
from fusion_perception.tools.batch.jobs import Job, Reporter, reason
from fusion_perception.tools.batch.runner import Batch, run_jobs
from fusion_perception.tools.batch.sources import expanded
from fusion_perception.tools.evaluation.detecting import detect, gathered, jobs_of
from fusion_perception.tools.evaluation.faults.catalogue import parse_faults
from fusion_perception.tools.evaluation.faults.study import Study
from fusion_perception.tools.evaluation.faults.trials import Trials
from fusion_perception.tools.evaluation.pool import count_points
from fusion_perception.tools.evaluation.printing import print_scores
from fusion_perception.tools.evaluation.protocols import PROTOCOLS, ScoredRun, parse_protocols, score_pool, score_run
from fusion_perception.tools.evaluation.report import write_report
from fusion_perception.tools.evaluation.result_files import read_results
from fusion_perception.tools.evaluation.reuse import remembering_detector
from fusion_perception.tools.evaluation.scorer import Found, Scorer
from fusion_perception.tools.evaluation.subjects import Subject, open_subject
from fusion_perception.tools.evaluation.summary import as_json
from fusion_perception.tools.evaluation.variants import short_names, variants

MIN_SCORE = 0.05  # AP needs the weak boxes too
_WATCH = Reporter(say, progress)


def evaluate(
    datasets: Annotated[list[Path], Argument(help="Data sets, bags with ground truth, or folders of bags: pooled.")],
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
    workers: common.WorkersOption = None,
    ray: common.RayOption = None,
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
    asked = parse_protocols(protocol)
    chosen = parse_faults(fault or [])
    vehicle = load_rig(rig)
    splits: Sequence[Path | None] = (
        split * len(datasets) if split and not split[1:] else split or [None] * len(datasets)
    )
    if len(splits) != len(datasets):
        raise PerceptionError(
            f"There are {len(splits)} splits for {len(datasets)} data sets. Give one, or one for each."
        )
    if faulty and (ray or (workers or 1) > 1):
        raise PerceptionError("Faults are replayed in one process. Leave out --ray and --workers, or the faults.")
    fleet = Batch(workers, ray)
    given = [read_results(path) for path in results or []]
    inputs = [(path, frames) for named, frames in zip(datasets, splits, strict=True) for path in expanded(named)]
    points = dict[Subject, list[Array]]()
    failed = list[Failure]()
    for path, frames in inputs:
        try:
            subject = open_subject(path, frames, vehicle, truth_topic, given, bool(ours))
            counted = [count_points(s) for s in progress(subject.samples, len(subject.samples), "Counting points")]
            points[subject] = counted
        except Exception as error:
            if not inputs[1:]:
                raise
            failed.append(Failure(name=str(path), error=reason(error, say)))
            say(f"failed: {path}: {failed[-1].error}")
    for subject, variant in product(points, ours):
        subject.check_beam_step(variant.beam_step)
    if asked and ours and points:  # a protocol that does not fit is refused before the long part
        score_pool((scorer := Scorer(points)).pool([None] * len(scorer.samples)), asked)

    def scored(name: str, origin: dict[str, object], found: Found, usual_score: float) -> ScoredRun:
        if unanswered := found.count(None):
            say(
                f"warning: {name} has no result for {unanswered} of {len(found)} frames. Their objects count as missed."
            )
        cases = scorer.cases(found, usual_score if track_score is None else track_score)
        return score_run(name, origin, unanswered, cases, asked)

    with ExitStack() as stack:
        jobs = list[dict[Subject, Job]]()
        stopped = None
        if ours and points and not faulty and (ray or inputs[1:] or inputs[0][0] not in datasets):
            jobs = [jobs_of(list(points), variant, vehicle, out) for variant in ours]
            with common.deferred_interrupt() as stop:
                every = [job for each in jobs for job in each.values()]
                outcome = stack.enter_context(run_jobs(every, out, fleet, Reporter(say, progress, stop.is_set)))
            stopped = outcome.stopped
            for subject in list(points):  # it leaves all runs, so that they can still be compared
                if failures := outcome.failures([each[subject] for each in jobs]):
                    failed.append(failures[0])
                    del points[subject]
        if stopped or not points:
            common.end_badly(out, stopped, failed, len(inputs))
        scorer = Scorer(points)
        scratch = stack.enter_context(staged(out))
        subjects = scorer.subjects
        runs = list[ScoredRun]()
        studies = dict[int, Study]()
        for name, theirs in zip(short_names(results or []), given, strict=True):
            runs.append(scored(name, {"results": str(theirs.path)}, found := theirs.assign(scorer.samples), -math.inf))
            if (spare := len(theirs.stamped) - len(found) + found.count(None)) > 0:
                say(f"warning: {name} has {spare} frames that are not scored. Check that it has the same --split.")
        for number, variant in enumerate(ours):
            if jobs:
                folders = [jobs[number][subject].folder for subject in subjects]
            else:
                detector = (remembering_detector if faulty else load_detector)(variant.settings, say)
                folders = [Path(stack.enter_context(TemporaryDirectory(dir=out, prefix=".partial-"))) for _ in subjects]
                surveys = [
                    detect(s.recordings(variant.beam_step), variant.kinds, detector, vehicle, f, _WATCH, faulty)
                    for s, f in zip(subjects, folders, strict=True)
                ]
            found, ran_on = gathered(subjects, folders, scratch / f"run-{len(runs) + 1}.jsonl")
            used = {"backend": ran_on, "sensors": variant.kinds, "beam_step": variant.beam_step}
            runs.append(scored(variant.name, variant.settings.model_dump() | used, found, DEFAULTS.min_score))
            if faulty:
                trials = Trials(scorer, variant, detector, vehicle, surveys)
                studies[len(runs) - 1] = trials.study(runs[-1], chosen, progress)
        values = as_json(subjects, runs, studies) | ({"failed": list(map(dict, failed))} if failed else {})
        (scratch / "scores.json").write_text(f"{json.dumps(values, indent=2)}\n", encoding="utf-8")
        write_report(scratch / "report.html", subjects, runs, studies.values())
    print_scores(subjects, runs, studies.values())
    for each in () if asked else PROTOCOLS.values():
        if each.usual(runs[0].pool) and (why := each.lacks(runs[0].pool)):
            say(f"Not scored by {each.name}: {why}.")
    say(f"Wrote scores.json and report.html to {out}")
    common.end_badly(out, None, failed, len(inputs))
