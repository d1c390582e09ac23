import os
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest

from support import COMMAND

# These only end a test that hangs. No test passes or fails by the machine's speed.
HUNG_S = 60
HUNG_REPLAY_S = 400


class Graph:
    """This process as a node on the graph, beside one or more `run`s of the product."""

    def __init__(self, log):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from rclpy.executors import SingleThreadedExecutor
        from vision_msgs.msg import Detection3DArray

        self.log = log
        self.log.touch()
        self.processes = []
        self.clients = {}
        self.awaited = []  # topics of the publisher node that another process reads
        self.node = rclpy.create_node("listener")
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.received = defaultdict(list)
        self.detections = self.listen(Detection3DArray, "/fusion_perception/detections")
        self.listen(DiagnosticArray, "/diagnostics")

    @property
    def process(self):
        return self.processes[-1]

    def listen(self, kind, topic):
        self.node.create_subscription(kind, topic, self.received[topic].append, 100)
        return self.received[topic]

    def run(self, *arguments):
        command = [*COMMAND, "run", *map(str, arguments)]
        with self.log.open("a") as log:
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True))
        return self.process

    def replay(self, bag, *arguments):
        """In lockstep, and only once the publisher node has matched every subscription of ours."""
        topics = [topic for topic in self.received if topic.startswith("/fusion_perception/")]
        self.run("--bag", bag, "--rate", 0, "--wait-for", ",".join([*topics, *self.awaited]), *arguments)

    def status(self, name, instance="fusion_perception"):
        """The latest level and message."""
        found = self._latest(f"{instance}/{name}")
        return (found.level[0], found.message) if found else (None, "")

    def values(self, name, instance="fusion_perception"):
        found = self._latest(f"{instance}/{name}")
        return {pair.key: pair.value for pair in found.values} if found else {}

    def client(self, kind, service):
        """Make it before the server starts: a server drops its answer to a client that it has yet to match."""
        if service not in self.clients:
            self.clients[service] = self.node.create_client(kind, service)
        return self.clients[service]

    def call(self, kind, service, **request):
        client = self.client(kind, service)
        self.spin_until(client.service_is_ready)
        answer = client.call_async(kind.Request(**request))
        self.spin_until(answer.done)
        return answer.result()

    def children(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def spin_until(self, done, timeout_s=HUNG_S):
        deadline_s = time.monotonic() + timeout_s
        while not done():
            assert time.monotonic() < deadline_s, self.log.read_text()
            self.executor.spin_once(timeout_sec=0.02)

    def finish(self):
        self.spin_until(lambda: self.process.poll() is not None, HUNG_REPLAY_S)
        assert "Traceback" not in self.log.read_text()
        return self.process.returncode

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)  # as a terminal does
        return self.finish()

    def _latest(self, name):
        statuses = (status for array in reversed(self.received["/diagnostics"]) for status in array.status)
        return next((status for status in statuses if status.name == name), None)


@pytest.fixture
def graph(tmp_path, monkeypatch):
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))  # so that no test remembers another's rig
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    made = Graph(tmp_path / "run.log")
    yield made
    for process in made.processes:
        process.terminate()
    for process in made.processes:
        process.wait(HUNG_S)
    print(made.log.read_text())
    made.executor.shutdown()
    made.node.destroy_node()
    rclpy.shutdown()
    assert "Traceback" not in made.log.read_text()
