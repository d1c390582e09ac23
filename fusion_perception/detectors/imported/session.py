"""What runs an imported network: TensorRT at fp32 where that loads, and else ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable

from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.detectors.pillar_fusion.backends import UNUSABLE
from fusion_perception.detectors.pillar_fusion.gpu.fallback import gpu_lost
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Diagnostic
from fusion_perception.runtime import Backend, Network
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import tensorrt_module
from fusion_perception.runtime.gpu.cached_engine import CachedEngine
from fusion_perception.runtime.onnx_backend import OnnxNetwork


def engine_of(card: ImportedCard, graph: bytes, report: Callable[[str], None]) -> CachedEngine:
    return CachedEngine(card.architecture, graph, card.grid.input_shapes, report)


class Session:
    """If the GPU is lost, the CPU goes on from that very frame."""

    def __init__(self, card: ImportedCard, graph: bytes, backend: Backend, report: Callable[[str], None]) -> None:
        self.diagnostics: tuple[Diagnostic, ...] = ()
        self._cpu = OnnxNetwork(graph)
        self._gpu: Network | None = None
        if backend in ("auto", "tensorrt"):
            try:
                self._gpu = _on_gpu(card, graph, report)
            except UNUSABLE as error:
                if backend == "tensorrt":
                    raise PerceptionError(f"TensorRT cannot run here. {error}") from None
                report(f"The {card.architecture} network runs on the CPU: {str(error).partition('. ')[0]}.")

    @property
    def name(self) -> str:
        return "TensorRT at fp32" if self._gpu and not self.diagnostics else "onnxruntime"

    def __call__(self, inputs: Array) -> Array:
        if self._gpu and not self.diagnostics:
            try:
                return self._gpu(inputs)
            except GpuError as error:
                self.diagnostics = (gpu_lost(error),)
        return self._cpu(inputs)


def _on_gpu(card: ImportedCard, graph: bytes, report: Callable[[str], None]) -> Network:
    tensorrt_module()
    from fusion_perception.runtime.gpu.cuda import Gpu
    from fusion_perception.runtime.gpu.tensorrt_backend import HostArrayNetwork

    gpu = Gpu("", report)  # first, so that a machine with none does not load TensorRT
    return HostArrayNetwork(gpu, engine_of(card, graph, report), (INPUT, OUTPUT))
