"""Choosing what runs a pack's networks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal

from fusion_perception.detectors.pack import Pack, Precision
from fusion_perception.detectors.pillar_fusion.finder import Finder, HostFinder
from fusion_perception.detectors.pillar_fusion.gpu.engines import Engines
from fusion_perception.detectors.pillar_fusion.gpu.fallback import Fallback
from fusion_perception.errors import PerceptionError, require
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import tensorrt_module
from fusion_perception.runtime.onnx_backend import cpu_finder

Backend = Literal["auto", "tensorrt", "onnxruntime", "torch"]
_UNUSABLE = (GpuError, ImportError, OSError, RuntimeError)  # the last three: a broken install


def load_finder(pack: Pack, backend: Backend, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    """`auto` is TensorRT where that loads, and else ONNX Runtime."""
    if backend == "torch":
        return _torch_finder(pack, precision, side, report)
    if backend != "onnxruntime":
        try:
            return _tensorrt_finder(pack, precision, side, report)
        except _UNUSABLE as error:
            if backend == "tensorrt":
                raise PerceptionError(f"TensorRT cannot run here. {error}") from None
            report(f"Running on the CPU, since TensorRT cannot run here: {str(error).partition('. ')[0]}.")
    return cpu_finder(pack, precision, side)


def tensorrt_runner(graph: bytes, report: Callable[[str], None]) -> Callable[[], None]:
    """For timing a float32 ONNX graph of fixed shapes: each call runs it once on zeros, and waits."""
    tensorrt_module()
    from fusion_perception.runtime.gpu.tensorrt_backend import FixedRun

    return FixedRun(graph, report)


def _tensorrt_finder(pack: Pack, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    tensorrt_module()
    from fusion_perception.detectors.pillar_fusion.gpu.finder import DeviceFinder
    from fusion_perception.runtime.gpu.cuda import Gpu
    from fusion_perception.runtime.gpu.tensorrt_backend import TensorRtNetwork

    gpu = Gpu(report)  # first, so that a machine with none does not load TensorRT
    engines = Engines(pack, precision, report)
    networks = {role: TensorRtNetwork(gpu, engines, role) for role in pack.roles}
    finder = DeviceFinder(f"{engines.builder.target} at {engines.precision}", gpu, networks, pack.grid_form, side)
    return Fallback(finder, partial(cpu_finder, pack, precision, side))


def _torch_finder(pack: Pack, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    require("train", "torch", "safetensors")
    import torch

    from fusion_perception.detectors.pillar_fusion.torch_backend import TorchNetwork, load_module

    if precision not in ("auto", "fp32"):
        report(f"torch runs at fp32, not {precision}. For that, use another backend.")
    modules = {role: load_module(pack, role) for role in pack.roles}
    form = "grid" if pack.grid_form == "format 1" else pack.grid_form  # the modules take every channel
    if torch.cuda.is_available():
        try:
            from fusion_perception.detectors.pillar_fusion.gpu.finder import DeviceFinder
            from fusion_perception.detectors.pillar_fusion.gpu.torch_backend import TorchDeviceNetwork
            from fusion_perception.runtime.gpu.cuda import Gpu

            gpu = Gpu(report)
            networks = {role: TorchDeviceNetwork(gpu, module, role) for role, module in modules.items()}
            finder = DeviceFinder(f"torch on {gpu.name}", gpu, networks, form, side)
            return Fallback(finder, partial(cpu_finder, pack, precision, side))
        except _UNUSABLE as error:
            report(f"Only the networks run on the GPU, since the kernels need cuda-bindings and NVRTC: {error}")
    return HostFinder("torch", {role: TorchNetwork(module) for role, module in modules.items()}, form, side)
