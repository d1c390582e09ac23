"""A pack's TensorRT engines, built once and cached."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_perception.detectors.pillar_fusion.gpu.layouts import MAX_CAMERAS
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT, PillarFusionPack, Role
from fusion_perception.runtime import Precision, Shape
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cache import cache_path, read_whole, store

if TYPE_CHECKING:  # they need cuda-bindings, which the base install lacks
    from fusion_perception.runtime.gpu.cuda import Gpu
    from fusion_perception.runtime.gpu.network import DeviceNetwork

RECIPE = 2  # raise it when the derived graphs or the builder's settings change, so that cached engines are built again
USUAL_CAMERAS = 2


class Engines:
    def __init__(self, pack: PillarFusionPack, precision: Precision, report: Callable[[str], None]) -> None:
        self._pack = pack
        self._report = report
        self.builder = Builder(report)
        self.precision: Precision = "fp16" if precision == "auto" else precision

    def load(self, gpu: Gpu, role: Role) -> DeviceNetwork:
        from fusion_perception.runtime.gpu.tensorrt_backend import TensorRtNetwork

        cached = partial(self.plan, role)
        rebuilt = partial(self.build, role, "TensorRT refused the cached one")
        return TensorRtNetwork(f"{role} engine", gpu, self.builder, (INPUT, OUTPUT), cached, rebuilt)

    def path(self, role: Role) -> Path:
        card = self._pack.network(role)
        precision = self._precision(role)
        ranges = card.cpu.sha256 if card.cpu and precision == "int8" else ""
        source = f"{RECIPE} {card.onnx.sha256} {ranges} {card.input}"
        return cache_path(f"{role}-{precision}", source, self.builder.target, ".engine")

    def plan(self, role: Role) -> bytes:
        """The serialised engine, from the cache if it is whole there."""
        path = self.path(role)
        return read_whole(path) or self.build(
            role, f"{path} is cut short or damaged" if path.exists() else f"none is cached for {self.builder.target}"
        )

    def build(self, role: Role, reason: str) -> bytes:
        from fusion_perception.detectors.pillar_fusion.gpu.graphs import derive_graph

        derived = derive_graph(self._pack, role, self._precision(role))
        self._report(f"Building the {role} engine at {derived.precision}, since {reason}. This can take minutes.")
        file = self._pack.folder / self._pack.network(role).onnx.name
        plan = self.builder.build(str(file), derived.graph, self.shapes(role, derived.batched))
        store(self.path(role), plan, self._report)
        return plan

    def _precision(self, role: Role) -> Precision:
        """The refiner is small, and all of it works on centimetres."""
        return "fp32" if role == "refiner" else self.precision

    def shapes(self, role: Role, batched: bool) -> tuple[Shape, Shape, Shape]:
        """The smallest input, the one to tune for, and the largest."""
        shapes = self._pack.network(role).input
        if batched:
            return shapes.smallest, (USUAL_CAMERAS, *shapes.usual[1:]), (MAX_CAMERAS, *shapes.largest[1:])
        return (shapes.largest,) * 3 if role == "refiner" else (shapes.smallest, shapes.usual, shapes.largest)
