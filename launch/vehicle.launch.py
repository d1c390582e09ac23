"""The four nodes on live sensors: ros2 launch fusion_perception vehicle.launch.py rig:=my_rig.yaml"""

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
    on = {name: given[name].lower() == "true" for name in ("composed", "rviz", "use_sim_time")}
    clock = {"use_sim_time": on["use_sim_time"]}
    if not Path(given["params"]).is_file():
        raise RuntimeError(f"params:={given['params']} is no file. Start from a copy of {PARAMS / 'default.yaml'}.")
    parameters = [given["params"], clock | {name: given[name] for name in ("rig", "model", "autoware") if given[name]}]
    names = ["composed"] if on["composed"] else ["ingest", "calibration", "inference", "publisher"]
    actions = [
        Node(
            package=PACKAGE,
            executable=f"{name}_node",
            parameters=parameters,
            output="screen",
            respawn=True,
            respawn_delay=0.1,
        )
        for name in names
    ]
    if on["rviz"]:
        config = str(PARAMS / f"{PACKAGE}.rviz")
        actions.append(Node(package="rviz2", executable="rviz2", arguments=["-d", config], parameters=[clock]))
    return actions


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
            OpaqueFunction(function=nodes),
        ]
    )
