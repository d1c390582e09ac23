"""From checkpoints, or from a pack's weights, to a model pack."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors.torch import save

from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml, staged, write_yaml
from fusion_perception.geometry.arrays import Array
from fusion_perception.inference.networks.camera import monocular_head
from fusion_perception.inference.networks.fusion import FusionNetwork
from fusion_perception.inference.pack import (
    CARD,
    INPUT_SHAPES,
    ROLES,
    Card,
    Encoding,
    NetworkCard,
    Origin,
    PackFile,
    Role,
    load_pack,
)
from fusion_perception.inference.torch_backend import load_weights, new_module
from fusion_perception.training.checkpoint import load_checkpoint
from fusion_perception.training.fusion_samples import circle_inputs
from fusion_perception.training.onnx_graphs import plain_graph, sparse_graph
from fusion_perception.training.quantise import conv_ranges, quantise

CHECKPOINTS = "checkpoints"
RUN_FILE, LATE_FILE = "run.yaml", "late.yaml"
CALIBRATION_SIDE = 400


class RunFile(Strict):
    format_version: Literal[1]
    origin: Origin
    steps: dict[Role, int]  # that the networks had when the run began
    late: tuple[float, ...] | None = None  # the late stage's weights then


class LateFile(Strict):
    format_version: Literal[1]
    weights: tuple[float, ...]


def samples_file(checkpoints: Path, role: Role) -> Path:
    """What INT8 is calibrated on: images, or painted clouds."""
    return checkpoints / f"{role}.samples.npz"


def kept_file(checkpoints: Path, role: Role) -> Path:
    """The CPU graph of a network that the run leaves as it is."""
    return checkpoints / f"{role}.cpu.onnx"


def export_pack(source: str, out: Path) -> None:
    """`source` is a training run's folder, finished or not, or a pack."""
    modules = {role: new_module(role) for role in ROLES}
    checkpoints, samples = Path(source) / CHECKPOINTS, {}
    if checkpoints.is_dir():
        if not (checkpoints / "refiner.pt").exists():
            raise PerceptionError(f"{source} has not reached the refiner yet. Let `train` run on.")
        run = read_yaml(RunFile, checkpoints / RUN_FILE)
        origin, scores, late = run.origin, {}, run.late
        steps = {r: run.steps[r] + load_checkpoint(checkpoints / f"{r}.pt", modules[r]).steps for r in ROLES}
        if (checkpoints / LATE_FILE).exists():
            late = read_yaml(LateFile, checkpoints / LATE_FILE).weights
        if (checkpoints / "monocular.pt").exists():
            modules["camera"].monocular = head = monocular_head()
            load_checkpoint(checkpoints / "monocular.pt", head)
        kept = {r: path.read_bytes() for r in ROLES if (path := kept_file(checkpoints, r)).exists()}
        samples = {r: list(np.load(path).values()) for r in ROLES if (path := samples_file(checkpoints, r)).exists()}
    else:
        pack = load_pack(source)
        origin, scores, steps = pack.card.origin, pack.card.scores, {role: pack.network(role).steps for role in ROLES}
        late = pack.card.late
        kept = {role: pack.read(file) for role in ROLES if (file := pack.network(role).cpu)}
        for role in ROLES:
            load_weights(modules[role], pack, role)
    with staged(out) as scratch:
        cards = {r: _export(modules[r].eval(), r, steps[r], kept.get(r), samples.get(r, []), scratch) for r in ROLES}
        card = Card(
            format_version=2,
            origin=origin,
            encoding=Encoding(),
            camera=cards["camera"],
            fusion=cards["fusion"],
            refiner=cards["refiner"],
            sparse=bool(modules["fusion"].get_buffer("sparse")),
            late=late,
            scores=scores,
        )
        write_yaml(card, scratch / CARD)


def _export(
    module: torch.nn.Module, role: Role, steps: int, cpu: bytes | None, samples: Sequence[Array], folder: Path
) -> NetworkCard:
    # Kernels are stored at half size. Rounding them first gives every backend the same numbers.
    weights = {key: (t.half() if t.ndim == 4 else t).contiguous() for key, t in module.state_dict().items()}
    module.load_state_dict(weights)
    graph = plain_graph(module, role)
    cpu = cpu or _for_cpu(module, graph, samples)

    def stored(name: str, data: bytes) -> PackFile:
        (folder / name).write_bytes(data)
        return PackFile(name=name, sha256=hashlib.sha256(data).hexdigest())

    return NetworkCard(
        onnx=stored(f"{role}.onnx", graph),
        weights=stored(f"{role}.safetensors", save(weights)),
        input=INPUT_SHAPES[role],
        steps=steps,
        cpu=stored(f"{role}.cpu.onnx", cpu) if cpu else None,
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
