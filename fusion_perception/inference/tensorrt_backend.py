"""One TensorRT engine on its own stream, with pinned buffers that grow to the largest input seen."""

from __future__ import annotations

import math

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.inference.cuda import Buffer, Stream
from fusion_perception.inference.engines import Engines
from fusion_perception.inference.pack import INPUT, OUTPUT, Pack, Role


class TensorRtNetwork:
    def __init__(self, engines: Engines, pack: Pack, role: Role) -> None:
        self._stream = Stream()  # first, so that a machine with no GPU builds nothing
        self._name = f"{engines.target}'s {role} engine"
        self._runtime = engines.trt.Runtime(engines.logger)
        engine = self._runtime.deserialize_cuda_engine(engines.plan(pack, role))
        if engine is None:
            engine = self._runtime.deserialize_cuda_engine(engines.build(pack, role, "TensorRT refused the cached one"))
        self._context = engine.create_execution_context() if engine is not None else None
        self._check(self._context is not None, "load on this GPU")
        self._engine = engine
        self._buffers: dict[str, Buffer] = {}

    def __call__(self, inputs: Array) -> Array:
        context = self._context
        assert context is not None
        self._check(context.set_input_shape(INPUT, inputs.shape), f"take the shape {inputs.shape}")
        shape = tuple(context.get_tensor_shape(OUTPUT))
        count = math.prod(shape)
        source, result = self._buffer(INPUT, inputs.size), self._buffer(OUTPUT, count)
        source.host[: inputs.size] = inputs.ravel()
        self._stream.upload(source, inputs.size)
        self._check(context.execute_async_v3(self._stream.handle), "run")
        self._stream.download(result, count)
        self._stream.wait()
        return result.host[:count].reshape(shape).copy()

    def _buffer(self, name: str, count: int) -> Buffer:
        assert self._context is not None
        if name not in self._buffers or len(self._buffers[name].host) < count:
            self._buffers[name] = Buffer(count)
            self._check(self._context.set_tensor_address(name, self._buffers[name].device), f"bind {name}")
        return self._buffers[name]

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise PerceptionError(f"{self._name} did not {action}; its log says why. Use the onnxruntime backend.")
