"""From someone else's files to a pack, and from that pack to tracks."""

import gc
import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from detectors.imported import marker_models as models
from detectors.pillar_fusion.simulated_gpu import Context, simulate
from typer.testing import CliRunner

from fusion_perception.cli.main import app
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.imported.card import PillarGrid
from fusion_perception.detectors.imported.pillars import make_pillars
from fusion_perception.detectors.imported.proposals import propose
from fusion_perception.detectors.imported.session import Session, engine_of
from fusion_perception.detectors.loading import imported_card, load_detector
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame, SensorPose
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.pipeline import Scene
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cached_engine import CachedEngine
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.tools.autolabel.teacher import Teacher
from fusion_perception.tools.import_model.known_scene import KnownScene
from fusion_perception.tools.import_model.sources import convert_source

CENTERPOINT_MARKER = [5.2, -2.6, models.MARKER_Z_M]
TRAILER = [5.25, -2.25, 1.5, 8, 2.5, 3, -0.3 - np.pi / 2]


def import_model(source, out, *options):
    arguments = ["import-model", source, "--out", out, "--fusion-model", "simulated", *options]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    pack = load_pack(str(out))
    card = imported_card(pack)
    graph = pack.read(card.network)
    return SimpleNamespace(
        folder=str(out), pack=pack, card=card, graph=graph, network=OnnxNetwork(graph), said=done.stderr
    )


@pytest.fixture(scope="module")
def centerpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("centerpoint")
    models.write_centerpoint(folder / "source/base")
    models.write_centerpoint(folder / "source/tiny", class_names=["CAR"])
    (folder / "source/README.md").write_text("---\nlicense: mit\n---\n")
    return import_model(folder / "source", folder / "pack")


@pytest.fixture(scope="module")
def pointpillars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pointpillars")
    checkpoint, config = models.write_pointpillars(folder, models.pointpillars_weights())
    return import_model(checkpoint, folder / "pack", "--config", config)


def boxes_on(model, *points):
    return model.card.decode(model.network(model.card.encode(np.pad(points, ((0, 0), (0, 1)))))[0])


def assert_box(boxes, name, row):
    assert boxes.names.tolist() == [name]
    np.testing.assert_allclose(boxes.corners(), Boxes.of([row], [0]).corners(), atol=2e-3)


def frame_with(marker, ground_z_m=0.0):
    """A floor, seen from a LiDAR that is 1 m ahead and 2 m above it."""
    floor = np.random.default_rng(0).uniform((-15, -15, 0), (15, 15, 0), (3000, 3))
    points = np.pad(np.vstack([floor, marker]) + np.array([0, 0, ground_z_m]), ((0, 0), (0, 2))).astype(np.float32)
    lidar = SensorPose("lidar", "lidar", 0, Transform.from_rpy("base", "lidar", (0, 0, 0), (1, 0, ground_z_m + 2)))
    return with_ground(CalibratedFrame(0, 0, "base", points, points[:0], (lidar,), (), None, ()))


def test_pillars_hold_offsets_from_mean_and_centre_and_keep_the_nearest():
    grid = PillarGrid(
        range_m=(0, -2, -1, 8, 2, 3), pillar_m=(2, 2, 4), max_pillars=2, max_points=2, features=10, pillar_step=3
    )
    points = [[7, 1, 0, 1], [2.5, 0.5, 0, 0.2], [3.5, 1, 2, 0.4], [3, 1, 1, 1], [1, -1, 1, 1], [1, 1, 3, 1]]
    pillars = make_pillars(np.array(points), grid)
    assert pillars[:, 0, -1].tolist() == [0, 5, 8]
    np.testing.assert_allclose(pillars[0, :, :-1], [[1, -1, 1, 1, 0, 0, 0, 0, 0, 0], [0] * 10])
    np.testing.assert_allclose(pillars[1, 0, :-1], [2.5, 0.5, 0, 0.2, -0.5, -0.25, -1, -0.5, -0.5, -1])
    assert not pillars[2, :, :-1].any()


def test_centerpoint_is_decoded_as_autoware_does(centerpoint):
    boxes = boxes_on(centerpoint, CENTERPOINT_MARKER, [6.2, -2.6, 7.9], [-9, 3, 1])  # the second is suppressed
    assert_box(boxes, "trailer", TRAILER)
    assert boxes.score[0] == pytest.approx(1 / (1 + np.exp(-2)), abs=1e-4)
    assert (boxes.classes["trailer"].autoware, boxes.classes["trailer"].motion) == ("TRAILER", "truck")
    assert centerpoint.card.origin.licence == "Apache-2.0 AND MIT"
    assert not len(boxes_on(centerpoint, [99, 0, 0]))


