"""TensorRT engines on a detector's stream."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import Shape
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cached_engine import CachedEngine
from fusion_perception.runtime.gpu.cuda import ADVICE, Buffer, Gpu
from fusion_perception.runtime.gpu.cuda_graphs import GraphReplay
from fusion_perception.runtime.gpu.rtx import RtxRuntime

Plans = Sequence[Callable[[], bytes]]


class _Loaded:
    """An engine with its one context."""

    _pins_buffers = False

    def __init__(self, name: str, gpu: Gpu, builder: Builder, plans: Plans, path: Path | None = None) -> None:
        """It takes the first of the plans that TensorRT accepts. `path` is where the plan is cached."""
        self._name = name
        self._gpu = gpu
        self._replay = GraphReplay(gpu, name)
        self._runtime = builder.trt.Runtime(builder.logger)
        for plan in plans:
            if (engine := self._runtime.deserialize_cuda_engine(plan())) is not None:
                break
        self._check(engine is not None, "load")
        self._engine = engine
        self._rtx = RtxRuntime(builder, engine, path) if builder.rtx else None
        self._context = engine.create_execution_context(*([self._rtx.config] if self._rtx else []))
        self._check(self._context is not None, "get its memory")

    def _attach(self, tensor: str, buffer: Buffer | None = None) -> Buffer:
        """To the buffer, or to one of its own."""
        shape = tuple(self._context.get_tensor_shape(tensor))
        self._check(min(shape, default=1) > 0, f"give a size for {tensor}, but {shape},")
        name = f"{tensor} of the {self._name}"
        buffer = buffer or self._gpu.buffer(name, np.float32, math.prod(shape), self._pins_buffers)
        self._check(self._context.set_tensor_address(tensor, buffer.address), f"bind {tensor}")
        return buffer

    def _queue(self, binding: object = None) -> None:
        """A binding that may change is part of the step, so that a new one is recorded anew."""
        if self._rtx:
            self._run(binding)
            self._rtx.count_run()
        else:
            self._replay((self._run, binding))

    def _run(self, _binding: object) -> None:
        self._check(self._context.execute_async_v3(self._gpu.stream), "run")

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise GpuError(f"The {self._name} did not {action} on {self._gpu.name}. TensorRT's log says why. {ADVICE}")


class TensorRtNetwork(_Loaded):
    """An engine with one input. `tensors` are the names of that and of its first output."""

    def __init__(self, gpu: Gpu, engine: CachedEngine, tensors: tuple[str, str]) -> None:
        plans = engine.plan, partial(engine.build, "TensorRT refused the cached one")
        super().__init__(engine.name, gpu, engine.builder, plans, engine.path)
        self._input_name, self._output_name = tensors
        self.further_outputs: list[Buffer] = []
        self._bound: tuple[Buffer, Shape] | None = None

    @cached_property
    def largest_batch(self) -> int:
        return int(self._engine.get_tensor_profile_shape(self._input_name, 0)[2][0])

    def __call__(self, source: Buffer, shape: Shape) -> tuple[Buffer, tuple[int, ...]]:
        if self._bound != (source, shape):  # a recorded context must be left as it is
            self._gpu.wait()
            self._check(self._context.set_input_shape(self._input_name, shape), f"take the shape {shape}")
            self._attach(self._input_name, source)
            self._output = self._attach(self._output_name), tuple(self._context.get_tensor_shape(self._output_name))
            names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
            self.further_outputs = [self._attach(n) for n in names if n not in (self._input_name, self._output_name)]
            self._bound = source, shape
        self._queue(self._bound)
        return self._output


class _PinnedNetwork(TensorRtNetwork):
    _pins_buffers = True


class HostArrayNetwork:
    """An engine whose input and output are float32 arrays in the computer's own memory."""

    def __init__(self, gpu: Gpu, engine: CachedEngine, tensors: tuple[str, str]) -> None:
        self._gpu = gpu
        self._network = _PinnedNetwork(gpu, engine, tensors)
        largest = math.prod(engine.graph.shapes[-1])
        self._source = gpu.buffer(f"source of the {engine.name}", np.float32, largest, pinned=True)

    def __call__(self, inputs: Array) -> Array:
        self._gpu.enter()
        self._source.host[: inputs.size] = inputs.ravel()
        self._gpu.upload(self._source, inputs.size)
        output, shape = self._network(self._source, inputs.shape)
        self._gpu.download(output)
        self._gpu.wait()
        return output.host[: math.prod(shape)].reshape(shape).copy()


class FixedRun(_Loaded):
    """For timing: any float32 graph of fixed shapes, run on zeros and awaited."""

    def __init__(self, graph: bytes, report: Callable[[str], None]) -> None:
        gpu = Gpu("", report)
        builder = Builder(report)
        super().__init__("timed engine", gpu, builder, [partial(builder.build, "the timed graph", graph)])
        for i in range(self._engine.num_io_tensors):
            gpu.fill(self._attach(self._engine.get_tensor_name(i)), 0)

    def __call__(self) -> None:
        self._gpu.enter()
        self._queue()
        self._gpu.wait()
