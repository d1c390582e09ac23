import re
import subprocess
import sys

import numpy as np
import pytest
from faults.rewrites import is_sweep, links
from preprocess import depth_rigs

import fusion_perception as fp
from fusion_perception.config.rig import Mount, Rig, write_rig
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings.bag_writer import write_bag
from support import MS, ROOT, calibrate_all, run_tracking, sample_messages

SWEEPS = [decode_lidar(m.value) for m in sample_messages(6) if is_sweep(m)]
IMAGES = [decode_image(m.value) for m in sample_messages(6) if "compressed" in m.topic]


@pytest.fixture(scope="module")
def rig_file(tmp_path_factory):
    mounts = links(sample_messages())
    intrinsics = calibrate_all(sample_messages(1))[0][0].cameras[0].intrinsics
    lidar = {"kind": "lidar", "topic": "/simulated/lidar/points", "mount": Mount.of(mounts["lidar"], "lidar")}
    camera = {
        "kind": "camera",
        "topic": "/simulated/camera/image_raw/compressed",
        "mount": Mount.of(mounts["camera_optical"], "camera"),
    }
    path = tmp_path_factory.mktemp("rig") / "my_rig.yaml"
    write_rig(Rig(sensors={"roof": lidar, "front": camera | {"lens": vars(intrinsics)}}), path)
    return path


@pytest.fixture(scope="module")
def perception(rig_file):
    return fp.Perception(rig=rig_file, backend="onnxruntime", range_m=40)


def pose(step):
    matrix = np.eye(4)
    matrix[0, 3] = 0.8 * step  # the sample drive's 8 m/s
    return matrix


@pytest.mark.parametrize("kind", ["depth", "camera"])
def test_a_depth_camera_or_a_stereo_pair_needs_no_points(tmp_path, kind):
    rng = np.random.default_rng(0)
    cube = depth_rigs.cube(2)
    cameras = dict(zip(("left", "right"), depth_rigs.pair(depth_rigs.Camera()), strict=True))
    if kind == "depth":
        del cameras["right"]
    sensors = {
        name: {"kind": kind, "topic": name, "mount": Mount.of(each.optical(), kind), "lens": vars(each.intrinsics)}
        for name, each in cameras.items()
    }
    write_rig(Rig(sensors=sensors), tmp_path / "rig.yaml")
    perception = fp.Perception(rig=tmp_path / "rig.yaml", backend="onnxruntime", range_m=20)
    images = {name: (each.depth_m if kind == "depth" else each.rgb)(cube, rng) for name, each in cameras.items()}
    (found,) = perception.detect(None, images).tracks
    assert found.label == "unknown" and found.center[:2] == pytest.approx((2, 0), abs=0.2)
    covered = perception.step(None, 0, {name: image * 0 for name, image in images.items()})
    assert covered.planner == "stop" and covered.health["left"].code == "blank_image"


def test_a_stream_gives_the_tracks_of_the_bag(perception, detector):
    perception.reset()
    for step, (points, rgb) in enumerate(zip(SWEEPS, IMAGES, strict=True)):
        result = perception.step(points, step * 100 * MS, images={"front": rgb}, odom_from_base=pose(step))
    assert {name: status.state for name, status in result.health.items()} == {"roof": "ok", "front": "ok"}
    expected = run_tracking(detector, sample_messages(6))[-1].seen
    sure = np.flatnonzero((expected.boxes.score > 0.7) & np.isfinite(expected.velocity[:, 0]))
    assert len(sure) > 5 and result.planner == "go" and len(result.tracks) >= len(sure)
    for row in sure:
        found = min(result.objects, key=lambda each: np.linalg.norm(each.center - expected.boxes.center[row]))
        assert found.label == expected.boxes.names[row]
        assert found.center == pytest.approx(expected.boxes.center[row], abs=0.2)
        assert found.velocity == pytest.approx(expected.velocity[row], abs=1)


def test_an_array_and_its_file_give_the_same_objects_and_leave_no_trace(perception, tmp_path):
    np.save(tmp_path / "sweep.npy", SWEEPS[0])
    first = perception.detect(SWEEPS[0].astype(np.float64))
    assert first.objects == perception.detect(tmp_path / "sweep.npy").objects
    assert all(each.velocity is None for each in first.objects) and first.health["front"].state == "lost"
    assert re.fullmatch(r"<Result in base_link: .*\d+ car, .*; planner go>", repr(first))


def test_a_stamp_that_goes_back_begins_the_tracks_again(perception):
    perception.reset()
    results = [perception.step(SWEEPS[k], k * 100 * MS, odom_from_base=pose(k)) for k in (0, 1, 0, 1)]
    assert results[1].objects == results[3].objects and any(each.velocity for each in results[3].objects)


def test_a_blind_frame_is_no_empty_list(perception):
    result = perception.detect(np.zeros((0, 3)))
    assert result.tracks is None and "blind" in repr(result)
    with pytest.raises(fp.PerceptionError, match="no valid point"):
        _ = result.objects


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"points": SWEEPS[0].T}, "transpose"),
        ({"points": SWEEPS[0][:, :2]}, "3 or more"),
        ({"points": "nowhere.pcd"}, "nowhere.pcd"),
        ({"stamp_ns": 0.1}, "whole nanoseconds"),
        ({"images": {"rear": IMAGES[0]}}, "the rig's cameras are: front"),
        ({"images": {"front": IMAGES[0] / 255}}, "uint8"),
        ({"odom_from_base": pose(1).T}, "last column"),
    ],
)
def test_bad_input_is_named(perception, change, words):
    with pytest.raises(fp.PerceptionError, match=words):
        perception.step(**{"points": SWEEPS[0], "stamp_ns": 0} | change)


def test_importing_the_package_loads_no_library():
    code = "import sys, fusion_perception as fp; print(fp.__version__, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split() == [
        fp.__version__,
        "False",
    ]


def test_the_manuals_examples_run(rig_file, monkeypatch, capsys):
    monkeypatch.chdir(rig_file.parent)
    np.save("sweep.npy", SWEEPS[0])
    write_bag(rig_file.parent / "my_bag", sample_messages(2))
    names = {"points": SWEEPS[0], "stamp_ns": 10**18, "rgb": IMAGES[0], "pose": pose(0)}
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    for example in examples:
        exec(example, names)
    assert examples and "car" in capsys.readouterr().out
