"""A whole training run: the camera network, its errors on held-out drives, the fusion network, the pack."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_yaml, write_yaml
from fusion_perception.inference.networks.camera import BACKBONE, CameraNetwork
from fusion_perception.inference.networks.fusion import FusionNetwork
from fusion_perception.inference.pack import CARD, Origin, load_pack
from fusion_perception.inference.torch_backend import TorchNetwork, load_weights
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.camera_samples import CameraSamples, Picture
from fusion_perception.training.checkpoint import load_checkpoint
from fusion_perception.training.data import frame_weights, gather, with_images
from fusion_perception.training.export import CHECKPOINTS, RUN_FILE, RunFile, export_pack
from fusion_perception.training.fusion_samples import FusionSamples
from fusion_perception.training.loop import Schedule, fit
from fusion_perception.training.losses import camera_loss, fusion_loss
from fusion_perception.training.scenes import load_crops, load_scene

CAMERA_PART = 0.125  # of the time: with few images, more only overfits
CAMERA_RATE, FUSION_RATE = 1e-3, 3e-3
FINE_TUNING = 0.2  # of those rates


@dataclass(frozen=True)
class Plan:
    datasets: list[Path]
    split: Path | None
    crops: Path | None
    hold_out: list[str]
    start: str | None
    minutes: float
    licence: str
    credit: str
    command: str


def train(plan: Plan, out: Path, report: Callable[[str], None]) -> None:
    data = gather(plan.datasets, plan.split, plan.hold_out)
    pictured, held_drives = with_images(data.train), {frame.drive for frame in data.held_out}
    scenes = [load_scene(frame) for frame in data.train]
    crops = load_crops(plan.crops, held_drives) if plan.crops else []
    summary = f"{len(scenes)} sweeps, {len(pictured)} images and {len(crops)} object crops"
    report(f"Training on {summary}. Held out: {', '.join(sorted(held_drives))}.")

    torch.manual_seed(0)
    camera, fusion = CameraNetwork(), FusionNetwork()
    licence, parents, pace = plan.licence, (f"{BACKBONE} (Apache-2.0)",), 1.0
    if plan.start:
        pack = load_pack(plan.start)
        load_weights(camera, pack, "camera")
        load_weights(fusion, pack, "fusion")
        inherited = pack.card.origin.licence
        licence = inherited if licence in inherited else f"{licence} AND {inherited}"
        parents, pace = (f"{pack.folder.name} ({inherited})",), FINE_TUNING
    origin = Origin(
        licence=licence, derived_from=parents, training_data=f"{plan.credit}: {summary}", command=plan.command
    )
    checkpoints = _claim(out, origin)
    if not plan.start and not (checkpoints / "camera.pt").exists():
        camera.load_backbone()

    schedule = Schedule(plan.minutes * CAMERA_PART, CAMERA_RATE * pace)
    batches = CameraSamples(pictured, frame_weights(pictured)).batch
    fit(
        camera,
        partial(camera_loss, camera),
        batches,
        schedule,
        checkpoints / "camera.pt",
        lambda line: report(f"camera: {line}"),
    )
    load_checkpoint(checkpoints / "camera.pt", camera)
    errors = CameraErrors.measure(TorchNetwork(camera), [Picture.of(frame) for frame in with_images(data.held_out)])
    report(f"camera: finds {(errors.scores.max(axis=1) > 0).sum()} of {len(errors.scores)} held-out objects")

    schedule = Schedule(plan.minutes * (1 - CAMERA_PART), FUSION_RATE * pace)
    batches = FusionSamples(scenes, frame_weights(data.train), crops, errors).batch
    fit(
        fusion,
        partial(fusion_loss, fusion),
        batches,
        schedule,
        checkpoints / "fusion.pt",
        lambda line: report(f"fusion: {line}"),
    )
    export_pack(str(out), out)


def _claim(out: Path, origin: Origin) -> Path:
    """The checkpoint folder, unless `out` belongs to another run or pack."""
    run_file = out / CHECKPOINTS / RUN_FILE
    if run_file.exists():
        earlier = read_yaml(RunFile, run_file).origin
        if earlier != origin:
            raise PerceptionError(f"{out} holds another run: `{earlier.command}`. Repeat that, or choose a new --out.")
    elif (out / CARD).exists():
        raise PerceptionError(f"{out} already holds a model pack. Choose a new --out.")
    else:
        run_file.parent.mkdir(parents=True, exist_ok=True)
        write_yaml(RunFile(format_version=1, origin=origin), run_file)
    return run_file.parent
