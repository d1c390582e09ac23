"""Helpers that several test folders use."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fusion_perception.config.classes import STANDARD
from fusion_perception.config.rig import Rig
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.recordings.recording import Message
from fusion_perception.runner import OfflineRunner

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "fusion_perception"]
MS = 1_000_000
_NOISE = np.random.default_rng(0)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def cli(*arguments, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    print(done.stdout, done.stderr)
    assert "Traceback" not in done.stderr
    return done


def foreign_environment():
    """For another Python: without what the ROS wheels and the test run put in ours."""
    ours = ("LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE", "AMENT_PREFIX_PATH", "PYTHONPATH")
    return {name: value for name, value in os.environ.items() if name not in ours}


def read_lines(out):
    return [json.loads(line) for line in (out / "detections.jsonl").read_text().splitlines()]


def boxes_of(line):
    found = line["objects"]
    boxes = Boxes.of([[*o["center"], *o["size"], o["yaw"]] for o in found], [STANDARD.label(o["label"]) for o in found])
    boxes.score[:] = [o["score"] for o in found]
    return boxes


def assert_same_boxes(got, expected, tolerance=1e-3):
    assert got.label.tolist() == expected.label.tolist()
    np.testing.assert_allclose(got.score, expected.score, atol=tolerance)
    np.testing.assert_allclose(got.corners(), expected.corners(), atol=3 * tolerance)


def share_found(wanted, found, within_m):
    distance = np.linalg.norm(wanted.center[:, None, :2] - found.center[None, :, :2], axis=2)
    return ((distance < within_m) & (wanted.label[:, None] == found.label)).any(axis=1).mean()


def noisy(points):
    """As a real LiDAR's next sweep of a still scene. One that repeats exactly is frozen."""
    return points * _NOISE.normal(1, 1e-4, (len(points), 1)).astype(np.float32)


class Memory:
    """A recording of the given messages."""

    name = "memory"

    def __init__(self, messages):
        self._messages = list(messages)
        self.types = {m.topic: m.value.__msgtype__ for m in self._messages}
        self.counts = {topic: sum(m.topic == topic for m in self._messages) for topic in self.types}

    def messages(self, topics):
        return (m for m in self._messages if m.topic in topics)


@cache
def sample_messages(frames=2) -> tuple[Message, ...]:
    recording = open_recording(SAMPLE_DRIVE)
    everything = list(recording.messages(recording.types))
    return tuple(m for m in everything if m.arrival_ns < everything[0].arrival_ns + frames * 100 * MS)


def run_pipeline(detector, messages, rig=None):
    """As far as the detector."""
    return list(OfflineRunner(Memory(messages), rig or Rig()).detect(detector))


def run_tracking(detector, messages, rig=None):
    return list(OfflineRunner(Memory(messages), rig or Rig()).run(detector))


def calibrate_all(messages, rig=None):
    """The frames as the detector gets them, and what only the end of the run tells."""
    pipeline = OfflineRunner(Memory(messages), rig or Rig())
    return list(pipeline.calibrated()), pipeline.faults()
