"""`bench`"""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from rich.console import Console
from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import say
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import require
from fusion_perception.files import command_output, released_with, validated
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.recordings.inputs import SAMPLE_DRIVE

DEFAULTS = DetectorSettings()
SHUTTLE_S = 1.0
FIGURES = "bench.json"


def bench(
    recording: Annotated[Path | None, Argument(help="A bag or a data set. By default, the demo's drive.")] = None,
    out: Annotated[Path | None, Option(help="Folder for bench.json.")] = None,
    frames: Annotated[int, Option(min=1, help="Frames to time offline. A short recording is repeated.")] = 100,
    live_s: Annotated[float, Option(min=0, help="Seconds to time each way of running the nodes. 0 skips them.")] = 20,
    separate: Annotated[bool, Option(help="Also time the nodes as four processes.")] = True,
    shuttle: Annotated[bool, Option(help="Also time a simulated rig of two LiDARs, four cameras and a radar.")] = True,
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    backend: common.BackendOption = DEFAULTS.backend,
    precision: common.PrecisionOption = DEFAULTS.precision,
    sensors: common.SensorsOption = "lidar,depth,camera,radar",
    range_m: common.RangeOption = DEFAULTS.range_m,
) -> None:
    """Time the pipeline offline and through the live nodes, beside PointPillars."""
    require("bench", "onnx", "psutil")
    from fusion_perception.recordings.bag_writer import write_bag
    from fusion_perception.simulator.sensors import drive
    from fusion_perception.simulator.shuttle import SHUTTLE
    from fusion_perception.tools.bench.baseline import time_baseline
    from fusion_perception.tools.bench.figures import Bench, Measured, hardware
    from fusion_perception.tools.bench.floor import find_floor
    from fusion_perception.tools.bench.offline import BenchJob, time_offline
    from fusion_perception.tools.bench.tables import tables

    options = {"model": model, "backend": backend, "precision": precision, "range_m": range_m}
    settings = validated(DetectorSettings, options, "Options")
    kinds = parse_kinds(sensors)
    load_pillar_fusion_pack(settings.model)  # The floor can be counted for no other architecture.
    if live_s and not (find_spec("rclpy") and find_spec("vision_msgs")):
        say("The live nodes are not timed, since ROS or its messages are missing. docs/install.md has the steps.")
        live_s = 0

    def measure(name: str, job: BenchJob, frames: int) -> Measured:
        say(f"Timing {name}")
        offline = time_offline(job, frames)
        live = {}
        if live_s:
            from fusion_perception.ros.live_bench import time_live

            live = time_live(job, live_s, separate)
        return Measured(recording=name, offline=offline, floor=find_floor(job, offline.backend, say), live=live)

    released = released_with(FIGURES, ("hardware", "baseline", "recordings"), ())
    with (
        tempfile.TemporaryDirectory() as temporary,
        command_output(out or Path(temporary), "bench", [FIGURES], [rig], released) as scratch,
    ):
        name = str(recording) if recording else "the demo's simulated drive"
        measured = [measure(name, BenchJob(recording or SAMPLE_DRIVE, rig, kinds, settings), frames)]
        say("Timing PointPillars")
        baseline = time_baseline(measured[0].offline.backend, max(frames // 10, 1), say)
        if shuttle:
            write_bag(Path(temporary, "shuttle"), drive(SHUTTLE, SHUTTLE_S))
            job = BenchJob(Path(temporary, "shuttle"), None, kinds, settings)
            measured.append(measure("the simulated shuttle", job, max(frames // 3, 1)))
        figures = Bench(hardware=hardware(), settings=settings.model_dump(), baseline=baseline, recordings=measured)
        Console().print(*tables(figures), sep="\n")
        (scratch / FIGURES).write_text(figures.model_dump_json(indent=2) + "\n", encoding="utf-8")
