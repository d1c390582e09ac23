"""What runs an imported network: TensorRT where that loads, and else ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.detectors.pack import Pack
from fusion_perception.detectors.pillar_fusion.backends import UNUSABLE
from fusion_perception.detectors.pillar_fusion.gpu.fallback import gpu_lost
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Diagnostic
from fusion_perception.runtime import Network, Precision
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import Builder, tensorrt_module
from fusion_perception.runtime.gpu.cached_engine import CachedEngine, EngineGraph
from fusion_perception.runtime.onnx_backend import OnnxNetwork


def engine_of(card: ImportedCard, pack: Pack, precision: Precision, builder: Builder) -> CachedEngine:
    """Nothing calibrates an imported network, so it runs at fp16 where INT8 is asked for."""
    half = precision != "fp32"
    path = pack.checked_path(card.network)
    graph = EngineGraph(path, card.network.sha256, "fp16" if half else "fp32", tuple(card.grid.input_shapes), half)
    return CachedEngine(card.architecture, graph, builder)


class Session:
    """If the GPU is lost, the CPU goes on from that very frame."""

    def __init__(
        self, card: ImportedCard, pack: Pack, settings: DetectorSettings, report: Callable[[str], None]
    ) -> None:
        self.diagnostics: tuple[Diagnostic, ...] = ()
        self._cpu = OnnxNetwork(pack.read(card.network))
        self._gpu: Network | None = None
        self._gpu_name = ""
        if settings.backend in ("auto", "tensorrt"):
            try:
                self._gpu, self._gpu_name = _on_gpu(card, pack, settings.precision, report)
            except UNUSABLE as error:
                if settings.backend == "tensorrt":
                    raise PerceptionError(f"TensorRT cannot run here. {error}") from None
                report(f"The {card.architecture} network runs on the CPU: {str(error).partition('. ')[0]}.")

    @property
    def name(self) -> str:
        return self._gpu_name if self._gpu and not self.diagnostics else "onnxruntime"

    def __call__(self, inputs: Array) -> Array:
        if self._gpu and not self.diagnostics:
            try:
                return self._gpu(inputs)
            except GpuError as error:
                self.diagnostics = (gpu_lost(error),)
        return np.asarray(self._cpu(inputs))


def _on_gpu(card: ImportedCard, pack: Pack, precision: Precision, report: Callable[[str], None]) -> tuple[Network, str]:
    tensorrt_module()
    from fusion_perception.runtime.gpu.cuda import Gpu
    from fusion_perception.runtime.gpu.tensorrt_backend import HostArrayNetwork

    gpu = Gpu("", report)  # first, so that a machine with none does not load TensorRT
    engine = engine_of(card, pack, precision, Builder(report))
    return HostArrayNetwork(gpu, engine, (INPUT, OUTPUT)), f"{engine.builder.target} at {engine.graph.precision}"
