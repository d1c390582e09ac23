"""CUDA graphs."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver

from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.cuda import Gpu, checked, release_with

Step = tuple[Any, ...]  # a function that queues work on the stream, and its arguments


class GraphReplay:
    """Queues steps. While they stay the same from call to call, it does so as one CUDA graph.

    New steps first run as they are, since TensorRT must meet a shape once before it can be recorded.
    """

    def __init__(self, gpu: Gpu, name: str) -> None:
        self._gpu = gpu
        self._name = name
        self._recordable = True
        self._steps: tuple[Step, ...] = ()  # they also keep the graph's buffers alive
        self._graph: _Graph | None = None

    def __call__(self, *steps: Step) -> None:
        if steps != self._steps:
            self._steps = steps
            self._graph = None
        elif self._graph is None and self._recordable:
            self._record()
        if self._graph:
            checked(driver.cuGraphLaunch(self._graph.handle, self._gpu.stream))
        else:
            self._queue()

    def _queue(self) -> None:
        for function, *arguments in self._steps:
            function(*arguments)

    def _record(self) -> None:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._gpu.wait()
        checked(driver.cuStreamBeginCapture(self._gpu.stream, mode))
        try:
            try:
                self._queue()
            finally:
                ended = driver.cuStreamEndCapture(self._gpu.stream)
            self._graph = _Graph(checked(ended))
        except GpuError as error:  # if the GPU itself is at fault, the plain run will fail too
            self._recordable = False
            self._gpu.report(f"The {self._name} runs without a CUDA graph: {str(error).partition('. ')[0]}.")


class _Graph:
    def __init__(self, recorded: Any) -> None:
        made = driver.cuGraphInstantiate(recorded, 0)
        driver.cuGraphDestroy(recorded)
        self.handle = checked(made)
        release_with(self, driver.cuGraphExecDestroy, self.handle)
