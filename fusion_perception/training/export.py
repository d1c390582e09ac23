"""From checkpoints, or from a pack's weights, to a model pack."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save

from fusion_perception.detectors.pack import CARD, PackFile
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.modules import load_module, new_module
from fusion_perception.detectors.pillar_fusion.networks.camera import monocular_head
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import (
    INPUT_SHAPES,
    LOWERED_ON_GPU,
    Encoding,
    NetworkCard,
    OwnClasses,
    PillarFusionCard,
    PillarFusionPack,
    Role,
    load_pillar_fusion_pack,
)
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_yaml, staged, write_yaml
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import ExactPrecision
from fusion_perception.shipped import shipped
from fusion_perception.training.checkpoint import load_checkpoint
from fusion_perception.training.fusion_samples import circle_inputs
from fusion_perception.training.onnx_graphs import plain_graph, sparse_graph, write_linked_graph
from fusion_perception.training.own_classes import class_rows
from fusion_perception.training.precisions import input_ranges
from fusion_perception.training.quantise import quantise, stored_ranges
from fusion_perception.training.run_folder import (
    CHECKPOINTS,
    LATE_FILE,
    RUN_FILE,
    LateFile,
    RunFile,
    kept_file,
    samples_file,
)

CALIBRATION_SIDE = 400


@dataclass(frozen=True, eq=False)
class _Trained:
    """One network, as it is to be exported."""

    module: torch.nn.Module
    steps: int
    cpu_graph: bytes | None = None  # it is reused where it is given
    samples: Sequence[Array] = ()  # to calibrate INT8 on


@dataclass(frozen=True, eq=False)
class _Contents:
    run: RunFile  # what the card says of the pack as a whole
    networks: dict[Role, _Trained]
    namer: _Trained | None
    scores: dict[str, float]


def export_pack(source: str, out: Path) -> None:
    """`source` is a training run's folder, finished or not, or a pack."""
    is_run = (Path(source) / CHECKPOINTS).is_dir()
    contents = _from_run(Path(source)) if is_run else _from_pack(source)
    earlier = _earlier_packs(Path(source)) if is_run else []
    run = contents.run
    with staged(out) as scratch:
        cards = {role: _export(trained, role, scratch / role, earlier) for role, trained in contents.networks.items()}
        own_classes = None
        if contents.namer:
            namer = _export(contents.namer, "refiner", scratch / "namer", [])
            own_classes = OwnClasses(like=run.own_classes, namer=namer)
        card = PillarFusionCard(
            format_version=3,
            architecture="pillar_fusion",
            classes=run.classes or class_rows(CLASSES, run.own_classes, ()),
            origin=run.origin,
            encoding=Encoding(),
            camera=cards.get("camera"),
            fusion=cards["fusion"],
            refiner=cards["refiner"],
            classifier=cards.get("classifier"),
            calibration=run.calibration,
            sparse=bool(contents.networks["fusion"].module.get_buffer("sparse")),
            radar=run.radar,
            width=run.width,
            own_classes=own_classes,
            late=run.late,
            feature=run.feature,
            scores=contents.scores,
        )
        write_yaml(card, scratch / CARD)


def _from_run(folder: Path) -> _Contents:
    checkpoints = folder / CHECKPOINTS
    if not (checkpoints / "refiner.pt").exists():
        raise PerceptionError(f"{folder} has not reached the refiner of its last round yet. Let `train` run on.")
    run = read_yaml(RunFile, checkpoints / RUN_FILE)
    if (checkpoints / LATE_FILE).exists():
        run = run.model_copy(update=read_yaml(LateFile, checkpoints / LATE_FILE).by_stage)
    networks = {}
    for role, earlier_steps in run.steps.items():
        module = new_module(role, run.width)
        steps = earlier_steps + load_checkpoint(checkpoints / f"{role}.pt", module).steps
        if not steps:
            raise PerceptionError(f"{folder} has not reached the {role} yet. Let `train` run on.")
        if role == "camera" and (checkpoints / "monocular.pt").exists():
            head = monocular_head()
            load_checkpoint(checkpoints / "monocular.pt", head)
            module.monocular = head
        kept = kept_file(checkpoints, role)
        cpu = kept.read_bytes() if kept.exists() else None
        stored = samples_file(checkpoints, role)
        samples = list(np.load(stored).values()) if stored.exists() else []
        networks[role] = _Trained(module, steps, cpu, samples)
    namer = None
    if run.own_classes:
        module = RefinerNetwork(len(run.own_classes))
        namer = _Trained(module, load_checkpoint(checkpoints / "namer.pt", module).steps)
    return _Contents(run, networks, namer, {})


