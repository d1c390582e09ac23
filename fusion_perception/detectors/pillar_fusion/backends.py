"""Choosing what runs a pack's networks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from fusion_perception.detectors.pillar_fusion.bev import Form
from fusion_perception.detectors.pillar_fusion.finder import Finder, HostFinder
from fusion_perception.detectors.pillar_fusion.gpu.engines import built_engines, precision_of
from fusion_perception.detectors.pillar_fusion.gpu.fallback import Fallback
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT, PillarFusionPack, Role
from fusion_perception.detectors.pillar_fusion.refiner_groups import GROUP_POINTS, refine_in_groups
from fusion_perception.errors import PerceptionError, require
from fusion_perception.runtime import Backend, Network, Precision
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import Builder, tensorrt_module
from fusion_perception.runtime.onnx_backend import OnnxNetwork

UNUSABLE = (GpuError, ImportError, OSError, RuntimeError)  # the last three: a broken install


def load_finder(
    pack: PillarFusionPack, backend: Backend, precision: Precision, side: int, report: Callable[[str], None]
) -> Finder:
    """`auto` is TensorRT where that loads, and else ONNX Runtime."""
    if backend == "torch":
        return _torch_finder(pack, precision, side, report)
    if backend != "onnxruntime":
        try:
            return _tensorrt_finder(pack, precision, side, report)
        except UNUSABLE as error:
            if backend == "tensorrt":
                raise PerceptionError(f"TensorRT cannot run here. {error}") from None
            report(f"Running on the CPU, since TensorRT cannot run here: {str(error).partition('. ')[0]}.")
    return cpu_finder(pack, precision, side)


def cpu_finder(pack: PillarFusionPack, precision: Precision, side: int) -> HostFinder:
    graphs, form = cpu_graphs(pack, precision)
    networks: dict[Role, Network] = {role: OnnxNetwork(graph) for role, graph in graphs.items()}
    if precision != "fp32" and pack.card.refiner.input.smallest[2] <= GROUP_POINTS[0]:
        networks["refiner"] = partial(refine_in_groups, networks["refiner"])
    return HostFinder("onnxruntime", networks, form, side)


def cpu_graphs(pack: PillarFusionPack, precision: Precision) -> tuple[dict[Role, Path], Form]:
    """A CPU gains nothing from fp16, so only fp32 makes it leave the pack's fast graphs."""
    fast = {role: file for role in pack.roles if (file := pack.network(role).cpu) and precision != "fp32"}
    graphs = {role: pack.graph(pack.network(role), fast.get(role)) for role in pack.roles}
    return graphs, "cells" if "fusion" in fast else pack.grid_form


def _tensorrt_finder(pack: PillarFusionPack, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    tensorrt_module()
    from fusion_perception.detectors.pillar_fusion.gpu.finder import DeviceFinder
    from fusion_perception.detectors.pillar_fusion.gpu.kernel_source import kernel_source
    from fusion_perception.runtime.gpu.cuda import Gpu
    from fusion_perception.runtime.gpu.tensorrt_backend import TensorRtNetwork

    gpu = Gpu(kernel_source(), report)  # first, so that a machine with none does not load TensorRT
    builder = Builder(report)
    engines = built_engines(pack, precision, builder)
    networks = {role: TensorRtNetwork(gpu, engine, (INPUT, OUTPUT)) for role, engine in engines.items()}
    finder = DeviceFinder(f"{builder.target} at {precision_of(engines)}", gpu, networks, pack.grid_form, side)
    return Fallback(finder, partial(cpu_finder, pack, precision, side))


def _torch_finder(pack: PillarFusionPack, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    require("train", "torch", "safetensors")
    import torch

    from fusion_perception.detectors.pillar_fusion.modules import load_module
    from fusion_perception.runtime.torch_backend import TorchNetwork

    if precision not in ("auto", "fp32"):
        report(f"torch runs at fp32, not {precision}. For that, use another backend.")
    modules = {role: load_module(pack, role) for role in pack.roles}
    form = pack.grid_form
    if torch.cuda.is_available():
        try:
            from fusion_perception.detectors.pillar_fusion.gpu.finder import DeviceFinder
            from fusion_perception.detectors.pillar_fusion.gpu.kernel_source import kernel_source
            from fusion_perception.detectors.pillar_fusion.gpu.torch_backend import TorchDeviceNetwork
            from fusion_perception.runtime.gpu.cuda import Gpu

            gpu = Gpu(kernel_source(), report)
            networks = {role: TorchDeviceNetwork(gpu, module, role) for role, module in modules.items()}
            finder = DeviceFinder(f"torch on {gpu.name}", gpu, networks, form, side)
            return Fallback(finder, partial(cpu_finder, pack, precision, side))
        except UNUSABLE as error:
            report(f"Only the networks run on the GPU, since the kernels need cuda-bindings and NVRTC: {error}")
    return HostFinder("torch", {role: TorchNetwork(module) for role, module in modules.items()}, form, side)
