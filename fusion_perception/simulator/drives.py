"""A drive through a random town, with its ground truth."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.datasets import SIMULATION
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.recordings.weather import Weather
from fusion_perception.simulator.rigs import random_rig
from fusion_perception.simulator.sensors import START_NS, SimulatedSensor, Snapshot, drive, shots_ns
from fusion_perception.simulator.town import random_town
from fusion_perception.simulator.world import World


def labelled_drive(
    sensors: Sequence[SimulatedSensor] | None, seconds: float, seed: int, number: int, weather: Weather | None = None
) -> Iterator[Message]:
    """The town depends on the seed, the number and the length alone, so rigs and weathers can be compared in it."""
    for_town, for_rig, for_noise = map(np.random.default_rng, np.random.SeedSequence([seed, number]).spawn(3))
    world = random_town(for_town, seconds)
    sensors = sensors or random_rig(for_rig)
    truth = _truth(world, sensors[0], seconds, f"seed_{seed}_drive_{number:04d}")
    recorded = drive(sensors, seconds, Snapshot(world, 0, for_noise, weather))
    return heapq.merge(recorded, truth, key=lambda message: message.arrival_ns)


def _truth(world: World, leader: SimulatedSensor, seconds: float, name: str) -> Iterator[Message]:
    base = ground_truth.base_from_cloud(leader.base_from_sensor)
    for i, at_ns in enumerate(shots_ns(leader, seconds)):
        labels = world.labels(at_ns / 1e9, base.dst).moved(base.inverse())
        stamp_ns = START_NS + at_ns
        no_cloud = Path(name), lambda: Sweep(np.zeros((0, 4), np.float32))  # the messages need none
        sample = Sample(SIMULATION, f"{name}_{i:04d}", name, stamp_ns, *no_cloud, base, labels, sequence=name)
        yield Message(ground_truth.TOPIC, stamp_ns, ground_truth.boxes_message(sample))
        yield Message(ground_truth.DETAILS, stamp_ns, ground_truth.details_message(sample))
