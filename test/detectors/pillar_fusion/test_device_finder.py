"""The whole device finder, on a simulated GPU, against the CPU's."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from cuda.bindings import driver
from detectors.pillar_fusion.agreement import PRECISIONS, assert_near
from detectors.pillar_fusion.simulated_gpu import Context, simulate

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion import classifier, finder
from fusion_perception.detectors.pillar_fusion.backends import cpu_finder, load_finder
from fusion_perception.detectors.pillar_fusion.bev import CODE, DOUBLE_YAW, LOG_SIZE, PEAKS, grid_side, propose
from fusion_perception.detectors.pillar_fusion.camera import REACH, Framing, find_image_boxes
from fusion_perception.detectors.pillar_fusion.finder import Measurements
from fusion_perception.detectors.pillar_fusion.gpu import engines, layouts
from fusion_perception.detectors.pillar_fusion.pack import INPUT, load_pillar_fusion_pack
from fusion_perception.detectors.pillar_fusion.refiner import encode
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner
from fusion_perception.runtime.gpu import cuda, rtx
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.tensorrt_backend import FixedRun
from support import assert_same_boxes, share_found

pytestmark = pytest.mark.slow
RANGE_M = 30
PACK = load_pillar_fusion_pack("default")
SIDE = grid_side(RANGE_M)


def framing_of(camera):
    return Framing.of(camera.image, camera.intrinsics.fy)


def no_lap(name):
    pass


@pytest.fixture
def gpu(monkeypatch, gpu_kernels):
    gc.collect()  # the last test's buffers
    return simulate(monkeypatch, gpu_kernels)


@pytest.fixture
def device(gpu):
    yield (device := load_finder(PACK, "tensorrt", "fp32", SIDE, print))
    assert not device.diagnostics  # or the CPU would have been compared with itself


@pytest.fixture(scope="module")
def host():
    return cpu_finder(PACK, "fp32", SIDE)


@pytest.fixture(scope="module")
def frame(kitti):
    drive = open_recording(kitti / "raw/2011_09_26/2011_09_26_drive_0009_sync")
    return next(frame for frame in OfflineRunner(drive, Rig()).calibrated() if frame.cameras)


@pytest.fixture(scope="module")
def given(frame):
    """With some of its points, lifted, as a radar's."""
    base_from_cloud = replace(frame.sensor_poses[0].base_from_sensor, src="cloud")
    points = base_from_cloud.inverse().apply(frame.points[:, :3])
    cameras = [replace(frame.cameras[0], camera_from_base=frame.cameras[0].camera_from_base @ base_from_cloud)]
    return Measurements(points, points[::200] + np.float32(0.3), find_ground(points, "cloud"), cameras)


def assert_twins(got, expected, tolerance=5e-3):
    """In any order, since scores may all but tie. Gives that order."""
    assert len(got) == len(expected) > 0
    order = abs(expected.corners()[:, None] - got.corners()).max(axis=(2, 3)).argmin(axis=1)
    assert_same_boxes(got[order], expected, tolerance)
    return order


def assert_the_cpus_findings(gpu, device, host, given, monkeypatch):
    """From the device's own 2D boxes on. Rounding puts a few points on the other side of a pillar's edge."""
    found = device.find(given, no_lap)
    grids = []
    image_boxes = iter(found.image_boxes)
    monkeypatch.setattr(finder, "find_image_boxes", lambda *_: next(image_boxes))
    networks = {**host.networks, "fusion": lambda grid: grids.append(grid) or host.networks["fusion"](grid)}
    expected = replace(host, networks=networks).find(given, no_lap)
    monkeypatch.setattr(finder, "find_image_boxes", find_image_boxes)

    assert np.count_nonzero(~(abs(gpu.contexts["fusion"].seen - grids[0]).max(axis=-1) < 2e-3)) <= 5
    assert len(found.boxes) == len(expected.boxes)
    if len(expected.boxes):
        order = assert_twins(found.boxes, expected.boxes)
        assert_same_boxes(found.proposals[order], expected.proposals, 5e-3)
        np.testing.assert_allclose(found.support[order], expected.support, atol=2)
    return found


