"""The CUDA driver's memory, stream and kernels, through NVIDIA's cuda-bindings."""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import DTypeLike

from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.compiler import compiled_kernels

BLOCK = 256
MAX_BLOCKS = 2048
# A stream that takes a second or more has hung.
POLL_S = 2e-5
MAX_POLLS = 50_000
ADVICE = "Check the GPU with nvidia-smi, or use the onnxruntime backend."


def checked(result: tuple[Any, ...]) -> Any:
    """Every call returns a status first, and then its value if it has one."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise GpuError(f"CUDA reports {result[0].name}. {ADVICE}")
    return result[-1]


def first_gpu() -> tuple[Any, str, int]:
    """Its handle, its model, and its compute capability, such as 87."""
    try:
        checked(driver.cuInit(0))
    except RuntimeError:
        raise GpuError("No NVIDIA driver is installed. Install one, or use the onnxruntime backend.") from None
    device = checked(driver.cuDeviceGet(0))
    ask = driver.CUdevice_attribute
    major = checked(driver.cuDeviceGetAttribute(ask.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = checked(driver.cuDeviceGetAttribute(ask.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    return device, checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(), 10 * major + minor


def driver_version() -> str:
    """The newest CUDA that the driver runs, such as 12.6."""
    major, rest = divmod(checked(driver.cuDriverGetVersion()), 1000)
    return f"{major}.{rest // 10}"


def release_with(owner: object, release: Callable[[Any], Any], handle: Any) -> None:
    weakref.finalize(owner, release, handle).atexit = False  # a hung GPU would hold up the exit


class Buffer:
    """An array on the device. A pinned one has a twin in `host`, which lives no longer than the buffer."""

    def __init__(self, dtype: DTypeLike, count: int, pinned: bool) -> None:
        self.count = count
        self.itemsize = np.dtype(dtype).itemsize
        self.nbytes = count * self.itemsize
        self.address = int(checked(driver.cuMemAlloc(self.nbytes)))
        release_with(self, driver.cuMemFree, self.address)
        if pinned:
            twin = int(checked(driver.cuMemHostAlloc(self.nbytes, 0)))
            release_with(self, driver.cuMemFreeHost, twin)
            self.host: Array = np.ctypeslib.as_array((ctypes.c_uint8 * self.nbytes).from_address(twin)).view(dtype)


class Gpu:
    """The first GPU, with one stream. Only `wait` waits."""

    def __init__(self, kernel_source: str, report: Callable[[str], None]) -> None:
        self.report = report
        device, self.name, architecture = first_gpu()
        self._context = checked(driver.cuDevicePrimaryCtxRetain(device))  # the one that TensorRT and torch use
        self.enter()
        self.stream = int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)))
        release_with(self, driver.cuStreamDestroy, self.stream)
        self._module = checked(driver.cuModuleLoadData(compiled_kernels(kernel_source, architecture, report)))
        release_with(self, driver.cuModuleUnload, self._module)
        self._kernels: dict[str, Any] = {}
        self._buffers: dict[str, Buffer] = {}

    def enter(self) -> None:
        """Each thread must, and a node's worker is not the thread that made it."""
        checked(driver.cuCtxSetCurrent(self._context))

    def buffer(self, name: str, dtype: DTypeLike, count: int, pinned: bool = False) -> Buffer:
        """The same one as last time, unless that is too small."""
        if name not in self._buffers or self._buffers[name].count < count:
            self.wait()  # queued work may still use the old one
            self._buffers[name] = Buffer(dtype, max(count, 1), pinned)
        return self._buffers[name]

    def upload(self, buffer: Buffer, count: int, first: int = 0) -> None:
        start = first * buffer.itemsize
        size = count * buffer.itemsize
        if size:
            checked(
                driver.cuMemcpyHtoDAsync(buffer.address + start, buffer.host.ctypes.data + start, size, self.stream)
            )

    def download(self, buffer: Buffer, source: Buffer | None = None) -> None:
        """Into the buffer's twin, from itself or from another."""
        address = (source or buffer).address
        checked(driver.cuMemcpyDtoHAsync(buffer.host.ctypes.data, address, buffer.nbytes, self.stream))

    def fill(self, buffer: Buffer, byte: int) -> None:
        checked(driver.cuMemsetD8Async(buffer.address, byte, buffer.nbytes, self.stream))

    def launch(self, kernel: str, threads: int, *arguments: Buffer | int) -> None:
        if kernel not in self._kernels:
            self._kernels[kernel] = checked(driver.cuModuleGetFunction(self._module, kernel.encode()))
        values = tuple(given.address if isinstance(given, Buffer) else given for given in arguments)
        types = tuple(ctypes.c_void_p if isinstance(given, Buffer) else ctypes.c_int for given in arguments)
        shape = min(-(-threads // BLOCK), MAX_BLOCKS), 1, 1, BLOCK, 1, 1
        checked(driver.cuLaunchKernel(self._kernels[kernel], *shape, 0, self.stream, (values, types), 0))

    def wait(self) -> None:
        """By polling: cuStreamSynchronize would spin on a core, and never return from a hung GPU."""
        for _ in range(MAX_POLLS):
            if (result := driver.cuStreamQuery(self.stream))[0] != driver.CUresult.CUDA_ERROR_NOT_READY:
                checked(result)
                return
            time.sleep(POLL_S)
        raise GpuError(f"{self.name} gave no answer for over {POLL_S * MAX_POLLS:g} s. {ADVICE}")
