"""Another detector beside the nodes, which answers each sweep and then falls silent."""

import pytest
from faults.rewrites import is_sweep
from ros.helpers import stamp_ns
from ros.test_instances import start_driver

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.recording import Message
from support import MS, sample_messages

pytestmark = pytest.mark.slow
ERROR = 2
BOLLARD = Boxes.of([[12, 9, 0.4, 0.3, 0.3, 0.8, 0]], [0]).named(["bollard"])


def classes_in(message):
    return {found.results[0].hypothesis.class_id for found in message.detections} - {"unknown"}


def test_the_player_replays_recorded_boxes_that_came_after_their_sweeps(graph, tmp_path):
    sweeps = list(filter(is_sweep, sample_messages(3)))
    heads = [messages.header(stamp_ns(sweep.value), "base_link") for sweep in sweeps]
    theirs = [
        Message("/theirs", sweep.arrival_ns + 150 * MS, messages.detections(head, BOLLARD))
        for sweep, head in zip(sweeps, heads, strict=True)
    ]
    write_bag(tmp_path / "bag", sorted([*sample_messages(3), *theirs], key=lambda message: message.arrival_ns))
    graph.replay(tmp_path / "bag", "--composed", "--ros-args", "-p", "boxes_topic:=/theirs", "-p", "stages:=none")
    assert graph.finish() == 0
    graph.spin_until(lambda: len(graph.detections) == 3)
    assert [classes_in(message) for message in graph.detections] == [{"bollard"}] * 3


def test_their_boxes_come_out_until_they_fall_silent(graph):
    from sensor_msgs.msg import PointCloud2
    from vision_msgs.msg import Detection3DArray

    start_driver(graph, "/lidar/points", "/tf_static", 0)
    theirs = graph.node.create_publisher(Detection3DArray, "/theirs", 10)

    def answer(sweep):
        theirs.publish(messages.serialised(messages.detections(messages.header(stamp_ns(sweep), "base_link"), BOLLARD)))

    their_input = graph.node.create_subscription(PointCloud2, "/lidar/points", answer, 1)
    graph.run("--composed", "--ros-args", "-p", "boxes_topic:=/theirs", "-p", "range_m:=20.0")
    graph.spin_until(lambda: any(classes_in(message) == {"bollard"} for message in graph.detections))
    graph.spin_until(lambda: graph.values("publisher: boxes").get("state") == "ok")

    graph.node.destroy_subscription(their_input)
    graph.spin_until(lambda: graph.values("publisher: boxes").get("state") == "lost")
    assert graph.status("publisher: frames")[0] == ERROR
    assert "no_boxes" in graph.values("publisher: frames")["code"]
    assert graph.interrupt() == 0
