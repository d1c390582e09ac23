"""`doctor`"""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fusion_perception import __version__
from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError, printable, require
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.recording import Recording

DEFAULTS = DetectorSettings()
RANGE_M = 35.0  # the checks look no further


def doctor(
    bag: Annotated[Path | None, Argument(help="A bag or a data set. Without one, the live system is examined.")] = None,
    out: Annotated[Path, Option(help="Folder for the overlays and the starter rig file.")] = Path("doctor"),
    rig: common.RigOption = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    seconds: Annotated[float, Option(min=1, max=60, help="How long to listen to a live system.")] = 5.0,
    model: common.ModelOption = DEFAULTS.model,
    gpu: Annotated[bool, Option("--gpu", help="Check the GPU's boxes and latency, in place of a rig.")] = False,
) -> None:
    """Say what is wrong with a rig or a recording, and how to fix it. An error gives exit status 1."""
    if gpu:
        if bag or rig:
            raise PerceptionError("--gpu uses the sample drive. Leave out the bag and --rig, or leave out --gpu.")
        _examine_gpu(model, as_json)
        return
    from fusion_perception.tools.doctor.examine import examine

    vehicle = load_rig(rig)
    detector = partial(load_detector, DetectorSettings(model=model, range_m=RANGE_M), lambda _: None)
    with ExitStack() as stack:
        if bag:
            recording: Recording = open_recording(bag)
        else:
            require("ros", "rclpy")
            from fusion_perception.ros.listener import listen

            say(f"Listening for {seconds:g} s")
            recording = listen(vehicle, seconds, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        report = examine(recording, vehicle, detector, out, partial(progress, description="Examining"))
    print(report.model_dump_json(indent=2) if as_json else printable(report.text()))
    if report.errors:
        raise Exit(1)


def _examine_gpu(model: str, as_json: bool) -> None:
    from fusion_perception.tools.doctor.gpu import examine_gpu

    report = examine_gpu(model, __version__, say)
    print(report.model_dump_json(indent=2) if as_json else printable(report.text()))
    if report.errors:
        raise Exit(1)
