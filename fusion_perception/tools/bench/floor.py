"""The least time that a frame's arithmetic could take, at the best rate that the processor shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from fusion_perception.detectors.pillar_fusion.backends import cpu_graphs
from fusion_perception.detectors.pillar_fusion.bev import grid_side
from fusion_perception.detectors.pillar_fusion.detector import PillarFusionDetector
from fusion_perception.detectors.pillar_fusion.finder import HostFinder
from fusion_perception.detectors.pillar_fusion.pack import INPUT, load_pillar_fusion_pack
from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.bench.figures import Floor
from fusion_perception.tools.bench.graphs import Graph, runner, seconds
from fusion_perception.tools.bench.offline import BenchJob

COUNTED_FRAMES = 3
PEAK_CHANNELS = 256
PEAK_LAYERS = 8
PEAK_REPEATS = 12


class CountingNetwork:
    """Runs a graph, and counts two operations for each product in its convolutions and matrix products."""

    def __init__(self, graph: Path, operations: Counter[str]) -> None:
        model = onnx.load(graph)
        self._operations = operations
        # A kernel is a stored matrix, which may be converted and scaled on its way to the layer.
        sizes = {weight.name: int(np.prod(weight.dims)) for weight in model.graph.initializer}
        integers = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
        self._layers: dict[str, tuple[str, int, int]] = {}  # by output: precision, weights, and the axis of channels
        for node in model.graph.node:
            if node.op_type in ("Conv", "Gemm", "MatMul"):
                weights = sizes[node.input[1]]
                precision = "int8" if node.input[1] in integers else "fp32"
                self._layers[node.output[0]] = precision, weights, 1 if node.op_type == "Conv" else -1
            elif node.input and node.input[0] in sizes:
                sizes[node.output[0]] = sizes[node.input[0]]
        self._outputs = [output.name for output in model.graph.output]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._layers if name not in self._outputs)
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])

    def __call__(self, *inputs: Array) -> Any:
        feed = {given.name: array for given, array in zip(self._session.get_inputs(), inputs, strict=True)}
        given = self._session.run([*self._outputs, *self._layers], feed)
        results, layers = given[: len(self._outputs)], given[len(self._outputs) :]
        for values, (precision, weights, axis) in zip(layers, self._layers.values(), strict=True):
            self._operations[precision] += 2 * weights * (values.size // values.shape[axis])
        return tuple(results) if results[1:] else results[0]


def find_floor(job: BenchJob, backend: str, report: Callable[[str], None]) -> Floor:
    pack = load_pillar_fusion_pack(job.settings.model)
    precision = job.settings.precision
    graphs, form = cpu_graphs(pack, precision if backend == "onnxruntime" else "fp32")
    operations: Counter[str] = Counter()
    networks = {role: CountingNetwork(graph, operations) for role, graph in graphs.items()}
    finder = HostFinder(backend, dict(networks), form, grid_side(job.settings.range_m))
    detected = map(PillarFusionDetector(pack, job.settings, report, finder=finder).detect, job.pipeline().calibrated())
    frames = len(list(islice((frame for frame in detected if frame.boxes is not None), COUNTED_FRAMES)))
    if backend.startswith("TensorRT"):
        operations = Counter({"fp16" if precision == "auto" else precision: operations.total()})
    giga = {name: count / frames / 1e9 for name, count in operations.items()}
    peaks = {name: _peak(name, backend, report) for name in giga}
    floor_ms = 1e3 * sum(giga[name] / peaks[name] for name in giga)
    return Floor(giga_operations=giga, peak_giga_operations_per_s=peaks, floor_ms=floor_ms)


def _peak(precision: str, backend: str, report: Callable[[str], None]) -> float:
    """The best of some runs of wide convolutions, which leave a processor nothing to wait for."""
    side = 256 if backend.startswith("TensorRT") else 32
    graph = Graph((1, PEAK_CHANNELS, side, side))
    scale = np.array(0.02, np.float32)

    def in_integers(values: str | Array, zero: Array) -> str:
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", values, scale, zero), scale, zero)

    features = graph.add("Cast", INPUT, to=onnx.TensorProto.FLOAT16) if precision == "fp16" else INPUT
    signed = np.zeros((), np.int8)
    zero = signed if backend.startswith("TensorRT") else np.zeros((), np.uint8)
    for _ in range(PEAK_LAYERS):
        kernel: str | Array = graph.weights(PEAK_CHANNELS, PEAK_CHANNELS, 3, 3)
        if precision == "int8":
            stored = (np.asarray(kernel) / scale).round().astype(np.int8)
            features = in_integers(features, zero)
            kernel = graph.add("DequantizeLinear", stored, scale, signed)
        elif precision == "fp16":
            kernel = np.asarray(kernel, np.float16)
        features = graph.add("Conv", features, kernel, pads=[1] * 4)
    graph.add("Cast", in_integers(features, zero) if precision == "int8" else features, to=onnx.TensorProto.FLOAT)
    operations = 2 * PEAK_LAYERS * 9 * PEAK_CHANNELS**2 * side**2
    return operations / min(seconds(runner(graph, backend, report), PEAK_REPEATS)) / 1e9
