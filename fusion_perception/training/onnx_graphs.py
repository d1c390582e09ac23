"""Torch modules as ONNX graphs, checked against torch."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import optimizer

from fusion_perception.detectors.pillar_fusion import bev, camera
from fusion_perception.detectors.pillar_fusion.cells import Cells
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.detectors.pillar_fusion.pack import INPUT, INPUT_SHAPES, OUTPUT, Role
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime.onnx_backend import OnnxNetwork

OPSET = 18
IR_VERSION = 8  # what JetPack 6's TensorRT and older ONNX Runtimes read
_FREE_AXES = {"camera": ((2, 3), camera.MULTIPLE), "fusion": ((1, 2), bev.MULTIPLE), "refiner": ((1,), 1)}


def plain_graph(module: torch.nn.Module, role: Role) -> bytes:
    shapes = INPUT_SHAPES[role]
    axes, multiple = _FREE_AXES[role]
    free = {
        axis: multiple
        * torch.export.Dim(f"blocks{axis}", min=shapes.smallest[axis] // multiple, max=shapes.largest[axis] // multiple)
        for axis in axes
    }
    probe = np.random.default_rng(0).random(shapes.smallest, np.float32) * (255 if role == "camera" else 0.2)
    return _export(module, role, {INPUT: np.zeros(shapes.usual, np.float32)}, [free], [probe])


def sparse_graph(network: FusionNetwork) -> bytes:
    def cells(count: int) -> Sequence[Array]:
        points = np.random.default_rng(0).uniform((-20, -20, 0), (20, 20, 2), (count, 3)).astype(np.float32)
        return bev.fusion_inputs("cells", points, np.zeros((count, 1 + len(CLASSES)), np.float32), 200)

    free = [{0: torch.export.Dim.DYNAMIC}] * len(Cells._fields)
    return _export(SparseFusion(network).eval(), "fusion", Cells(*cells(500))._asdict(), free, cells(5))


def _export(
    module: torch.nn.Module, role: Role, traced: dict[str, Array], free: list[Any], probe: Sequence[Array]
) -> bytes:
    """`probe` has other shapes than the traced inputs, so that a size frozen into the graph shows."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, traced.values())),
            input_names=list(traced),
            output_names=[OUTPUT],
            dynamic_shapes=tuple(free),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    optimizer.optimize(program.model, input_size_limit=2**24, output_size_limit=2**24)  # makes the kernels constants
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the exporting machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    model.ir_version = IR_VERSION
    onnx.checker.check_model(model)
    data = bytes(model.SerializeToString())

    with torch.inference_mode():
        expected = module(*map(torch.from_numpy, probe)).numpy()[0]
    got = OnnxNetwork(data)(*probe)[0]
    if not np.allclose(got, expected, rtol=1e-2, atol=1e-2):
        raise PerceptionError(
            f"The exported {role} network's first row is {got}, where torch gives {expected}. "
            "Check the training loss, and the versions of torch and onnxscript."
        )
    return data
