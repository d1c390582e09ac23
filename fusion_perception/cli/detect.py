"""`detect`"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import NO_ROOM, OutputFolder, validated
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.process_tuning import settle_memory, tune_process
from fusion_perception.recordings import output
from fusion_perception.recordings.box_input import BoxInput
from fusion_perception.recordings.inputs import is_bag
from fusion_perception.recordings.licences import licence_notice
from fusion_perception.recordings.released_results import released_results
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.recordings.summary import Summary
from fusion_perception.tools.batch.detecting import Detecting
from fusion_perception.tools.batch.jobs import Job, Recipe, Reporter
from fusion_perception.tools.batch.manifests import files_of
from fusion_perception.tools.batch.runner import Batch, run_jobs
from fusion_perception.tools.batch.sources import BatchInput, sources_of
from fusion_perception.visualisation.viewer import check_viewer, viewer

FORMATS = ("jsonl", "mcap", "kitti")
DEFAULTS = DetectorSettings()


def detect(
    inputs: Annotated[
        list[Path], Argument(help="Bags (MCAP, db3, ROS 1), folders of bags, data sets, or cloud files.")
    ],
    out: Annotated[Path, Option(help="Folder for the results.")],
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    boxes: common.BoxesOption = None,
    backend: common.BackendOption = DEFAULTS.backend,
    precision: common.PrecisionOption = DEFAULTS.precision,
    sensors: common.SensorsOption = "lidar,depth,camera,radar",
    stages: common.StagesOption = DEFAULTS.stages,
    min_score: common.MinScoreOption = DEFAULTS.min_score,
    range_m: common.RangeOption = DEFAULTS.range_m,
    formats: Annotated[str, Option("--format", help="Any of jsonl, mcap and kitti, with commas.")] = "jsonl",
    split: common.SplitOption = None,
    video: Annotated[bool, Option("--video", help="Also write the cameras beside a BEV (top view).")] = False,
    view: Annotated[bool, Option("--view", help="Show each frame with its boxes in a 3D window.")] = False,
    workers: common.WorkersOption = None,
    ray: common.RayOption = None,
) -> None:
    """Turn recordings into 3D boxes, without ROS."""
    options = {
        "model": model,
        "backend": backend,
        "precision": precision,
        "stages": stages,
        "min_score": min_score,
        "range_m": range_m,
    }
    settings = validated(DetectorSettings, options, "Options")
    kinds = parse_kinds(sensors)
    vehicle = load_rig(rig)
    wanted = {name.strip().lower() for name in formats.split(",")}
    if not wanted <= set(FORMATS):
        raise PerceptionError(f"--format {formats!r} is not known. Choose from {', '.join(FORMATS)}.")
    if view and (ray or (workers or 1) > 1):
        raise PerceptionError("--view shows one recording at a time, on this machine. Leave out --ray and --workers.")
    batch = Batch(workers, ray, here=view)
    sources = sources_of(inputs, split)
    opened = (source.opened or source.open() for source in sources)
    if "kitti" in wanted and not all(isinstance(r, SampleRecording) and r.samples[0].sight for r in opened):
        raise PerceptionError(
            "--format kitti needs the labels' camera. Give a KITTI folder or an Astyx one, or use jsonl."
        )
    if view:
        check_viewer()
    box_input = BoxInput.of(boxes, len(sources)) if boxes else None
    work = Detecting(kinds, tuple(sorted(wanted | ({"video"} if video else set()))), boxes=box_input)
    recipe = Recipe.of(settings, vehicle, work)
    read = [
        rig,
        split,
        box_input.path if box_input else None,
        *vehicle.calibration,
        *(source.path for source in sources),
    ]
    results = OutputFolder(out, "detect", read, released_results)
    suffixes = [f"-{number}" for number in range(1, len(sources) + 1)] if len(sources) > 1 else [""]
    results.check({name: None for suffix in suffixes for name in output.names_of(work.formats, suffix)})
    tune_process()
    settle_memory()
    if notice := licence_notice(model, load_pack(model).card.origin.licence):
        say(notice)
    with ExitStack() as stack:
        work = replace(work, shown=(stack.enter_context(viewer(say)),) if view else ())
        reporter = Reporter(say, progress, stack.enter_context(common.deferred_interrupt()).is_set)
        if len(sources) == 1 and not ray and (sources[0].path in inputs or is_bag(inputs[0])):
            _detect_one(sources[0], recipe, work, results, reporter)
        else:
            jobs = [
                Job(source, out / output.BY_BAG / source.folder_name(), recipe, work, "detect", released_results)
                for source in sources
            ]
            _detect_many(jobs, model, results, batch, reporter)


def _detect_one(source: BatchInput, recipe: Recipe, work: Detecting, results: OutputFolder, reporter: Reporter) -> None:
    out = results.folder
    earlier = _holds_results(out)
    with results.staged() as scratch:
        try:
            work(source, recipe, scratch, reporter)
        except OSError as error:
            if error.errno not in NO_ROOM or earlier or not output.read_summary(scratch):
                raise
        if not (summary := output.read_summary(scratch)) or (summary.stopped and earlier):
            say(f"Interrupted. {out} is left as it was.")
            raise KeyboardInterrupt
        written = sorted(path.name for path in scratch.iterdir())
    _tell(out, written, summary)
    common.end_badly(out, summary.stopped, [], 1)


def _detect_many(jobs: Sequence[Job], model: str, results: OutputFolder, batch: Batch, reporter: Reporter) -> None:
    out = results.folder
    earlier = _holds_results(out)
    with run_jobs(jobs, out, batch, reporter) as outcome:
        failed = outcome.failures(jobs)
        folders = {folder: folder for folder in outcome.done} | outcome.cut_short
        own = {job: summary for job, folder in folders.items() if (summary := output.read_summary(folder))}
        if not own or (outcome.stopped and earlier):
            kept = f", but for the {len(outcome.done)} finished in {output.BY_BAG}" if outcome.done else ""
            say(f"{out} is left as it was{kept}.")
        else:
            with results.staged() as scratch:
                output.reserve(scratch)
                parts = []
                for number, job in enumerate(jobs, 1):
                    if job.folder in own:
                        folder = folders[job.folder]
                        output.join(scratch, folder, files_of(folder), f"-{number}" if len(jobs) > 1 else "")
                        where = str(folder.relative_to(out)) if job.folder in outcome.done else None
                        known = {"name": job.source.name, "number": number, "folder": where}
                        parts.append(output.Joined.model_validate(dict(own[job.folder].inputs[0]) | known))
                backend = ", ".join(sorted({each.backend for each in own.values()}))
                first = next(iter(own.values()))
                summary = output.JoinedSummary(
                    model=model,
                    licence=first.licence,
                    non_commercial=first.non_commercial,
                    backend=backend,
                    inputs=parts,
                    stopped=outcome.stopped,
                    failed=failed or None,
                )
                output.write_summary(scratch, summary)
                written = sorted(path.name for path in scratch.iterdir())
            _tell(out, written, summary)
    common.end_badly(out, outcome.stopped, failed, len(jobs))


def _holds_results(out: Path) -> bool:
    return any((out / name).exists() for name in (output.LINES, output.SUMMARY))


def _tell(out: Path, written: list[str], summary: Summary) -> None:
    so_far = f", as far as frame {sum(part.frames for part in summary.inputs)}" if summary.stopped else ""
    say(f"Wrote {_few(written)} to {out}{so_far}")
    if stale := output.left_over(out, written):
        say(f"warning: {_few(stale)} in {out}: left from an earlier run, and no result of this one.")


def _few(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")
