"""The ONNX graph that an engine is built from: a pack's fp32 one, batched, and at the engine's precision."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from fusion_perception.detectors.pillar_fusion.gpu.batching import batch_images
from fusion_perception.detectors.pillar_fusion.pack import RANGES_KEY, PillarFusionPack, Role
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import Precision
from fusion_perception.runtime.gpu.editor import Editor

OWN_HEAD = "heat.weight"
# These are the first versions in which Q/DQ nodes take fp16.
HALF_SCALES_OPSET = 19
HALF_SCALES_IR = 9
# These stay at fp16 when they are given it. The number is how many of their inputs are data.
FOLLOWERS = {"Add": 2, "Mul": 2} | dict.fromkeys(("Relu", "MaxPool", "Resize", "Transpose", "Reshape", "Gather"), 1)


@dataclass(frozen=True)
class Derived:
    graph: bytes
    precision: Precision
    batched: bool


def derive_graph(pack: PillarFusionPack, role: Role, precision: Precision) -> Derived:
    """The rewrites know our own convolutional networks. Any other graph is left as it is."""
    graph = Editor(data := pack.read(pack.network(role).onnx))
    if OWN_HEAD not in graph.constants:
        return Derived(data, "fp32", False)
    if role == "camera":
        batch_images(graph)
    if precision != "fp32":
        _fold_norms(graph)
        _lower(graph, _ranges(pack, role, graph) if precision == "int8" else {})
    return Derived(graph.finish(), precision, role == "camera")


def _fold_norms(graph: Editor) -> None:
    """The exporter leaves some beside their convolutions, and fp16 is too narrow for a variance."""
    convs = {node.output[0]: node for node in graph.nodes if node.op_type == "Conv" and len(node.input) == 2}
    for norm in [node for node in graph.nodes if node.op_type == "BatchNormalization" and node.input[0] in convs]:
        conv = convs[norm.input[0]]
        gain, bias, mean, variance = (graph.constants[name] for name in norm.input[1:])
        scale = gain / np.sqrt(variance + next((a.f for a in norm.attribute if a.name == "epsilon"), 1e-5))
        graph.constants[conv.input[1]] = graph.constants[conv.input[1]] * scale[:, None, None, None]
        conv.input.append(graph.constant(bias - mean * scale))
        conv.output[0] = norm.output[0]
        graph.nodes.remove(norm)
        for node in graph.nodes:  # those that read its shape
            node.input[:] = [norm.output[0] if name == norm.input[0] else name for name in node.input]


def _trunk(graph: Editor) -> set[str]:
    """The kernels of the convolutions that lead to another. The rest are heads."""
    feeding: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op_type == "Conv" or feeding.intersection(node.output):
            feeding.update(node.input)
    return {node.input[1] for node in graph.nodes if node.op_type == "Conv" and node.output[0] in feeding}


def _ranges(pack: PillarFusionPack, role: Role, graph: Editor) -> dict[str, float]:
    file = pack.network(role).cpu
    notes = {note.key: note.value for note in onnx.load_from_string(pack.read(file)).metadata_props} if file else {}
    ranges: dict[str, float] = json.loads(notes.get(RANGES_KEY, "{}"))
    if missing := sorted(kernel for kernel in _trunk(graph) if not ranges.get(kernel, 0) > 0):
        raise PerceptionError(
            f"{pack.folder} has no INT8 range for {missing[0]} of its {role} network, and precision int8 needs one "
            "for each convolution. Use fp16, or a pack that `train` wrote with this release."
        )
    return ranges


def _lower(graph: Editor, ranges: dict[str, float]) -> None:
    """The trunk at fp16, and its convolutions in INT8 if there are ranges. All else stays at fp32."""
    trunk = _trunk(graph)
    halves = set[str]()
    casts: dict[str, str] = {}
    rounded: dict[str, str] = {}

    def at(half: bool, name: str) -> str:
        if half == (name in halves):
            return name
        if name not in casts:
            casts[name] = (
                graph.constant(graph.constants[name].astype(np.float16))
                if name in graph.constants
                else graph.add("Cast", name, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)
            )
        return casts[name]

    def to_int8(name: str, largest: Array) -> str:
        """Symmetric, as TensorRT demands: with one scale, or one for each output channel."""
        if name not in rounded:
            scale = np.asarray(np.maximum(largest / 127, np.finfo(np.float16).tiny), np.float16)
            steps = graph.constant(scale), graph.constant(np.zeros(scale.shape, np.int8))
            axis: dict[str, Any] = {"axis": 0} if scale.ndim else {}
            rounded[name] = graph.add(
                "DequantizeLinear", graph.add("QuantizeLinear", name, *steps, **axis), *steps, **axis
            )
        return rounded[name]

    for node in graph.restart():
        kernel = node.input[1] if node.op_type == "Conv" and node.input[1] in trunk else ""
        data = len(node.input) if kernel else FOLLOWERS.get(node.op_type, 0)
        if kernel or halves.intersection(node.input[:data]):
            node.input[:data] = [at(True, name) for name in node.input[:data]]
            halves.update(node.output)
        elif node.op_type != "Shape":
            node.input[:] = [at(False, name) for name in node.input]
        if kernel and ranges:
            node.input[0] = to_int8(node.input[0], np.array(ranges[kernel]))
            node.input[1] = to_int8(node.input[1], abs(graph.constants[kernel]).max(axis=(1, 2, 3)))
        elif node.op_type == "Add":  # TensorRT fuses a residual into the convolution only if it is INT8 too
            node.input[:] = [rounded.get(name, name) for name in node.input]
        graph.nodes.append(node)
    if ranges:
        opset = next(entry for entry in graph.model.opset_import if not entry.domain)
        opset.version = max(opset.version, HALF_SCALES_OPSET)
        graph.model.ir_version = max(graph.model.ir_version, HALF_SCALES_IR)
