"""Labelled sweeps made in memory, each in a town of its own."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion_perception.recordings.datasets import SIMULATION
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.simulator.lidars import LIDARS, worn
from fusion_perception.simulator.rigs import random_mount
from fusion_perception.simulator.sensors import START_NS, SimulatedLidar, Snapshot
from fusion_perception.simulator.town import random_town


def random_sweeps(count: int, seed: int) -> list[Sample]:
    """Of 64 beams, all round."""
    return [_sweep(f"simulated_{seed}_{i}", np.random.default_rng([seed, i])) for i in range(count)]


def _sweep(name: str, rng: np.random.Generator) -> Sample:
    world = random_town(rng, 0)
    mount = random_mount(rng)
    lidar = SimulatedLidar("", mount, pattern=worn(replace(LIDARS["hdl-64e"], firings=1800), rng))
    points, beams = lidar.measure(Snapshot(world, 0, rng))
    sweep = Sweep(np.pad(points.astype(np.float32), ((0, 0), (0, 1))), beams)
    labels = world.labels(0).moved(mount.inverse())
    return Sample(SIMULATION, name, name, START_NS, Path(name), lambda: sweep, mount, labels)