def _from_pack(name: str) -> _Contents:
    pack = load_pillar_fusion_pack(name)
    card = pack.card
    networks = {}
    for role in pack.roles:
        stored = pack.network(role)
        cpu = pack.read(stored.cpu) if stored.cpu else None
        networks[role] = _Trained(load_module(pack, role), stored.steps, cpu_graph=cpu)
    namer = None
    if (own := card.own_classes) and own.namer.weights:
        module = RefinerNetwork(len(own.like))
        module.load_state_dict(load(pack.read(own.namer.weights)))
        namer = _Trained(module, own.namer.steps)
    run = RunFile(
        format_version=1,
        origin=card.origin,
        steps={},
        late=card.late,
        feature=card.feature,
        calibration=card.calibration,
        radar=card.radar,
        width=card.width,
        own_classes=pack.likes,
        classes=card.classes,
    )
    return _Contents(run, networks, namer, card.scores)


def _earlier_packs(run_folder: Path) -> list[PillarFusionPack]:
    """Those that may hold a network of this run already: its own last export, and the shipped ones."""
    folders = [run_folder.absolute(), *shipped("models").iterdir()]
    return [load_pillar_fusion_pack(str(folder)) for folder in folders if (folder / CARD).is_file()]


def _export(trained: _Trained, role: Role, stem: Path, earlier: Sequence[PillarFusionPack]) -> NetworkCard:
    module = trained.module.eval()
    # Kernels are stored at half size. Rounding them first gives every backend the same numbers.
    tensors = {key: (t.half() if t.ndim == 4 else t).contiguous() for key, t in module.state_dict().items()}
    module.load_state_dict(tensors)
    weights_path = stem.with_suffix(".safetensors")
    weights_path.write_bytes(save(tensors))
    weights = _listed(weights_path)
    if same := _copy_earlier(earlier, weights, stem.parent):
        return same.model_copy(update={"steps": trained.steps})

    cpu_path = stem.with_suffix(".cpu.onnx")
    ranges = {}
    if cpu := trained.cpu_graph or _for_cpu(module, role, trained.samples):
        cpu_path.write_bytes(cpu)
        ranges = stored_ranges(cpu)

    def graph(suffix: str, precision: ExactPrecision) -> PackFile:
        write_linked_graph(stem.with_suffix(suffix), module, role, weights_path, precision, ranges)
        return _listed(stem.with_suffix(suffix))

    return NetworkCard(
        onnx=graph(".onnx", "fp32"),
        weights=weights,
        input=INPUT_SHAPES[role],
        steps=trained.steps,
        cpu=_listed(cpu_path) if cpu else None,
        linked=True,
        fp16=graph(".fp16.onnx", "fp16") if role in LOWERED_ON_GPU else None,
        int8=graph(".int8.onnx", "int8") if role in LOWERED_ON_GPU and ranges else None,
    )


def _copy_earlier(earlier: Sequence[PillarFusionPack], weights: PackFile, folder: Path) -> NetworkCard | None:
    """A network with these very weights need not be exported again, which takes up to half a minute."""
    for pack in earlier:
        for network in map(pack.network, pack.roles):
            if network.linked and network.weights == weights:
                with suppress(PerceptionError):  # a damaged file is made anew
                    for file in network.files:
                        (folder / file.name).write_bytes(pack.read(file))
                    return network
    return None


def _listed(path: Path) -> PackFile:
    return PackFile(name=path.name, sha256=hashlib.sha256(path.read_bytes()).hexdigest())


def _for_cpu(module: torch.nn.Module, role: Role, samples: Sequence[Array]) -> bytes | None:
    if not samples:
        return None
    if not isinstance(module, FusionNetwork):
        images = [[image[None].astype(np.float32)] for image in samples]
        return quantise(plain_graph(module, role), images, input_ranges(module, images))
    if not module.sparse:
        return None
    ranges = input_ranges(module, [circle_inputs("marked grid", circle, CALIBRATION_SIDE) for circle in samples])
    return quantise(sparse_graph(module), [circle_inputs("cells", one, CALIBRATION_SIDE) for one in samples], ranges)
