"""ONNX Runtime on the CPU."""

from __future__ import annotations

import os

import onnxruntime

from fusion_perception.detectors.pack import OUTPUT, Pack, Precision, Role
from fusion_perception.detectors.pillar_fusion.bev import Form
from fusion_perception.detectors.pillar_fusion.finder import HostFinder
from fusion_perception.geometry.arrays import Array

MAX_THREADS = 8


def cpu_finder(pack: Pack, precision: Precision, side: int) -> HostFinder:
    graphs, form = cpu_graphs(pack, precision)
    return HostFinder("onnxruntime", {role: OnnxNetwork(graph) for role, graph in graphs.items()}, form, side)


def cpu_graphs(pack: Pack, precision: Precision) -> tuple[dict[Role, bytes], Form]:
    """A CPU gains nothing from fp16, so only fp32 makes it leave the pack's fast graphs."""
    fast = {role: file for role in pack.roles if (file := pack.network(role).cpu) and precision != "fp32"}
    graphs = {role: pack.read(fast.get(role, pack.network(role).onnx)) for role in pack.roles}
    return graphs, "cells" if "fusion" in fast else pack.grid_form


class OnnxNetwork:
    def __init__(self, graph: bytes) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(
            os.environ.get("FUSION_PERCEPTION_THREADS") or min(len(os.sched_getaffinity(0)), MAX_THREADS)
        )
        # Spinning threads would starve the other nodes, and the other network.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Shapes differ from frame to frame. A plan would be kept for each, and an arena for each network.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._names = [given.name for given in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> Array:
        peaks: Array = self._session.run([OUTPUT], dict(zip(self._names, inputs, strict=True)))[0]
        return peaks
