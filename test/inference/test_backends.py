import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from fusion_perception.errors import PerceptionError
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.inference.engines import Engines
from fusion_perception.inference.onnx_backend import OnnxNetwork
from fusion_perception.inference.pack import INPUT, OUTPUT, ROLES, load_pack
from support import ROOT, assert_same_boxes, cli, run_pipeline, sample_messages, share_found

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "fusion_perception/engines"


def has_gpu():
    from cuda.bindings import runtime

    return bool(runtime.cudaGetDeviceCount()[1])


def boxes_by(backend):
    return run_pipeline(Detector(DetectorSettings(backend=backend, range_m=40), print), sample_messages(1))[0].boxes


def test_torch_gives_the_boxes_of_onnx_runtime():
    expected = boxes_by("onnxruntime")
    assert len(expected) > 5
    assert_same_boxes(boxes_by("torch"), expected, 0.02 if has_gpu() else 1e-3)


def test_tensorrt_gives_the_boxes_of_onnx_runtime():
    if not has_gpu():
        pytest.skip("no GPU: engines are built here, but not run")
    expected = boxes_by("onnxruntime")
    assert share_found(expected[expected.score > 0.4], boxes_by("tensorrt"), 0.05) == 1


def test_without_a_gpu_auto_says_why_it_takes_the_cpu_and_tensorrt_refuses():
    if has_gpu():
        pytest.skip("there is a GPU")
    said = []
    assert Detector(DetectorSettings(), said.append).backend == "onnxruntime"
    assert "CUDA reports" in said[0]
    with pytest.raises(PerceptionError, match="TensorRT cannot run here"):
        Detector(DetectorSettings(backend="tensorrt"), print)


def test_every_shipped_onnx_file_builds_into_an_engine(engine_cache):
    for card in ROOT.glob("models/*/model.yaml"):
        assert cli("build-engine", "--model", card.parent.name).returncode == 0
    sizes = [path.stat().st_size for path in engine_cache.glob("*.engine")]
    assert len(sizes) == len(list(ROOT.glob("models/*/*.onnx"))) >= 3 and min(sizes) > 5e5


def test_an_engine_is_rebuilt_once_when_cut_short_or_from_another_version():
    said, pack = [], load_pack("default")
    engines = Engines(said.append)

    def reasons_to_build():
        said.clear()
        for _ in range(2):
            engines.plan(pack, "fusion")
        return [line for line in said if line.startswith("Building")]

    assert len(reasons_to_build()) == 1 and not reasons_to_build()
    engines.path(pack, "fusion").write_bytes(engines.plan(pack, "fusion")[:1000])
    assert ["cut short" in line for line in reasons_to_build()] == [True]
    engines.target = "TensorRT 99 on another GPU"
    assert ["another GPU" in line for line in reasons_to_build()] == [True]


class FakeGpu:
    """Stands in for the driver and a loaded engine, which need a GPU. It works only when the stream is awaited."""

    def __init__(self, network):
        self.network, self.queue, self.memory, self.addresses = network, [], {}, {}

    def allocate(self, size):
        block = np.zeros(size // 4, np.float32)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def copy(self, dst, src, size, kind, stream):
        assert size <= min(self.memory[dst].nbytes, self.memory[src].nbytes)
        assert kind.name.endswith("ToDevice") == (dst == self.addresses[INPUT])
        self.queue.append(lambda: ctypes.memmove(dst, src, size))

    def wait(self, stream):
        while self.queue:
            self.queue.pop(0)()

    def set_input_shape(self, name, shape):
        self.shape = shape
        return True

    def get_tensor_shape(self, name):
        return self.network(np.zeros(self.shape, np.float32)).shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        def run():
            result = self.network(self.memory[self.addresses[INPUT]][: np.prod(self.shape)].reshape(self.shape))
            self.memory[self.addresses[OUTPUT]][: result.size] = result.ravel()

        self.queue.append(run)
        return True


@pytest.mark.parametrize("role", ROLES)
def test_buffers_and_stream_order_hold_as_the_input_grows_and_shrinks(role, monkeypatch):
    from cuda.bindings import runtime

    from fusion_perception.inference.tensorrt_backend import TensorRtNetwork

    pack, engines = load_pack("default"), Engines(print)
    gpu = FakeGpu(OnnxNetwork(pack.read(pack.network(role).onnx)))
    calls = {"Malloc": gpu.allocate, "MallocHost": gpu.allocate, "MemcpyAsync": gpu.copy, "StreamSynchronize": gpu.wait}
    calls |= {"StreamCreate": lambda: 1, "StreamDestroy": int, "Free": gpu.memory.pop, "FreeHost": gpu.memory.pop}
    for name, call in calls.items():
        monkeypatch.setattr(
            runtime, f"cuda{name}", lambda *given, call=call: (runtime.cudaError_t.cudaSuccess, call(*given))
        )
    loads = iter([None, SimpleNamespace(create_execution_context=lambda: gpu)])  # the first is refused
    monkeypatch.setattr(
        engines.trt, "Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=lambda _: next(loads))
    )

    network, shapes = TensorRtNetwork(engines, pack, role), pack.network(role).input
    inputs = [
        np.random.default_rng(i).random(s, np.float32)
        for i, s in enumerate([shapes.smallest, shapes.usual, shapes.smallest])
    ]
    for given, got in zip(inputs, [network(given) for given in inputs], strict=True):
        np.testing.assert_array_equal(got, gpu.network(given))
    assert len(gpu.memory) == 4
