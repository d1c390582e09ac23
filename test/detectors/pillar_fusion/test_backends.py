"""What needs no GPU: choosing a backend, compiling the kernels, and building the engines."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from detectors.pillar_fusion.agreement import PRECISIONS
from detectors.pillar_fusion.simulated_gpu import has_gpu

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.gpu.batching import Batched
from fusion_perception.detectors.pillar_fusion.gpu.engines import built_engines, engine_graph
from fusion_perception.detectors.pillar_fusion.gpu.kernel_source import kernel_source
from fusion_perception.detectors.pillar_fusion.gpu.layouts import OUTSIDE
from fusion_perception.detectors.pillar_fusion.modules import load_module
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.runtime.gpu import builder
from fusion_perception.runtime.gpu.cached_engine import CachedEngine
from fusion_perception.runtime.gpu.compiler import compiled_kernels
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.runtime.torch_backend import TorchNetwork
from support import ROOT, assert_same_boxes, cli, run_pipeline, sample_messages

pytestmark = pytest.mark.slow
PACK = load_pillar_fusion_pack("default")
without_gpu = pytest.mark.skipif(has_gpu(), reason="there is a GPU")


@pytest.fixture(autouse=True)
def engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "fusion_perception/engines"


def boxes_by(backend):
    detector = load_detector(DetectorSettings(backend=backend, precision="fp32", range_m=40), print)
    return run_pipeline(detector, sample_messages(1))[0].boxes


@without_gpu
def test_torch_gives_the_boxes_of_onnx_runtime():
    expected = boxes_by("onnxruntime")
    assert len(expected) > 5
    assert_same_boxes(boxes_by("torch"), expected)


@without_gpu
def test_without_a_gpu_auto_says_why_it_takes_the_cpu_and_tensorrt_refuses():
    said = []
    assert load_detector(DetectorSettings(), said.append).backend == "onnxruntime"
    assert re.search("No NVIDIA driver|NO_DEVICE", said[0])
    with pytest.raises(PerceptionError, match="TensorRT cannot run here"):
        load_detector(DetectorSettings(backend="tensorrt"), print)


@pytest.mark.parametrize(("architecture", "mark"), [(87, b"\x7fELF"), (990, b".target sm_")])
def test_every_kernel_compiles_for_an_orin_and_for_a_gpu_newer_than_nvrtc(architecture, mark, engine_cache):
    image = compiled_kernels(kernel_source(), architecture, print)
    kernels = re.findall(r"^KERNEL (\w+)", kernel_source(), re.MULTILINE)
    assert mark in image and len(kernels) > 10 and all(name.encode() in image for name in kernels)
    assert [path.read_bytes() for path in engine_cache.glob("*.bin")] == [image]


@pytest.mark.parametrize("model", [card.parent.name for card in ROOT.glob("models/*/model.yaml")])
def test_every_engine_of_a_shipped_pack_builds_and_shows_its_progress(model, engine_cache):
    pack = load_pillar_fusion_pack(model)
    said = []
    first, *others = PRECISIONS
    done = cli("build-engine", "--model", model, "--precision", first)
    assert done.returncode == 0 and re.search(r" \d+/\d+\n", done.stderr)
    for precision in others:
        built_engines(pack, precision, builder.Builder(said.append))
    sizes = {"-".join(path.name.split("-")[:2]): path.stat().st_size for path in engine_cache.glob("*.engine")}
    large = [role for role in pack.roles if role in ("camera", "fusion")]
    assert set(sizes) == {"refiner-fp32", "classifier-fp32", *(f"{r}-{p}" for r in large for p in PRECISIONS)}
    assert min(sizes.values()) > 3e5
    if "camera" in large:  # each weight of a kernel takes two bytes less
        kernels = sum(weight.numel() for weight in load_module(pack, "camera").parameters() if weight.ndim == 4)
        assert sizes["camera-fp32"] - sizes["camera-fp16"] > 0.75 * 2 * kernels


def with_fusion(**changes):
    fusion = PACK.card.fusion.model_copy(update=changes)
    return replace(PACK, card=PACK.card.model_copy(update={"fusion": fusion, "camera": None}))


def test_an_engine_is_rebuilt_once_when_cut_short_or_from_another_version():
    said = []
    tensorrt = builder.Builder(said.append)
    graph = engine_graph(PACK, "refiner", "fp32")

    def reasons_to_build():
        said.clear()
        for _ in range(2):
            CachedEngine("refiner", graph, tensorrt).plan()
        return [line for line in said if line.startswith("Building")]

    assert len(reasons_to_build()) == 1 and not reasons_to_build()
    engine = CachedEngine("refiner", graph, tensorrt)
    engine.path.write_bytes(engine.plan()[:1000])
    assert ["cut short" in line for line in reasons_to_build()] == [True]
    tensorrt.target = "TensorRT 99 on another GPU"
    assert ["another GPU" in line for line in reasons_to_build()] == [True]


def test_other_weights_under_the_same_graph_have_another_engine():
    packs = PACK, with_fusion(weights=PACK.card.camera.weights)
    engines = [CachedEngine("fusion", engine_graph(pack, "fusion", "fp16"), builder.Builder(print)) for pack in packs]
    assert engines[0].path != engines[1].path


@pytest.mark.parametrize("architecture", [75, 90])
def test_on_turing_and_hopper_tensorrt_rtx_is_refused_with_the_remedy(monkeypatch, architecture):
    monkeypatch.setattr(builder, "_architecture", lambda: architecture)
    with pytest.raises(PerceptionError, match=f"the GPU is sm{architecture}: install the tensorrt extra"):
        builder.Builder(print)


def test_a_network_with_only_its_fp32_graph_runs_at_fp16_in_place_of_int8():
    said = []
    engine = built_engines(with_fusion(fp16=None, int8=None), "int8", builder.Builder(said.append))["fusion"]
    assert "fusion network runs at fp16, not int8" in said[0] and engine.path.name.startswith("fusion-fp16")
    grid = np.random.default_rng(0).random(PACK.card.fusion.input.smallest, np.float32) * 0.2
    got, expected = (OnnxNetwork(graph)(grid) for graph in (engine.graph.prepared(), PACK.graph(PACK.card.fusion)))
    assert len(engine.graph.prepared()) < 0.7 * len(engine_graph(PACK, "fusion", "fp32").prepared())
    np.testing.assert_allclose(got[0], expected[0], atol=0.02)


@pytest.mark.parametrize("precision", PRECISIONS[1:])
@pytest.mark.parametrize(("role", "heads"), [("camera", 3), ("fusion", 1)])
def test_only_the_trunk_leaves_fp32(role, heads, precision):
    model = onnx.shape_inference.infer_shapes(
        onnx.load_from_string(engine_graph(PACK, role, precision).prepared()), True, True
    )
    onnx.checker.check_model(model)
    graph = model.graph
    half = {v.name for v in graph.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    kinds = {node.op_type for node in graph.node if node.output[0] in half}
    assert not kinds & {"Sigmoid", "ReduceMax", "Where", "TopK", "Exp", "Gemm"}
    convs = [node for node in graph.node if node.op_type == "Conv"]
    assert [node.output[0] in half for node in convs] == [True] * (len(convs) - heads) + [False] * heads
    kernels = {weight.name for weight in graph.initializer}
    assert precision == "int8" or all(node.input[1] in kernels for node in convs)
    rounded = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    assert all((set(node.input[:2]) <= rounded) == (precision == "int8") for node in convs[:-heads])


def test_a_batch_of_images_of_any_sizes_gives_the_peaks_of_each_alone():
    rng = np.random.default_rng(0)
    alone = TorchNetwork(load_module(PACK, "camera"))
    images = [rng.uniform(0, 255, (1, 3, *size)).astype(np.float32) for size in ((64, 128), (96, 64), (96, 128))]
    batch = np.full((3, 3, 96, 128), OUTSIDE, np.float32)
    for place, image in zip(batch, images, strict=True):
        place[:, : image.shape[2], : image.shape[3]] = image[0]
    with torch.inference_mode():
        by_torch = [part.numpy() for part in Batched(load_module(PACK, "camera")).eval()(torch.from_numpy(batch))]
    for rows, parts in (OnnxNetwork(PACK.graph(PACK.card.camera))(batch), by_torch):
        for got, got_parts, image in zip(np.split(rows, 3), parts, images, strict=True):
            expected, (own_parts,) = alone(image)
            np.testing.assert_allclose(got_parts[: len(own_parts), : own_parts.shape[1]], own_parts, atol=1e-3)
            got = got[got[:, 1] > 0]
            expected = expected[expected[:, 1] > 0]
            np.testing.assert_allclose(got[:, 1:], expected[:, 1:], rtol=1e-3, atol=1e-4)
            np.testing.assert_equal(
                np.divmod(got[:, 0] % (12 * 16), 16), np.divmod(expected[:, 0], image.shape[3] // 8)
            )
