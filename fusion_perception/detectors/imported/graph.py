"""One ONNX graph from an encoder and a head, with the scatter between them and no plugin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from fusion_perception.detectors.imported.card import PillarGrid
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT
from fusion_perception.runtime.gpu.editor import Editor

MIN_OPSET = 11  # the first with ScatterND
IR_VERSION = 8


class PillarGraph(Editor):
    """Its input is that of `make_pillars`, and its output is the head's maps, joined along their channels."""

    def __init__(self, grid: PillarGrid, opset: int = MIN_OPSET) -> None:
        self._grid = grid
        given = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["pillars", *grid.input_shape(1)[1:]])
        output = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [1, "channels", "rows", "columns"])
        empty = helper.make_graph([], "imported", [given], [output])
        model = helper.make_model(empty, opset_imports=[helper.make_opsetid("", opset)], ir_version=IR_VERSION)
        super().__init__(model.SerializeToString())

    def sliced(self, tensor: str, axis: int, start: int, end: int) -> str:
        return self.add("Slice", tensor, *(np.array([number], np.int64) for number in (start, end, axis)))

    def reshaped(self, tensor: str, *shape: int) -> str:
        return self.add("Reshape", tensor, np.array(shape, np.int64))

    def point_features(self) -> str:
        return self.sliced(INPUT, 2, 0, self._grid.features)

    def scattered(self, pillar_features: str, channels: int) -> str:
        """(1, channels, rows, columns), with zeros where there is no pillar."""
        grid = self._grid
        cell_count = grid.rows * grid.columns
        cells = self.sliced(self.sliced(INPUT, 1, 0, 1), 2, grid.features, grid.features + 1)
        indices = self.add("Cast", self.reshaped(cells, -1, 1), to=TensorProto.INT64)
        zeros = self.add("ConstantOfShape", np.array([cell_count + 1, channels], np.int64))
        canvas = self.add("ScatterND", zeros, indices, self.reshaped(pillar_features, -1, channels))
        by_channel = self.add("Transpose", self.sliced(canvas, 0, 0, cell_count), perm=[1, 0])
        return self.reshaped(by_channel, 1, channels, grid.rows, grid.columns)

    def embed(self, model: onnx.ModelProto, prefix: str, source: str) -> dict[str, str]:
        """Feeds the source to a model of one input. Gives its outputs' names here, by their own."""
        graph = compose.add_prefix_graph(model.graph, prefix)
        self.constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        [given] = (each.name for each in graph.input if each.name not in self.constants)
        self.add("Identity", source, to_name=given)
        self.nodes += graph.node
        return {own.name: here.name for own, here in zip(model.graph.output, graph.output, strict=True)}

    def with_output(self, maps: Sequence[str]) -> bytes:
        self.add("Concat", *maps, axis=1, to_name=OUTPUT)
        return self.finish()
