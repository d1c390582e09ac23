"""Labelled sweeps made in memory, each in a town of its own."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.datasets import SIMULATION
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.simulator.lidars import LIDARS, random_pattern, worn
from fusion_perception.simulator.rigs import random_extrinsics
from fusion_perception.simulator.sensors import START_NS, SimulatedLidar, Snapshot
from fusion_perception.simulator.town import CITY, SUBURB, random_town
from fusion_perception.simulator.world import World

CITY_SHARE = 0.8
ROOF_SHARE = 0.75  # of the LiDARs; the others are on a bumper, a robot or a lorry
HEIGHTS_M = (0.5, 3.0)
# How often each is drawn. They look 10 to 45 degrees up. Training thins the beams, so most are dense.
CITY_LIDARS = {
    "vls-128": 4,
    "pandar64": 4,
    "os1-128": 4,
    "vlp-32c": 2,
    "os1-64": 1,
    "os0-64": 1,
    "pandar-xt32": 1,
    "vlp-16": 1,
    "hdl-32e": 1,
    "livox-hap": 2,
    "livox-mid-360": 1,
}


def random_sweeps(count: int, seed: int) -> list[Sample]:
    """Of 64 beams, all round."""
    return [_sweep(f"simulated_{seed}_{i}", np.random.default_rng([seed, i])) for i in range(count)]


def _sweep(name: str, rng: np.random.Generator) -> Sample:
    world = random_town(rng, 0)
    lidar = SimulatedLidar("", random_extrinsics(rng), pattern=worn(replace(LIDARS["hdl-64e"], firings=1800), rng))
    return _sample(name, world, lidar, rng)


def city_sweep(seed: int, number: int) -> Sample:
    """Mostly of a crowded street, by a LiDAR of 16 to 128 beams that looks upwards too, from any height."""
    name = f"city_{seed}_{number}"
    rng = np.random.default_rng([seed, number])
    world = random_town(rng, 0, CITY if rng.random() < CITY_SHARE else SUBURB)
    extrinsics = random_extrinsics(rng)
    if rng.random() > ROOF_SHARE:
        place = (1.0, 0.0, rng.uniform(*HEIGHTS_M))
        extrinsics = Transform.from_parts(extrinsics.dst, extrinsics.src, extrinsics.rotation, place)
    return _sample(name, world, SimulatedLidar("", extrinsics, pattern=random_pattern(rng, CITY_LIDARS)), rng)


def _sample(name: str, world: World, lidar: SimulatedLidar, rng: np.random.Generator) -> Sample:
    points, beams = lidar.measure(Snapshot(world, 0, rng))
    sweep = Sweep(np.pad(points.astype(np.float32), ((0, 0), (0, 1))), beams)
    labels = world.labels(0).moved(lidar.base_from_sensor.inverse())
    read = partial(copy, sweep)  # unlike a lambda, it can be sent to another process
    return Sample(SIMULATION, name, name, START_NS, Path(name), read, lidar.base_from_sensor, labels)
