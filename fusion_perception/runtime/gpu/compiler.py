"""CUDA source, compiled by NVRTC and cached."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cuda.bindings import nvrtc

from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.cache import cache_path, read_whole, store


def compiled_kernels(source: str, architecture: int, report: Callable[[str], None]) -> bytes:
    """For a compute capability such as 87, from the cache if it is there."""
    _, major, minor = nvrtc.nvrtcVersion()
    path = cache_path("kernels", source, f"NVRTC {major}.{minor} sm{architecture}", ".bin")
    if (image := read_whole(path)) is None:
        store(path, image := _compile(source, architecture), report)
    return image


def _compile(source: str, architecture: int) -> bytes:
    """Machine code, or for a GPU that is newer than NVRTC the PTX that its driver can finish."""
    known = _checked(nvrtc.nvrtcGetSupportedArchs())
    if architecture < min(known):
        raise GpuError(
            f"The GPU is sm{architecture}, and this NVRTC needs sm{min(known)} or later. Use the onnxruntime backend."
        )
    nearest = max(other for other in known if other <= architecture)
    target, size, read = (
        ("sm", nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        if nearest == architecture
        else ("compute", nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    )
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], []))
    try:
        options = [f"--gpu-architecture={target}_{nearest}".encode(), b"--std=c++17"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode().rstrip("\0")
            raise GpuError(f"NVRTC cannot compile the kernels for sm{architecture}. Reinstall it. It says:\n{log}")
        return _read(program, size, read)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _read(program: Any, size: Any, read: Any) -> bytes:
    data = bytearray(_checked(size(program)))
    _checked(read(program, data))
    return bytes(data)


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise GpuError(f"NVRTC reports {result[0].name}. Reinstall it, or use the onnxruntime backend.")
    return result[-1]
