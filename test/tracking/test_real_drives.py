"""The tracker and its scores on real recordings."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from tracking import baseline, figures, peers, planted

from fusion_perception.cli.eval import evaluate
from fusion_perception.config.rig import Rig
from fusion_perception.frames import Detections
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.recordings.kitti_results import format_results
from fusion_perception.recordings.result_files import read_results
from fusion_perception.tools.evaluation.tracking import KITTI_TRACKING, TRACKING
from support import foreign_environment

TRACKEVAL = ("--no-deps trackeval==1.3.0", "scipy tabulate")
SCRIPT = """
import json, sys
from trackeval.datasets import Kitti2DBox
from trackeval.metrics import CLEAR, HOTA
data = Kitti2DBox({"GT_FOLDER": sys.argv[1], "TRACKERS_FOLDER": sys.argv[1], "TRACKERS_TO_EVAL": ["ours"]})
frames = {name: data.get_preprocessed_seq_data(data.get_raw_seq_data("ours", name), "car") for name in data.seq_list}
hota, clear = (m.combine_sequences({name: m.eval_sequence(f) for name, f in frames.items()}) for m in (HOTA(), CLEAR()))
means = [100 * hota[key].mean() for key in ("HOTA", "DetA", "AssA")]
print(json.dumps([*means, 100 * clear["MOTA"], int(clear["IDSW"])]))
"""


@pytest.fixture(scope="module")
def sequence(kitti):
    samples, detections = peers.read(kitti, "0001")
    return samples, list(map(peers.told, peers.track(samples, detections))), baseline.track(samples, detections)


def test_on_pointrcnns_boxes_we_beat_the_baseline(sequence):
    samples, ours, theirs = sequence
    row, their_row = (KITTI_TRACKING.score(peers.pool_of(samples, each)).rows["car"] for each in (ours, theirs))
    assert len(samples) == 447 and row["hota"] >= their_row["hota"] + 3 and row["id_switches"] <= 2
    assert TRACKING.score(peers.pool_of(samples, ours)).rows["car"]["moving_error_mps"] < 1


def test_eval_agrees_with_trackeval(kitti, sequence, reference_python, tmp_path):
    samples, _, results = sequence  # the baseline's, which has more switches to count
    labels = kitti / "tracking/training/label_02"
    path = tmp_path / "ours/data/0001.txt"
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        for sample, found in zip(samples[:-3], results, strict=False):  # the last frames have no rows
            for row, number in enumerate(found.ids):
                if line := format_results(found.boxes[[row]], sample.sight):
                    file.write(f"{int(sample.name)} {number} {line}")
    (tmp_path / "label_02").symlink_to(labels)
    (tmp_path / "evaluate_tracking.seqmap.training").write_text("0001 empty 000000 000447\n")
    command = [reference_python("trackeval", *TRACKEVAL), "-c", SCRIPT, tmp_path]
    theirs = subprocess.run(command, check=True, env=foreign_environment(), stdout=subprocess.PIPE).stdout

    evaluate([labels / "0001.txt"], tmp_path / "out", [path], protocol="kitti-tracking")
    ours = json.loads((tmp_path / "out/scores.json").read_text())["runs"][0]["scores"]["kitti-tracking"]["car"]
    expected = json.loads(theirs.splitlines()[-1])
    assert [ours[key] for key in ("hota", "deta", "assa", "mota", "id_switches")] == pytest.approx(expected, abs=1e-6)
    assert ours["id_switches"] > 3


def test_the_labels_score_perfectly_and_each_fault_shows(sequence):
    samples = sequence[0][:60]
    cars = [s.labels[np.array(s.labels.kinds) == "Car"] for s in samples]
    perfect = TRACKING.score(peers.pool_of(samples, cars)).rows["car"]
    assert (perfect["hota"], perfect["mota"], perfect["id_switches"]) == pytest.approx((100, 100, 0))
    renamed = [
        replace(each, ids=each.ids + 500 * (k > 0), velocity=np.full((len(each.ids), 2), (3, 4)))
        for k, each in enumerate(cars)
    ]
    row = TRACKING.score(peers.pool_of(samples, renamed)).rows["car"]
    assert (row["id_switches"], row["parked_speed_mps"]) == (len(cars[0].ids), 5) and row["hota"] < 100


def test_detect_tracks_drive_0009(kitti, drive_bag, drive_lines):
    samples = figures.drive(kitti.parent, "0009")
    found = read_results(drive_bag.parent / "out").assign(samples)
    row = TRACKING.score(peers.pool_of(samples, found)).rows["car"]
    assert row["with_id_percent"] == 100 and row["with_velocity_percent"] > 85 and row["assa"] > 70
    assert row["parked_speed_mps"] < 0.5 and row["moving_error_mps"] < 1


@pytest.fixture(scope="module")
def real_frames(kitti):
    samples = figures.drive(kitti.parent, "0009")[:30]
    samples = [replace(sample, cameras=()) for sample in samples]
    return samples, [each.frame for each in figures.detected(samples[:12], figures.Bystander(), poses=False)]


def test_the_lidar_alone_follows_the_real_poses(real_frames):
    samples, frames = real_frames
    truth = samples[0].poses[0][1].inverse() @ samples[11].poses[0][1]
    assert np.linalg.norm((frames[11].ego.odom_from_base.translation_m - truth.translation_m)[:2]) < 0.5
    assert {frame.ego.source for frame in frames[1:]} == {"lidar"} and truth.translation_m[0] > 10


def test_obstacles_cast_into_real_sweeps_are_found_and_the_path_is_otherwise_clear(real_frames):
    samples, frames = real_frames
    rng = np.random.default_rng(0)
    found = []
    for k, (sample, frame) in enumerate(zip(samples, frames, strict=False)):
        known = sample.labels.boxes.moved(sample.base_from_cloud)
        path = planted.path_ahead([s.poses[0][1] for s in samples[k:]], 30)
        found += [
            planted.trial(Detections(frame, known, (), ()), path, shape, rng) for shape in planted.SHAPES.values()
        ]
        boxes = ObstacleFinder(Rig()).find(Detections(frame, known, (), ()))[1].boxes
        assert len(planted.false_on_path(boxes, path, known)) == 0
    hits = [hit for _, hit in filter(None, found)]
    assert len(hits) > 20 and np.mean(hits) >= 0.9
