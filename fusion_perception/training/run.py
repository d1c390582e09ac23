"""A whole training run: the camera network, the fusion network, the refiner, the pack."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_yaml, write_yaml
from fusion_perception.inference.networks.camera import BACKBONE, CameraNetwork, monocular_head
from fusion_perception.inference.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.inference.networks.refiner import RefinerNetwork
from fusion_perception.inference.pack import CARD, ROLES, Origin, Pack, Role, Run, load_pack
from fusion_perception.inference.torch_backend import TorchNetwork, load_weights
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.camera_samples import CameraSamples, Picture
from fusion_perception.training.checkpoint import Position, load_checkpoint, save_checkpoint
from fusion_perception.training.data import TrainingData, frame_weights, gather, with_images
from fusion_perception.training.export import (
    CHECKPOINTS,
    LATE_FILE,
    RUN_FILE,
    LateFile,
    RunFile,
    export_pack,
    kept_file,
    samples_file,
)
from fusion_perception.training.fusion_samples import FusionSamples
from fusion_perception.training.late_fit import fit_late
from fusion_perception.training.loop import Batches, Schedule, fit
from fusion_perception.training.losses import camera_loss, fusion_loss, monocular_loss, refiner_loss
from fusion_perception.training.monocular_samples import MonocularSamples
from fusion_perception.training.refiner_samples import RefinerSamples
from fusion_perception.training.scenes import load_crops, load_scenes

# With few images, more time only makes the camera network overfit.
TIME_SHARES = {"camera": 0.1, "monocular": 0.05, "fusion": 0.55, "refiner": 0.3}
RATES = {"camera": 1e-3, "monocular": 3e-3, "fusion": 4e-3, "refiner": 2.5e-3}
FINE_TUNING = 0.4  # of those rates
CALIBRATION_BATCHES = 4


@dataclass(frozen=True)
class Plan:
    datasets: list[Path]
    splits: list[Path]
    crops: Path | None
    hold_out: list[str]
    start: str | None
    networks: tuple[str, ...]
    minutes: float
    command: str


def train(plan: Plan, out: Path, report: Callable[[str], None]) -> None:
    parent = load_pack(plan.start) if plan.start else None
    if parent is None and not set(ROLES) <= set(plan.networks):
        raise PerceptionError("The networks that --networks leaves out must come from a pack. Name one with --from.")
    if parent:
        parent.weights("camera")  # another's detector is refused before the data is read
    data = gather(plan.datasets, plan.splits, plan.hold_out)
    pictured, held_drives = with_images(data.train), {sample.drive for sample in data.held_out}
    if "monocular" in plan.networks and not pictured:
        raise PerceptionError("No training frame has an image. Add: --from default --networks fusion,refiner")
    wedges = [load_scenes(sample) for sample in data.train]
    scenes = [scene for part in wedges for scene in part]
    weights = np.repeat(frame_weights(data.train), [len(part) for part in wedges])
    crops = load_crops(plan.crops, lambda drive: drive not in held_drives) if plan.crops else []
    summary = f"{len(data.train)} sweeps, {len(pictured)} images and {len(crops)} object crops"
    report(f"Training on {summary}. Held out: {', '.join(sorted(held_drives)) or 'nothing'}.")

    torch.manual_seed(0)
    camera, fusion, refiner = CameraNetwork(), FusionNetwork(), RefinerNetwork()
    modules: dict[Role, torch.nn.Module] = {"camera": camera, "fusion": fusion, "refiner": refiner}
    head = None  # the camera's monocular head trains by itself, and has a checkpoint of its own
    earlier = {role: parent.network(role).steps if parent else 0 for role in ROLES}
    origin, late = _origin(plan, data, summary, parent), parent.card.late if parent else None
    checkpoints = _claim(out, RunFile(format_version=1, origin=origin, steps=earlier, late=late))
    if parent:
        for role in ROLES:
            load_weights(modules[role], parent, role)
            if role == "camera" and camera.monocular:
                head, camera.monocular = camera.monocular, None
                if not (checkpoints / "monocular.pt").exists():
                    save_checkpoint(checkpoints / "monocular.pt", Position(0, 0.0), head)
            if not (checkpoints / f"{role}.pt").exists():
                save_checkpoint(checkpoints / f"{role}.pt", Position(0, 0.0), modules[role])
            untouched = role not in plan.networks and (role != "camera" or "monocular" not in plan.networks)
            if untouched and (file := parent.network(role).cpu):
                kept_file(checkpoints, role).write_bytes(parent.read(file))
    elif not (checkpoints / "camera.pt").exists():
        camera.load_backbone()

    def teach(name: str, module: torch.nn.Module, loss: Callable[..., torch.Tensor], batches: Batches) -> None:
        minutes = plan.minutes * TIME_SHARES[name] / sum(TIME_SHARES[other] for other in plan.networks)
        role: Role = "camera" if name == "monocular" else next(role for role in ROLES if role == name)
        tuning = FINE_TUNING * min(minutes / 60, 1) ** 0.5  # a short run has no time to recover from a high rate
        rate = RATES[name] * (tuning if (head if name == "monocular" else earlier[role]) else 1)
        schedule = Schedule(minutes, rate, seed=earlier[role], muon=role != "camera")  # its backbone is pretrained
        path = checkpoints / f"{name}.pt"
        fit(module, partial(loss, module), batches, schedule, path, lambda line: report(f"{name}: {line}"))
        load_checkpoint(path, module)

    rng = np.random.default_rng(0)
    if pictured and not kept_file(checkpoints, "camera").exists():
        images = CameraSamples(pictured, frame_weights(pictured))
        drawn = [image for _ in range(CALIBRATION_BATCHES) for image in images.batch(rng, 1)["image"]]
        np.savez(samples_file(checkpoints, "camera"), *drawn)
        if "camera" in plan.networks:
            teach("camera", camera, camera_loss, images.batch)
        if "monocular" in plan.networks:
            teach("monocular", head or monocular_head(), monocular_loss, MonocularSamples(camera, images).batch)
    if "fusion" in plan.networks:
        augmenter = Augmenter(
            scenes, weights, crops, TorchNetwork(SparseFusion(copy.deepcopy(fusion))) if parent else None
        )
        sweeps = FusionSamples(augmenter, _errors(camera, data, report))
        np.savez(
            samples_file(checkpoints, "fusion"), *(sweeps.circle(rng, 1)[0] for _ in range(2 * CALIBRATION_BATCHES))
        )
        teach("fusion", fusion, fusion_loss, sweeps.batch)
    if "refiner" in plan.networks:
        augmenter = Augmenter(scenes, weights, crops, TorchNetwork(SparseFusion(fusion)))
        teach("refiner", refiner, refiner_loss, RefinerSamples(augmenter).batch)
    export_pack(str(out), out)
    pack = load_pack(str(out.absolute()))
    if late := fit_late(pack, with_images(data.held_out)):
        write_yaml(pack.card.model_copy(update={"late": late}), out / CARD)
        write_yaml(LateFile(format_version=1, weights=late), checkpoints / LATE_FILE)
    else:
        report("The held-out images show too few objects to fit the late stage, so it stays as it was.")


def _errors(camera: CameraNetwork, data: TrainingData, report: Callable[[str], None]) -> CameraErrors | None:
    pictures = [Picture.of(sample) for sample in with_images(data.held_out)]
    if not any(len(picture.labels) for picture in pictures):
        report("warning: no held-out image shows an object, so the fusion network trains on the LiDAR alone.")
        return None
    errors = CameraErrors.measure(TorchNetwork(camera), pictures)
    report(f"camera: finds {(errors.scores.max(axis=1) > 0).sum()} of {len(errors.scores)} held-out objects")
    return errors


def _origin(plan: Plan, data: TrainingData, summary: str, parent: Pack | None) -> Origin:
    """A pack inherits the terms of its data and of the pack that it started from."""
    sources = {sample.source.name: sample.source for sample in data.train}.values()
    run = Run(data=f"{', '.join(f'{s.name} ({s.credit})' for s in sources)}: {summary}", command=plan.command)
    before = parent.card.origin if parent else Origin(licence="", derived_from=(f"{BACKBONE} (Apache-2.0)",), runs=())
    licences = {*filter(None, before.licence.split(" AND ")), *(source.licence for source in sources)}
    return Origin(licence=" AND ".join(sorted(licences)), derived_from=before.derived_from, runs=(*before.runs, run))


def _claim(out: Path, run: RunFile) -> Path:
    """The checkpoint folder, unless `out` belongs to another run or pack."""
    run_file = out / CHECKPOINTS / RUN_FILE
    if run_file.exists():
        if (earlier := read_yaml(RunFile, run_file)) != run:
            command = earlier.origin.runs[-1].command
            raise PerceptionError(f"{out} holds another run: `{command}`. Repeat that, or choose a new --out.")
    elif (out / CARD).exists():
        raise PerceptionError(f"{out} already holds a model pack. Choose a new --out.")
    else:
        run_file.parent.mkdir(parents=True, exist_ok=True)
        write_yaml(run, run_file)
    return run_file.parent
