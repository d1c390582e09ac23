"""`eval`"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle, product, repeat
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.cli.detect import DEFAULTS
from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.pack import CARD, load_pack
from fusion_perception.detectors.settings import STAGES
from fusion_perception.errors import PerceptionError
from fusion_perception.files import OutputFolder
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.output import Failure
from fusion_perception.recordings.result_files import Results, read_results
from fusion_perception.tools.batch.jobs import Job, Reporter, reason
from fusion_perception.tools.batch.runner import Batch, run_jobs
from fusion_perception.tools.batch.sources import expanded
from fusion_perception.tools.evaluation.card_scores import headline, write_card_scores
from fusion_perception.tools.evaluation.detecting import jobs_of
from fusion_perception.tools.evaluation.evaluation import REPORT, SCORES, Evaluation, released_files, run_file
from fusion_perception.tools.evaluation.faults.catalogue import parse_faults
from fusion_perception.tools.evaluation.pool import Pool, count_points
from fusion_perception.tools.evaluation.printing import print_scores
from fusion_perception.tools.evaluation.protocols import PROTOCOLS, parse_protocols, score_pool
from fusion_perception.tools.evaluation.scorer import Scorer
from fusion_perception.tools.evaluation.subjects import Subject, open_subject
from fusion_perception.tools.evaluation.variants import short_names, variants

MIN_SCORE = 0.05  # AP needs the weak boxes too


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
            help=f"Tracking and safety are scored from this score up: by default {DEFAULTS.min_score} for ours, else 0."
        ),
    ] = None,
    range_m: common.RangeOption = DEFAULTS.range_m,
    truth_topic: Annotated[str, Option(help="Where a bag holds its ground truth.")] = ground_truth.TOPIC,
    to_card: Annotated[
        str | None, Option(metavar="NAME", help="Also write the APs into the pack's model.yaml, under this name.")
    ] = None,
    workers: common.WorkersOption = None,
    ray: common.RayOption = None,
) -> None:
    """Score the detector, or anyone's results, against labels."""
    options = {"backend": backend, "precision": precision, "min_score": min_score, "range_m": range_m}
    faulty = bool(faults or fault)
    ours = []
    if not results or model or stages or beam_step or faulty:
        ours = variants(
            dict(options), model or [DEFAULTS.model], sensors or [], stages or [], beam_step or [], track_score
        )
    if to_card and len(ours) != 1:
        raise PerceptionError(f"--to-card takes one run of the detector, and there are {len(ours)}. Repeat no option.")
    protocols = parse_protocols(protocol)
    chosen_faults = parse_faults(fault or []) if faulty else None
    vehicle = load_rig(rig)
    inputs = _inputs(datasets, split or [])
    if faulty and (ray or (workers or 1) > 1):
        raise PerceptionError("Faults are replayed in one process. Leave out --ray and --workers, or the faults.")
    batch = Batch(workers, ray)
    theirs = [read_results(path) for path in results or []]
    read = [rig, *(split or []), *vehicle.calibration, *(each.path for each in theirs)]
    output = OutputFolder(out, "eval", read, released_files)
    output.check([SCORES, REPORT, *(run_file(len(theirs) + index) for index in range(len(ours)))])
    points, failed = _open_subjects(inputs, vehicle, truth_topic, theirs, bool(ours))
    for subject, variant in product(points, ours):
        subject.check_beam_step(variant.beam_step)
    if protocols and ours and points:  # a protocol that does not fit is refused before the long part
        scorer = Scorer(points)
        score_pool(scorer.pool([None] * len(scorer.samples)), protocols)

    with ExitStack() as stack:
        jobs = list[dict[Subject, Job]]()
        stopped = None
        several = len(inputs) > 1 or inputs[0][0] not in datasets
        if ours and points and not faulty and (ray or several):
            jobs = [jobs_of(list(points), variant, vehicle, out) for variant in ours]
            with common.deferred_interrupt() as stop:
                every = [job for each in jobs for job in each.values()]
                outcome = stack.enter_context(run_jobs(every, out, batch, Reporter(say, progress, stop.is_set)))
            stopped = outcome.stopped
            for subject in list(points):  # one that failed leaves all runs, so that they can still be compared
                if failures := outcome.failures([each[subject] for each in jobs]):
                    failed.append(failures[0])
                    del points[subject]
        if stopped or not points:
            common.end_badly(out, stopped, failed, len(inputs))
        scratch = stack.enter_context(output.staged())
        evaluation = Evaluation(Scorer(points), scratch, protocols, track_score, Reporter(say, progress))
        for name, each in zip(short_names(results or []), theirs, strict=True):
            evaluation.add_results(name, each)
        for number, variant in enumerate(ours):
            if jobs:
                evaluation.add_jobs(variant, jobs[number])
            else:
                evaluation.run_detector(variant, vehicle, chosen_faults)
        evaluation.write(failed)
    print_scores(evaluation.scorer.subjects, evaluation.runs, evaluation.studies.values())
    if not protocols:
        _say_what_is_not_scored(evaluation.runs[0].pool)
    say(f"Wrote {SCORES} and {REPORT} to {out}")
    common.end_badly(out, None, failed, len(inputs))
    if to_card:
        pack = load_pack(ours[0].settings.model)
        write_card_scores(pack, scores := headline(to_card, evaluation.runs[-1].scores))
        say(f"Wrote {len(scores)} scores to {pack.folder / CARD}")


def _inputs(datasets: Sequence[Path], splits: Sequence[Path]) -> list[tuple[Path, Path | None]]:
    """Each data set or bag, with its split."""
    if len(splits) not in (0, 1, len(datasets)):
        raise PerceptionError(
            f"There are {len(splits)} splits for {len(datasets)} data sets. Give one, or one for each."
        )
    each_split: Iterator[Path | None] = cycle(splits) if splits else repeat(None)
    return [(path, split) for named, split in zip(datasets, each_split, strict=False) for path in expanded(named)]


def _open_subjects(
    inputs: Sequence[tuple[Path, Path | None]], rig: Rig, truth_topic: str, results: Sequence[Results], detects: bool
) -> tuple[dict[Subject, list[Array]], list[Failure]]:
    """Each subject with the counts of points in its labelled boxes, and the inputs that cannot be read."""
    points = {}
    failed = []
    for path, split in inputs:
        try:
            subject = open_subject(path, split, rig, truth_topic, results, detects)
            samples = progress(subject.samples, len(subject.samples), "Counting points")
            points[subject] = [count_points(sample) for sample in samples]
        except Exception as error:
            if len(inputs) == 1:
                raise
            failed.append(Failure(name=str(path), error=reason(error, say)))
            say(f"failed: {path}: {failed[-1].error}")
    return points, failed


def _say_what_is_not_scored(pool: Pool) -> None:
    for protocol in PROTOCOLS.values():
        if protocol.usual(pool) and (why := protocol.lacks(pool)):
            say(f"Not scored by {protocol.name}: {why}.")
