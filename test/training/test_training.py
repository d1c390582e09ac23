import signal
import subprocess

import numpy as np
import pytest
import torch

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion import pillars
from fusion_perception.detectors.pillar_fusion.bev import CODE, OFFSET
from fusion_perception.detectors.pillar_fusion.cells import PLACE, Cells
from fusion_perception.detectors.pillar_fusion.modules import load_module
from fusion_perception.detectors.pillar_fusion.networks.fusion import SparseFusion
from fusion_perception.detectors.pillar_fusion.pack import ROLES, load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.data import gather
from fusion_perception.training.fusion_samples import SIDE, FusionSamples
from fusion_perception.training.refiner_samples import RefinerSamples
from fusion_perception.training.scenes import Crop, load_crops, load_scenes
from fusion_perception.training.validation import compare_packs
from support import COMMAND, assert_same_boxes, cli, run_pipeline, sample_messages, share_found

pytestmark = pytest.mark.slow


def boxes_by(model):
    return run_pipeline(load_detector(DetectorSettings(model=str(model), range_m=40), print), sample_messages(1))[
        0
    ].boxes


def test_a_killed_run_resumes_and_ends_with_a_pack_that_detects(astyx, kitti, tmp_path):
    split = tmp_path / "split.txt"
    split.write_text("0\n40\n80\n120\n")
    sets = [
        kitti / "tracking/training/velodyne/0000",
        kitti / "tracking/training/velodyne/0003",
        astyx,
    ]
    options = ["--hold-out", "0003", "--from", "default", "--minutes", "0.15", "--out", tmp_path / "out"]
    arguments = ["train", *sets, *["--split", split] * 3, *options]
    camera = tmp_path / "out/checkpoints/camera.pt"
    process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if "camera: finds" in line)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    trained = camera.read_bytes()

    assert cli(*arguments).returncode == 0 and camera.read_bytes() == trained
    pack = load_pillar_fusion_pack(str(tmp_path / "out"))
    parent = load_pillar_fusion_pack("default")
    assert all(pack.network(role).steps > parent.network(role).steps for role in ROLES)
    *earlier, last = pack.card.origin.runs
    assert tuple(earlier) == parent.card.origin.runs and "Astyx GmbH" in last.data and "8 sweeps" in last.data
    assert pack.card.origin.licence == parent.card.origin.licence
    before = boxes_by("default")
    after = boxes_by(tmp_path / "out")
    assert share_found(before[before.score > 0.6], after, 1.0) > 0.7 and before.score.tolist() != after.score.tolist()
    assert {"held_out_labelled_car_far_ap_before", "held_out_labelled_car_far_ap_now"} <= set(pack.card.scores)
    assert (tmp_path / "out/training.html").read_text().count("<polyline") == 5
    other = cli(*arguments, "--networks", "refiner")
    assert other.returncode == 1 and "holds another run" in other.stderr


def test_the_shipped_weights_export_to_the_shipped_network(tmp_path):
    assert cli("export", "simulated", "--out", tmp_path).returncode == 0
    assert load_pillar_fusion_pack(str(tmp_path)).card.origin == load_pillar_fusion_pack("simulated").card.origin
    assert_same_boxes(boxes_by(tmp_path), boxes_by("simulated"))
    assert b"site-packages" not in (tmp_path / "fusion.onnx").read_bytes()


def test_held_out_frames_of_two_rigs_are_scored_together(astyx, kitti):
    rigs = read_dataset(astyx)[:1], read_dataset(kitti / "tracking/training/velodyne/0003")[:1]
    folder = load_pillar_fusion_pack("default").folder

    def cars(samples):
        return next(int(row[1]) for row in compare_packs(folder, None, samples).table if row[0] == "car")

    assert cars(rigs[0] + rigs[1]) == cars(rigs[0]) + cars(rigs[1])


def test_a_held_out_drive_gives_neither_frames_nor_crops(unpacked, kitti):
    unpacked("kitti-crops")
    data = gather([kitti / "tracking/training/velodyne" / name for name in ("0000", "0003", "0000")], [], ["0003"])
    assert (len(data.train), len(data.held_out)) == (154, 144)

    crops = load_crops(kitti / "gt_database", lambda drive: "09_26_drive_0013" in drive)
    assert 0 < len(crops) <= 57  # the cars and vans of that drive's 23 training frames
    assert all(abs(crop.points[:, :2] - crop.box[:2]).max() < crop.box[3] for crop in crops)


