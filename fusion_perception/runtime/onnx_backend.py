"""ONNX Runtime on the CPU."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import onnxruntime

from fusion_perception.geometry.arrays import Array

MAX_THREADS = 8


class OnnxNetwork:
    def __init__(self, graph: bytes | Path) -> None:
        """A graph that reads its weights from another file must be given by its path."""
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(
            os.environ.get("FUSION_PERCEPTION_THREADS") or min(len(os.sched_getaffinity(0)), MAX_THREADS)
        )
        # Spinning threads would starve the other nodes, and the other network.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Shapes differ from frame to frame. A plan would be kept for each.
        options.enable_mem_pattern = False
        options.enable_cpu_mem_arena = False  # each network would keep what its largest input took
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._names = [given.name for given in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> Any:
        values = self._session.run(None, dict(zip(self._names, inputs, strict=True)))
        return tuple(values) if values[1:] else values[0]

    def outputs(self, *inputs: Array) -> dict[str, Array]:
        """All of them, by name and in the graph's order."""
        values = self._session.run(None, dict(zip(self._names, inputs, strict=True)))
        return {output.name: value for output, value in zip(self._session.get_outputs(), values, strict=True)}
