"""The TensorRT engine of one ONNX graph, built once and cached."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fusion_perception.runtime import ExactPrecision, Shape
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cache import cache_path, read_whole, store

RECIPE = 3  # raise it when the graphs' preparation or the builder's settings change, so that engines are built again


@dataclass(frozen=True)
class EngineGraph:
    path: Path
    checksum: str  # of all that the file holds or reads
    precision: ExactPrecision
    shapes: tuple[Shape, ...]  # the input's smallest, the one to tune for, and its largest
    lowered_here: bool = False  # whether the file is at fp32, and its trunk must be made fp16

    def prepared(self) -> bytes:
        from fusion_perception.runtime.gpu.graphs import self_contained, with_fp16_trunk

        graph = self_contained(self.path)
        return with_fp16_trunk(graph) if self.lowered_here else graph


class CachedEngine:
    def __init__(self, name: str, graph: EngineGraph, builder: Builder) -> None:
        self.name = f"{name} engine"
        self.graph = graph
        self.builder = builder
        source = f"{RECIPE} {graph.checksum} {graph.shapes}"
        self.path = cache_path(f"{name}-{graph.precision}", source, builder.target, ".engine")

    def plan(self) -> bytes:
        """The serialised engine, from the cache if it is whole there."""
        if plan := read_whole(self.path):
            return plan
        if self.path.exists():
            return self.build(f"{self.path} is cut short or damaged")
        return self.build(f"none is cached for {self.builder.target}")

    def build(self, reason: str) -> bytes:
        report = self.builder.report
        report(f"Building the {self.name} at {self.graph.precision}, since {reason}. This can take minutes.")
        plan = self.builder.build(str(self.graph.path), self.graph.prepared(), self.graph.shapes)
        store(self.path, plan, report)
        return plan
