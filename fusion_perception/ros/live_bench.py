"""Times the live nodes from outside, by looping a recording with the wall clock's stamps, as drivers would."""

from __future__ import annotations

import os
import struct
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.discovery import TF, is_static
from fusion_perception.recordings import messages
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.ros.diagnostics import node_values
from fusion_perception.ros.environment import replay_environment
from fusion_perception.ros.process import message_class, ros_session
from fusion_perception.ros.settings import NAMESPACE, NODES
from fusion_perception.ros.subscribing import latched_qos
from fusion_perception.ros.supervisor import ending_with_us, node_command
from fusion_perception.tools.bench.figures import Live, Spread
from fusion_perception.tools.bench.offline import BenchJob

MAX_LOOP_NS = 10 * 10**9  # it is held in memory, so that reading it costs the nodes no time
SETTLING_S = 3.0
DRAINING_S = 2.0
MAX_START_S = 600.0


def time_live(job: BenchJob, seconds: float, separate: bool) -> dict[str, Live]:
    os.environ.update(replay_environment())
    parameters = job.settings.model_dump() | {"rig": str(job.rig or ""), "sensors": ",".join(job.kinds)}
    parameters["remember"] = False  # its stamps pass for live ones
    figures = {}
    with ros_session() as stop:
        for mode, names in [("composed", ("composed",)), *[("four processes", NODES)] * separate]:
            with ExitStack() as stack:
                probe = Probe(job)
                stack.callback(probe.destroy_node)
                for name in names:
                    command = node_command(name, parameters)
                    process = psutil.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=ending_with_us())
                    stack.enter_context(process)
                    stack.callback(process.terminate)
                    probe.processes.append(process)
                figures[mode] = probe.measure(seconds, stop)
    return figures


