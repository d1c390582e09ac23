"""The TensorRT engine of one ONNX graph as it stands, built once and cached."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence

from fusion_perception.runtime import Shape
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cache import cache_path, read_whole, store


class CachedEngine:
    def __init__(self, name: str, graph: bytes, shapes: Sequence[Shape], report: Callable[[str], None]) -> None:
        """`shapes` are the input's smallest, the one to tune for, and its largest."""
        self.name = f"{name} engine"
        self.shapes = shapes
        self.builder = Builder(report)
        self.path = cache_path(name, f"{hashlib.sha256(graph).hexdigest()} {shapes}", self.builder.target, ".engine")
        self._graph = graph
        self._report = report

    def plan(self) -> bytes:
        """The serialised engine, from the cache if it is whole there."""
        return read_whole(self.path) or self.build()

    def build(self) -> bytes:
        self._report(f"Building the {self.name} for {self.builder.target}. This can take minutes.")
        plan = self.builder.build(f"the graph of the {self.name}", self._graph, self.shapes)
        store(self.path, plan, self._report)
        return plan