@pytest.fixture(scope="module")
def augmenter(kitti):
    scenes = [load_scenes(sample)[0] for sample in read_dataset(kitti / "tracking/training/velodyne/0003")[::30]]
    box = scenes[0].boxes[:1]
    row = np.array([*box.center[0], *box.size[0], box.yaw[0]])
    return Augmenter(
        scenes, np.ones(len(scenes)), [Crop(scenes[0].points[box.contains(scenes[0].points)[0]], row, 0)], None
    )


def test_labels_that_go_all_round_become_four_wedges_that_keep_every_object(rigs):
    sample = read_dataset(rigs / "argoverse2")[0]
    scenes = load_scenes(sample)
    assert len(scenes) == 4 and all((scene.boxes.center[:, 0] > 0).all() for scene in scenes)

    def well_seen(boxes, points):
        """By range, which turning keeps. A car on a border is in both wedges."""
        cars = boxes[(boxes.label == 0) & (boxes.contains(points).sum(axis=1) > 100)]
        return np.hypot(*cars.center[:, :2].T)

    kept = np.concatenate([well_seen(scene.boxes, scene.points) for scene in scenes])
    gaps = abs(well_seen(sample.labels.boxes, sample.cloud())[:, None] - kept)
    assert len(gaps) > 10 and gaps.min(axis=1).max() < 0.1


def test_the_shipped_refiner_brings_spoilt_boxes_closer_to_their_labels(augmenter):
    pack = load_pillar_fusion_pack("default")
    samples = RefinerSamples(augmenter)
    batches = [samples.batch(np.random.default_rng(seed), 0) for seed in range(12)]
    batch = {key: np.concatenate([each[key] for each in batches]) for key in batches[0]}
    output = OnnxNetwork(pack.graph(pack.card.refiner))(batch["points"][None])
    cars = batch["label"] == 0
    before = np.linalg.norm(batch["box"][cars, :2], axis=1)
    after = np.linalg.norm(batch["box"][cars, :2] - output[cars, -CODE:][:, OFFSET], axis=1)
    print(f"mean centre error of {cars.sum()} cars: {before.mean():.3f} m before, {after.mean():.3f} m after")
    assert cars.sum() > 300 and after.mean() < 0.8 * before.mean()
    assert (output[:, :-CODE].argmax(axis=1) == batch["label"]).mean() > 0.8


def test_circles_in_one_batch_get_the_answers_that_each_gets_alone(augmenter):
    network = SparseFusion(load_module(load_pillar_fusion_pack("default"), "fusion")).eval()

    def logits(batch):
        return network.maps(*(torch.from_numpy(batch[name]) for name in Cells._fields))[1].detach().numpy()

    together = logits(FusionSamples(augmenter, None).batch(np.random.default_rng(0), 0, 3))
    samples = FusionSamples(augmenter, None)
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(together, np.vstack([logits(samples.batch(rng, 0)) for _ in range(3)]), atol=1e-3)


def test_augmented_targets_lie_on_the_points_and_their_paint(augmenter):
    perfect = CameraErrors(
        np.zeros(1, int), np.zeros(1), np.eye(4)[:1], np.zeros((1, 4)), np.zeros((0, 4)), np.zeros((0, 4)), 1
    )
    samples = FusionSamples(augmenter, perfect)
    standing = []
    painted = []
    for seed in range(10):
        batch = samples.batch(np.random.default_rng(seed), 0)
        centres = (np.column_stack(np.divmod(batch["fine"][:, PLACE], SIDE // 2)) + 0.5) / 2
        own = np.vstack([np.zeros(pillars.CHANNELS), batch["pillars"]])[batch["fine"][:, [4, 5, 7, 8]]].max(axis=1)
        for row, _ in np.argwhere(batch["heat"] == 1):
            dx, dy, _, length, width, _, yaw = batch["box"][row]
            u, v = (centres - centres[row] - (dx, dy)).T
            along = u * np.cos(yaw) + v * np.sin(yaw)
            across = v * np.cos(yaw) - u * np.sin(yaw)
            cells = own[(abs(along) < length / 2 + 0.3) & (abs(across) < width / 2 + 0.3)].T
            standing.append(cells[pillars.STANDING].any())
            if cells[pillars.PAINT].any():
                painted.append(cells[pillars.PAINT + 1].max() > 0.5)
    assert len(painted) > 20 and np.mean(standing) > 0.95 and np.mean(painted) > 0.6