class Probe(Node):
    def __init__(self, job: BenchJob) -> None:
        super().__init__("bench", namespace=NAMESPACE)
        recording = open_recording(job.recording)
        pipeline = job.pipeline()
        sensors = [sensor for sensor in pipeline.synchroniser.sensors.values() if sensor.topic in pipeline.topics]
        self._lead = next(sensor.topic for sensor in sensors if sensor.kind == "lidar")
        static = self.create_publisher(message_class(TF), "/tf_static", latched_qos(100))
        for message in recording.messages(list(filter(is_static, pipeline.pose_topics))):
            static.publish(messages.serialised(message.value))
        names = {topic: topic for topic in pipeline.topics}
        names |= {t: "/tf" if kind == TF else t for t, kind in pipeline.pose_topics.items() if not is_static(t)}
        self._outlets = {t: self.create_publisher(message_class(recording.types[t]), names[t], 10) for t in names}

        first = next(recording.messages([self._lead]))
        self._stamp_to_arrival_ns = first.arrival_ns - _stamp_ns(first.value.header)
        loop = takewhile(lambda m: m.arrival_ns < first.arrival_ns + MAX_LOOP_NS, recording.messages(names))
        self._loop = [message for message in loop if message.arrival_ns > first.arrival_ns - 10**8]
        sweeps = [message.arrival_ns for message in self._loop if message.topic == self._lead]
        if len(sweeps) < 2:
            raise PerceptionError(f"{job.recording} has one sweep in its first seconds, so it has no rate to play at.")
        self._loop_ns = round((sweeps[-1] - sweeps[0]) * len(sweeps) / (len(sweeps) - 1))

        self.processes: list[psutil.Process] = []
        self._sent: dict[str, list[tuple[int, int]]] = {sensor.topic: [] for sensor in sensors}  # stamp, and when
        self._received: dict[int, int] = {}
        self._nodes: dict[str, dict[str, str]] = defaultdict(dict)
        self.create_subscription(message_class(messages.DETECTIONS), "detections", self._on_boxes, 10, raw=True)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def measure(self, seconds: float, stop: threading.Event) -> Live:
        launched_ns = time.time_ns()
        done = threading.Event()
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        player = threading.Thread(target=self._play, args=(done,))
        player.start()

        def listen(duration_s: float, until_boxes: bool = False) -> None:
            end_s = time.monotonic() + duration_s
            while time.monotonic() < end_s and not (until_boxes and self._received):
                executor.spin_once(timeout_sec=0.1)
                if stop.is_set():
                    raise KeyboardInterrupt
                if any(process.poll() is not None for process in self.processes):  # type: ignore[attr-defined]
                    raise PerceptionError("A node stopped during the benchmark. Its reason is above.")

        try:
            listen(MAX_START_S, until_boxes=True)
            listen(SETTLING_S)
            began_ns = time.time_ns()
            cpu_s = self._use()[0]
            memory_mb = []
            for _ in range(steps := max(round(seconds), 4)):
                listen(seconds / steps)
                memory_mb.append(self._use()[1])
            ended_ns = time.time_ns()
            cpu_s = self._use()[0] - cpu_s
            listen(DRAINING_S)
        finally:
            done.set()
            player.join()

        sweeps = [stamp for stamp, sent in self._sent[self._lead] if began_ns <= sent < ended_ns]
        answered = {stamp: self._received[stamp] for stamp in sweeps if stamp in self._received}
        if not answered:
            raise PerceptionError("The live nodes gave no boxes. See their warnings above.")
        sent = [np.array(rows) for rows in self._sent.values() if rows]
        span_s = (ended_ns - began_ns) / 1e9
        inference = self._nodes["inference"]
        return Live(
            sweeps=len(sweeps),
            dropped=len(sweeps) - len(answered),
            with_all_cameras=int(inference["with_all_cameras"]) / int(inference["frames"]),
            stages={name: Spread.model_validate(self._nodes[name]) for name in NODES},
            latency=Spread.of(
                [(at_ns - _last_input_ns(sent, stamp, at_ns)) / 1e9 for stamp, at_ns in answered.items()]
            ),
            age=Spread.of([(at_ns - stamp) / 1e9 for stamp, at_ns in answered.items()]),
            frames_per_s=len(answered) / span_s,
            start_s=(min(self._received.values()) - launched_ns) / 1e9,
            cores=cpu_s / span_s,
            peak_mb=max(memory_mb),
            quarters_mb=[float(np.median(part)) for part in np.array_split(memory_mb, 4)],
        )

    def _play(self, done: threading.Event) -> None:
        start_ns = time.time_ns() - self._loop[0].arrival_ns
        # A stamp keeps its lag behind its arrival, unless the sensors' clock was another one.
        other_clock_ns = self._stamp_to_arrival_ns if abs(self._stamp_to_arrival_ns) > 10**9 else 0
        for lap in count():
            for message in self._loop:
                shift_ns = start_ns + lap * self._loop_ns
                value = _shifted(message.value, shift_ns + other_clock_ns)
                data = messages.serialised(value)
                if done.wait((message.arrival_ns + shift_ns - time.time_ns()) / 1e9):
                    return
                if message.topic in self._sent:
                    self._sent[message.topic].append((_stamp_ns(value.header), time.time_ns()))
                self._outlets[message.topic].publish(data)

    def _use(self) -> tuple[float, float]:
        """CPU seconds and resident megabytes of the nodes and their children.

        Several nodes all map the same libraries and DDS buffers, so there each counts its share of those.
        """
        cpu_s = memory = 0.0
        for process in (each for parent in self.processes for each in (parent, *parent.children(recursive=True))):
            with suppress(psutil.NoSuchProcess):
                cpu_s += sum(process.cpu_times()[:2])
                memory += process.memory_full_info().pss if self.processes[1:] else process.memory_info().rss
        return cpu_s, memory / 1e6

    def _on_boxes(self, data: bytes) -> None:
        sec, nanosec = struct.unpack_from("<iI", data, 4)  # the header's stamp follows CDR's own four bytes
        self._received[sec * 10**9 + nanosec] = time.time_ns()

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        self._nodes |= node_values(array, self.get_namespace())


def _last_input_ns(sent: list[Any], stamp_ns: int, before_ns: int) -> int:
    """When the last of the sensors' messages nearest to this stamp was sent."""
    nearest = (rows[abs(rows[:, 0] - stamp_ns).argmin(), 1] for rows in sent)
    return int(max(sent_ns for sent_ns in nearest if sent_ns < before_ns))


def _stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def _shifted(message: Any, by_ns: int) -> Any:
    if hasattr(message, "transforms"):
        return replace(message, transforms=[_shifted(entry, by_ns) for entry in message.transforms])
    return replace(message, header=messages.header(_stamp_ns(message.header) + by_ns, message.header.frame_id))
