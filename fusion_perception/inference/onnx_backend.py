"""ONNX Runtime on the CPU."""

from __future__ import annotations

import os

import onnxruntime

from fusion_perception.geometry.arrays import Array
from fusion_perception.inference.pack import INPUT, OUTPUT

MOST_THREADS = 8


class OnnxNetwork:
    def __init__(self, graph: bytes) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)
        # Spinning threads would starve the other nodes, and the other network.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Array) -> Array:
        peaks: Array = self._session.run([OUTPUT], {INPUT: inputs})[0]
        return peaks
