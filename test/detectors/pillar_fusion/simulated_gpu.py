"""Stands in for what needs a GPU: the driver, and a loaded engine.

The kernels are the real ones, compiled by g++, and an engine is its real graph in ONNX Runtime. As on a GPU, nothing
happens until the stream is awaited, new memory holds garbage, and a graph replays what it recorded.
"""

import contextlib
import ctypes
import itertools
import re
import subprocess
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.gpu.kernel_source import kernel_source
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT, PARTS_OUTPUT
from fusion_perception.runtime import each_output
from fusion_perception.runtime.gpu import builder, cuda, cuda_graphs
from fusion_perception.runtime.gpu.cached_engine import CachedEngine, EngineGraph
from fusion_perception.runtime.onnx_backend import OnnxNetwork

# as a float it is NaN
MARGIN = 2**16
GARBAGE = 0xFF
THREADS = (3, 0, 4, 2, 1)  # in this order
STREAM = 7


def has_gpu():
    """By the driver's own word, so that a fault of ours cannot pass for a missing GPU."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) != driver.CUresult.CUDA_ERROR_NO_DEVICE
    except OSError:
        return False


def compile_for_cpu(folder):
    (folder / "kernels.cpp").write_text(kernel_source())
    flags = "-std=c++17 -O1 -shared -fPIC -fno-strict-aliasing -fsanitize=bounds -fno-sanitize-recover".split()  # noqa: SIM905
    shim = Path(__file__).with_name("cuda_on_cpu.h")
    subprocess.run(["g++", *flags, "-include", shim, "kernels.cpp", "-o", "kernels.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernels.so"))


@cache
def try_real_binding(name, *given):
    """With no driver, a binding converts its arguments and only then fails to find the library."""
    if not has_gpu():
        with contextlib.suppress(RuntimeError):
            getattr(driver, name)(*given)


class Driver:
    """In the place of cuda.bindings.driver. Its method `Name` is the call `cuName`."""

    def __init__(self, kernels):
        self.kernels = kernels
        self.source = kernel_source()
        self.memory = {}
        self.graphs = {}
        self.queue = []
        self.recording = None
        self.calls = []
        self.bytes_down = 0
        self.threads = set()
        self._handles = itertools.count(1)
        self._names = {}

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(driver, name)
        method = object.__getattribute__(self, name[2:])

        def call(*given):
            # The collector may release something in the midst of a real binding, whose lock would then never open.
            releasing = re.search("Free|Destroy|Unload", name)
            if name not in self.calls and not releasing:
                try_real_binding(name, *given)
            self.calls.append(name)
            if not (releasing or re.search("Init|Version|Device[GP]|Ctx", name)):
                assert threading.get_ident() in self.threads, f"{name} on a thread with no context"
            return driver.CUresult.CUDA_SUCCESS, method(*given)

        return call

    def put(self, stream, work):
        assert stream == STREAM
        (self.queue if self.recording is None else self.recording).append(work)

    def bytes_at(self, address, size, pinned=False):
        start = max(start for start in self.memory if start <= address)
        block, kind = self.memory[start]
        assert kind == pinned and address - start + size <= len(block) - 2 * MARGIN
        return block[MARGIN + address - start :][:size]

    def MemAlloc(self, size, pinned=False):
        assert size > 0 and self.recording is None
        block = np.full(size + 2 * MARGIN, GARBAGE, np.uint8)
        self.memory[block.ctypes.data + MARGIN] = block, pinned
        return block.ctypes.data + MARGIN

    def MemHostAlloc(self, size, flags):
        return self.MemAlloc(size, pinned=True)

    def MemFree(self, address):
        del self.memory[address]

    def MemcpyHtoDAsync(self, to, source, size, stream):
        self.put(stream, lambda: np.copyto(self.bytes_at(to, size), self.bytes_at(source, size, pinned=True)))

    def MemcpyDtoHAsync(self, to, source, size, stream):
        def copy():
            self.bytes_at(to, size, pinned=True)[:] = self.bytes_at(source, size)
            self.bytes_down += size

        self.put(stream, copy)

    def MemsetD8Async(self, address, byte, size, stream):
        self.put(stream, lambda: self.bytes_at(address, size).fill(byte))

    def ModuleGetFunction(self, module, name):
        self._names[handle := next(self._handles)] = name.decode()
        return handle

    def LaunchKernel(self, kernel, blocks, _y, _z, threads, _ty, _tz, shared, stream, arguments, extra):
        name = self._names[kernel]
        values, types = arguments
        declared = re.search(rf"KERNEL {name}\((.*?)\)", self.source, re.DOTALL)[1].split(",")
        assert list(types) == [ctypes.c_void_p if "*" in part else ctypes.c_int for part in declared]
        assert blocks > 0 and 0 < threads <= 1024

        def run():
            assert all(value in self.memory for value, kind in zip(*arguments, strict=True) if kind is ctypes.c_void_p)
            ctypes.c_uint.in_dll(self.kernels, "gridDim").value = len(THREADS)
            for thread in THREADS:
                ctypes.c_uint.in_dll(self.kernels, "blockIdx").value = thread
                self.kernels[name](*(kind(value) for kind, value in zip(types, values, strict=True)))

        self.put(stream, run)

    def StreamQuery(self, stream):
        assert self.recording is None
        while self.queue:
            self.queue.pop(0)()
        for block, _ in list(self.memory.values()):
            assert block[:MARGIN].min() == block[-MARGIN:].min() == GARBAGE, "a kernel wrote outside its buffer"

    def StreamBeginCapture(self, stream, mode):
        self.recording = []

    def StreamEndCapture(self, stream):
        self.graphs[handle := next(self._handles)] = self.recording
        self.recording = None
        return handle

    def GraphInstantiate(self, graph, flags):
        self.graphs[handle := next(self._handles)] = self.graphs[graph]
        return handle

    def GraphLaunch(self, graph, stream):
        for work in self.graphs[graph]:
            self.put(stream, work)

    def GraphDestroy(self, graph):
        del self.graphs[graph]

    def CtxSetCurrent(self, context):
        self.threads.add(threading.get_ident())

    def DeviceGetName(self, length, device):
        return b"Simulated\0".ljust(length)

    def DeviceGetAttribute(self, attribute, device):
        return 8 if attribute.name.endswith("MAJOR") else 6

    def DriverGetVersion(self):
        return 12060

    def StreamCreate(self, flags):
        return STREAM

    def _nothing(self, *given):
        return 0

    MemFreeHost = MemFree
    GraphExecDestroy = GraphDestroy
    Init = DeviceGet = DevicePrimaryCtxRetain = ModuleLoadData = ModuleUnload = StreamDestroy = _nothing


class Context:
    """In the place of a TensorRT engine and its context. `seen` is the last input."""

    recordable = True

    def __init__(self, gpu, graph, shapes):
        self._gpu = gpu
        self.network = OnnxNetwork(graph)
        self._shapes = shapes
        self._addresses = {}
        self.outputs = list(self.network.outputs(np.zeros(shapes[0], np.float32)))

    @property
    def num_io_tensors(self):
        return 1 + len(self.outputs)

    def create_runtime_config(self):
        return RtxConfig()

    def create_execution_context(self, config=None):
        self.config = config
        return self

    def get_tensor_profile_shape(self, name, profile):
        return self._shapes

    def get_tensor_name(self, index):
        return (INPUT, *self.outputs)[index]

    def set_input_shape(self, name, shape):
        smallest, _, largest = self._shapes
        first, *maps = each_output(self.network(np.zeros((shape[0], *smallest[1:]), np.float32)))
        self._shape = {INPUT: shape, OUTPUT: first.shape}
        for part in maps:
            self._shape[PARTS_OUTPUT] = shape[0], shape[2] // STRIDE, shape[3] // STRIDE, part.shape[3]
        return all(low <= size <= high for low, size, high in zip(smallest, shape, largest, strict=True))

    def get_tensor_shape(self, name):
        return self._shape[name]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        if self._gpu.recording is not None and not self.recordable:
            return False
        source, *outputs = (self._addresses[name] for name in (INPUT, *self.outputs))
        shape = self._shape[INPUT]

        def run():
            self.seen = self._gpu.bytes_at(source, 4 * np.prod(shape)).view(np.float32).reshape(shape).copy()
            for output, values in zip(outputs, each_output(self.network(self.seen)), strict=True):
                self._gpu.bytes_at(output, values.nbytes).view(np.float32)[:] = values.ravel()

        self._gpu.put(stream, run)
        return True


class RtxConfig(SimpleNamespace):
    """In the place of TensorRT-RTX's runtime config and its cache."""

    kernels = b"as compiled"

    def create_runtime_cache(self):
        return self

    def set_runtime_cache(self, cache):
        self.cache = cache

    def serialize(self):
        return self.kernels

    def deserialize(self, kernels):
        self.loaded = kernels


prepared = cache(EngineGraph.prepared)


def simulate(monkeypatch, kernels, rtx=False):
    """From here on, the tensorrt backend runs. Gives the driver, with the engines' `contexts` by role."""
    gpu = Driver(kernels)
    gpu.contexts = {}

    def plan(self):
        role = self.name.removesuffix(" engine")
        gpu.contexts[role] = Context(gpu, prepared(self.graph), self.graph.shapes)
        return gpu.contexts[role]

    runtime = SimpleNamespace(deserialize_cuda_engine=lambda plan: plan)
    tensorrt = builder.importlib.import_module(builder.tensorrt_module())
    monkeypatch.setattr(tensorrt, "Runtime", lambda logger: runtime)
    monkeypatch.setattr(tensorrt, "__version__", tensorrt.__version__ if rtx else "10.3.0")
    monkeypatch.setattr(CachedEngine, "plan", plan)
    monkeypatch.setattr(builder.Builder, "rtx", property(lambda _: rtx, lambda *_: None), raising=False)
    monkeypatch.setattr(cuda, "compiled_kernels", lambda *_: b"")
    for module in (cuda, cuda_graphs):
        monkeypatch.setattr(module, "driver", gpu)
    return gpu
