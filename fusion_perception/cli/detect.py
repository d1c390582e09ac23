"""`detect`"""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.calibration.rig import load_rig
from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.drawing.viewer import check_viewer, viewer
from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged, validated
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings import results
from fusion_perception.recordings.inputs import open_recordings
from fusion_perception.recordings.kitti_results import kitti_writer
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.recordings.summary import InputSummary, Summary, Tally

FORMATS = ("jsonl", "mcap", "kitti")
DEFAULTS = DetectorSettings()


def detect(
    inputs: Annotated[list[Path], Argument(help="Bags (MCAP, db3, ROS 1), data set folders, or cloud files.")],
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
    view: Annotated[bool, Option("--view", help="Show each frame with its boxes in a 3D window.")] = False,
) -> None:
    """Turn recordings into 3D boxes, without ROS."""
    options = {"model": model, "backend": backend, "min_score": min_score, "range_m": range_m}
    settings, kinds, vehicle = validated(DetectorSettings, options, "Options"), parse_kinds(sensors), load_rig(rig)
    wanted = {name.strip().lower() for name in formats.split(",")}
    if not wanted <= set(FORMATS):
        raise PerceptionError(f"--format {formats!r} is not known. Choose from {', '.join(FORMATS)}.")
    recordings = [recording for path in inputs for recording in open_recordings(path, split)]
    if "kitti" in wanted and not all(isinstance(r, SampleRecording) and r.samples[0].sight for r in recordings):
        raise PerceptionError(
            "--format kitti needs the labels' camera. Give a KITTI folder or an Astyx one, or use jsonl."
        )
    if view:
        check_viewer()
    pipelines = [Pipeline(recording, vehicle, kinds) for recording in recordings]

    with staged(out) as scratch, ExitStack() as window:
        detector = Detector(settings, say)
        summary = Summary(model=settings.model, backend=detector.backend)
        shown = [window.enter_context(viewer(say))] if view else []
        for number, (recording, pipeline) in enumerate(zip(recordings, pipelines, strict=True), 1):
            found = pipeline.intake.sensors
            suffix = f"-{number}" if len(recordings) > 1 else ""
            with ExitStack() as stack:
                writers = []
                if "jsonl" in wanted:
                    writers.append(results.jsonl_writer(scratch / "detections.jsonl"))
                if "mcap" in wanted:
                    writers.append(results.mcap_writer(scratch / f"detections{suffix}"))
                if "kitti" in wanted and isinstance(recording, SampleRecording):
                    writers.append(kitti_writer(scratch / f"kitti{suffix}", recording.samples))
                if video:
                    cameras = [name for name, sensor in found.items() if sensor.kind == "camera"]
                    writers.append(results.video_writer(scratch / f"video{suffix}.mp4", cameras, settings.range_m))
                summary.inputs.append(
                    run_recording(recording.name, pipeline, detector, [*map(stack.enter_context, writers), *shown])
                )
        (scratch / "summary.json").write_text(summary.model_dump_json(indent=2) + "\n", encoding="utf-8")
        written = sorted(path.name for path in scratch.iterdir())
    say(f"Wrote {', '.join(written)} to {out}")


def run_recording(name: str, pipeline: Pipeline, detector: Detector, writers: list[results.Write]) -> InputSummary:
    began, tally = time.monotonic(), Tally()
    say(f"{name}, by {detector.backend}:")
    for sensor, entry in pipeline.intake.sensors.items():
        say(f"  {entry.kind:<6} {sensor}: {entry.topic}")
    for detected in progress(pipeline.run(detector), pipeline.sweeps, "Detecting"):
        tally.add(detected)
        for write in writers:
            write(detected)
    summary = tally.summary(name, pipeline.faults())
    if not summary.frames:
        reasons = " ".join(f"{problem.source}: {problem.text}" for problem in summary.problems)
        raise PerceptionError(f"{name} gave no usable sweep. {reasons}")
    for problem in summary.problems:
        say(f"warning: {problem.source}{f', in {problem.frames} frames' if problem.frames else ''}: {problem.text}")
    objects = ", ".join(f"{count} {label}" for label, count in summary.objects.items()) or "no objects"
    say(f"{summary.frames} frames in {time.monotonic() - began:.1f} s, {summary.with_camera} of them with a camera")
    say(f"Boxes in {' and '.join(summary.frame_ids)}: {objects}")
    return summary
