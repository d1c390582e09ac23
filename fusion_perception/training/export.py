"""From checkpoints, or from a pack's weights, to a model pack."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save

from fusion_perception.detectors.pack import CARD, PackFile
from fusion_perception.detectors.pillar_fusion.modules import load_module, new_module
from fusion_perception.detectors.pillar_fusion.networks.camera import monocular_head
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import (
    INPUT_SHAPES,
    Encoding,
    NetworkCard,
    OwnClasses,
    PillarFusionCard,
    Role,
    load_pillar_fusion_pack,
)
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_yaml, staged, write_yaml
from fusion_perception.geometry.arrays import Array
from fusion_perception.training.checkpoint import load_checkpoint
from fusion_perception.training.fusion_samples import circle_inputs
from fusion_perception.training.onnx_graphs import plain_graph, sparse_graph
from fusion_perception.training.own_classes import class_rows
from fusion_perception.training.quantise import conv_ranges, quantise
from fusion_perception.training.run_folder import (
    CHECKPOINTS,
    LATE_FILE,
    RUN_FILE,
    LateFile,
    RunFile,
    kept_files,
    samples_file,
)

CALIBRATION_SIDE = 400


@dataclass(frozen=True, eq=False)
class _Trained:
    """One network, as it is to be exported."""

    module: torch.nn.Module
    steps: int
    plain_graph: bytes | None = None  # these two are reused where they are given
    cpu_graph: bytes | None = None
    samples: Sequence[Array] = ()  # to calibrate INT8 on


@dataclass(frozen=True, eq=False)
class _Contents:
    run: RunFile  # what the card says of the pack as a whole
    networks: dict[Role, _Trained]
    namer: _Trained | None
    scores: dict[str, float]


def export_pack(source: str, out: Path) -> None:
    """`source` is a training run's folder, finished or not, or a pack."""
    contents = _from_run(Path(source)) if (Path(source) / CHECKPOINTS).is_dir() else _from_pack(source)
    run = contents.run
    with staged(out) as scratch:
        cards = {role: _export(trained, role, scratch / role) for role, trained in contents.networks.items()}
        own_classes = None
        if contents.namer:
            own_classes = OwnClasses(like=run.own_classes, namer=_export(contents.namer, "refiner", scratch / "namer"))
        card = PillarFusionCard(
            format_version=3,
            architecture="pillar_fusion",
            classes=run.classes or class_rows(run.own_classes, ()),
            origin=run.origin,
            encoding=Encoding(),
            camera=cards.get("camera"),
            fusion=cards["fusion"],
            refiner=cards["refiner"],
            sparse=bool(contents.networks["fusion"].module.get_buffer("sparse")),
            radar=run.radar,
            width=run.width,
            own_classes=own_classes,
            late=run.late,
            scores=contents.scores,
        )
        write_yaml(card, scratch / CARD)


def _from_run(folder: Path) -> _Contents:
    checkpoints = folder / CHECKPOINTS
    if not (checkpoints / "refiner.pt").exists():
        raise PerceptionError(f"{folder} has not reached the refiner of its last round yet. Let `train` run on.")
    run = read_yaml(RunFile, checkpoints / RUN_FILE)
    if (checkpoints / LATE_FILE).exists():
        run = run.model_copy(update={"late": read_yaml(LateFile, checkpoints / LATE_FILE).weights})
    networks = {}
    for role, earlier_steps in run.steps.items():
        module = new_module(role, run.width)
        steps = earlier_steps + load_checkpoint(checkpoints / f"{role}.pt", module).steps
        if not steps:
            raise PerceptionError(f"{folder} has not reached the refiner yet. Let `train` run on.")
        if role == "camera" and (checkpoints / "monocular.pt").exists():
            head = monocular_head()
            load_checkpoint(checkpoints / "monocular.pt", head)
            module.monocular = head
        plain, cpu = (path.read_bytes() if path.exists() else None for path in kept_files(checkpoints, role))
        stored = samples_file(checkpoints, role)
        samples = list(np.load(stored).values()) if stored.exists() else []
        networks[role] = _Trained(module, steps, plain, cpu, samples)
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
        radar=card.radar,
        width=card.width,
        own_classes=pack.likes,
        classes=card.classes,
    )
    return _Contents(run, networks, namer, card.scores)


def _export(trained: _Trained, role: Role, stem: Path) -> NetworkCard:
    module = trained.module
    # Kernels are stored at half size. Rounding them first gives every backend the same numbers.
    weights = {key: (t.half() if t.ndim == 4 else t).contiguous() for key, t in module.state_dict().items()}
    module.load_state_dict(weights)
    graph = trained.plain_graph or plain_graph(module.eval(), role)
    cpu = trained.cpu_graph or _for_cpu(module, graph, trained.samples)

    def stored(suffix: str, data: bytes) -> PackFile:
        stem.with_suffix(suffix).write_bytes(data)
        return PackFile(name=stem.name + suffix, sha256=hashlib.sha256(data).hexdigest())

    return NetworkCard(
        onnx=stored(".onnx", graph),
        weights=stored(".safetensors", save(weights)),
        input=INPUT_SHAPES[role],
        steps=trained.steps,
        cpu=stored(".cpu.onnx", cpu) if cpu else None,
    )


def _for_cpu(module: torch.nn.Module, graph: bytes, samples: Sequence[Array]) -> bytes | None:
    if not samples:
        return None
    if not isinstance(module, FusionNetwork):
        images = [image[None].astype(np.float32) for image in samples]
        return quantise(graph, [[image] for image in images], conv_ranges(graph, images))
    if not module.sparse:
        return None
    ranges = conv_ranges(graph, [circle_inputs("marked grid", circle, CALIBRATION_SIDE)[0] for circle in samples])
    return quantise(sparse_graph(module), [circle_inputs("cells", one, CALIBRATION_SIDE) for one in samples], ranges)
