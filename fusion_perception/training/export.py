"""From checkpoints, or from a pack's weights, to a model pack."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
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


def export_pack(source: str, out: Path) -> None:
    """`source` is a training run's folder, finished or not, or a pack."""
    checkpoints = Path(source) / CHECKPOINTS
    samples = {}
    namer = None
    if checkpoints.is_dir():
        if not (checkpoints / "refiner.pt").exists():
            raise PerceptionError(f"{source} has not reached the refiner of its last round yet. Let `train` run on.")
        run = read_yaml(RunFile, checkpoints / RUN_FILE)
        scores = {}
        modules = {role: new_module(role, run.width) for role in run.steps}
        steps = {r: run.steps[r] + load_checkpoint(checkpoints / f"{r}.pt", modules[r]).steps for r in modules}
        if not all(steps.values()):
            raise PerceptionError(f"{source} has not reached the refiner yet. Let `train` run on.")
        late = read_yaml(LateFile, checkpoints / LATE_FILE).weights if (checkpoints / LATE_FILE).exists() else run.late
        if (checkpoints / "monocular.pt").exists():
            modules["camera"].monocular = head = monocular_head()
            load_checkpoint(checkpoints / "monocular.pt", head)
        if run.own_classes:
            namer_steps = load_checkpoint(checkpoints / "namer.pt", namer := RefinerNetwork(len(run.own_classes))).steps
        kept = {r: [path.read_bytes() if path.exists() else None for path in kept_files(checkpoints, r)] for r in steps}
        samples = {r: list(np.load(path).values()) for r in modules if (path := samples_file(checkpoints, r)).exists()}
        origin = run.origin
        radar = run.radar
        width = run.width
        likes = run.own_classes
        classes = run.classes or class_rows(likes, ())
    else:
        pack = load_pillar_fusion_pack(source)
        modules = {r: load_module(pack, r) for r in pack.roles}
        steps = {r: pack.network(r).steps for r in pack.roles}
        kept = {role: [None, pack.read(file) if (file := pack.network(role).cpu) else None] for role in modules}
        if (own := pack.card.own_classes) and own.namer.weights:
            namer = RefinerNetwork(len(own.like))
            namer_steps = own.namer.steps
            namer.load_state_dict(load(pack.read(own.namer.weights)))
        origin = pack.card.origin
        radar = pack.card.radar
        width = pack.card.width
        likes = pack.likes
        classes = pack.card.classes
        late, scores = pack.card.late, pack.card.scores
    with staged(out) as scratch:
        cards = {r: _export(modules[r], r, steps[r], kept[r], samples.get(r, []), scratch / r) for r in modules}
        naming = namer and _export(namer, "refiner", namer_steps, [None, None], [], scratch / "namer")
        card = PillarFusionCard(
            format_version=3,
            architecture="pillar_fusion",
            classes=classes,
            origin=origin,
            encoding=Encoding(),
            camera=cards.get("camera"),
            fusion=cards["fusion"],
            refiner=cards["refiner"],
            sparse=bool(modules["fusion"].get_buffer("sparse")),
            radar=radar,
            width=width,
            own_classes=OwnClasses(like=likes, namer=naming) if naming else None,
            late=late,
            scores=scores,
        )
        write_yaml(card, scratch / CARD)


def _export(
    module: torch.nn.Module, role: Role, steps: int, kept: list[bytes | None], samples: Sequence[Array], stem: Path
) -> NetworkCard:
    # Kernels are stored at half size. Rounding them first gives every backend the same numbers.
    weights = {key: (t.half() if t.ndim == 4 else t).contiguous() for key, t in module.state_dict().items()}
    module.load_state_dict(weights)
    graph = kept[0] or plain_graph(module.eval(), role)
    cpu = kept[1] or _for_cpu(module, graph, samples)

    def stored(suffix: str, data: bytes) -> PackFile:
        stem.with_suffix(suffix).write_bytes(data)
        return PackFile(name=stem.name + suffix, sha256=hashlib.sha256(data).hexdigest())

    return NetworkCard(
        onnx=stored(".onnx", graph),
        weights=stored(".safetensors", save(weights)),
        input=INPUT_SHAPES[role],
        steps=steps,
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
