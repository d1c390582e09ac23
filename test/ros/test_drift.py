"""The drift watch in the calibration node, with sensors that this process publishes."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from calibration.faults import Knocked
from faults.rewrites import restamped
from ros.helpers import stamp_ns
from tracking.figures import RAW

from fusion_perception.recordings import messages
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.ros.process import message_class
from fusion_perception.ros.settings import HOPS, NAMESPACE

pytestmark = pytest.mark.slow


@contextmanager
def nodes(graph, *arguments):
    """Ingest and calibration in lockstep, with this process as the last node. Yields their progress."""
    import rclpy
    from std_msgs.msg import UInt8MultiArray

    from fusion_perception.ros.lockstep import ProgressReader, ProgressWriter

    last = rclpy.create_node("last", namespace=NAMESPACE)
    writer = ProgressWriter(last, in_lockstep=True)
    last.create_subscription(UInt8MultiArray, HOPS[1], lambda _: writer.end_frame(), 1)
    graph.executor.add_node(last)
    graph.received["/diagnostics"].clear()
    stages = "from fusion_perception.ros.composed_node import *; spin([IngestNode, CalibrationNode])"
    command = [sys.executable, "-c", stages, "--ros-args", "-p", "lockstep:=true", *arguments]
    with graph.log.open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield ProgressReader(last)
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        graph.executor.remove_node(last)
        last.destroy_node()


def test_a_drift_is_reported_corrected_and_remembered_but_not_for_a_bag(graph, kitti, tmp_path):
    from std_msgs.msg import String

    from fusion_perception.ros.subscribing import latched_qos

    drive = SampleRecording("drive", read_dataset(kitti.parent / RAW.format("0013")))
    knocked = Knocked(drive, 0, (1, 0, 0), late_ms=45)
    topics = {topic: kind for topic, kind in drive.types.items() if "truth" not in topic}
    outlets = {
        t: graph.node.create_publisher(message_class(kind), t, latched_qos(10) if "static" in t else 10)
        for t, kind in topics.items()
    }
    clocks = graph.listen(String, "/fusion_perception/internal/clocks")

    def values():
        return graph.values("calibration: camera_left")

    def reported_since(since_ns):
        arrays = (array for array in graph.received["/diagnostics"] if stamp_ns(array) > since_ns)
        return any(array.status[0].name == "fusion_perception/calibration: frames" for array in arrays)

    def play(progress, until, age_s=20):
        graph.spin_until(lambda: all(outlet.get_subscription_count() for outlet in outlets.values()))
        graph.spin_until(lambda: graph.values("calibration: frames").get("linked") == "true")
        sweeps = 0
        # Recent, as a vehicle's stamps are, and yet too old to be taken for the computer's clock.
        shift_ns = time.time_ns() - age_s * 10**9 - drive.samples[0].stamp_ns
        for original in knocked.messages(topics):
            (message,) = restamped([original], lambda m: "static" not in m.topic, lambda ns: ns + shift_ns)
            outlets[message.topic].publish(messages.serialised(message.value))
            sweeps += message.topic == "/velodyne_points"
            graph.spin_until(lambda sweeps=sweeps: progress.heard.get("/velodyne_points", 0) >= sweeps)
            graph.spin_until(lambda: progress.ended >= progress.begun)
            if until(sweeps):
                break
        played_ns = time.time_ns()
        graph.spin_until(lambda: reported_since(played_ns))

    with nodes(graph) as progress:
        # The text comes with a frame, so it may lag the values.
        play(progress, lambda _: "A correction is in use" in graph.status("calibration: camera_left")[1])
        graph.spin_until(lambda: values()["corrected"] == "true" and clocks and "camera_left" in clocks[-1].data)
        graph.spin_until(lambda: "A correction is in use" in graph.status("calibration: camera_left")[1])
        assert values()["state"] == "drifted" and float(values()["drift_deg"]) == pytest.approx(1, abs=0.25)
        assert float(values()["drift_ms"]) == pytest.approx(-45, abs=20)
        assert graph.node.count_publishers("/tf") == graph.node.count_publishers("/tf_static") == 1
    stored = {path: path.read_bytes() for path in tmp_path.rglob("corrections/*")}
    for arguments, age_s, state in (
        ((), 20, "drifted"),
        ((), 3600, "learning"),  # a bag that is played without its clock, by a node of any name
        (("-p", "remember:=false"), 20, "learning"),  # as `bench` starts the nodes
    ):
        graph.spin_until(lambda: not outlets["/velodyne_points"].get_subscription_count())
        with nodes(graph, *arguments) as progress:
            play(progress, lambda sweeps: sweeps > 5, age_s)
            assert values()["state"] == state
    assert stored and all(path.read_bytes() == data for path, data in stored.items())
