"""What each network is shown, and what it is held to."""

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
from fusion_perception.training.scenes import Piece, TrainingScene, crops_of, load_scenes

CALIBRATION_BATCHES = 4
MAX_PICTURES = 1000
MIN_OF_A_CLASS = 10
RARE_SHARE = 0.03
ENOUGH_OF_A_CLASS = 100
Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True, eq=False)
class Lesson:
    network: torch.nn.Module
    loss: Loss
    batches: Batches


@dataclass(frozen=True, eq=False)
class Lessons:
    """Each reads the networks before it from their checkpoints."""

    plan: Plan
    data: TrainingData
    crops: list[Piece]
    run: RunFile
    checkpoints: Path
    teacher: PillarFusionPack | None  # whose answers are kept or distilled
    report: Callable[[str], None]

    def camera(self) -> Lesson:
        network = CameraNetwork()
        teacher = self._teacher("camera") if self._lacking else None
        return Lesson(network, partial(losses.camera_loss, network, teacher, self._lacking), self._images.batch)

    def monocular(self) -> Lesson:
        head = monocular_head()
        samples = MonocularSamples(self._loaded("camera", CameraNetwork()), self._images)
        return Lesson(head, partial(losses.monocular_loss, head), samples.batch)

    def fusion(self) -> Lesson:
        network = FusionNetwork(self.run.width)
        rng = np.random.default_rng(0)
        sweeps = FusionSamples(self._augmenter(self._teacher("fusion")), self._camera_errors())
        circles = [sweeps.circle(rng, 1)[0] for _ in range(2 * CALIBRATION_BATCHES)]
        batches: Batches = sweeps.batch
        if self._rehearses:
            camera = replay.any_camera() if "camera" in self.run.steps else None
            old = FusionSamples(replay.augmenter_of(self._simulated), camera)
            circles[1::2] = [old.circle(rng, 1)[0] for _ in range(CALIBRATION_BATCHES)]
            batches = replay.mixed(batches, old.batch, self.plan.rehearsal)
        self._keep_for_int8("fusion", circles)
        distils = self.teacher is not None and self.teacher.card.width != self.run.width
        return Lesson(network, partial(losses.fusion_loss, network, self._teacher("fusion"), distils), batches)

    def refiner(self) -> Lesson:
        network = RefinerNetwork()
        proposer = self._loaded("fusion", FusionNetwork(self.run.width))
        batches: Batches = RefinerSamples(self._augmenter(proposer)).batch
        if self._rehearses:
            old = RefinerSamples(replay.augmenter_of(self._simulated))
            batches = replay.mixed(batches, old.batch, self.plan.rehearsal)
        return Lesson(network, partial(losses.refiner_loss, network, self._teacher("refiner")), batches)

    def namer(self) -> Lesson:
        network = RefinerNetwork(len(self.run.own_classes))
        scenes = [scene for sample in self.data.train for scene in load_scenes(sample)]
        samples = NamerSamples([*scenes, *self._simulated], self.run.own_classes)
        network.box.requires_grad_(False)
        if not samples.present.all():  # the classes that this data lacks need the layers under their own as they are
            network.requires_grad_(False).classes[1].requires_grad_(True)
        return Lesson(network, partial(losses.namer_loss, network), samples.batch)

    def _as_proposed(self, samples: list[Sample]) -> list[Sample]:
        return [as_proposed(sample, self.run.own_classes) for sample in samples]

    @property
    def _rehearses(self) -> bool:
        return self.teacher is not None and self.plan.rehearsal > 0

    @cached_property
    def _simulated(self) -> list[TrainingScene]:
        radar = self.teacher is not None and self.teacher.knows_radar
        return replay.simulated_scenes(self.plan.minutes, radar, workers.rank())

    @cached_property
    def _lacking(self) -> list[int]:
        """Classes that the labels hardly have. They may be there all the same, and are not taught as background."""
        boxes = [sample.labels.boxes for sample in self.data.train if sample.labels]
        counts = Counter(label for part in boxes for label in part.label.tolist())
        counts.update(crop.label for crop in self.crops)
        least = max(
            MIN_OF_A_CLASS, min(RARE_SHARE * sum(counts[label] for label in range(UNKNOWN + 1)), ENOUGH_OF_A_CLASS)
        )
        return [label for label in range(len(CLASSES)) if counts[label] < least and self._rehearses]

    @cached_property
    def _wedges(self) -> list[list[TrainingScene]]:
        return [load_scenes(sample) for sample in self._as_proposed(self.data.train)]

    @cached_property
    def _images(self) -> CameraSamples:
        pictured = spread(self._as_proposed(with_images(self.data.train)), MAX_PICTURES)
        rng = np.random.default_rng(0)
        images = CameraSamples(pictured, frame_weights(pictured))
        self._keep_for_int8(
            "camera", [one for _ in range(CALIBRATION_BATCHES) for one in images.batch(rng, 1)["image"]]
        )
        return images

    def _augmenter(self, proposer: FusionNetwork | None) -> Augmenter:
        scenes = [scene for part in self._wedges for scene in part]
        # A LiDAR that does not see all round leaves quarters that are nearly empty.
        shares = [len(scene.points) / max(len(s.points) for s in part) for part in self._wedges for scene in part]
        weights = np.repeat(frame_weights(self.data.train), [*map(len, self._wedges)]) * np.minimum(shares, 0.5) ** 2
        network = proposer and TorchNetwork(SparseFusion(copy.deepcopy(proposer)))
        return Augmenter(scenes, weights, self.crops or crops_of(scenes), network, self._lacking)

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
