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

from fusion_perception.config.classes import STANDARD, UNKNOWN
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.modules import load_module
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork, monocular_head
from fusion_perception.detectors.pillar_fusion.networks.classifier import ClassifierNetwork
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import Calibration, PillarFusionPack, Role
from fusion_perception.detectors.pillar_fusion.refiner_groups import refine_in_groups
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.sample import Sample
from fusion_perception.runtime import Network
from fusion_perception.runtime.torch_backend import TorchNetwork
from fusion_perception.training import classifier_samples, losses, replay, workers
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.camera_samples import CameraSamples
from fusion_perception.training.checkpoint import Position, load_checkpoint, save_checkpoint
from fusion_perception.training.classifier_samples import ClassifierSamples
from fusion_perception.training.data import TrainingData, frame_weights, group_weights, spread, with_images
from fusion_perception.training.fusion_samples import FusionSamples
from fusion_perception.training.image_sets import ImageSet
from fusion_perception.training.image_teacher import taught
from fusion_perception.training.loaders import Batches, mapped
from fusion_perception.training.loop import Loss, device
from fusion_perception.training.monocular_samples import MonocularSamples
from fusion_perception.training.own_classes import NamerSamples, as_proposed, as_standard
from fusion_perception.training.pictures import Picture
from fusion_perception.training.plan import Plan
from fusion_perception.training.pruning import prune
from fusion_perception.training.refiner_samples import RefinerSamples
from fusion_perception.training.run_folder import RunFile, samples_file
from fusion_perception.training.scene_mix import SceneMix
from fusion_perception.training.scenes import Crop, TrainingScene, in_channels, load_scenes
from fusion_perception.training.score_fit import fit_scores

