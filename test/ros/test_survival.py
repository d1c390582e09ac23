"""Field faults against the live nodes, all in one run since each start takes seconds."""

import json
import os
import signal
import subprocess
import time
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from faults import layouts
from ros.helpers import stamp_ns

from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.ros import ring
from fusion_perception.ros.settings import NODES
from support import COMMAND, ROOT, noisy, sample_messages

pytestmark = pytest.mark.slow
WARN = 1
PERIOD_NS = 200_000_000
MAX_IN_FLIGHT = 5  # frames before the inference node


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

    sent_steps = set()

    def publish():
        # A sensor keeps its period, however late its driver is given a core.
        step = (time.time_ns() - start_ns) // PERIOD_NS
        if step in sent_steps:
            return
        sent_steps.add(step)
        now_ns = start_ns + step * PERIOD_NS
        static.publish(messages.serialised(first["tf_static"]))
        if step % 5:
            powered_ns = now_ns - start_ns + 4000 * 10**9
            lidar.publish(layouts.livox_bytes(powered_ns, "lidar", noisy(points), np.zeros(len(points))))
        for publisher, values in others.items():
            value = next(values)
            publisher.publish(messages.serialised(replace(value, header=messages.header(now_ns, "camera_optical"))))

    graph.node.create_timer(PERIOD_NS / 4e9, publish)


def keep_dead_nodes_on_the_graph(folder, monkeypatch):
    """Output that waited for the lease of a dead node to end would then never come."""
    profile = (ROOT / "params/fastdds_quick_discovery.xml").read_text()
    lease = "<discovery_config><leaseDuration><sec>3600</sec></leaseDuration>"
    (folder / "profile.xml").write_text(profile.replace("<discovery_config>", lease))
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(folder / "profile.xml"))


def test_a_faulty_rig_works_is_diagnosed_and_survives_a_stall_and_the_death_of_each_node(graph, tmp_path, monkeypatch):
    from std_msgs.msg import UInt8MultiArray

    def await_newer_boxes():
        now_ns = time.time_ns()
        graph.spin_until(lambda: graph.detections and stamp_ns(graph.detections[-1]) > now_ns)

    def has_both_warnings():
        level, text = graph.status("ingest: livox_lidar")
        return level == WARN and "FASTRTPS_DEFAULT_PROFILES_FILE" in text and "counts from power-on" in text

    keep_dead_nodes_on_the_graph(tmp_path, monkeypatch)
    drivers(graph)
    graph.run("--range-m", 20)
    graph.spin_until(lambda: graph.node.count_publishers("/fusion_perception/front/overlay"))
    graph.spin_until(has_both_warnings)
    await_newer_boxes()
    assert graph.detections[-1].header.frame_id == "base_link"

    doctor = subprocess.Popen(
        [*COMMAND, "doctor", "--json", "--seconds", "3", "--out", tmp_path], stdout=subprocess.PIPE
    )
    graph.spin_until(lambda: doctor.poll() is not None)
    report = json.load(doctor.stdout)
    assert {("livox_lidar", "clock_offset"), ("livox_lidar", "messages_lost")} <= {
        (f["source"], f["code"]) for f in report["findings"]
    }
    assert [sensor["qos"] for sensor in report["sensors"]] == ["best effort, volatile", "reliable, volatile"]

    # What came early in a stall is never worked off: the newest frame wins.
    pids = dict(zip(NODES, graph.children(), strict=True))
    offered = graph.listen(UInt8MultiArray, "/fusion_perception/internal/calibrated")
    os.kill(pids["inference"], signal.SIGSTOP)
    stalled_ns = time.time_ns() + PERIOD_NS  # the stamps of this LiDAR are only estimated
    graph.spin_until(lambda: len(offered) >= 4)
    early_ns = time.time_ns()
    later = len(offered) + MAX_IN_FLIGHT + ring.SLOTS
    graph.spin_until(lambda: len(offered) >= later)
    os.kill(pids["inference"], signal.SIGCONT)
    await_newer_boxes()
    assert not [array for array in graph.detections if stalled_ns < stamp_ns(array) < early_ns]

    for name, pid in pids.items():  # so each is also the last to start
        os.kill(pid, signal.SIGKILL)
        killed_s = time.monotonic()
        notice = f"The {name} node stopped with status -9. Starting it again."
        graph.spin_until(lambda notice=notice: notice in graph.log.read_text())
        await_newer_boxes()
        print(f"{name}: output after {time.monotonic() - killed_s:.1f} s")
    assert graph.interrupt() == 0
