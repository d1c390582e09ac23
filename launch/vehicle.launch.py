"""The four nodes on live sensors: ros2 launch fusion_perception vehicle.launch.py rig:=my_rig.yaml"""

import re
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

PACKAGE = "fusion_perception"
PARAMS = Path(get_package_share_directory(PACKAGE)) / "params"
SWITCH = ["true", "false", "True", "False"]


def nodes(context):
    given = context.launch_configurations
    if not Path(given["params"]).is_file():
        raise RuntimeError(f"params:={given['params']} is no file. Start from a copy of {PARAMS / 'default.yaml'}.")
    overrides = {name: given[name] for name in ("rig", "model", "autoware") if given[name]}
    overrides |= {name: is_on(given[name]) for name in ("use_sim_time", "autostart", "lockstep") if given[name]}
    names = ["composed"] if is_on(given["composed"]) else ["ingest", "calibration", "inference", "publisher"]
    actions = [
        Node(
            package=PACKAGE,
            executable=f"{name}_node",
            namespace=given["namespace"] or None,
            parameters=[given["params"], overrides],
            output="screen",
            respawn=True,
            respawn_delay=0.1,
        )
        for name in names
    ]
    return [*actions, rviz(given)] if is_on(given["rviz"]) else actions


def rviz(given):
    config = PARAMS / f"{PACKAGE}.rviz"
    outputs = re.findall(rf"Value: /{PACKAGE}/(\S+)", config.read_text()) if given["namespace"] else []
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or None,
        arguments=["-d", str(config)],
        remappings=[(f"/{PACKAGE}/{output}", output) for output in outputs],
        parameters=[{"use_sim_time": is_on(given["use_sim_time"])}],
    )


def is_on(switch):
    return switch.lower() == "true"


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("rig", default_value="", description="A rig file. Overrides the one in params."),
            DeclareLaunchArgument("model", default_value="", description="A model pack. Overrides the one in params."),
            DeclareLaunchArgument(
                "params", default_value=str(PARAMS / "default.yaml"), description="A parameter file."
            ),
            DeclareLaunchArgument(
                "autoware",
                default_value="",
                choices=["", "shadow", "detections", "tracks", "predictions"],
                description="What to publish on Autoware's own topics. Overrides the mode in params.",
            ),
            DeclareLaunchArgument("rviz", default_value="false", choices=SWITCH, description="Open RViz."),
            DeclareLaunchArgument(
                "composed", default_value="false", choices=SWITCH, description="One process, not four."
            ),
            DeclareLaunchArgument("use_sim_time", default_value="false", choices=SWITCH, description="Follow /clock."),
            DeclareLaunchArgument(
                "namespace", default_value="", description=f"Of the nodes and their topics, in place of /{PACKAGE}."
            ),
            DeclareLaunchArgument(
                "autostart",
                default_value="",
                choices=["", *SWITCH],
                description="If false, wait for a lifecycle manager. Overrides the value in params.",
            ),
            DeclareLaunchArgument(
                "lockstep", default_value="", choices=["", *SWITCH], description="A replay at rate 0 sets it."
            ),
            OpaqueFunction(function=nodes),
        ]
    )
