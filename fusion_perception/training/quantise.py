"""INT8 graphs for the CPU, calibrated on training samples."""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization

from fusion_perception.detectors.pillar_fusion.pack import OUTPUT, RANGES_KEY
from fusion_perception.geometry.arrays import Array

_MULTIPLYING = ("Conv", "Gemm", "MatMul")


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, names: list[str], samples: Sequence[Sequence[Array]]) -> None:
        self._feeds = (dict(zip(names, sample, strict=True)) for sample in samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantise(graph: bytes, samples: Sequence[Sequence[Array]], ranges: dict[str, float]) -> bytes:
    """The trunk in INT8. `ranges` ride along as metadata, for the next export of the GPU's INT8 graph."""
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
    """Names of the nodes from the first layer to the last one before the heads, whose small differences count.

    It ends before the last layer on the way to the choice of peaks, or to the output where none are chosen.
    """
    leading = {node.input[0] for node in graph.node if node.op_type == "TopK"} or {OUTPUT}
    for node in reversed(graph.node):
        if leading & set(node.output):
            if node.op_type in _MULTIPLYING:
                break
            leading.update(node.input)
    needed = {node.input[0]}
    names = []
    for node in reversed(graph.node):
        if needed & set(node.output) and node.op_type not in ("Sub", "Div"):
            needed.update(node.input[: {"Add": 2, "Concat": None}.get(node.op_type, 1)])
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
    needed = {name for node in graph.node for name in node.input} | {output.name for output in graph.output}
    for node in [node for node in graph.node if not needed & set(node.output)]:
        graph.node.remove(node)
    for weight in [weight for weight in graph.initializer if weight.name not in needed]:
        graph.initializer.remove(weight)


def stored_ranges(graph: bytes) -> dict[str, float]:
    """Those that `quantise` was given."""
    notes = {note.key: note.value for note in onnx.load_from_string(graph).metadata_props}
    ranges: dict[str, float] = json.loads(notes.get(RANGES_KEY, "{}"))
    return ranges
