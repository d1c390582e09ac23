"""`label`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.recordings.box_input import BoxInput
from fusion_perception.recordings.labelled import sets
from fusion_perception.tools.autolabel import sustech
from fusion_perception.tools.autolabel.batch_job import Labelling
from fusion_perception.tools.autolabel.review import refresh_review
from fusion_perception.tools.batch.jobs import Recipe, Reporter
from fusion_perception.tools.batch.manifests import locked_scratch
from fusion_perception.tools.batch.runner import Batch, run_jobs
from fusion_perception.tools.batch.sources import sources_of

DEFAULTS = DetectorSettings()


def label(
    inputs: Annotated[
        list[Path], Argument(help="Bags, folders of bags, data sets or clouds. To export or import, a labelled set.")
    ],
    out: Annotated[Path | None, Option(help="Folder for the labelled set. Corrections in it are kept.")] = None,
    every: Annotated[int, Option(min=1, help="Store one frame in so many. The teacher still sees all.")] = 1,
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    boxes: common.BoxesOption = None,
    backend: common.BackendOption = DEFAULTS.backend,
    sensors: common.SensorsOption = "lidar,depth,camera,radar",
    range_m: common.RangeOption = DEFAULTS.range_m,
    split: common.SplitOption = None,
    workers: common.WorkersOption = None,
    ray: common.RayOption = None,
    export: Annotated[Path | None, Option(help="Write the set to this folder as scenes for SUSTechPOINTS.")] = None,
    corrected: Annotated[Path | None, Option("--import", help="Read corrections from the scenes here.")] = None,
) -> None:
    """Label recordings with the offline teacher, for `train`. Or exchange the labels with a tool that corrects them."""
    given = [name for name, value in {"--out": out, "--export": export, "--import": corrected}.items() if value]
    if len(given) != 1:
        raise PerceptionError(
            f"Got {' and '.join(given) or 'no folder'}. Give one of --out to label, --export or --import."
        )
    settings = validated(DetectorSettings, {"model": model, "backend": backend, "range_m": range_m}, "Options")
    if not out:
        if len(inputs) > 1 or not sets.is_labelled(inputs[0]):
            seen = f"{len(inputs)} inputs were given" if inputs[1:] else f"{inputs[0]} holds no {sets.CARD}"
            raise PerceptionError(f"{given[0]} takes one labelled set, and {seen}. Name the --out of `label`.")
        if export:
            _export(inputs[0], export)
        if corrected:
            _import(inputs[0], corrected, range_m)
        return
    if (out / sets.CARD).exists():
        raise PerceptionError(f"{out} is one sequence of a set. Name the set's folder, {out.resolve().parent}.")
    batch = Batch(workers, ray)
    sources = sources_of(inputs, split)
    work = Labelling(parse_kinds(sensors), every, BoxInput.of(boxes, len(sources)) if boxes else None)
    recipe = Recipe.of(settings, load_rig(rig), work)
    jobs = [work.job(source, recipe, out) for source in sources]
    with (
        common.deferred_interrupt() as stop,
        run_jobs(jobs, out, batch, Reporter(say, progress, stop.is_set)) as outcome,
    ):
        for folder in sorted(outcome.done):
            say(f"Review {folder / sets.REVIEW}")
    common.end_badly(out, outcome.stopped, outcome.failures(jobs), len(jobs))


def _export(labels: Path, folder: Path) -> None:
    for sequence in sets.sequence_folders(labels):
        if not (scene := folder / sequence.resolve().name).exists():
            say(f"Wrote {sustech.export_scene(sequence, scene, progress)} frames to {scene}")
        elif (scene / sustech.RECORD).is_file():
            say(f"warning: {scene} is left as it is, since it may hold edits. For newer labels, name a new folder.")
        else:
            raise PerceptionError(f"{scene} exists, and is no scene of an export. Name a new folder.")
    say(f"Link the scenes into the `data` folder of SUSTechPOINTS. Afterwards, run this with --import {folder}")


def _import(labels: Path, folder: Path, range_m: float) -> None:
    if not (scenes := sustech.scenes_in(folder)):
        raise PerceptionError(f"{folder} holds no scene with an {sustech.RECORD}. Name the folder that --export wrote.")
    sequences = {each.resolve().name: each for each in sets.sequence_folders(labels)}
    refused = []
    with locked_scratch(labels.resolve().parent if (labels / sets.CARD).exists() else labels):
        for scene in scenes:
            try:
                record = sustech.read_record(scene)
                if not (sequence := sequences.get(record.sequence)):
                    raise PerceptionError(f"{scene} is of {record.sequence}, which {labels} lacks. Name its own set.")
            except PerceptionError as error:
                refused.append(str(error))
                continue
            done = sustech.import_scene(scene, record, sequence)
            refused += done.refused
            for warning in done.warnings:
                say(f"warning: {warning}")
            classes = f", with your own classes {', '.join(sorted(done.new_classes))}" if done.new_classes else ""
            say(f"{scene}: {done.corrected} of {len(record.frames)} frames newly corrected{classes}")
            if done.corrected:
                refresh_review(sequence, range_m)
    for reason in refused[1:]:
        say(f"failed: {reason}")
    if refused:
        more = f" {len(refused) - 1} more are listed above." if refused[1:] else ""
        raise PerceptionError(f"{refused[0]}{more} All else was imported. Put that right, and import again.")
