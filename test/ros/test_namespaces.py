import time

import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.discovery import CAMERA_INFO, CLOUD, IMAGE, TF
from fusion_perception.ros.namespaces import foreign_topics, replayed_topics, tf_topics
from support import cli

FLEET = {"/a/lidar": CLOUD, "/a/tf": TF, "/b/lidar": CLOUD, "/b/tf": TF, "/tf": TF, "/tf_static": TF}


@pytest.mark.parametrize(
    ("namespace", "types", "instances", "foreign"),
    [
        ("/fusion_perception", FLEET, ["/a"], set()),
        ("/a", FLEET, [], {"/b/lidar", "/b/tf"}),
        ("/a/fusion_perception", FLEET, [], {"/b/lidar", "/b/tf"}),
        ("/a/perception/shadow", FLEET, [], {"/b/lidar", "/b/tf"}),
        ("/a", {"/a/lidar": CLOUD, "/ab/lidar": CLOUD}, [], {"/ab/lidar"}),
        ("/perception", {"/sensing/lidar/top": CLOUD, "/points": CLOUD}, ["/perception", "/shadow"], set()),
        # This robot's drivers have not started.
        ("/a", {"/b/lidar": CLOUD, "/b/tf": TF}, [], {"/b/lidar", "/b/tf"}),
        ("/a", {"/b/lidar": CLOUD}, ["/a", "/b/fusion_perception"], {"/b/lidar"}),
    ],
)
def test_an_instance_keeps_to_its_own_robot(namespace, types, instances, foreign):
    assert foreign_topics(namespace, types, instances, Rig()).keys() == foreign


def test_what_the_rig_file_names_is_taken_wherever_it_lies():
    sensors = {"roof": {"kind": "lidar", "topic": "/a/lidar"}, "mast": {"kind": "camera", "topic": "/mast/image"}}
    types = FLEET | {"/mast/image": IMAGE, "/mast/camera_info": CAMERA_INFO, "/b/camera_info": CAMERA_INFO}
    foreign = foreign_topics("/a", types, [], Rig.model_validate({"sensors": sensors}))
    assert foreign.keys() == {"/b/lidar", "/b/tf", "/b/camera_info"}


@pytest.mark.parametrize(
    ("namespace", "types", "heard"),
    [
        ("/fusion_perception", {}, {"/tf", "/tf_static"}),
        ("/fusion_perception", {"/points": CLOUD, "/a/tf": TF}, {"/tf", "/tf_static", "/a/tf"}),
        ("/fusion_perception", {"/a/lidar": CLOUD, "/a/tf": TF, "/b/tf": TF}, {"/tf", "/tf_static", "/a/tf"}),
        ("/fusion_perception", {"/points": CLOUD, "/tf": TF, "/b/tf": TF}, {"/tf", "/tf_static"}),
        ("/a", {"/a/lidar": CLOUD, "/a/tf": TF, "/tf": TF}, {"/a/tf", "/tf_static"}),
    ],
)
def test_tf_is_heard_where_the_robot_has_it(namespace, types, heard):
    assert tf_topics(namespace, types, Rig()) == heard


def test_a_replay_plays_its_own_robot_or_else_everything():
    assert replayed_topics("/b", FLEET, Rig()).keys() == {"/b/lidar", "/b/tf", "/tf", "/tf_static"}
    assert replayed_topics("/replay", FLEET, Rig()) == FLEET


@pytest.mark.slow
def test_each_namespace_stores_its_own_state(tmp_path, monkeypatch):
    import rclpy

    from fusion_perception.ros.ingest_node import IngestNode

    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    folders = []
    for ros_args in ([], ["--ros-args", "-r", "__ns:=/a"]):
        rclpy.init(args=ros_args, signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
        node = IngestNode()
        folders.append(node.state_folder(time.time_ns()))
        node.close()
        rclpy.shutdown()
    assert folders == [tmp_path / "fusion_perception", tmp_path / "fusion_perception/namespaces/a"]


def test_a_mistyped_option_of_run_is_not_taken_for_one_of_ros():
    done = cli("run", "--composd")
    assert done.returncode == 2 and "--composd" in done.stderr
