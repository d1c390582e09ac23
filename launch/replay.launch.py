"""A recording through the four nodes: ros2 launch fusion_perception replay.launch.py bag:=my_bag rviz:=true"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch_ros.actions import Node

from fusion_perception.ros.environment import replay_environment


def player(context):
    given = context.launch_configurations
    chosen = {name: given[name] for name in ("bag", "rig") if given[name]} | {"rate": float(given["rate"])}
    parameters = [given["params"], chosen]
    # RViz stays open for a look at the last frame.
    on_exit = [] if given["rviz"].lower() == "true" else [Shutdown()]
    return [
        Node(
            package="fusion_perception",
            executable="player_node",
            parameters=parameters,
            output="screen",
            on_exit=on_exit,
        )
    ]


def generate_launch_description():
    vehicle = str(Path(__file__).with_name("vehicle.launch.py"))
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag or a KITTI folder."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Playing speed."),
            *(SetEnvironmentVariable(name, value) for name, value in replay_environment().items()),
            IncludeLaunchDescription(vehicle, launch_arguments={"use_sim_time": "true"}.items()),
            OpaqueFunction(function=player),
        ]
    )
