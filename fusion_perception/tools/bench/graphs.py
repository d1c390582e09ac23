"""Small ONNX graphs with random weights, and their time on a backend."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime.onnx_backend import OnnxNetwork


class Graph:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operation: str, *inputs: str | Array, **attributes: Any) -> str:
        """Returns the name of its output. An array among the inputs becomes a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(operation, names, [f"value{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def weights(self, *shape: int) -> Array:
        """Scaled so that values neither vanish into slow denormals nor overflow."""
        return self._rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)

    def serialised(self) -> bytes:
        """The last node gives the output."""
        self._nodes[-1].output[0] = OUTPUT
        given = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, self.shape)
        result = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "timed", [given], [result], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def runner(graph: Graph, backend: str, report: Callable[[str], None], tuned: bool = True) -> Callable[[], object]:
    """`backend` is the detector's name for it. Unless `tuned`, ONNX Runtime has its default options, and not ours."""
    if backend.startswith("TensorRT"):
        from fusion_perception.runtime.gpu.tensorrt_backend import FixedRun

        return FixedRun(graph.serialised(), report)
    given = np.random.default_rng(0).random(graph.shape, np.float32)
    if tuned:
        return partial(OnnxNetwork(graph.serialised()), given)
    session = onnxruntime.InferenceSession(graph.serialised(), providers=["CPUExecutionProvider"])
    return partial(session.run, None, {INPUT: given})


def seconds(run: Callable[[], object], repeats: int) -> list[float]:
    run()
    stamps = [time.perf_counter()]
    for _ in range(repeats):
        run()
        stamps.append(time.perf_counter())
    return np.diff(stamps).tolist()  # type: ignore[no-any-return]
