"""Two robots in one ROS domain, each with its own instance. One run, since each start takes seconds."""

import time
from pathlib import Path

import numpy as np
import pytest
from ros.helpers import stamp_ns

from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.ros.settings import NODES, NodeSettings
from support import noisy, sample_messages

pytestmark = pytest.mark.slow
ERROR = 2
SHIFT_M = 3.0  # of the second robot's LiDAR, ahead


def start_driver(graph, topic, tf_topic, shift_m):
    """Both robots' frames have the same names, so only their topics tell them apart."""
    from sensor_msgs.msg import PointCloud2
    from tf2_msgs.msg import TFMessage

    from fusion_perception.ros.subscribing import latched_qos

    first = {m.topic.rpartition("/")[2]: m.value for m in sample_messages(1)}
    points = decode_lidar(first["points"])[::3, :3]
    height_m = next(t.transform.translation.z for t in first["tf_static"].transforms if t.child_frame_id == "lidar")
    base_from_lidar = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (shift_m, 0, height_m))
    static = graph.node.create_publisher(TFMessage, tf_topic, latched_qos(1))
    static.publish(messages.serialised(messages.tf(0, [base_from_lidar])))
    lidar = graph.node.create_publisher(PointCloud2, topic, 1)

    def publish():
        lidar.publish(
            messages.serialised(messages.cloud(messages.header(time.time_ns(), "lidar"), noisy(points), "xyz"))
        )

    graph.node.create_timer(0.3, publish)


def next_of(graph, received):
    now_ns = time.time_ns()
    graph.spin_until(lambda: received and stamp_ns(received[-1]) > now_ns)
    return received[-1]


def set_parameter(graph, node, name, value):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    parameter = Parameter(name, value=value).to_parameter_msg()
    return graph.call(SetParameters, f"{node}/set_parameters", parameters=[parameter]).results[0]


def change_state(graph, node, **transition):
    from lifecycle_msgs.msg import Transition
    from lifecycle_msgs.srv import ChangeState

    return graph.call(ChangeState, f"{node}/change_state", transition=Transition(**transition)).success


def create_clients(graph):
    from lifecycle_msgs.srv import ChangeState
    from rcl_interfaces.srv import DescribeParameters, SetParameters

    for node in ("/robot_a/inference", *(f"/robot_b/{name}" for name in NODES)):
        graph.client(ChangeState, f"{node}/change_state")
    for node in ("/robot_a/inference", "/robot_a/ingest"):
        graph.client(SetParameters, f"{node}/set_parameters")
    graph.client(DescribeParameters, "/robot_a/inference/describe_parameters")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def check_namespaces(graph, found):
    from sensor_msgs.msg import PointCloud2

    merged = graph.listen(PointCloud2, "/robot_a/points")
    for each in found.values():
        graph.spin_until(lambda each=each: each and each[-1].header.frame_id == "base_link")
    next_of(graph, merged)
    taken = "/robot_b/points is published by /listener"
    graph.spin_until(lambda: taken in graph.status("publisher: topics", "robot_b")[1])

    best = {robot: max(next_of(graph, each).detections, key=score_of) for robot, each in found.items()}
    ahead_m = [each.bbox.center.position.x for each in next_of(graph, found["b"]).detections]
    assert np.abs(np.array(ahead_m) - best["a"].bbox.center.position.x - SHIFT_M).min() < 0.3
    for instance, topic in (("robot_a", "/robot_a/lidar/points"), ("robot_b", "/robot_b/points")):
        values = graph.values("ingest: frames", instance).values()
        assert [value for value in values if " on /" in value] == [f"lidar on {topic}"]
    assert graph.status("ingest: frames") == (None, "")


def score_of(detection):
    hypothesis = detection.results[0].hypothesis
    return hypothesis.score if hypothesis.class_id == "car" else 0


def check_parameters(graph, found):
    from rcl_interfaces.srv import DescribeParameters

    node = "/robot_a/inference"
    names = list(NodeSettings.model_fields)
    descriptors = graph.call(DescribeParameters, f"{node}/describe_parameters", names=names).descriptors
    described = {descriptor.name: descriptor for descriptor in descriptors}
    assert all(described[name].description for name in names)
    assert described["rig"].read_only and described["range_m"].floating_point_range[0].to_value == 120

    for where, name, value, reason in (
        (node, "stages", "soon", "'soon' is no stage"),
        (node, "min_score", 7.0, "out of range"),
        (node, "range_m", 40.0, f"ros2 lifecycle set {node} deactivate"),
        (node, "rig", "other.yaml", "read-only"),
        ("/robot_a/ingest", "min_score", 0.5, "Only the inference node uses min_score"),
    ):
        result = set_parameter(graph, where, name, value)
        assert not result.successful and reason in result.reason

    assert set_parameter(graph, node, "min_score", 1.0).successful
    graph.spin_until(lambda: not any(map(score_of, next_of(graph, found["a"]).detections)))
    assert any(map(score_of, next_of(graph, found["b"]).detections))
    assert set_parameter(graph, node, "min_score", 0.4).successful


def check_lifecycle(graph, found):
    from lifecycle_msgs.msg import Transition

    node = "/robot_a/inference"
    assert not change_state(graph, node, id=Transition.TRANSITION_CONFIGURE)  # it is active already
    assert change_state(graph, node, label="deactivate")
    stopped_ns = time.time_ns()
    graph.spin_until(lambda: graph.values("inference: frames", "robot_a")["lifecycle"] == "inactive")
    assert graph.status("inference: frames", "robot_a")[0] == ERROR
    assert "inactive" in graph.values("inference: frames", "robot_a")["code"]
    assert "no_such_pack" in set_parameter(graph, node, "model", "no_such_pack").reason
    assert set_parameter(graph, node, "range_m", 25.0).successful
    for _ in range(3):
        next_of(graph, found["b"])
    assert stamp_ns(found["a"][-1]) < stopped_ns  # silence, and no empty list

    assert change_state(graph, node, label="activate")
    graph.spin_until(lambda: any(map(score_of, next_of(graph, found["a"]).detections)))


def test_two_robots_keep_their_own_sensors_parameters_and_state_and_end_with_run(graph):
    from vision_msgs.msg import Detection3DArray

    start_driver(graph, "/robot_a/lidar/points", "/robot_a/tf_static", 0)
    start_driver(graph, "/robot_b/points", "/robot_b/tf_static", SHIFT_M)  # the name of one of the outputs
    found = {robot: graph.listen(Detection3DArray, f"/robot_{robot}/detections") for robot in "ab"}
    create_clients(graph)
    graph.run("--composed", "--range-m", 30, "--ros-args", "-r", "__ns:=/robot_a")
    graph.run("--composed", "--ros-args", "-r", "__ns:=/robot_b", "-p", "range_m:=30", "-p", "autostart:=false")
    for name in NODES:
        graph.spin_until(
            lambda name=name: graph.values(f"{name}: frames", "robot_b").get("lifecycle") == "unconfigured"
        )
        assert not found["b"]
        assert all(change_state(graph, f"/robot_b/{name}", label=label) for label in ("configure", "activate"))

    check_namespaces(graph, found)
    check_parameters(graph, found)
    check_lifecycle(graph, found)

    (child,) = graph.children()
    graph.process.kill()
    graph.spin_until(lambda: not is_running(child))
