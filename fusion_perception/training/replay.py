"""Replay against forgetting: on simulated streets with every class and sensor, a network must answer as it used to.

The pack's own answers are the targets, not the simulator's truth, so nothing is learnt from the simulation itself.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.geometry.arrays import Array
from fusion_perception.simulator.sweeps import random_sweeps
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.loaders import Batches
from fusion_perception.training.scenes import OBSTACLE_M, TrainingScene, crops_of, load_scenes

REPLAYED = "replayed"  # the key that marks a batch
SWEEPS_A_MINUTE = 8
MAX_SWEEPS = 200
RETURNS = 200
RADAR_SHARE = 0.3


def simulated_scenes(minutes: float, radar: bool, seed: int) -> list[TrainingScene]:
    rng = np.random.default_rng(seed)
    count = min(2 + round(SWEEPS_A_MINUTE * minutes), MAX_SWEEPS)
    scenes = [scene for sample in random_sweeps(count, seed) for scene in load_scenes(sample)]
    return [_with_radar(scene, rng) if radar and rng.random() < RADAR_SHARE else scene for scene in scenes]


def _with_radar(scene: TrainingScene, rng: np.random.Generator) -> TrainingScene:
    standing = scene.points[scene.points[:, 2] > OBSTACLE_M, :3]
    odds = (standing[:, :2] ** 2).sum(axis=1)  # a radar's returns thin out far less with range
    return replace(scene, radar=standing[rng.random(len(standing)) * odds.sum() < RETURNS * odds])


def augmenter_of(scenes: list[TrainingScene]) -> Augmenter:
    return Augmenter(scenes, np.ones(len(scenes)), crops_of(scenes), None)


def any_camera() -> CameraErrors:
    """Scores from a miss to a sure hit."""
    rng = np.random.default_rng(0)
    count = 200
    label = rng.integers(len(CLASSES), size=count)
    scores = np.eye(len(CLASSES))[label] * rng.uniform(-0.2, 0.9, (count, 1)).clip(0)
    jitter = rng.normal(0, 0.04, (count, 4))
    none = np.zeros((0, 4))
    return CameraErrors(label, rng.uniform(-4, -1, count), scores, jitter, none, none, 1)


def mixed(new: Batches, old: Batches, share: float) -> Batches:
    def batch(rng: np.random.Generator, progress: float, multiple: int) -> dict[str, Array]:
        if rng.random() < share:
            return old(rng, progress, multiple) | {REPLAYED: np.ones(1)}
        return new(rng, progress, multiple)

    return batch
