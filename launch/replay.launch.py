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
from launch.substitutions import LaunchConfiguration, PythonExpression
from launch_ros.actions import Node

from fusion_perception.ros.environment import replay_environment


def player(context):
    given = context.launch_configurations
    rate = float(given["rate"])
    overrides = {name: given[name] for name in ("bag", "rig") if given[name]}
    overrides |= {"rate": rate, "lockstep": rate == 0}
    # RViz stays open for a look at the last frame.
    on_exit = [] if given["rviz"].lower() == "true" else [Shutdown()]
    return [
        Node(
            package="fusion_perception",
            executable="player_node",
            namespace=given["namespace"] or None,
            parameters=[given["params"], overrides],
            output="screen",
            on_exit=on_exit,
        )
    ]


def generate_launch_description():
    vehicle = str(Path(__file__).with_name("vehicle.launch.py"))
    lockstep = PythonExpression(["float('", LaunchConfiguration("rate"), "') == 0"])
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag or a KITTI folder."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Playing speed. At 0 no sweep is lost."),
            *(SetEnvironmentVariable(name, value) for name, value in replay_environment().items()),
            IncludeLaunchDescription(vehicle, launch_arguments={"use_sim_time": "true", "lockstep": lockstep}.items()),
            OpaqueFunction(function=player),
        ]
    )
