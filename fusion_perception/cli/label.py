"""`label`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.calibration.rig import load_rig
from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.files import validated
from fusion_perception.inference.detector import DetectorSettings
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.labelling.job import REVIEW, label_recording
from fusion_perception.labelling.teacher import Teacher
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings.inputs import open_recordings

DEFAULTS = DetectorSettings()


def label(
    inputs: Annotated[list[Path], Argument(help="Bags, data set folders, or cloud files.")],
    out: Annotated[Path, Option(help="Folder for the labelled set. Corrections in it are kept.")],
    every: Annotated[int, Option(min=1, help="Store one frame in so many. The teacher still sees all.")] = 1,
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    backend: common.BackendOption = DEFAULTS.backend,
    sensors: common.SensorsOption = "lidar,camera,radar",
    range_m: common.RangeOption = DEFAULTS.range_m,
    split: common.SplitOption = None,
) -> None:
    """Label recordings with the offline teacher, for `train`."""
    settings = validated(DetectorSettings, {"model": model, "backend": backend, "range_m": range_m}, "Options")
    teacher, vehicle, kinds = Teacher(settings, say), load_rig(rig), parse_kinds(sensors)
    for recording in (recording for path in inputs for recording in open_recordings(path, split)):
        pipeline, folder = Pipeline(recording, vehicle, kinds), out / Path(recording.name).name
        frames = progress(pipeline.calibrated(), pipeline.sweeps, "Labelling")
        done = label_recording(recording, frames, teacher, folder, every)
        for problem in done.problems:
            say(f"warning: {problem}")
        objects = ", ".join(f"{count} {name}" for name, count in done.objects.items()) or "no objects"
        say(f"{recording.name}: {done.frames} frames model-labelled, {done.left_out} left out: {objects}")
        say(f"Kept {done.corrections} corrected frames. Review {folder / REVIEW}")
