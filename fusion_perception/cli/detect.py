"""`detect`"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from threading import Event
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
from fusion_perception.recordings import output, results
from fusion_perception.recordings.inputs import open_recordings
from fusion_perception.recordings.kitti_results import kitti_writer
from fusion_perception.recordings.recording import Recording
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
    precision: common.PrecisionOption = DEFAULTS.precision,
    sensors: common.SensorsOption = "lidar,camera,radar",
    stages: common.StagesOption = DEFAULTS.stages,
    min_score: common.MinScoreOption = DEFAULTS.min_score,
    range_m: common.RangeOption = DEFAULTS.range_m,
    formats: Annotated[str, Option("--format", help="Any of jsonl, mcap and kitti, with commas.")] = "jsonl",
    split: common.SplitOption = None,
    video: Annotated[bool, Option("--video", help="Also write the cameras beside a bird's-eye view.")] = False,
    view: Annotated[bool, Option("--view", help="Show each frame with its boxes in a 3D window.")] = False,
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
        earlier = any((out / name).exists() for name in (output.LINES, output.SUMMARY))
        output.reserve(scratch)
        detector = Detector(settings, say)
        shown = [window.enter_context(viewer(say))] if view else []
        stop, done, stopped = window.enter_context(common.deferred_interrupt()), list[InputSummary](), None
        for number, (recording, pipeline) in enumerate(zip(recordings, pipelines, strict=True), 1):
            suffix, tally = f"-{number}" if len(recordings) > 1 else "", Tally()
            writers = _writers(wanted | ({"video"} if video else set()), scratch, suffix, recording, pipeline, range_m)
            try:
                with ExitStack() as stack:
                    opened = [*map(stack.enter_context, writers), *shown]
                    part = run_recording(recording.name, pipeline, detector, opened, tally, stop)
            except OSError as error:
                if error.errno not in output.NO_ROOM or earlier or not (lines := output.keep_whole_lines(scratch)):
                    raise
                frames, stopped = lines - sum(each.frames for each in done), str(error.strerror)
                part = tally.summary(recording.name, pipeline.faults()).model_copy(update={"frames": frames})
            done.append(part)
            if stopped := stopped or ("Interrupted" if stop.is_set() else None):
                break
        if stopped and (earlier or not any(part.frames for part in done)):
            say(f"Interrupted. {out} is left as it was.")
            raise KeyboardInterrupt
        output.write_summary(
            scratch, Summary(model=settings.model, backend=detector.backend, inputs=done, stopped=stopped)
        )
        written = sorted(path.name for path in scratch.iterdir())
    so_far = f", as far as frame {sum(part.frames for part in done)}" if stopped else ""
    say(f"Wrote {', '.join(written)} to {out}{so_far}")
    if stop.is_set():
        raise KeyboardInterrupt
    if stopped:
        raise PerceptionError(f"{out}: {stopped}, so the run ended early. Make room, and run it again.")


def _writers(
    wanted: set[str], folder: Path, suffix: str, recording: Recording, pipeline: Pipeline, range_m: float
) -> Iterator[AbstractContextManager[results.Write]]:
    if "jsonl" in wanted:
        yield results.jsonl_writer(folder / output.LINES)
    if "mcap" in wanted:
        yield results.mcap_writer(folder / f"detections{suffix}")
    if "kitti" in wanted and isinstance(recording, SampleRecording):
        yield kitti_writer(folder / f"kitti{suffix}", recording.samples)
    if "video" in wanted:
        cameras = [name for name, sensor in pipeline.intake.sensors.items() if sensor.kind == "camera"]
        yield results.video_writer(folder / f"video{suffix}.mp4", cameras, range_m)


def run_recording(
    name: str,
    pipeline: Pipeline,
    detector: Detector,
    writers: list[results.Write],
    tally: Tally | None = None,
    stop: Event | None = None,
) -> InputSummary:
    began, tally, stop = time.monotonic(), tally or Tally(), stop or Event()
    say(f"{name}, by {detector.backend}:")
    for sensor, entry in pipeline.intake.sensors.items():
        say(f"  {entry.kind:<6} {sensor}: {entry.topic}")
    for topic, why in pipeline.intake.left_out.items():
        say(f"  not {topic}: {why}")
    with closing(pipeline.run(detector)) as frames:  # its threads read ahead, and must rest before it is asked
        for detected in progress(frames, pipeline.sweeps, "Detecting"):
            tally.add(detected)
            for write in writers:
                write(detected)
            if stop.is_set():
                break
    summary = tally.summary(name, pipeline.faults())
    if stop.is_set():
        return summary
    if not summary.frames:
        reasons = " ".join(f"{problem.source}: {problem.text}" for problem in summary.problems)
        raise PerceptionError(f"{name} gave no usable frame. {reasons}")
    for problem in summary.problems:
        say(f"warning: {problem.source}{f', in {problem.frames} frames' if problem.frames else ''}: {problem.text}")
    objects = ", ".join(f"{count} {label}" for label, count in summary.objects.items()) or "no objects"
    say(f"{summary.frames} frames in {time.monotonic() - began:.1f} s, {summary.with_camera} of them with a camera")
    say(f"Boxes in {' and '.join(summary.frame_ids)}: {objects}")
    return summary
