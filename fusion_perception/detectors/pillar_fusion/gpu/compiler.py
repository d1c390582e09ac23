"""The kernels' source, with the Python constants and records written in, compiled by NVRTC."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import nvrtc

from fusion_perception.detectors.pillar_fusion import bev, camera, cells, painting, pillars, refiner
from fusion_perception.detectors.pillar_fusion.gpu import layouts
from fusion_perception.geometry import boxes, camera_model, ground
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.cache import cache_path, read_whole, store

FILES = ("common.cu", "painting.cu", "camera.cu", "pillars.cu", "proposals.cu", "refiner.cu")
NAMESPACES = (bev, boxes, camera, cells, ground, layouts, camera_model, painting, pillars, refiner)
C_TYPES = {"float32": "float", "int32": "int", "int64": "long long"}


def kernel_source() -> str:
    lines = []
    for module in NAMESPACES:
        lines += [f"namespace {module.__name__.rpartition('.')[2]} {{", *_constants(vars(module)), "}"]
    for name, record in vars(layouts).items():
        if isinstance(record, np.dtype) and record.fields:
            fields = (
                f"{C_TYPES[kind.base.name]} {key}{_sizes(kind.shape)};" for key, (kind, *_) in record.fields.items()
            )
            lines.append(f"struct {name} {{ {' '.join(fields)} }};")
            lines.append(f'static_assert(sizeof({name}) == {record.itemsize}, "NumPy lays it out otherwise");')
    for name in FILES:
        lines += [f'#line 1 "{name}"', (Path(__file__).parent / "kernels" / name).read_text(encoding="utf-8")]
    return "\n".join(lines)


def _constants(values: dict[str, Any]) -> Iterator[str]:
    """A module's public numbers and tables of floats. A slice stands for its start."""
    for name, value in values.items():
        if not name.isupper() or name.startswith("_"):
            continue
        if isinstance(value, slice | int):
            yield f"constexpr auto {name} = {value.start if isinstance(value, slice) else value};"
        elif isinstance(value, float):
            yield f"constexpr float {name} = {value};"
        elif isinstance(value, tuple | np.ndarray) and (table := np.asarray(value)).dtype.kind == "f":
            yield f"__device__ const float {name}{_sizes(table.shape)} = {{{', '.join(map(str, table.flat))}}};"


def _sizes(shape: tuple[int, ...]) -> str:
    return "".join(f"[{size}]" for size in shape)


def compiled_kernels(architecture: int, report: Callable[[str], None]) -> bytes:
    """For a compute capability such as 87, from the cache if it is there."""
    source = kernel_source()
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
