import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import cv2
import pytest

from fusion_perception.files import command_output
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from support import COMMAND, ROOT, cli, read_lines, sample_messages

EARLIER = {"detections.jsonl": "earlier\n", "video.mp4": "earlier"}


@pytest.fixture
def out(tmp_path):
    """A folder with earlier results, which must be all that it holds afterwards."""
    with command_output(tmp_path / "out", "detect", EARLIER) as scratch:
        for name, text in EARLIER.items():
            (scratch / name).write_text(text)
    before = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    yield tmp_path / "out"
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == before


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    whole = SAMPLE_DRIVE.read_bytes()
    (folder / "nothing").mkdir()
    files = {"empty.mcap": b"", "cut.mcap": whole[:60], "notes.txt": b"hello", "text.bag": b"hello" * 99}
    for name, data in (files | {"text.db3": b"hello" * 99}).items():
        (folder / name).write_bytes(data)
    write_bag(folder / "good", sample_messages())
    write_bag(folder / "silent", [])
    write_bag(folder / "cameras", [m for m in sample_messages() if "lidar" not in m.topic])
    shutil.copytree(folder / "good", folder / "lost")
    (folder / "lost/good.mcap").unlink()
    (folder / "rig.yaml").write_text("sensors: {roof: {kind: lidar, topic: /velodyne}}")
    return folder


def assert_one_error(done, reason):
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert done.returncode == 1 and len(errors) == 1 and reason in errors[0]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("missing.mcap", "missing.mcap does not exist"),
        ("nothing", "holds no recording"),
        ("empty.mcap", "is empty"),
        ("silent", "holds no messages"),
        ("cut.mcap", "cut off"),
        ("cut.mcap text.bag --workers 1", "2 of 2 inputs failed"),
        ("lost", "files are missing"),
        ("notes.txt", "is no recording"),
        ("text.bag", "not a bag"),
        ("text.db3", "not a bag"),
        ("cameras --sensors lidar", "No LiDAR found"),
        ("good --rig rig.yaml", "There is no topic /velodyne"),
        ("good --rig missing.yaml", "Cannot read missing.yaml"),
        ("good --model best", "one of: default"),
        ("good --backend gpu", "'onnxruntime'"),
        ("good --min-score 50", "min_score"),
        ("good --sensors sonar", "Choose from lidar"),
        ("good --format kitti", "KITTI folder"),
    ],
)
def test_bad_input_gets_one_message_and_keeps_earlier_results(inputs, out, arguments, reason):
    assert_one_error(cli("detect", *arguments.split(), "--out", out, cwd=inputs), reason)


@pytest.mark.parametrize(
    "command", ["run --bag cut.mcap", "convert cut.mcap new", "train good --out new", "export good --out new"]
)
@pytest.mark.slow
def test_the_other_commands_refuse_bad_input_alike(inputs, command):
    done = cli(*command.split(), cwd=inputs)
    assert_one_error(done, "cut off" if "cut" in command else "good")
    assert not (inputs / "new").exists()


def test_the_viewer_says_what_it_lacks(inputs, out):
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    done = cli("detect", inputs / "good", "--out", out, "--view", env=headless)
    assert_one_error(done, "no display" if find_spec("open3d") else 'pip install ".[view]"')


def test_a_failure_halfway_keeps_earlier_results(kitti, tmp_path, out):
    root = tmp_path / "tracking"
    shutil.copytree(kitti / "tracking/training/calib", root / "calib")
    (root / "velodyne/0000").mkdir(parents=True)
    cloud = (kitti / "tracking/training/velodyne/0000/000000.bin").read_bytes()
    for index, data in enumerate([cloud, cloud, cloud, cloud[:1001]]):
        (root / f"velodyne/0000/{index:06d}.bin").write_bytes(data)
    assert_one_error(cli("detect", root / "velodyne/0000", "--out", out, "--video"), "000003.bin is not a whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_earlier_results(out, number):
    process = subprocess.Popen(
        [*COMMAND, "detect", *[SAMPLE_DRIVE] * 9, "--out", out], stderr=subprocess.PIPE, text=True
    )
    while not list(out.glob(".partial-*/**/detections.jsonl")) and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode in (130, -signal.SIGINT)


def test_the_formats_agree_and_several_inputs_follow_each_other(inputs, tmp_path):
    assert cli("detect", inputs / "good", inputs / "good", "--out", tmp_path, "--format", "jsonl,mcap").returncode == 0
    lines = read_lines(tmp_path)
    assert lines[:2] == lines[2:] and list(lines[0]) == [
        "stamp_ns",
        "frame_id",
        "sensors",
        "health",
        "planner",
        "objects",
    ]
    assert [part["frames"] for part in json.loads((tmp_path / "summary.json").read_text())["inputs"]] == [2, 2]
    stored = next(open_recording(tmp_path / "detections-2").messages(["/fusion_perception/detections"])).value
    assert [round(found.bbox.center.position.x, 3) for found in stored.detections] == [
        o["center"][0] for o in lines[0]["objects"]
    ]


def test_the_demo_makes_a_video_and_leaves_no_telemetry_behind(tmp_path):
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/cache")}
    (tmp_path / "home").mkdir()
    done = cli(
        "demo", cwd=tmp_path, env={k: v for k, v in os.environ.items() if "TELEMETRY" not in k and k != "CI"} | home
    )
    assert done.returncode == 0 and "simulated" in done.stderr and "detect YOUR_BAG" in done.stderr
    video = cv2.VideoCapture(str(tmp_path / "demo/video.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (
        len(read_lines(tmp_path / "demo")),
        10,
    )
    assert video.read()[1].std() > 20 and SAMPLE_DRIVE.stat().st_size < 1.5e6
    assert not list((tmp_path / "home").rglob(".onnxruntime"))


def test_the_command_line_loads_neither_ros_nor_torch():
    code = "import sys, fusion_perception.cli.main; print({'rclpy', 'torch', 'cuda'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "set()"
