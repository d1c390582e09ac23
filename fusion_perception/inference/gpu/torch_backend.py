"""A torch module in an engine's place: on the finder's buffers and stream, at fp32."""

from __future__ import annotations

import math
from types import SimpleNamespace

import numpy as np
import torch

from fusion_perception.inference.gpu import GpuError
from fusion_perception.inference.gpu.cuda import ADVICE, Buffer, Gpu
from fusion_perception.inference.gpu.layouts import MOST_CAMERAS
from fusion_perception.inference.pack import Role, Shape


class TorchDeviceNetwork:
    largest_batch = MOST_CAMERAS

    def __init__(self, gpu: Gpu, module: torch.nn.Module, role: Role) -> None:
        self._gpu, self._role, self._module = gpu, role, module.to("cuda:0").eval()
        self._stream = torch.cuda.ExternalStream(gpu.stream, 0)  # type: ignore[no-untyped-call]
        torch.cuda.synchronize(0)  # the weights went up on another stream

    def __call__(self, source: Buffer, shape: Shape) -> tuple[Buffer, tuple[int, ...]]:
        try:
            with torch.inference_mode(), torch.cuda.stream(self._stream):
                rows = run_batch(self._module, _tensor(source, shape))
                output = self._gpu.buffer(f"{self._role} module", np.float32, math.prod(rows.shape))
                _tensor(output, tuple(rows.shape)).copy_(rows)
        except RuntimeError as error:
            raise GpuError(f"torch reports {str(error).splitlines()[0]!r} on {self._gpu.name}. {ADVICE}") from None
        return output, tuple(rows.shape)


def run_batch(module: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
    """The rows of each input in turn, from a module that takes one at a time."""
    return torch.as_tensor(module(batch) if len(batch) == 1 else torch.vmap(module)(batch[:, None]).flatten(0, 1))


def _tensor(buffer: Buffer, shape: tuple[int, ...]) -> torch.Tensor:
    """The same memory."""
    interface = {"shape": shape, "typestr": "<f4", "data": (buffer.address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda:0")