CALIBRATION_BATCHES = 4
MAX_PICTURES = 1000
TAUGHT_SHARE = 0.55  # of the draws, for the images that only the teacher has labelled
MAX_HELD_OUT = 200
SCENES_A_MINUTE = 12
MAX_CALIBRATION_SCENES = 160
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
    image_sets: list[ImageSet]
    run: RunFile
    checkpoints: Path
    teacher: PillarFusionPack | None  # whose answers are kept or distilled
    report: Callable[[str], None]

    def camera(self) -> Objective:
        network = self._loaded("camera", CameraNetwork())
        prunes = self.plan.pruned_share > 0
        teacher = self._teacher("camera") if prunes or self._lacking else None
        images = self._taught_images() if self.image_sets else CameraSamples(*self._pictures)
        samples = images.batch(np.random.default_rng(0), 1, CALIBRATION_BATCHES)["image"]
        self._keep_for_int8("camera", list(samples))
        if prunes:
            self._prune(network, samples)
        return Objective(network, partial(losses.camera_loss, network, teacher, self._lacking, prunes), images.batch)

    def monocular(self) -> Objective:
        head = monocular_head()
        network = self._loaded("camera", CameraNetwork()).to(device())
        samples = MonocularSamples(network, CameraSamples(*self._pictures))
        return Objective(head, lambda batch: losses.monocular_loss(head, *samples.drawn(batch)), samples.batch)

    def fusion(self) -> Objective:
        network = FusionNetwork(self.run.width)
        rng = np.random.default_rng(0)
        teacher = self._teacher("fusion")
        proposer = teacher and TorchNetwork(SparseFusion(copy.deepcopy(teacher)), on_cpu=True)
        sweeps = FusionSamples(self._augmenter(proposer), self._camera_errors())
        circles = [sweeps.circle(rng, 1)[0] for _ in range(2 * CALIBRATION_BATCHES)]
        batches: Batches = sweeps.batch
        if self._replays:
            camera = replay.any_camera() if "camera" in self.run.steps else None
            old = FusionSamples(replay.augmenter_of(self._simulated), camera)
            circles[1::2] = [old.circle(rng, 1)[0] for _ in range(CALIBRATION_BATCHES)]
            batches = replay.mixed(batches, old.batch, self.plan.replay_share)
        self._keep_for_int8("fusion", circles)
        distils = self.teacher is not None and self.teacher.card.width != self.run.width
        return Objective(network, partial(losses.fusion_loss, network, teacher, distils), batches)

    def refiner(self) -> Objective:
        network = RefinerNetwork()
        batches: Batches = RefinerSamples(self._with_own_decoys).batch
        if self._replays:
            old = RefinerSamples(replay.augmenter_of(self._simulated))
            batches = replay.mixed(batches, old.batch, self.plan.replay_share)
        return Objective(network, partial(losses.refiner_loss, network, self._teacher("refiner")), batches)

    def classifier(self) -> Objective:
        network = ClassifierNetwork()
        samples = self._candidates(self._with_own_decoys)
        self._keep_for_int8("classifier", list(samples.batch(np.random.default_rng(0), 0)["windows"]))
        batches: Batches = samples.batch
        teacher = self._teacher("classifier") if self._replays else None
        if teacher:
            old = self._candidates(replay.augmenter_of(self._simulated))
            batches = replay.mixed(batches, old.batch, self.plan.replay_share)
        counts = Counter(label for s in self.data.train if s.labels for label in s.labels.boxes.label.tolist())
        counts.update(crop.label for crop in self.crops)
        lacking = [label for label in range(len(STANDARD)) if label != UNKNOWN and counts[label] < ENOUGH_OF_A_CLASS]
        return Objective(network, partial(losses.classifier_loss, network, teacher, lacking), batches)

    def calibration(self, held_out_crops: list[Crop]) -> Calibration:
        """On held-out scenes and objects. Only the crops that have no drive are the ones that were trained on."""
        held_out = [as_standard(sample, self.run.own_classes) for sample in spread(self.data.held_out, MAX_HELD_OUT)]
        others = [crop for crop in self._mix.crops if crop.origin != "labelled"]
        mix = SceneMix.load([*held_out, *self.data.spare], held_out_crops + others, self.plan.loaders)
        samples = self._candidates(mix.augmenter(self._proposer, self._lacking))
        count = min(1 + round(SCENES_A_MINUTE * self.plan.minutes), MAX_CALIBRATION_SCENES)
        network = TorchNetwork(self._loaded("classifier", ClassifierNetwork()))
        scenes = mapped(lambda seed: samples.scene(np.random.default_rng(seed), 1), range(count), self.plan.loaders)
        return self.run.calibration | fit_scores(network, scenes)

    def namer(self) -> Objective:
        network = RefinerNetwork(len(self.run.own_classes))
        scenes = [scene for sample in self.data.train for scene in load_scenes(sample)]
        samples = NamerSamples([*scenes, *self._simulated], self.run.own_classes)
        network.box.requires_grad_(False)
        if not samples.present.all():  # the classes that this data lacks need the layers under their own as they are
            network.requires_grad_(False).classes[1].requires_grad_(True)
        return Objective(network, partial(losses.namer_loss, network), samples.batch)

    def _prune(self, network: CameraNetwork, images: Array) -> None:
        """Once, into the run's first checkpoint."""
        path = self.checkpoints / "camera.pt"
        is_whole = not load_checkpoint(path, None).steps and network.size == self._teacher("camera").size
        workers.wait()
        if workers.rank() == 0 and is_whole:
            prune(network, self.plan.pruned_share, torch.from_numpy(images).float())
            save_checkpoint(path, Position(0, 0.0), network)
        workers.wait()
        load_checkpoint(path, network)
        network.requires_grad_(True)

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
        boxes = [in_channels(sample.labels.boxes) for sample in self.data.train if sample.labels]
        counts = Counter(label for part in boxes for label in part.label.tolist())
        counts.update(crop.label for crop in self.crops)
        total = sum(counts[label] for label in range(UNKNOWN + 1))
        least = max(MIN_OF_A_CLASS, min(RARE_SHARE * total, ENOUGH_OF_A_CLASS))
        return [label for label in range(len(CLASSES)) if counts[label] < least and self._replays]

    @cached_property
    def _mix(self) -> SceneMix:
        samples = [as_standard(sample, self.run.own_classes) for sample in self.data.train]
        return SceneMix.load(samples, self.crops, self.plan.loaders)

    @cached_property
    def _pictures(self) -> tuple[list[Picture], Array]:
        """With their weights."""
        pictured = spread(self._as_proposed(with_images(self.data.train)), MAX_PICTURES)
        return mapped(Picture.of, pictured, self.plan.loaders), frame_weights(pictured)

    def _taught_images(self) -> CameraSamples:
        own, weights = self._pictures
        paths = [path for each in self.image_sets for path in each.paths[workers.rank() :: workers.count()]]
        others = group_weights([path.parent for path in paths])
        pictures = own + mapped(Picture.unlabelled, paths, self.plan.loaders)
        store = self.checkpoints / f"teacher.{workers.rank()}-of-{workers.count()}.npy"
        shares = [(1 - TAUGHT_SHARE) * weights / weights.sum(), TAUGHT_SHARE * others / others.sum()]
        return CameraSamples(taught(pictures, store, self.report), np.concatenate(shares))

    @cached_property
    def _proposer(self) -> Network:
        """It runs in the loaders."""
        return TorchNetwork(SparseFusion(self._loaded("fusion", FusionNetwork(self.run.width))), on_cpu=True)

    @cached_property
    def _with_own_decoys(self) -> Augmenter:
        return self._augmenter(self._proposer)

    def _candidates(self, augmenter: Augmenter) -> ClassifierSamples:
        refiner = partial(refine_in_groups, TorchNetwork(self._loaded("refiner", RefinerNetwork()), on_cpu=True))
        return ClassifierSamples(augmenter.with_shares(classifier_samples.CLASS_SHARES), self._proposer, refiner)

    def _augmenter(self, proposer: Network | None) -> Augmenter:
        augmenter = self._mix.augmenter(proposer, self._lacking)
        augmenter.mine_ahead(self.plan.loaders)
        return augmenter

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
