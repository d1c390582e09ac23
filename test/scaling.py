"""How `detect` grows with the points and with the bag: python test/scaling.py BAG"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.frames import KINDS
from fusion_perception.ingest.clouds import decode_lidar, stamp_of
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.tools.bench.offline import BenchJob, time_offline

FRAMES = 20
PERIOD_NS = 100_000_000


def clouds(sweeps, frames, copies):
    """The sweeps back and forth, so that the scene never jumps. Copies of a point lie a few centimetres apart."""
    rng = np.random.default_rng(0)
    order = [*sweeps, *sweeps[-2:0:-1]]
    for i in range(frames):
        sweep = order[i % len(order)]
        stamp_ns = stamp_of(sweeps[0].value) + i * PERIOD_NS
        points = np.tile(decode_lidar(sweep.value)[:, :3], (copies, 1))
        points += 0.03 * (copies > 1) * rng.standard_normal(points.shape, np.float32)
        cloud = messages.cloud(messages.header(stamp_ns, "lidar"), points, "xyz")
        yield replace(sweep, arrival_ns=stamp_ns, value=cloud)


if __name__ == "__main__":
    recording = open_recording(Path(sys.argv[1]))
    topic = next(topic for topic, kind in recording.types.items() if kind.endswith("PointCloud2"))
    sweeps = list(recording.messages([topic]))[:FRAMES]
    for frames, copies in ((FRAMES, 1), (10 * FRAMES, 1), (FRAMES, 10)):
        with tempfile.TemporaryDirectory() as scratch:
            write_bag(Path(scratch, "bag"), clouds(sweeps, frames, copies))
            run = time_offline(BenchJob(Path(scratch, "bag"), None, KINDS, DetectorSettings()), frames - 2)
        print(f"{frames} frames of {run.points} points: {1e3 / run.frames_per_s:.0f} ms each, {run.peak_mb:.0f} MB")
