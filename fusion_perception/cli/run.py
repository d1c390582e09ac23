"""`run`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Option

from fusion_perception.cli import common
from fusion_perception.detectors.pack import load_pack
from fusion_perception.errors import PerceptionError, require
from fusion_perception.files import validated
from fusion_perception.ingest.discovery import parse_kinds
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.licences import licence_notice
from fusion_perception.ros.environment import replay_environment
from fusion_perception.ros.settings import NODES, NodeSettings
from fusion_perception.ros.supervisor import node_command, supervise
from fusion_perception.runner import OfflineRunner

DEFAULTS = NodeSettings()
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}  # for --ros-args


def run(
    context: Context,
    bag: Annotated[
        Path | None, Option(help="Also play this recording, on this machine only, and stop at its end.")
    ] = None,
    rate: Annotated[
        float, Option(min=0, help="Playing speed. At 0 it waits for each sweep's result, and loses none.")
    ] = 1.0,
    wait_for: Annotated[
        str, Option(help="Play only once these output topics have a reader, such as tracks,markers.")
    ] = "",
    rig: common.RigOption = None,
    model: common.ModelOption = DEFAULTS.model,
    backend: common.BackendOption = DEFAULTS.backend,
    precision: common.PrecisionOption = DEFAULTS.precision,
    sensors: common.SensorsOption = DEFAULTS.sensors,
    stages: common.StagesOption = DEFAULTS.stages,
    min_score: common.MinScoreOption = DEFAULTS.min_score,
    range_m: common.RangeOption = DEFAULTS.range_m,
    transport: Annotated[str, Option(help="Between the nodes: shared_memory or inline.")] = DEFAULTS.transport,
    autoware: Annotated[
        str, Option(help="shadow, or what to publish on Autoware's own topics: detections, tracks or predictions.")
    ] = DEFAULTS.autoware,
    composed: Annotated[bool, Option("--composed", help="One process instead of four.")] = False,
    sim_time: Annotated[bool, Option("--sim-time", help="Follow /clock from a simulator or another player.")] = False,
) -> None:
    """Start the four ROS 2 nodes on live topics. Ctrl-C stops them. What follows --ros-args goes to each node."""
    ros_args = context.args
    if ros_args and ros_args[0] != "--ros-args":
        raise BadParameter(f"No such option or argument: {ros_args[0]}. ROS's own arguments follow --ros-args.")
    options = {"rig": str(rig or ""), "model": model, "backend": backend, "sensors": sensors, "transport": transport}
    settings = validated(
        NodeSettings,
        options
        | {"precision": precision, "stages": stages, "min_score": min_score, "range_m": range_m, "autoware": autoware},
        "Options",
    )
    # Checked here, a fault is one message instead of one from each node.
    vehicle = settings.load_rig()
    kinds = parse_kinds(sensors)
    if notice := licence_notice(model, load_pack(model).card.origin.licence):
        common.say(notice)
    if bag and not ros_args:  # they may name another rig file
        OfflineRunner(open_recording(bag), vehicle, kinds)
    require("ros", "rclpy")
    if find_spec("vision_msgs") is None or find_spec("tf2_msgs") is None:
        raise PerceptionError(
            "vision_msgs or tf2_msgs is missing. Run: python -m fusion_perception.ros.generate_messages"
        )
    settings.check_autoware()

    # Defaults are left out, so that they cannot hide what a --params-file says.
    parameters = settings.model_dump(exclude_defaults=True)
    if bag and rate == 0:
        parameters["lockstep"] = True
    clock = {"use_sim_time": True} if sim_time or bag else {}
    names = ("composed",) if composed else NODES
    commands = {name: node_command(name, parameters | clock, ros_args) for name in names}
    if bag:
        playing = {"bag": str(bag), "rate": rate, "wait_for": wait_for}
        commands["player"] = node_command("player", parameters | playing, ros_args)
    supervise(commands, replay_environment() if bag else {})
