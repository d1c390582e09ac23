"""From checkpoints, or from a pack's weights, to a model pack."""

from __future__ import annotations

import hashlib
import logging
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch
from safetensors.torch import save

from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml, staged, write_yaml
from fusion_perception.inference import birdseye, camera
from fusion_perception.inference.onnx_backend import OnnxNetwork
from fusion_perception.inference.pack import (
    CARD,
    INPUT,
    INPUT_SHAPES,
    OUTPUT,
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

CHECKPOINTS = "checkpoints"
RUN_FILE = "run.yaml"
OPSET = 18
IR_VERSION = 8  # what JetPack 6's TensorRT and older ONNX Runtimes read
_FREE_AXES = {"camera": ((2, 3), camera.MULTIPLE), "fusion": ((1, 2), birdseye.MULTIPLE), "refiner": ((1,), 1)}


class RunFile(Strict):
    format_version: Literal[1]
    origin: Origin
    steps: dict[Role, int]  # that the networks had when the run began


def export_pack(source: str, out: Path) -> None:
    """`source` is a training run's folder, finished or not, or a pack."""
    modules = {role: new_module(role) for role in ROLES}
    checkpoints = Path(source) / CHECKPOINTS
    if checkpoints.is_dir():
        if not (checkpoints / "refiner.pt").exists():
            raise PerceptionError(f"{source} has not reached the refiner yet. Let `train` run on.")
        run = read_yaml(RunFile, checkpoints / RUN_FILE)
        origin, scores = run.origin, {}
        steps = {r: run.steps[r] + load_checkpoint(checkpoints / f"{r}.pt", modules[r]).steps for r in ROLES}
    else:
        pack = load_pack(source)
        origin, scores, steps = pack.card.origin, pack.card.scores, {role: pack.network(role).steps for role in ROLES}
        for role in ROLES:
            load_weights(modules[role], pack, role)
    with staged(out) as scratch:
        cards = {role: _export_network(modules[role].eval(), role, steps[role], scratch) for role in ROLES}
        card = Card(
            format_version=1,
            origin=origin,
            encoding=Encoding(),
            camera=cards["camera"],
            fusion=cards["fusion"],
            refiner=cards["refiner"],
            scores=scores,
        )
        write_yaml(card, scratch / CARD)


def _export_network(module: torch.nn.Module, role: Role, steps: int, folder: Path) -> NetworkCard:
    # Kernels are stored at half size. Rounding them first gives every backend the same numbers.
    weights = {key: (t.half() if t.ndim == 4 else t).contiguous() for key, t in module.state_dict().items()}
    module.load_state_dict(weights)
    graph = _to_onnx(module, role)
    _check(module, role, graph)

    def stored(name: str, data: bytes) -> PackFile:
        (folder / name).write_bytes(data)
        return PackFile(name=name, sha256=hashlib.sha256(data).hexdigest())

    return NetworkCard(
        onnx=stored(f"{role}.onnx", graph),
        weights=stored(f"{role}.safetensors", save(weights)),
        input=INPUT_SHAPES[role],
        steps=steps,
    )


def _to_onnx(module: torch.nn.Module, role: Role) -> bytes:
    shapes, (axes, multiple) = INPUT_SHAPES[role], _FREE_AXES[role]
    free = {
        axis: multiple
        * torch.export.Dim(f"blocks{axis}", min=shapes.smallest[axis] // multiple, max=shapes.largest[axis] // multiple)
        for axis in axes
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            (torch.zeros(shapes.usual),),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=(free,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the exporting machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    model.ir_version = IR_VERSION
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _check(module: torch.nn.Module, role: Role, graph: bytes) -> None:
    """At a shape other than the traced one, so that a size frozen into the graph shows."""
    probe = np.random.default_rng(0).random(INPUT_SHAPES[role].smallest, np.float32) * (
        255 if role == "camera" else 0.2
    )
    with torch.inference_mode():
        expected = module(torch.from_numpy(probe)).numpy()[:, 1]
    got = OnnxNetwork(graph)(probe)[:, 1]
    if not np.isfinite(expected).all() or abs(got[0] - expected[0]) > 1e-3:
        raise PerceptionError(
            f"The exported {role} network's best score is {got[0]}, where torch gives {expected[0]}. "
            "Check the training loss, and the versions of torch and onnxscript."
        )
