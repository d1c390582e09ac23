"""ONNX Runtime, TensorRT and torch sessions. They take and give tensors, and know no model."""

from collections.abc import Callable
from typing import Literal, TypeVar

from fusion_perception.geometry.arrays import Array

Backend = Literal["auto", "tensorrt", "onnxruntime", "torch"]
Precision = Literal["auto", "fp32", "fp16", "int8"]
ExactPrecision = Literal["fp32", "fp16", "int8"]
Shape = tuple[int, ...]
Output = TypeVar("Output")
Network = Callable[..., Array]  # its inputs in the graph's order, to its output. Several outputs come as a tuple.


def each_output(given: Output | tuple[Output, ...]) -> tuple[Output, ...]:
    return given if isinstance(given, tuple) else (given,)
