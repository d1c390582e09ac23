import signal
import subprocess
import time

import numpy as np
import pytest

from fusion_perception.inference import pillars
from fusion_perception.inference.detector import Detector, DetectorSettings
from fusion_perception.inference.pack import load_pack
from fusion_perception.recordings.kitti import object_drives, read_kitti
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.data import gather
from fusion_perception.training.fusion_samples import FusionSamples
from fusion_perception.training.scenes import Piece, load_crops, load_scene
from support import COMMAND, assert_same_boxes, cli, run_pipeline, sample_messages, share_found

pytestmark = pytest.mark.slow


def boxes_by(model):
    return run_pipeline(Detector(DetectorSettings(model=str(model), range_m=40), print), sample_messages(1))[0].boxes


def test_a_killed_run_resumes_and_ends_with_a_pack_that_detects(kitti, tmp_path):
    sequences = [kitti / "tracking/training/velodyne" / name for name in ("0000", "0003")]
    (tmp_path / "out").mkdir()
    arguments = [
        "train",
        *sequences,
        "--hold-out",
        "0003",
        "--from",
        "default",
        "--minutes",
        "0.2",
        "--out",
        tmp_path / "out",
    ]
    camera = tmp_path / "out/checkpoints/camera.pt"
    process = subprocess.Popen([*COMMAND, *arguments])
    while not camera.exists() and process.poll() is None:
        time.sleep(0.1)
    process.send_signal(signal.SIGKILL)
    process.wait()
    trained = camera.read_bytes()

    assert cli(*arguments).returncode == 0 and camera.read_bytes() == trained
    card = load_pack(str(tmp_path / "out")).card
    assert card.fusion.steps > 0 and card.origin.derived_from == ("default (CC-BY-NC-SA-3.0)",)
    before, after = boxes_by("default"), boxes_by(tmp_path / "out")
    assert share_found(before[before.score > 0.6], after, 1.0) > 0.7 and before.score.tolist() != after.score.tolist()
    other = cli(*arguments, "--credit", "someone else")
    assert other.returncode == 1 and "holds another run" in other.stderr


def test_the_shipped_weights_export_to_the_shipped_network(tmp_path):
    assert cli("export", "default", "--out", tmp_path).returncode == 0
    assert_same_boxes(boxes_by(tmp_path), boxes_by("default"))
    assert b"site-packages" not in (tmp_path / "fusion.onnx").read_bytes()


def test_a_held_out_drive_gives_neither_frames_nor_crops(unpacked, kitti):
    unpacked("kitti-crops")
    data = gather([kitti / "tracking/training/velodyne" / name for name in ("0000", "0003", "0000")], None, ["0003"])
    assert (len(data.train), len(data.held_out)) == (154, 144)

    others = set(object_drives(kitti / "object/training").values()) - {"2011_09_26_drive_0013_sync"}
    crops = load_crops(kitti / "gt_database", others)
    assert 0 < len(crops) <= 57  # the cars and vans of that drive's 23 training frames
    assert all(abs(crop.points[:, :2] - crop.box[:2]).max() < crop.box[3] for crop in crops)


def test_augmented_targets_lie_on_the_points_and_their_paint(kitti):
    scenes = [load_scene(frame) for frame in read_kitti(kitti / "tracking/training/velodyne/0003")[::30]]
    box = scenes[0].boxes[:1]
    crop = Piece(
        scenes[0].points[box.contains(scenes[0].points)[0]], np.array([*box.center[0], *box.size[0], box.yaw[0]]), 0
    )
    perfect = CameraErrors(
        np.zeros(1, int), np.zeros(1), np.eye(4)[:1], np.zeros((1, 4)), np.zeros((0, 4)), np.zeros((0, 4)), 1
    )
    samples, standing, painted = FusionSamples(scenes, np.ones(len(scenes)), [crop], perfect), [], []
    for seed in range(10):
        batch = samples.batch(np.random.default_rng(seed), 0)
        for i, _, x, y in np.argwhere(batch["heat"] == 1):
            dx, dy, _, length, width, _, yaw = batch["box"][i, :, x, y]
            u, v = (np.mgrid[:96, :96] + 0.5) / 4 - np.array([(x + 0.5) / 2 + dx, (y + 0.5) / 2 + dy])[:, None, None]
            along, across = u * np.cos(yaw) + v * np.sin(yaw), v * np.cos(yaw) - u * np.sin(yaw)
            cells = batch["grid"][i][:, (abs(along) < length / 2 + 0.2) & (abs(across) < width / 2 + 0.2)]
            standing.append(cells[pillars.STANDING].any())
            if cells[pillars.PAINT].any():
                painted.append(cells[pillars.PAINT + 1].max() > 0.5)
    assert len(painted) > 20 and np.mean(standing) > 0.95 and np.mean(painted) > 0.6
