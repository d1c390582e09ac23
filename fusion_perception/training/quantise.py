"""INT8 graphs for the CPU, calibrated on training samples."""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT, RANGES_KEY
from fusion_perception.geometry.arrays import Array

_MULTIPLYING = ("Conv", "Gemm", "MatMul")


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, names: list[str], samples: Sequence[Sequence[Array]]) -> None:
        self._feeds = (dict(zip(names, sample, strict=True)) for sample in samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantise(graph: bytes, samples: Sequence[Sequence[Array]], ranges: dict[str, float]) -> bytes:
    """The trunk in INT8. `ranges` ride along as metadata, for TensorRT."""
    model = onnx.load_from_string(graph)
    logging.getLogger().setLevel(logging.ERROR)  # the quantiser advises through the root logger
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model,
            Path(folder) / "int8.onnx",
            _Samples([given.name for given in model.graph.input], samples),
            nodes_to_quantize=_trunk(model.graph),
            per_channel=True,
            reduce_range=True,  # without VNNI, full 8-bit weights overflow their 16-bit sums
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
        )
        model = onnx.load(Path(folder) / "int8.onnx")
    _pad_in_integers(model.graph)
    onnx.helper.set_model_props(model, {RANGES_KEY: json.dumps(ranges)})
    return bytes(model.SerializeToString())


def _trunk(graph: onnx.GraphProto) -> list[str]:
    """Names of the nodes from the first layer to the last one before the heads, whose small differences count."""
    shapes = {weight.name: weight.dims for weight in graph.initializer}
    layers = [node for node in graph.node if node.op_type in _MULTIPLYING]
    head = next(i for i, node in enumerate(layers) if min(shapes[node.input[1]][:2]) == 4)
    needed = {layers[head].input[0]}
    names = []
    for node in reversed(graph.node):
        if needed & set(node.output) and node.op_type not in ("Sub", "Div"):
            needed.update(node.input[: 2 if node.op_type == "Add" else 1])
            names.append(node.name)
    return names


def _pad_in_integers(graph: onnx.GraphProto) -> None:
    """ONNX Runtime would go to floats and back around each Pad."""
    maker = {name: node for node in graph.node for name in node.output}
    for back in [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] in maker]:
        pad = maker[back.input[0]]
        if pad.op_type == "Pad" and (away := maker[pad.input[0]]).input[1:] == back.input[1:]:
            pad.input[:] = [away.input[0], pad.input[1], away.input[2]]
            pad.output[0] = back.output[0]
            graph.node.remove(back)
    needed = {name for node in graph.node for name in node.input} | {OUTPUT}
    for node in [node for node in graph.node if not needed & set(node.output)]:
        graph.node.remove(node)
    for weight in [weight for weight in graph.initializer if weight.name not in needed]:
        graph.initializer.remove(weight)


def conv_ranges(graph: bytes, samples: Sequence[Array]) -> dict[str, float]:
    """The largest magnitude that each convolution takes in, averaged over the samples, by the name of its kernel."""
    model = onnx.load_from_string(graph)
    taken = {node.input[1]: node.input[0] for node in model.graph.node if node.op_type == "Conv"}
    names = sorted(set(taken.values()))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    largest = np.mean([[abs(part).max() for part in session.run(names, {INPUT: one})] for one in samples], axis=0)
    return {kernel: float(largest[names.index(name)]) for kernel, name in taken.items()}
