import os
import signal
import subprocess
import time
from collections import defaultdict

import pytest

from support import COMMAND


class Graph:
    """This process as a node on the graph, beside a `run` of the product."""

    def __init__(self, log):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from vision_msgs.msg import Detection3DArray

        self.rclpy = rclpy
        self.log = log
        self.process = None
        self.awaited = []  # further topics of the publisher node
        self.node = rclpy.create_node("listener")
        self.received = defaultdict(list)
        self.listen(Detection3DArray, "/fusion_perception/detections")
        self.listen(DiagnosticArray, "/diagnostics")
        self.detections = self.received["/fusion_perception/detections"]

    def listen(self, kind, topic):
        self.node.create_subscription(kind, topic, self.received[topic].append, 100)
        return self.received[topic]

    def run(self, *arguments):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *map(str, arguments)], stdout=log, stderr=log, start_new_session=True
            )

    def replay(self, bag, *arguments):
        """It plays only once the publisher node has matched every subscription of ours."""
        topics = [
            topic for topic in self.received if topic.startswith("/fusion_perception/") and "overlay" not in topic
        ]
        self.run("--bag", bag, "--wait-for", ",".join([*topics, *self.awaited]), *arguments)

    def values(self, name):
        found = [
            s for array in self.received["/diagnostics"] for s in array.status if s.name == f"fusion_perception/{name}"
        ]
        return {pair.key: pair.value for pair in found[-1].values} if found else {}

    def children(self):
        with open(f"/proc/{self.process.pid}/task/{self.process.pid}/children") as file:
            return [int(pid) for pid in file.read().split()]

    def spin_until(self, done, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not done():
            assert time.monotonic() < deadline, self.log.read_text()
            self.rclpy.spin_once(self.node, timeout_sec=0.02)

    def finish(self):
        self.spin_until(lambda: self.process.poll() is not None, 400)
        assert "Traceback" not in self.log.read_text()
        return self.process.returncode

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)  # as a terminal does
        return self.finish()

    def status(self, name):
        """The latest level and message."""
        found = [
            s for array in self.received["/diagnostics"] for s in array.status if s.name == f"fusion_perception/{name}"
        ]
        return (found[-1].level[0], found[-1].message) if found else (None, "")


@pytest.fixture
def graph(tmp_path):
    import rclpy

    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    made = Graph(tmp_path / "run.log")
    yield made
    if made.process:
        if made.process.poll() is None:
            made.interrupt()
        print(made.log.read_text())
    made.node.destroy_node()
    rclpy.shutdown()
