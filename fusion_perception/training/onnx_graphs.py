"""Torch modules as ONNX graphs, checked against torch."""

from __future__ import annotations

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import optimizer
from safetensors.torch import load_file

from fusion_perception.detectors.pillar_fusion import bev, camera
from fusion_perception.detectors.pillar_fusion.cells import Cells
from fusion_perception.detectors.pillar_fusion.gpu.batching import Batched
from fusion_perception.detectors.pillar_fusion.gpu.layouts import MAX_CAMERAS
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.detectors.pillar_fusion.pack import INPUT, INPUT_SHAPES, OUTPUT, PARTS_OUTPUT, Role
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import ExactPrecision, each_output
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.training.precisions import AtPrecision

# Opset and IR version. The first pair is what JetPack 6's TensorRT and older ONNX Runtimes read, and the second is
# the first in which INT8 takes fp16.
VERSIONS = (18, 8)
INT8_VERSIONS = (19, 9)
MAX_FOLDED_SIZE = 2**24
# The axes of each input whose size varies, and what that size is a multiple of.
_FREE_AXES = {
    "camera": ((2, 3), camera.MULTIPLE),
    "fusion": ((1, 2), bev.MULTIPLE),
    "refiner": ((1, 2), 1),
    "classifier": ((0,), 1),
}


@dataclass(frozen=True, eq=False)
class Signature:
    """A graph's inputs. The probe has other shapes than the traced ones, so that a size frozen into the graph shows."""

    traced: dict[str, Array]
    free_axes: list[dict[int, Any]]
    probe: Sequence[Array]


def plain_graph(module: torch.nn.Module, role: Role) -> bytes:
    """At fp32, with its own copy of the weights."""
    return whole_graph(module, role, _signature(role))


def sparse_graph(network: FusionNetwork) -> bytes:
    def cells(count: int) -> Sequence[Array]:
        points = np.random.default_rng(0).uniform((-20, -20, 0), (20, 20, 2), (count, 3)).astype(np.float32)
        return bev.fusion_inputs("cells", points, np.zeros((count, 1 + len(CLASSES)), np.float32), 200)

    free = [{0: torch.export.Dim.DYNAMIC}] * len(Cells._fields)
    return whole_graph(SparseFusion(network).eval(), "fusion", Signature(Cells(*cells(500))._asdict(), free, cells(5)))


def write_linked_graph(
    path: Path,
    module: torch.nn.Module,
    role: Role,
    weights: Path,
    precision: ExactPrecision,
    ranges: Mapping[str, float],
) -> None:
    """A graph that reads its matrices from the module's safetensors file beside it, as ONNX's external data."""
    signature = _signature(role, batched=role == "camera")
    stored = load_file(weights)
    matrices = {name: stored[name] for name, parameter in module.named_parameters() if parameter.ndim > 1}
    prefix = "camera." if role == "camera" else ""
    lowered = AtPrecision(
        Batched(module) if role == "camera" else module,
        [prefix + name for name in matrices],
        [torch.from_numpy(part) for part in signature.probe],
        precision,
        {prefix + name: largest for name, largest in ranges.items()},
    )
    model = _export(lowered.eval(), signature, matrices, INT8_VERSIONS if precision == "int8" else VERSIONS)
    _link(model.graph, weights)
    path.write_bytes(model.SerializeToString())
    onnx.checker.check_model(path)
    _check(OnnxNetwork(path), module, role, signature.probe, exact=precision == "fp32")


def _signature(role: Role, batched: bool = False) -> Signature:
    shapes = INPUT_SHAPES[role]
    axes, multiple = _FREE_AXES[role]
    free = {
        axis: multiple
        * torch.export.Dim(f"blocks{axis}", min=shapes.smallest[axis] // multiple, max=shapes.largest[axis] // multiple)
        for axis in axes
    }
    traced = shapes.usual
    if batched:
        free[0] = torch.export.Dim("cameras", max=MAX_CAMERAS)
        traced = (2, *traced[1:])
    probe = np.random.default_rng(0).random(shapes.smallest, np.float32) * (255 if role == "camera" else 0.2)
    return Signature({INPUT: np.zeros(traced, np.float32)}, [free], [probe])


def whole_graph(module: torch.nn.Module, name: str, signature: Signature) -> bytes:
    """With its own copy of the weights, checked against the module."""
    model = _export(module, signature, {}, VERSIONS)
    onnx.checker.check_model(model)
    data = bytes(model.SerializeToString())
    _check(OnnxNetwork(data), module, name, signature.probe, exact=True)
    return data


def _export(
    module: torch.nn.Module, signature: Signature, matrices: dict[str, torch.Tensor], versions: tuple[int, int]
) -> onnx.ModelProto:
    """The matrices follow the signature's inputs."""
    inputs = (*map(torch.from_numpy, signature.traced.values()), *matrices.values())
    free: tuple[Any, ...] = (*signature.free_axes, *[None] * len(matrices))
    opset, ir_version = versions
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            inputs,
            input_names=[*signature.traced, *matrices],
            output_names=[OUTPUT, PARTS_OUTPUT],
            dynamic_shapes=(free,) if matrices else free,
            opset_version=opset,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    optimizer.optimize(program.model, input_size_limit=MAX_FOLDED_SIZE, output_size_limit=MAX_FOLDED_SIZE)
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the exporting machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    model.ir_version = ir_version
    return model


def _link(graph: onnx.GraphProto, weights: Path) -> None:
    """Each input that is named as a stored tensor becomes a constant, at that tensor's place in the file."""
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        first_byte = file.tell()
    for given in [given for given in graph.input if given.name in header]:
        start, end = header[given.name]["data_offsets"]
        constant = graph.initializer.add(
            name=given.name,
            data_type=given.type.tensor_type.elem_type,
            dims=header[given.name]["shape"],
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in {"location": weights.name, "offset": first_byte + start, "length": end - start}.items():
            constant.external_data.add(key=key, value=str(value))
        graph.input.remove(given)


def _check(network: OnnxNetwork, module: torch.nn.Module, name: str, probe: Sequence[Array], exact: bool) -> None:
    """Below fp32, noise ranks its peaks in another order. Only the shape of the rows can be compared then."""
    with torch.inference_mode():
        outputs = each_output(module(*map(torch.from_numpy, probe)))
    for got, output in zip(each_output(network(*probe)), outputs, strict=True):
        expected = output.numpy()
        whole = got.shape == expected.shape and np.isfinite(got).all()
        if not whole or (exact and not np.allclose(got[0], expected[0], rtol=1e-2, atol=1e-2)):
            raise PerceptionError(
                f"The exported {name} network's first row is {got[0]}, where torch gives {expected[0]}. "
                "Check the training loss, and the versions of torch and onnxscript."
            )
