"""`detect`"""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.calibration.rig import load_rig
from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged, validated
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings import results
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.kitti_recording import KittiRecording
from fusion_perception.recordings.summary import InputSummary, Summary, Tally

FORMATS = ("jsonl", "mcap", "kitti")
DEFAULTS = DetectorSettings()


def detect(
    inputs: Annotated[list[Path], Argument(help="Bags (MCAP, db3, ROS 1) or KITTI folders.")],
    out: Annotated[Path, Option(help="Folder for the results.")],
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    backend: common.BackendOption = DEFAULTS.backend,
    sensors: common.SensorsOption = "lidar,camera,radar",
    min_score: common.MinScoreOption = DEFAULTS.min_score,
    range_m: common.RangeOption = DEFAULTS.range_m,
    formats: Annotated[str, Option("--format", help="Any of jsonl, mcap and kitti, with commas.")] = "jsonl",
    split: common.SplitOption = None,
    video: Annotated[bool, Option("--video", help="Also write the cameras beside a bird's-eye view.")] = False,
) -> None:
    """Turn recordings into 3D boxes, without ROS."""
    options = {"model": model, "backend": backend, "min_score": min_score, "range_m": range_m}
    settings, kinds, vehicle = validated(DetectorSettings, options, "Options"), parse_kinds(sensors), load_rig(rig)
    wanted = {name.strip().lower() for name in formats.split(",")}
    if not wanted <= set(FORMATS):
        raise PerceptionError(f"--format {formats!r} is not known. Choose from {', '.join(FORMATS)}.")
    recordings = [open_recording(path, split) for path in inputs]
    if "kitti" in wanted and not all(isinstance(recording, KittiRecording) for recording in recordings):
        raise PerceptionError("--format kitti needs KITTI's own calibration. Give a KITTI folder, or use jsonl.")
    pipelines = [Pipeline(recording, vehicle, kinds) for recording in recordings]

    with staged(out) as scratch:
        detector = Detector(settings, say)
        summary = Summary(model=settings.model, backend=detector.backend)
        for number, (recording, pipeline) in enumerate(zip(recordings, pipelines, strict=True), 1):
            found = pipeline.intake.sensors
            suffix = f"-{number}" if len(inputs) > 1 else ""
            with ExitStack() as stack:
                writers = []
                if "jsonl" in wanted:
                    writers.append(results.jsonl_writer(scratch / "detections.jsonl"))
                if "mcap" in wanted:
                    writers.append(results.mcap_writer(scratch / f"detections{suffix}"))
                if "kitti" in wanted and isinstance(recording, KittiRecording):
                    writers.append(results.kitti_writer(scratch / f"kitti{suffix}", recording.frames))
                if video:
                    cameras = [name for name, sensor in found.items() if sensor.kind == "camera"]
                    writers.append(results.video_writer(scratch / f"video{suffix}.mp4", cameras, settings.range_m))
                summary.inputs.append(
                    _run(recording.name, pipeline, detector, [stack.enter_context(w) for w in writers])
                )
        (scratch / "summary.json").write_text(summary.model_dump_json(indent=2) + "\n", encoding="utf-8")
        written = sorted(path.name for path in scratch.iterdir())
    say(f"Wrote {', '.join(written)} to {out}")


def _run(name: str, pipeline: Pipeline, detector: Detector, writers: list[results.Write]) -> InputSummary:
    began, tally = time.monotonic(), Tally()
    say(f"{name}, by {detector.backend}:")
    for sensor, entry in pipeline.intake.sensors.items():
        say(f"  {entry.kind:<6} {sensor}: {entry.topic}")
    for detected in progress(pipeline.run(detector), pipeline.sweeps, "Detecting"):
        tally.add(detected)
        for write in writers:
            write(detected)
    summary = tally.summary(name, pipeline.intake.faults(None))
    if not summary.frames:
        reasons = " ".join(f"{problem.source}: {problem.text}" for problem in summary.problems)
        raise PerceptionError(f"{name} gave no usable sweep. {reasons}")
    for problem in summary.problems:
        say(f"warning: {problem.source}{f', in {problem.frames} frames' if problem.frames else ''}: {problem.text}")
    objects = ", ".join(f"{count} {label}" for label, count in summary.objects.items()) or "no objects"
    say(f"{summary.frames} frames in {time.monotonic() - began:.1f} s, {summary.with_camera} of them with a camera")
    say(f"Boxes in {' and '.join(summary.frame_ids)}: {objects}")
    return summary
