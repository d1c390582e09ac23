"""The few CUDA runtime calls that the TensorRT backend needs, through NVIDIA's cuda-bindings."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

import numpy as np
from cuda.bindings import runtime

from fusion_perception.errors import PerceptionError


def checked(result: tuple[Any, ...]) -> Any:
    """Every call returns a status first, and then its value if it has one."""
    if result[0] != runtime.cudaError_t.cudaSuccess:
        raise PerceptionError(
            f"CUDA reports {result[0].name}. Check the GPU with nvidia-smi, or use the onnxruntime backend."
        )
    return result[1] if len(result) > 1 else None


def gpu_name() -> str:
    """The first GPU's model and compute capability."""
    properties = checked(runtime.cudaGetDeviceProperties(0))
    return f"{properties.name.decode().rstrip(chr(0))} sm{properties.major}{properties.minor}"


class Buffer:
    """Float32 in pinned host memory, with a twin on the device."""

    def __init__(self, count: int) -> None:
        pinned = checked(runtime.cudaMallocHost(4 * count))
        weakref.finalize(self, runtime.cudaFreeHost, pinned)
        self.device = int(checked(runtime.cudaMalloc(4 * count)))
        weakref.finalize(self, runtime.cudaFree, self.device)
        self.host = np.ctypeslib.as_array(ctypes.cast(int(pinned), ctypes.POINTER(ctypes.c_float)), (count,))


class Stream:
    def __init__(self) -> None:
        self._stream = checked(runtime.cudaStreamCreate())
        weakref.finalize(self, runtime.cudaStreamDestroy, self._stream)
        self.handle = int(self._stream)

    def upload(self, buffer: Buffer, count: int) -> None:
        kind = runtime.cudaMemcpyKind.cudaMemcpyHostToDevice
        checked(runtime.cudaMemcpyAsync(buffer.device, buffer.host.ctypes.data, 4 * count, kind, self._stream))

    def download(self, buffer: Buffer, count: int) -> None:
        kind = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
        checked(runtime.cudaMemcpyAsync(buffer.host.ctypes.data, buffer.device, 4 * count, kind, self._stream))

    def wait(self) -> None:
        checked(runtime.cudaStreamSynchronize(self._stream))
