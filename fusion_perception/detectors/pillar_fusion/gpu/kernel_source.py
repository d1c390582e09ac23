"""The kernels' source, with the Python constants and records written in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.detectors.pillar_fusion import bev, camera, cells, heads, painting, pillars, refiner, windows
from fusion_perception.detectors.pillar_fusion.gpu import layouts
from fusion_perception.geometry import camera_model, ground

FILES = ("common.cu", "painting.cu", "camera.cu", "pillars.cu", "proposals.cu", "refiner.cu", "windows.cu")
NAMESPACES = (bev, heads, camera, cells, ground, layouts, camera_model, painting, pillars, refiner, windows)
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
