"""From a bag to one's own pack. The runs are far too short to gain accuracy: docs/results.md has that."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.labelled.sets import label_paths, sequence_folders
from fusion_perception.recordings.results import objects
from fusion_perception.recordings.sample import Labels
from fusion_perception.ros import wire
from fusion_perception.training import own_classes
from fusion_perception.training.data import _parted, spread
from support import cli, run_pipeline, run_tracking, sample_messages

pytestmark = pytest.mark.slow


def test_two_processes_self_train_on_a_corrected_set_and_learn_its_class(tmp_path):
    write_bag(tmp_path / "bag", sample_messages(6))
    assert cli("label", tmp_path / "bag", "--out", tmp_path / "set", "--range-m", 25).returncode == 0
    corrected = label_paths(sequence_folders(tmp_path / "set")[0])[:2]
    for path in corrected:
        file = json.loads(path.read_text())
        for found in file["objects"]:
            found["label"] = found["label"].replace("car", "Taxi")
        path.write_text(json.dumps(file))
    stored = {path: path.read_bytes() for path in (tmp_path / "set").rglob("*.json")}

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    options = ["--from", "default", "--rounds", "2", "--minutes", "0.1", "--out", tmp_path / "pack"]
    command = [*torchrun, "-m", "fusion_perception", "train", tmp_path / "set", *options]
    done = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    print(done.stderr)
    assert done.returncode == 0 and "in 2 processes" in done.stderr and done.stderr.count("Wrote the pack") == 1
    assert all(path.read_bytes() == data for path, data in stored.items())

    pack = load_pillar_fusion_pack(str(tmp_path / "pack"))
    parent = load_pillar_fusion_pack("default")
    assert pack.likes == {"taxi": "car"} and pack.card.fusion.cpu and "NC" in pack.card.origin.licence
    assert len(pack.card.origin.runs) == len(parent.card.origin.runs) + 2
    assert "held_out_model_labelled_car_far_ap_before" in pack.card.scores
    detector = load_detector(DetectorSettings(model=str(pack.folder), range_m=30), print)
    frame = run_tracking(detector, sample_messages(1))[0]
    assert {"taxi", "cyclist"} <= {found["label"] for found in objects(frame.seen)}
    assert frame.tracks.boxes.classes.label("taxi") == 8 and 8 in frame.tracks.boxes.label


def test_an_own_class_crosses_between_the_nodes(detector):
    detected = run_pipeline(detector, sample_messages(1))[0]
    detected = replace(detected, boxes=detected.boxes[:1].named(["golf_cart"]))
    assert wire.decode(wire.encode(detected, None), type(detected)).boxes.names[0] == "golf_cart"


def frames(drive, count, by_model=False):
    source = SimpleNamespace(by_model=by_model)
    return [SimpleNamespace(drive=drive, stamp_ns=i * 10**8, source=source) for i in range(count)]


def test_the_end_of_a_lone_drive_is_held_out_behind_a_gap_and_of_many_drives_a_whole_one():
    one = _parted(frames("a", 300), [])
    assert (one.train[-1].stamp_ns, one.held_out[0].stamp_ns, len(one.held_out)) == (25 * 10**9, 27 * 10**9, 30)
    many = _parted([frame for drive in "abcdef" for frame in frames(drive, 10)], [])
    assert [frame.drive for frame in many.held_out] == ["b"] * 10 and len(many.train) == 50


def test_where_frames_are_too_many_the_corrected_ones_stay():
    kept = spread(frames("a", 100, by_model=True) + frames("b", 3), 13)
    assert [frame.stamp_ns // 10**8 for frame in kept] == [*range(0, 100, 10), 0, 1, 2]


def test_an_own_class_is_like_the_one_nearest_in_size_unless_told():
    boxes = Boxes.of([[5, 0, 0, 0.4, 0.4, 0.9, 0]] * 5 + [[9, 0, 0, 11, 2.5, 3, 0]] * 5, [4] * 10)
    samples = [SimpleNamespace(labels=Labels.of(boxes, ["Traffic cone"] * 5 + ["Tram"] * 5))]
    likes = own_classes.choose(samples, ["traffic_cone", "Tram = Car"], CLASSES, {"bus": "truck"}, print)
    assert likes == {"bus": "truck", "traffic_cone": "pedestrian", "tram": "car"}
    for asked, message in (("cone", "0 boxes.*traffic_cone"), ("tram=boat", "'car', 'truck'"), ("car", "built-in")):
        with pytest.raises(PerceptionError, match=message):
            own_classes.choose(samples, [asked], CLASSES, {}, print)


@pytest.fixture(scope="module")
def streets():
    from fusion_perception.training.replay import simulated_scenes

    return simulated_scenes(0, radar=True, seed=0)


def test_a_class_that_the_labels_lack_is_labelled_by_the_pack_and_not_taught_as_clutter(streets):
    from fusion_perception.detectors.pillar_fusion.modules import load_module
    from fusion_perception.detectors.pillar_fusion.networks.fusion import SparseFusion
    from fusion_perception.runtime.torch_backend import TorchNetwork
    from fusion_perception.training.augment import Augmenter

    network = TorchNetwork(SparseFusion(load_module(load_pillar_fusion_pack("default"), "fusion")))
    scenes = [replace(scene, boxes=scene.boxes[scene.boxes.label != 0]) for scene in streets]

    def cars(lacking):
        augmenter = Augmenter(scenes, np.ones(len(scenes)), [], network, lacking)
        return sum((augmenter.wedge(np.random.default_rng(seed), 0).boxes.label == 0).sum() for seed in range(6))

    assert cars([]) == 0 and cars([0]) > 5


def test_a_narrow_network_learns_to_answer_like_a_wide_one(streets):
    import torch

    from fusion_perception.detectors.pillar_fusion.modules import load_module
    from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork
    from fusion_perception.training import replay
    from fusion_perception.training.fusion_samples import FusionSamples
    from fusion_perception.training.losses import fusion_loss
    from fusion_perception.training.start import take_over

    teacher = load_module(load_pillar_fusion_pack("default"), "fusion").eval()
    same = FusionNetwork(load_pillar_fusion_pack("default").card.width)
    narrow = FusionNetwork(0.5)
    samples = FusionSamples(replay.augmenter_of(streets), replay.any_camera())
    batch = replay.mixed(None, samples.batch, 1.0)(np.random.default_rng(0), 0, 1)
    batch = {name: torch.from_numpy(array) for name, array in batch.items()}
    for student in (same, narrow):
        take_over(student, teacher.state_dict())
    assert fusion_loss(same.eval(), teacher, False, batch).item() == pytest.approx(0, abs=1e-2)
    optimiser = torch.optim.Adam(narrow.parameters(), 5e-3)
    losses = []
    for _ in range(12):
        optimiser.zero_grad()
        losses.append(fusion_loss(narrow, teacher, True, batch))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.6 * losses[0]