def test_the_other_box_code_has_length_first_and_plain_yaw(centerpoint):
    card = centerpoint.card.model_copy(update={"box_code": "mmdetection3d"})
    boxes = boxes_on(SimpleNamespace(card=card, network=centerpoint.network), CENTERPOINT_MARKER)
    assert_box(boxes, "trailer", [5.25, -2.25, 1.5, 2.5, 8, 3, 0.3])


def test_pointpillars_is_decoded_as_openpcdet_does(pointpillars):
    boxes = boxes_on(pointpillars, [3.5, 4.5, 6], [9, 0, 1])
    anchor_xy = np.array([3, 12]) * 16 / 15 - (0, 8)
    assert_box(boxes, "fork_lift", [*(anchor_xy + np.array([0.5, -0.25])), 0.7, 1.6, 0.6, 2, 1.77 + np.pi])
    assert boxes.score[0] == pytest.approx(1 / (1 + np.exp(-2)), abs=1e-3)
    assert "CC BY-NC-SA 3.0" in pointpillars.card.origin.licence


def test_a_network_that_looks_only_ahead_is_turned_round(pointpillars):
    ahead, behind = (propose(pointpillars.card, pointpillars.network, frame_with([x, 0, 8])) for x in (7.5, -5.5))
    assert len(ahead) == len(behind) == 1
    np.testing.assert_allclose(ahead.center[0, [0, 2]], [1 + 6.4 + 0.5, 1.75 + 0.7], atol=1e-3)
    np.testing.assert_allclose(behind.center[0, [0, 2]], [1 - 6.4 - 0.5, 1.75 + 0.7], atol=1e-3)


def test_the_pack_detects_and_labels_wherever_the_base_frame_lies(centerpoint):
    settings = DetectorSettings(model=centerpoint.folder, backend="onnxruntime", range_m=20)
    detector = load_detector(settings, print)
    detector.warm_up()
    frame = frame_with(CENTERPOINT_MARKER, ground_z_m=-2)
    result = Scene(Rig()).update(detector.detect(frame))
    assert_box(result.boxes, "trailer", np.subtract(TRAILER, [0, 0, 2, 0, 0, 0, 0]))
    assert list(result.health.sensors) == ["lidar"]
    [(_, labels)] = Teacher(settings, print).label([frame])
    assert set(labels.boxes.names) == {"trailer"}


def test_the_known_scene_tells_a_wrong_convention(centerpoint):
    assert "warning: On a known scene, its boxes sit on the points of 0 of" in centerpoint.said
    scene = KnownScene.load()
    cars = scene.cars
    assert scene.cars_fitted(cars) == len(cars) >= 4
    assert scene.cars_fitted(replace(cars, size=cars.size[:, [1, 0, 2]], yaw=-cars.yaw - np.pi / 2)) == 0
    assert scene.cars_fitted(replace(cars, yaw=-cars.yaw)) == 0
    assert scene.cars_fitted(replace(cars, center=cars.center - cars.size * (0, 0, 0.5))) == 0


@pytest.mark.parametrize(
    ("row", "box_code"), [(TRAILER, "autoware"), ([5.25, -2.25, 1.5, 2.5, 8, 3, 0.3], "mmdetection3d")]
)
def test_the_box_code_that_fits_the_known_scene_is_stored(tmp_path, monkeypatch, row, box_code):
    monkeypatch.setattr(KnownScene, "load", lambda: KnownScene(frame_with(CENTERPOINT_MARKER), Boxes.of([row], [0])))
    model = import_model(models.write_centerpoint(tmp_path / "source"), tmp_path / "pack", "--licence", "MIT")
    assert model.card.box_code == box_code
    assert "1 of 1 cars" in model.said and "warning" not in model.said