def assert_same_image_boxes(got, expected):
    assert len(expected.scores) > 3
    for field, wanted in vars(expected).items():
        if wanted is None:
            assert getattr(got, field) is None
        else:
            np.testing.assert_allclose(getattr(got, field), wanted, atol=5e-3)


def test_each_step_on_a_real_sweep_gives_what_the_cpu_does(gpu, device, host, given, monkeypatch):
    found = assert_the_cpus_findings(gpu, device, host, given, monkeypatch)
    (camera,) = given.cameras
    image = gpu.contexts["camera"].seen
    framing = framing_of(camera)
    assert len(found.boxes) > 8 and abs(image - framing.fill(camera.image)).max() <= 1  # OpenCV works in fixed point
    assert_same_image_boxes(found.image_boxes[0], framing.read(*host.networks["camera"](image)))


def test_unpainted_points_and_radar_alone_give_what_the_cpu_does(gpu, device, host, given, monkeypatch):
    for other in (replace(given, painted=False), replace(given, points=given.points[:0])):
        assert_the_cpus_findings(gpu, device, host, other, monkeypatch)


def test_crowded_peaks_give_the_cpus_proposals_and_their_points(gpu, device, given):
    rng = np.random.default_rng(0)
    peaks = rng.uniform(0, 1, (PEAKS, layouts.FUSION_COLUMNS)).astype(np.float32)
    peaks[:, 0] = rng.integers(35, 85, (PEAKS, 2)) @ (SIDE // 2, 1)
    code = peaks[:, -CODE:]
    code[:, LOG_SIZE] = rng.normal(0.5, 0.7, (PEAKS, 3))
    code[:, DOUBLE_YAW] = rng.normal(size=(PEAKS, 2))
    # edges that are parallel, and a row that is dropped
    code[:60, DOUBLE_YAW] = (0, 1)
    code[-1] = np.nan
    gpu.contexts["fusion"].network = lambda _: peaks
    found = device.find(replace(given, cameras=[]), no_lap)
    flat = given.ground.flatten(given.points)

    expected = propose(lambda _: peaks, "grid", flat[:0], np.zeros((0, 5), np.float32), SIDE)
    assert 50 < len(expected.boxes) < 200
    assert_same_boxes(found.proposals, expected.facing())
    inputs = encode(flat, expected.boxes)[0]
    wrong = ~(abs(gpu.contexts["refiner"].seen[:, : len(expected.boxes)] - inputs) < 2e-3).all(axis=(2, 3))
    assert wrong.sum() <= 3  # rounding puts a few points in the next voxel


def test_the_classifier_reads_the_cpus_windows(gpu, device, host, given):
    flat = given.ground.flatten(given.points)
    candidates = classifier.candidates(flat, host.find(given, no_lap).boxes)
    for boxes in (candidates, candidates[:5], candidates):  # what the last frame left behind must not show
        windows = Windows.around(boxes)
        got = device.read_windows(flat, windows)
        seen = gpu.contexts["classifier"].seen
        assert seen[: len(boxes)].any(axis=(1, 2, 3)).all() and not seen[len(boxes) :].any()
        np.testing.assert_allclose(seen[: len(boxes)], windows.encode(flat), atol=2e-3)
        np.testing.assert_allclose(got, host.read_windows(flat, windows), atol=5e-3)
    assert len(set(candidates.label)) > 2


def test_later_frames_replay_graphs_allocate_nothing_and_bring_down_only_boxes_and_feature_maps(gpu, device, given):
    first = device.find(given, no_lap)
    device.find(replace(given, points=given.points[::9]), no_lap)
    gpu.calls = []
    gpu.bytes_down = 0
    with ThreadPoolExecutor(1) as worker:
        assert_same_boxes(worker.submit(device.find, given, no_lap).result().boxes, first.boxes, 1e-6)
    counts = {name: gpu.calls.count(name) for name in gpu.calls if name != "cuCtxSetCurrent"}
    copies = {"cuMemcpyHtoDAsync": 4, "cuMemcpyDtoHAsync": 1}
    assert counts == {**copies, "cuLaunchKernel": 2, "cuGraphLaunch": 6, "cuStreamQuery": 1}
    assert gpu.bytes_down < 50_000 + first.image_boxes[0].parts.nbytes


def test_cameras_of_many_sizes_and_lenses_share_batches(gpu, host, given, monkeypatch):
    monkeypatch.setattr(engines, "MAX_CAMERAS", 2)
    device = load_finder(PACK, "tensorrt", "fp32", SIDE, print)
    (camera,) = given.cameras

    def variant(image, turn_rad, **intrinsics):
        turned = Transform.from_rpy("cloud", "cloud", (0, 0, turn_rad), (0, 0, 0))
        intrinsics = replace(camera.intrinsics.resized(image.shape[1], image.shape[0]), **intrinsics)
        return replace(camera, image=image, intrinsics=intrinsics, camera_from_base=camera.camera_from_base @ turned)

    large = camera.image.repeat(3, axis=0).repeat(3, axis=1)[:, :-3]
    bent = (-0.2, 0.05, 0.01, -0.02, 0.01, 0.1, 0.02, 0.01)
    cameras = [
        variant(camera.image[::2, ::2], 3.0, model="equidistant", distortion=(0.05, -0.02, 0.01, -0.002), fx=200),
        variant(camera.image, 0.0, model="rational_polynomial", distortion=bent),
        variant(large, 0.4, distortion=bent[:5]),
    ]
    batches = []
    batched = gpu.contexts["camera"].network
    gpu.contexts["camera"].network = lambda batch: batches.append(batch) or batched(batch)
    found = assert_the_cpus_findings(gpu, device, host, replace(given, cameras=cameras), monkeypatch)
    *images, unused = np.concatenate(batches[-2:])
    assert (unused == layouts.OUTSIDE).all()
    for got, image, one in zip(found.image_boxes, images, cameras, strict=True):
        framing = framing_of(one)
        own = image[None, :, : framing.padded[1], : framing.padded[0]].copy()
        assert abs(own - framing.fill(one.image)).max() <= 2 and np.count_nonzero(image != layouts.OUTSIDE) == own.size
        assert_same_image_boxes(got, framing.read(*host.networks["camera"](own)))


def test_another_detector_takes_one_image_at_a_time_with_any_rows_in_any_order(gpu, given, monkeypatch):
    foreign = PACK.card.camera.model_copy(update={"linked": False})
    pack = replace(PACK, card=PACK.card.model_copy(update={"camera": foreign}))
    device = load_finder(pack, "tensorrt", "fp32", SIDE, print)
    rows = np.random.default_rng(0).uniform(0, 1, (100, 13)).astype(np.float32)
    rows[:, 0], rows[:, REACH] = 0, rows[:, [6, 7, 6, 7]] * (-400, -100, 400, 100) + (0, 0, 60, 40)
    gpu.contexts["camera"].network = lambda _: rows
    del gpu.contexts["camera"].outputs[1:]
    found = device.find(replace(given, cameras=given.cameras * 2), no_lap)
    assert len(gpu.contexts["camera"].seen) == 1 and len(found.image_boxes) == 2
    for got in found.image_boxes:
        assert_same_image_boxes(got, framing_of(given.cameras[0]).read(rows))


def test_no_points_bad_points_and_two_million_stay_in_their_buffers(gpu, device, host, given, monkeypatch):
    points = given.points
    nothing = given.points[:0]
    assert_the_cpus_findings(gpu, device, host, Measurements(nothing, nothing, given.ground, []), monkeypatch)
    odd = np.array([np.nan, np.inf, -np.inf, 3e38, -1e9, RANGE_M + 0.1, -RANGE_M + 0.1, -1], np.float32)
    bad = np.stack(np.meshgrid(odd, odd, odd), axis=-1).reshape(-1, 3)
    with np.errstate(all="ignore"):
        spoilt = replace(given, points=np.vstack([bad, points]), returns=bad)
        assert len(assert_the_cpus_findings(gpu, device, host, spoilt, monkeypatch).boxes) > 8

    many = (points + np.random.default_rng(0).normal(0, 0.03, (17, *points.shape)).astype(np.float32)).reshape(-1, 3)
    found, expected = (one.find(replace(given, points=many, cameras=[]), no_lap).boxes for one in (device, host))
    assert len(many) > 2e6 and share_found(expected, found, 0.05) > 0.9


@pytest.mark.parametrize("precision", PRECISIONS[1:])
def test_a_lower_precision_keeps_the_boxes(gpu, host, given, precision):
    device = load_finder(PACK, "tensorrt", precision, SIDE, print)
    assert_near(device.find(given, no_lap).boxes, host.find(given, no_lap).boxes, precision)
    assert device.name.endswith(precision)


def test_an_engine_that_cannot_be_recorded_runs_plainly(gpu, given):
    said = []
    given = replace(given, points=given.points[::4], cameras=[])
    device = load_finder(PACK, "tensorrt", "fp32", SIDE, said.append)
    gpu.contexts["refiner"].recordable = False
    first, *later = (device.find(given, no_lap).boxes for _ in range(3))
    assert len(first) and ["refiner engine runs without a CUDA graph" in line for line in said] == [True]
    for boxes in later:
        assert_same_boxes(boxes, first, 1e-6)
    assert not device.diagnostics


def test_tensorrt_rtx_records_its_own_graphs_and_keeps_its_kernels(monkeypatch, gpu_kernels, given, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(rtx, "STORED_AFTER_RUNS", (2,))
    gc.collect()
    gpu = simulate(monkeypatch, gpu_kernels, rtx=True)
    device = load_finder(PACK, "tensorrt", "fp32", SIDE, print)
    for _ in range(2):
        assert len(device.find(replace(given, points=given.points[::4], cameras=[]), no_lap).boxes)
    assert gpu.calls.count("cuGraphLaunch") == 3  # those of our own kernels
    assert gpu.contexts["fusion"].config.cuda_graph_strategy.name == "WHOLE_GRAPH_CAPTURE"
    load_finder(PACK, "tensorrt", "fp32", SIDE, print)
    assert gpu.contexts["fusion"].config.cache.loaded == b"as compiled"


def test_a_graph_to_be_timed_builds_and_runs_on_zeros(gpu, monkeypatch):
    graph = onnx.load(PACK.graph(PACK.card.refiner))
    shape = PACK.card.refiner.input.smallest
    for axis, size in zip(graph.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = size
    plans = []
    context = Context(gpu, graph.SerializeToString(), [shape] * 3)
    context.set_input_shape(INPUT, shape)
    runtime = SimpleNamespace(deserialize_cuda_engine=lambda plan: plans.append(plan) or context)
    monkeypatch.setattr(Builder(print).trt, "Runtime", lambda _: runtime)
    run = FixedRun(graph.SerializeToString(), print)
    for _ in range(3):
        run()
    assert len(plans[0]) > 3e5 and not context.seen.any() and not gpu.queue and gpu.calls.count("cuGraphLaunch") == 2


@pytest.mark.parametrize(
    ("fault", "words"), [("CUDA_ERROR_LAUNCH_FAILED", "LAUNCH_FAILED"), ("CUDA_ERROR_NOT_READY", "no answer")]
)
def test_a_lost_gpu_is_reported_and_the_cpu_does_that_frame_and_the_next(gpu, frame, fault, words, monkeypatch):
    frame = replace(frame, cameras=())
    detector = load_detector(DetectorSettings(precision="fp32", range_m=RANGE_M), print)
    detector.warm_up()
    before = detector.detect(frame)
    assert detector.backend.startswith("TensorRT") and before.diagnostics == frame.diagnostics and len(before.boxes)
    monkeypatch.setattr(cuda, "MAX_POLLS", 3)
    gpu.cuStreamQuery = lambda stream: (getattr(driver.CUresult, fault),)
    for after in (detector.detect(frame), detector.detect(frame)):
        assert_twins(after.boxes, before.boxes)
        (diagnostic,) = set(after.diagnostics) - set(frame.diagnostics)
        assert (diagnostic.source, diagnostic.stops) == ("gpu", False) and words in diagnostic.text
    assert detector.backend == "onnxruntime"
