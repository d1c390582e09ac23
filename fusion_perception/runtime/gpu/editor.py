"""Rewriting an ONNX graph."""

from __future__ import annotations

import itertools
from typing import Any

import onnx
from onnx import helper, numpy_helper

from fusion_perception.geometry.arrays import Array


class Editor:
    """Holds a graph's constants as arrays, while its nodes are written anew."""

    def __init__(self, data: bytes) -> None:
        self.model = onnx.load_from_string(data)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.nodes = list(self.model.graph.node)
        self._numbers = itertools.count(1)
        self._taken = {*self.constants, *(name for node in self.nodes for name in node.output)}

    def restart(self) -> list[onnx.NodeProto]:
        old = self.nodes
        self.nodes = []
        return old

    def add(self, operation: str, *inputs: str | Array, to_name: str = "", **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(operation, names, [to_name or self.new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: Array) -> str:
        self.constants[name := self.new_name()] = value
        return name

    def new_name(self) -> str:
        names = (f"derived_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)

    def finish(self) -> bytes:
        old = self.model.graph
        used = {name for node in self.nodes for name in node.input}
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used]
        self.model.graph.CopyFrom(helper.make_graph(self.nodes, old.name, old.input, old.output, constants))
        return bytes(self.model.SerializeToString())
