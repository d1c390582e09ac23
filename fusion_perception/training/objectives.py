"""For each network, the batches that it is shown and the loss that it is held to."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.modules import load_module
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork, monocular_head
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack, Role
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.sample import Sample
from fusion_perception.runtime.torch_backend import TorchNetwork
from fusion_perception.training import losses, replay, workers
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.camera_samples import CameraSamples, Picture
from fusion_perception.training.checkpoint import load_checkpoint
from fusion_perception.training.data import TrainingData, frame_weights, spread, with_images
from fusion_perception.training.fusion_samples import FusionSamples
from fusion_perception.training.loop import Batches, Loss, device
from fusion_perception.training.monocular_samples import MonocularSamples
from fusion_perception.training.own_classes import NamerSamples, as_proposed
from fusion_perception.training.plan import Plan
from fusion_perception.training.refiner_samples import RefinerSamples
from fusion_perception.training.run_folder import RunFile, samples_file
from fusion_perception.training.scene_mix import SceneMix
from fusion_perception.training.scenes import Crop, TrainingScene, load_scenes

CALIBRATION_BATCHES = 4
MAX_PICTURES = 1000
MIN_OF_A_CLASS = 10
RARE_SHARE = 0.03
ENOUGH_OF_A_CLASS = 100
Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True, eq=False)
class Objective:
    network: torch.nn.Module
    loss: Loss
    batches: Batches


@dataclass(frozen=True, eq=False)
class Objectives:
    """Each reads the networks before it from their checkpoints."""

    plan: Plan
    data: TrainingData
    crops: list[Crop]
    run: RunFile
    checkpoints: Path
    teacher: PillarFusionPack | None  # whose answers are kept or distilled
    report: Callable[[str], None]

    def camera(self) -> Objective:
        network = CameraNetwork()
        teacher = self._teacher("camera") if self._lacking else None
        return Objective(network, partial(losses.camera_loss, network, teacher, self._lacking), self._images.batch)

    def monocular(self) -> Objective:
        head = monocular_head()
        samples = MonocularSamples(self._loaded("camera", CameraNetwork()), self._images)
        return Objective(head, partial(losses.monocular_loss, head), samples.batch)

    def fusion(self) -> Objective:
        network = FusionNetwork(self.run.width)
        rng = np.random.default_rng(0)
        sweeps = FusionSamples(self._augmenter(self._teacher("fusion")), self._camera_errors())
        circles = [sweeps.circle(rng, 1)[0] for _ in range(2 * CALIBRATION_BATCHES)]
        batches: Batches = sweeps.batch
        if self._replays:
            camera = replay.any_camera() if "camera" in self.run.steps else None
            old = FusionSamples(replay.augmenter_of(self._simulated), camera)
            circles[1::2] = [old.circle(rng, 1)[0] for _ in range(CALIBRATION_BATCHES)]
            batches = replay.mixed(batches, old.batch, self.plan.replay_share)
        self._keep_for_int8("fusion", circles)
        distils = self.teacher is not None and self.teacher.card.width != self.run.width
        return Objective(network, partial(losses.fusion_loss, network, self._teacher("fusion"), distils), batches)

    def refiner(self) -> Objective:
        network = RefinerNetwork()
        proposer = self._loaded("fusion", FusionNetwork(self.run.width))
        batches: Batches = RefinerSamples(self._augmenter(proposer)).batch
        if self._replays:
            old = RefinerSamples(replay.augmenter_of(self._simulated))
            batches = replay.mixed(batches, old.batch, self.plan.replay_share)
        return Objective(network, partial(losses.refiner_loss, network, self._teacher("refiner")), batches)

    def namer(self) -> Objective:
        network = RefinerNetwork(len(self.run.own_classes))
        scenes = [scene for sample in self.data.train for scene in load_scenes(sample)]
        samples = NamerSamples([*scenes, *self._simulated], self.run.own_classes)
        network.box.requires_grad_(False)
        if not samples.present.all():  # the classes that this data lacks need the layers under their own as they are
            network.requires_grad_(False).classes[1].requires_grad_(True)
        return Objective(network, partial(losses.namer_loss, network), samples.batch)

    def _as_proposed(self, samples: list[Sample]) -> list[Sample]:
        return [as_proposed(sample, self.run.own_classes) for sample in samples]

    @property
    def _replays(self) -> bool:
        return self.teacher is not None and self.plan.replay_share > 0

    @cached_property
    def _simulated(self) -> list[TrainingScene]:
        radar = self.teacher is not None and self.teacher.knows_radar
        return replay.simulated_scenes(self.plan.minutes, radar, workers.rank())

    @cached_property
    def _lacking(self) -> list[int]:
        """Classes that the labels hardly have. They may be there all the same, and are not learnt as background."""
        boxes = [sample.labels.boxes for sample in self.data.train if sample.labels]
        counts = Counter(label for part in boxes for label in part.label.tolist())
        counts.update(crop.label for crop in self.crops)
        total = sum(counts[label] for label in range(UNKNOWN + 1))
        least = max(MIN_OF_A_CLASS, min(RARE_SHARE * total, ENOUGH_OF_A_CLASS))
        return [label for label in range(len(CLASSES)) if counts[label] < least and self._replays]

    @cached_property
    def _mix(self) -> SceneMix:
        return SceneMix.load(self._as_proposed(self.data.train), self.crops)

    @cached_property
    def _images(self) -> CameraSamples:
        pictured = spread(self._as_proposed(with_images(self.data.train)), MAX_PICTURES)
        rng = np.random.default_rng(0)
        images = CameraSamples(pictured, frame_weights(pictured))
        batches = [images.batch(rng, 1) for _ in range(CALIBRATION_BATCHES)]
        self._keep_for_int8("camera", [image for batch in batches for image in batch["image"]])
        return images

    def _augmenter(self, proposer: FusionNetwork | None) -> Augmenter:
        network = proposer and TorchNetwork(SparseFusion(copy.deepcopy(proposer)))
        return self._mix.augmenter(network, self._lacking)

    def _camera_errors(self) -> CameraErrors | None:
        if "camera" not in self.run.steps:
            return None
        held_out = spread(self._as_proposed(with_images(self.data.held_out)), MAX_PICTURES)
        pictures = [Picture.of(sample) for sample in held_out]
        if not any(len(picture.labels) for picture in pictures):
            self.report("warning: no held-out image shows an object, so this data teaches fusion nothing on cameras.")
            return None
        errors = CameraErrors.measure(TorchNetwork(self._loaded("camera", CameraNetwork())), pictures)
        self.report(f"camera: finds {(errors.scores.max(axis=1) > 0).sum()} of {len(errors.scores)} held-out objects")
        return errors

    def _teacher(self, role: Role) -> Any:
        known = self.teacher is not None and role in self.teacher.roles
        return load_module(self.teacher, role).to(device()).eval() if self.teacher and known else None

    def _loaded(self, name: str, module: Module) -> Module:
        load_checkpoint(self.checkpoints / f"{name}.pt", module)
        return module

    def _keep_for_int8(self, role: Role, samples: list[Array]) -> None:
        if workers.rank() == 0:
            np.savez(samples_file(self.checkpoints, role), *samples)
