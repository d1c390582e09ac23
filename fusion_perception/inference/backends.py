"""Choosing what runs a pack's networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from fusion_perception.errors import PerceptionError, require
from fusion_perception.inference.engines import Engines
from fusion_perception.inference.finder import Finder, HostFinder
from fusion_perception.inference.onnx_backend import cpu_finder
from fusion_perception.inference.pack import ROLES, Pack, Precision

Backend = Literal["auto", "tensorrt", "onnxruntime", "torch"]


def load_finder(pack: Pack, backend: Backend, precision: Precision, side: int, report: Callable[[str], None]) -> Finder:
    """`auto` is TensorRT where that loads, and else ONNX Runtime."""
    if backend == "torch":
        require("train", "torch", "safetensors")
        from fusion_perception.inference.torch_backend import TorchNetwork, load_weights, new_module

        modules = {role: load_weights(new_module(role), pack, role) for role in ROLES}
        return HostFinder("torch", {role: TorchNetwork(modules[role]) for role in ROLES}, pack.grid_form, side)
    if backend != "onnxruntime":
        try:
            engines = Engines(report)
            from fusion_perception.inference.tensorrt_backend import TensorRtNetwork

            networks = {role: TensorRtNetwork(engines, pack, role) for role in ROLES}
            return HostFinder(engines.target, dict(networks), pack.grid_form, side)
        except (PerceptionError, ImportError, OSError, RuntimeError) as error:  # the last three: a broken install
            if backend == "tensorrt":
                raise PerceptionError(f"TensorRT cannot run here. {error}") from None
            report(f"Running on the CPU, since TensorRT cannot run here: {str(error).partition('. ')[0]}.")
    return cpu_finder(pack, precision, side)
