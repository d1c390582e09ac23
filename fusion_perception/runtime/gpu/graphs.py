"""The ONNX graph that an engine is built from."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from onnxscript import optimizer

from fusion_perception.runtime.gpu.editor import Editor

MAX_FOLDED_SIZE = 2**24
CONVOLUTIONS = ("Conv", "ConvTranspose")
# These stay at fp16 when they are given it. The number is how many of their inputs are data.
FOLLOWERS = {"Add": 2, "Mul": 2, "Relu": 1, "MaxPool": 1, "Resize": 1, "Pad": 1, "Identity": 1}


def self_contained(path: Path) -> bytes:
    """With its weights read in and its constants folded, since TensorRT fuses only layers whose kernels are plain."""
    model = optimizer.optimize(onnx.load(path), input_size_limit=MAX_FOLDED_SIZE, output_size_limit=MAX_FOLDED_SIZE)
    return bytes(model.SerializeToString())


def with_fp16_trunk(data: bytes) -> bytes:
    """For a network that exists only as ONNX. The convolutions that lead to another run at fp16, and heads at fp32."""
    graph = Editor(data)
    trunk = _trunk(graph)
    halves = set[str]()
    casts: dict[str, str] = {}

    def at(half: bool, name: str) -> str:
        if not name or half == (name in halves):
            return name
        if name not in casts and name in graph.constants:
            casts[name] = graph.constant(graph.constants[name].astype(np.float16))
        elif name not in casts:
            casts[name] = graph.add("Cast", name, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)
        return casts[name]

    for node in graph.restart():
        in_trunk = node.output[0] in trunk
        count = len(node.input) if in_trunk else FOLLOWERS.get(node.op_type, 0)
        if node.op_type == "Pad" and any(node.input[2:3]):  # its own fill value is fp32
            count = 0
        if in_trunk or halves.intersection(node.input[:count]):
            node.input[:count] = [at(True, name) for name in node.input[:count]]
            halves.update(node.output)
        elif node.op_type != "Shape":
            node.input[:] = [at(False, name) for name in node.input]
        graph.nodes.append(node)
    return graph.finish()


def _trunk(graph: Editor) -> set[str]:
    """The outputs of the convolutions that lead to another."""
    feeding: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op_type in CONVOLUTIONS or feeding.intersection(node.output):
            feeding.update(node.input)
    return {node.output[0] for node in graph.nodes if node.op_type in CONVOLUTIONS} & feeding
