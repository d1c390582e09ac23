"""Field faults against the live nodes, all in one run since each start takes seconds."""

import json
import os
import signal
import subprocess
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from faults import layouts

from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.ros.settings import NODES
from support import COMMAND, noisy, sample_messages

pytestmark = pytest.mark.slow
WARN = 1
PERIOD_S = 0.2


def age_s(array):
    return time.time() - array.header.stamp.sec - array.header.stamp.nanosec / 1e9


def drivers(graph):
    """A best-effort Livox that counts from power-on and loses every fifth sweep, and a reliable camera."""
    from livox_ros_driver2.msg import CustomMsg
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import CameraInfo, CompressedImage
    from tf2_msgs.msg import TFMessage

    first = {m.topic.rpartition("/")[2]: m.value for m in sample_messages(1)}
    points = decode_lidar(first["points"])[::5]
    start_ns = time.time_ns()
    lidar = graph.node.create_publisher(CustomMsg, "/livox/lidar", qos_profile_sensor_data)
    others = {
        graph.node.create_publisher(CameraInfo, "/front/camera_info", 1): cycle([first["camera_info"]]),
        graph.node.create_publisher(CompressedImage, "/front/image_raw/compressed", 1): cycle(
            m.value for m in sample_messages(2) if "compressed" in m.topic
        ),
    }
    static = graph.node.create_publisher(TFMessage, "/tf_static", 1)  # volatile, as from a bag without its QoS

    def publish():
        now_ns = time.time_ns()
        static.publish(messages.serialised(first["tf_static"]))
        if round((now_ns - start_ns) / 1e9 / PERIOD_S) % 5:
            lidar.publish(
                layouts.livox_bytes(now_ns - start_ns + 4000 * 10**9, "lidar", noisy(points), np.zeros(len(points)))
            )
        for publisher, values in others.items():
            value = next(values)
            publisher.publish(messages.serialised(replace(value, header=messages.header(now_ns, "camera_optical"))))

    graph.node.create_timer(PERIOD_S, publish)


def test_a_faulty_rig_works_is_diagnosed_and_survives_a_stall_and_the_death_of_each_node(graph, tmp_path):
    drivers(graph)
    graph.run("--range-m", 20)
    graph.spin_until(lambda: graph.node.count_publishers("/fusion_perception/front/overlay") and graph.detections)
    graph.spin_until(lambda: "FASTRTPS_DEFAULT_PROFILES_FILE" in graph.status("ingest: livox_lidar")[1])
    level, text = graph.status("ingest: livox_lidar")
    assert level == WARN and "counts from power-on" in text and graph.detections[-1].header.frame_id == "base_link"

    doctor = subprocess.Popen(
        [*COMMAND, "doctor", "--json", "--seconds", "3", "--out", tmp_path], stdout=subprocess.PIPE
    )
    graph.spin_until(lambda: doctor.poll() is not None)
    report = json.load(doctor.stdout)
    assert {("livox_lidar", "clock_offset"), ("livox_lidar", "messages_lost")} <= {
        (f["source"], f["code"]) for f in report["findings"]
    }
    assert [sensor["qos"] for sensor in report["sensors"]] == ["best effort, volatile", "reliable, volatile"]

    def next_age_s():
        count = len(graph.detections)
        graph.spin_until(lambda: len(graph.detections) > count)
        return age_s(graph.detections[-1])

    def wait(seconds):
        end_s = time.monotonic() + seconds
        graph.spin_until(lambda: time.monotonic() > end_s)

    usual_s = max(next_age_s() for _ in range(4))
    pids = dict(zip(NODES, graph.children(), strict=True))
    os.kill(pids["inference"], signal.SIGSTOP)
    wait(0.5)
    os.kill(pids["inference"], signal.SIGCONT)
    assert [next_age_s() for _ in range(3)][-1] < usual_s + PERIOD_S

    seen = set(pids.values())
    for name, pid in pids.items():  # so each is also the last to start
        os.kill(pid, signal.SIGKILL)
        killed_s = time.monotonic()
        wait(0.5)
        while next_age_s() > time.monotonic() - killed_s - 0.1:
            pass
        waited_s = time.monotonic() - killed_s
        (new,) = set(graph.children()) - seen
        seen.add(new)
        # The time that the machine kept it waiting for a core is not the node's.
        queued_s = int(Path(f"/proc/{new}/schedstat").read_text().split()[1]) / 1e9
        print(f"{name}: output after {waited_s:.1f} s, {queued_s:.1f} of them in the queue for a core")
        assert f"The {name} node stopped with status -9. Starting it again." in graph.log.read_text()
        # The time to resume varies with discovery and load. This catches a wait for the dead node's 20 s lease.
        assert waited_s - queued_s < 8
    assert graph.interrupt() == 0


def test_no_marker_lingers():
    from tracking.world import boxes, frame_of
    from visualization_msgs.msg import Marker

    from fusion_perception.config.rig import Rig
    from fusion_perception.pipeline import Scene
    from fusion_perception.ros.markers import box_markers

    scene = Scene(Rig(unknown_obstacles=False))
    for step, count in enumerate((5, 2, 0)):
        clear, *drawn = box_markers(
            scene.update(frame_of(step / 10, boxes(*[(20, 6 * i, 0) for i in range(5)])[np.arange(count)]))
        ).markers
        assert clear.action == Marker.DELETEALL and sum(marker.ns == "boxes" for marker in drawn) == count
        assert all(marker.lifetime.sec == 1 for marker in drawn)
