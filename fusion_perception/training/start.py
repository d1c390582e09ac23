"""The checkpoints from which a run begins, and the terms that its pack inherits."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import torch
from safetensors.torch import load

from fusion_perception.detectors.pack import Origin, TrainingRun, all_terms
from fusion_perception.detectors.pillar_fusion.modules import load_module, new_module
from fusion_perception.detectors.pillar_fusion.networks.camera import BACKBONE, CameraNetwork, RegionHead
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.recordings.sample import Source
from fusion_perception.training.checkpoint import Position, save_checkpoint
from fusion_perception.training.run_folder import RunFile, kept_file


def origin_of(used: list[Source], summary: str, command: str, parent: PillarFusionPack | None, camera: bool) -> Origin:
    """The terms of the data, of the teachers that labelled it, and of the pack that the run starts from."""
    sources = {(source.name, source.licence): source for source in used}.values()
    run = TrainingRun(data=f"{', '.join(f'{s.name} ({s.credit})' for s in sources)}: {summary}", command=command)
    before = parent.card.origin if parent else Origin(licence="", derived_from=(), runs=())
    backbone = [f"{BACKBONE} (Apache-2.0)"] if camera else []
    derived = (*before.derived_from, *backbone, *(each for source in sources for each in source.derived_from))
    licence = all_terms(before.licence, *(source.licence for source in sources)) or "its owner's terms"
    return Origin(licence=licence, derived_from=tuple(dict.fromkeys(derived)), runs=(*before.runs, run))


def lay_checkpoints(
    checkpoints: Path, run: RunFile, parent: PillarFusionPack | None, networks: Collection[str], prunes: bool
) -> None:
    """Writes the first checkpoint of each network that has none yet."""

    def lay(name: str, module: torch.nn.Module) -> None:
        if not (checkpoints / f"{name}.pt").exists():
            save_checkpoint(checkpoints / f"{name}.pt", Position(0, 0.0), module)

    for role in run.steps:
        module = new_module(role, run.width)
        if parent and role in parent.roles:
            old = load_module(parent, role)
            if isinstance(old, CameraNetwork):
                if old.monocular:  # the head trains by itself
                    lay("monocular", old.monocular)
                old.monocular = None
                if prunes:  # a run that long can teach the head as well
                    old.regions = old.regions or RegionHead()
                module = old
            take_over(module, old.state_dict())
            untouched = role not in networks and (role != "camera" or "monocular" not in networks)
            kept = kept_file(checkpoints, role)
            if untouched and (cpu := parent.network(role).cpu) and not kept.exists():
                kept.write_bytes(parent.read(cpu))
        elif isinstance(module, CameraNetwork) and not (checkpoints / "camera.pt").exists():
            module.load_backbone()
        lay(role, module)
    if run.own_classes:
        namer = RefinerNetwork(len(run.own_classes))
        if parent and (own := parent.card.own_classes) and own.namer.weights:
            take_over(namer, load(parent.read(own.namer.weights)))
        elif parent:
            weights = load_module(parent, "refiner").state_dict()
            take_over(namer, {name: tensor for name, tensor in weights.items() if not name.startswith("classes.1")})
        lay("namer", namer)


def take_over(module: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """Copies the weights in. Where a layer has another width, it copies the channels that both have."""
    for name, tensor in module.state_dict().items():
        if name in weights:
            shared = tuple(slice(min(sizes)) for sizes in zip(tensor.shape, weights[name].shape, strict=True))
            tensor[shared] = weights[name][shared]
