"""A torch module in an engine's place: on the finder's buffers and stream, at fp32."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion.gpu.batching import Batched
from fusion_perception.detectors.pillar_fusion.gpu.layouts import MAX_CAMERAS
from fusion_perception.detectors.pillar_fusion.pack import Role
from fusion_perception.runtime import Shape, each_output
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.cuda import ADVICE, Buffer, Gpu
from fusion_perception.runtime.torch_backend import true_fp32


class TorchDeviceNetwork:
    largest_batch = MAX_CAMERAS

    def __init__(self, gpu: Gpu, module: nn.Module, role: Role) -> None:
        self._gpu = gpu
        self._role = role
        self._module = (Batched(module) if role == "camera" else module).to("cuda:0").eval()
        self._stream = torch.cuda.ExternalStream(gpu.stream, 0)  # type: ignore[no-untyped-call]
        self._bound: tuple[Buffer, Shape] | None = None
        self.further_outputs: list[Buffer] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        torch.cuda.synchronize(0)  # the weights went up on another stream

    def __call__(self, source: Buffer, shape: Shape) -> tuple[Buffer, tuple[int, ...]]:
        """A new shape runs plainly. When it comes again it is recorded, since launching takes longer than running."""
        try:
            with true_fp32(), torch.cuda.stream(self._stream):
                if self._bound != (source, shape):
                    self._gpu.wait()  # for the graph that is dropped
                    self._bound = source, shape
                    self._graph = None
                    self._run(source, shape)
                    return self._output
                self._graph = self._graph or self._recorded(source, shape)
                self._graph.replay()
        except RuntimeError as error:
            raise GpuError(f"torch reports {str(error).splitlines()[0]!r} on {self._gpu.name}. {ADVICE}") from None
        return self._output

    def _run(self, source: Buffer, shape: Shape) -> None:
        outputs = each_output(self._module(_tensor(source, shape)))
        buffers = [
            self._gpu.buffer(f"{self._role} output {i}", np.float32, part.numel()) for i, part in enumerate(outputs)
        ]
        for buffer, part in zip(buffers, outputs, strict=True):
            _tensor(buffer, tuple(part.shape)).copy_(part)
        self._output = buffers[0], tuple(outputs[0].shape)
        self.further_outputs = buffers[1:]

    def _recorded(self, source: Buffer, shape: Shape) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            self._run(source, shape)
        finally:
            graph.capture_end()
        return graph


def _tensor(buffer: Buffer, shape: tuple[int, ...]) -> Tensor:
    """The same memory."""
    interface = {"shape": shape, "typestr": "<f4", "data": (buffer.address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda:0")
