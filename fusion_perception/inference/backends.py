"""Choosing what runs a pack's networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from fusion_perception.errors import PerceptionError, require
from fusion_perception.inference.camera import Network
from fusion_perception.inference.engines import Engines
from fusion_perception.inference.onnx_backend import OnnxNetwork
from fusion_perception.inference.pack import ROLES, Pack, Role

Backend = Literal["auto", "tensorrt", "onnxruntime", "torch"]


def load_networks(pack: Pack, backend: Backend, report: Callable[[str], None]) -> tuple[str, dict[Role, Network]]:
    """The backend's name and the networks. `auto` is TensorRT where that loads, and else ONNX Runtime."""
    if backend == "torch":
        require("train", "torch", "safetensors")
        from fusion_perception.inference.torch_backend import TorchNetwork, load_weights, new_module

        return "torch", {role: TorchNetwork(load_weights(new_module(role), pack, role)) for role in ROLES}
    graphs = {role: pack.read(pack.network(role).onnx) for role in ROLES}
    if backend != "onnxruntime":
        try:
            engines = Engines(report)
            from fusion_perception.inference.tensorrt_backend import TensorRtNetwork

            return engines.target, {role: TensorRtNetwork(engines, pack, role) for role in ROLES}
        except (PerceptionError, ImportError, OSError, RuntimeError) as error:  # the last three: a broken install
            if backend == "tensorrt":
                raise PerceptionError(f"TensorRT cannot run here. {error}") from None
            report(f"Running on the CPU, since TensorRT cannot run here: {str(error).partition('. ')[0]}.")
    return "onnxruntime", {role: OnnxNetwork(graph) for role, graph in graphs.items()}
