"""The nodes against sensors that this process publishes."""

import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from ros.helpers import stamp_ns
from ruamel.yaml import YAML

from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.ros.settings import NodeSettings
from support import ROOT, noisy, sample_messages

pytestmark = pytest.mark.slow
WARN = 1
ERROR = 2


def test_faults_are_named_and_ctrl_c_stops_everything_cleanly(graph):
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import CompressedImage, PointCloud2

    cloud = next(m.value for m in sample_messages() if "lidar" in m.topic)
    points = decode_lidar(cloud)[::3, :3]
    sweep = [points]
    lidar = graph.node.create_publisher(PointCloud2, "/roof/points", qos_profile_sensor_data)  # best effort
    graph.node.create_publisher(CompressedImage, "/front/image_raw/compressed", 1)

    def publish():
        lidar.publish(
            messages.serialised(messages.cloud(messages.header(time.time_ns(), "lidar"), noisy(sweep[0]), "xyz"))
        )

    timer = graph.node.create_timer(0.2, publish)
    tracks = graph.listen(PointCloud2, "/fusion_perception/tracks")
    graph.run("--range-m", 20)
    graph.spin_until(lambda: len(tracks) > 3 and len(graph.detections) > 3 and graph.status("ingest: front")[0] == WARN)
    assert "No message has come on /front/image_raw/compressed" in graph.status("ingest: front")[1]
    graph.spin_until(lambda: graph.values("publisher: front") == {"state": "lost", "code": "no_data"})
    assert graph.detections[-1].header.frame_id == "lidar" and graph.detections[-1].detections

    sweep[0] = points[points[:, 0] > 0]
    graph.spin_until(lambda: "No LiDAR sees from 90 to -90 degrees" in graph.status("publisher: frames")[1])
    stopped_ns = time.time_ns()
    assert graph.status("publisher: frames")[0] == ERROR
    assert re.search(r"\[ERROR\].*coverage \[coverage_lost\]", graph.log.read_text())
    graph.spin_until(lambda: stamp_ns(graph.detections[-1]) > stopped_ns)

    sweep[0] = points[:1]
    graph.spin_until(lambda: graph.values("publisher: roof") == {"state": "unused", "code": "no_ground"})
    blinded_ns = time.time_ns()
    frames = int(graph.values("publisher: frames")["frames"])
    graph.spin_until(lambda: int(graph.values("publisher: frames")["frames"]) > frames + 2)
    timer.cancel()
    graph.spin_until(lambda: "silent" in graph.status("ingest: roof")[1])
    assert graph.status("ingest: roof")[0] == ERROR
    assert stamp_ns(tracks[-1]) < stopped_ns and stamp_ns(graph.detections[-1]) < blinded_ns
    assert all(array.detections for array in graph.detections)  # blind never read as a clear road

    children = graph.children()
    # Only these nodes' rings: other tests may run beside this one.
    opened = {file.resolve() for pid in children for file in Path(f"/proc/{pid}/fd").iterdir()}
    rings = opened & set(Path("/dev/shm").glob("fusion_perception-*"))
    assert len(children) == 4 and len(rings) == 3 and graph.interrupt() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in children)
    assert not any(ring.exists() for ring in rings)


def test_ctrl_c_while_the_nodes_start_is_clean_too(graph):
    graph.run()
    graph.spin_until(lambda: len(graph.children()) == 4)
    assert graph.interrupt() == 0


def test_a_node_that_keeps_dying_is_named_and_ends_the_run(graph):
    def ended():
        with suppress(OSError):
            for pid in graph.children():
                if b"calibration_node" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGKILL)
        return graph.process.poll() is not None

    graph.run()
    graph.spin_until(ended)
    assert graph.finish() == 1 and "The calibration node stopped with status -9, so the others" in graph.log.read_text()


def test_the_parameter_file_lists_every_default():
    assert YAML(typ="safe").load(ROOT / "params/default.yaml")["/**"]["ros__parameters"] == NodeSettings().model_dump()


def test_camera_info_and_tf_that_were_latched_before_the_start_are_used(graph):
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from sensor_msgs.msg import CameraInfo, CompressedImage, PointCloud2
    from tf2_msgs.msg import TFMessage

    first = {m.topic.rpartition("/")[2]: m for m in sample_messages(1)}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    for kind, name in ((CameraInfo, "camera_info"), (TFMessage, "tf_static")):
        graph.node.create_publisher(kind, first[name].topic, latched).publish(messages.serialised(first[name].value))
    sensors = {
        graph.node.create_publisher(kind, first[name].topic, 1): first[name].value
        for kind, name in ((CompressedImage, "compressed"), (PointCloud2, "points"))
    }

    def publish():
        now_ns = time.time_ns()
        for publisher, value in sensors.items():
            publisher.publish(
                messages.serialised(replace(value, header=messages.header(now_ns, value.header.frame_id)))
            )

    graph.node.create_timer(0.3, publish)
    overlay = "/fusion_perception/simulated_camera/overlay"
    graph.run("--composed", "--range-m", 20)
    graph.spin_until(lambda: graph.node.count_publishers(overlay))  # the camera is in a frame
    used_ns = time.time_ns()
    graph.spin_until(lambda: graph.detections and stamp_ns(graph.detections[-1]) > used_ns)
    assert graph.detections[-1].header.frame_id == "base_link"