def test_a_flat_release_with_variances_and_a_fixed_count_of_pillars_comes_from_the_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    commit = "0" * 40
    head = {name: bias if name == "heatmap" else [*bias, *np.ones(len(bias))] for name, bias in models.HEAD.items()}
    snapshot = tmp_path / "models--owner--name/snapshots" / commit
    models.write_centerpoint(snapshot, "_centerpoint_sigma", pillars=1500, head=head, has_variance=True)
    model = import_model(f"owner/name@{commit}", tmp_path / "pack")
    assert_box(boxes_on(model, CENTERPOINT_MARKER), "trailer", TRAILER)
    assert "state no terms" in model.said
    with pytest.raises(PerceptionError, match="owner/absent is no folder, and cannot be downloaded"):
        convert_source("owner/absent", None, None)
    (tmp_path / "models--owner--bare/snapshots" / commit).mkdir(parents=True)
    with pytest.raises(PerceptionError, match=r"owner/bare@0+ holds no model.*NAME@TAG"):
        convert_source(f"owner/bare@{commit}", None, None)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"encoder_in_feature_size": 10}, r"input_features has the shape \(7, 32, 9\), where \(7, 32, 10\)"),
        ({"class_names": ["CAR"]}, r"heatmap has the shape \(1, 3, 16, 32\), where \(1, 1, 16, 32\)"),
        ({"downsample_factor": 1}, r"reg has the shape \(1, 2, 16, 32\), where \(1, 2, 32, 64\)"),
        ({"voxel_size": [0.5, 0.5, 1]}, "one layer"),
    ],
)
def test_a_centerpoint_that_does_not_fit_is_refused(tmp_path, changes, words):
    with pytest.raises(PerceptionError, match=words):
        convert_source(str(models.write_centerpoint(tmp_path, **changes)), None, None)


@pytest.mark.parametrize(
    ("name", "shape", "words"),
    [
        ("vfe.pfn_layers.0.linear.weight", (1, 11), r"linear.weight has the shape \(1, 11\), where \(1, 10\)"),
        ("backbone_2d.blocks.0.7.weight", (1, 1, 3, 3), r"0.7.weight of shape \(1, 1, 3, 3\), for which the config"),
        ("dense_head.conv_box.bias", None, r"lacks the tensor dense_head.conv_box.bias of shape \(28,\)"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, name, shape, words):
    weights = models.pointpillars_weights()
    weights.pop(name, None)
    checkpoint, config = models.write_pointpillars(tmp_path, weights | ({name: torch.zeros(shape)} if shape else {}))
    with pytest.raises(PerceptionError, match=words):
        convert_source(str(checkpoint), None, config)


def test_a_checkpoint_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    checkpoint, config = models.write_pointpillars(tmp_path, models.pointpillars_weights(), epoch=MakesFolder())
    with pytest.raises(PerceptionError, match="no checkpoint of plain weights"):
        convert_source(str(checkpoint), None, config)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["centerpoint", "pointpillars"])
def test_the_engine_builds_and_is_cached(name, request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = request.getfixturevalue(name)
    inputs = model.card.encode(np.random.default_rng(0).uniform(-8, 8, (300, 4)) * (2, 1, 0.4, 0))
    for precision in ("fp32", "fp16"):
        engine = engine_of(model.card, model.pack, precision, Builder(print))
        assert engine.plan() == engine.path.read_bytes() and precision in engine.path.name
        got = OnnxNetwork(engine.graph.prepared())(inputs)
        np.testing.assert_allclose(got, model.network(inputs), rtol=0.01, atol=0.01)


def test_a_simulated_gpu_gives_the_output_of_the_cpu_until_it_is_lost(centerpoint, monkeypatch):
    gc.collect()  # the buffers of earlier tests
    gpu = simulate(monkeypatch, None)
    context = Context(gpu, centerpoint.graph, centerpoint.card.grid.input_shapes)
    monkeypatch.setattr(CachedEngine, "plan", lambda _: context)
    session = Session(centerpoint.card, centerpoint.pack, DetectorSettings(backend="tensorrt", precision="fp32"), print)
    for count in (10, 20, 30, 3000):
        inputs = centerpoint.card.encode(np.random.default_rng(count).uniform(-8, 8, (count, 4)) * (2, 1, 0.4, 0))
        np.testing.assert_array_equal(session(inputs), centerpoint.network(inputs))
    assert session.name.endswith(" at fp32") and gpu.bytes_down

    context.set_input_shape = lambda *_: False
    inputs = centerpoint.card.encode(np.ones((1, 4)))
    np.testing.assert_array_equal(session(inputs), centerpoint.network(inputs))
    assert (session.name, session.diagnostics[0].code) == ("onnxruntime", "gpu_lost")
