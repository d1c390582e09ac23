"""What TensorRT-RTX needs at run time, where it finishes an engine for the GPU and for each shape."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cache import read_whole, store

STORED_AFTER_RUNS = (20, 600)  # the first shapes' kernels are ready by then, and later those of the rest


class RtxRuntime:
    """Kernels are specialised in the background, so a CUDA graph of ours would hold on to the slow general ones.

    TensorRT-RTX therefore records its own. Its kernels are kept beside the engine for the next start.
    """

    def __init__(self, builder: Builder, engine: Any, engine_path: Path | None) -> None:
        self._report = builder.report
        self._path = engine_path.with_name(f"{engine_path.stem}-runtime.bin") if engine_path else None
        self._runs = 0
        self.config = engine.create_runtime_config()
        self.config.cuda_graph_strategy = builder.trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self._cache = self.config.create_runtime_cache()
        if self._path and (kernels := read_whole(self._path)):
            self._cache.deserialize(kernels)  # it refuses those of another GPU or driver, and stays empty
        self.config.set_runtime_cache(self._cache)

    def count_run(self) -> None:
        self._runs += 1
        if self._path and self._runs in STORED_AFTER_RUNS:
            store(self._path, bytes(self._cache.serialize()), self._report)
