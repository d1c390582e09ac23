import copy

import numpy as np
import pytest
import torch

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.modules import load_module
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.pillar_fusion.regions import PARTS
from fusion_perception.training.pictures import Picture
from fusion_perception.training.pruning import prune
from fusion_perception.training.region_samples import NOTHING, region_targets
from support import cli

pytestmark = pytest.mark.slow


def test_channels_that_repeat_others_go_without_changing_the_answer():
    torch.manual_seed(0)
    whole = CameraNetwork().eval()
    for name, weight in whole.named_parameters():
        writes_prunable = name.endswith("conv1.weight") or (name.startswith("layer1") and "conv2" in name)
        if writes_prunable:
            weight.data[1::2] = 2 * weight.data[::2]
    images = 255 * torch.rand(4, 3, 128, 256)
    pruned = copy.deepcopy(whole)
    prune(pruned, 0.5, images[1:])
    loaded = CameraNetwork().eval()
    loaded.load_state_dict(pruned.state_dict())
    assert loaded.size < 0.55 * whole.size and len(loaded.conv1.weight) == 32
    for got, expected in zip(loaded.maps(images[:1]).features, whole.maps(images[:1]).features, strict=True):
        assert (got - expected).norm() < 0.02 * expected.norm()


def test_weights_from_before_the_head_for_regions_give_one_output():
    state = load_module(load_pillar_fusion_pack("default"), "camera").state_dict()
    network = CameraNetwork().eval()
    network.load_state_dict({name: tensor for name, tensor in state.items() if not name.startswith("regions.")})
    assert network(torch.zeros(1, 3, 64, 64)).shape[0] == 64


def test_regions_are_named_after_what_lies_under_them_and_unlabelled_ones_are_not_nothing():
    person = np.array([[40.0, 40, 72, 136]])
    crop = Picture(None, None, person, np.array([2]), np.array([[160.0, 0, 320, 224]]), None)
    targets = region_targets(crop, (320, 224), np.random.default_rng(0))
    rows, columns = np.divmod(targets["parts"] // PARTS, 320 // STRIDE)
    middles = (np.column_stack([columns.mean(axis=1), rows.mean(axis=1)]) + 0.5) * STRIDE
    people, nothing = (middles[targets["shows"] == label] for label in (2, NOTHING))
    assert len(people) > 15 and (abs(people - (56, 88)) < (20, 40)).all()
    assert len(nothing) > 15 and (nothing[:, 0] < 160).all()


def test_train_prunes_the_camera_and_leaves_the_other_networks(astyx, tmp_path):
    (split := tmp_path / "split.txt").write_text("0\n40\n80\n120\n")
    arguments = ["train", astyx, "--split", split, "--prune", "0.5", "--minutes", "0.05", "--out", tmp_path / "out"]
    refused = cli(*arguments, "--from", "simulated")
    assert refused.returncode == 1 and "--prune needs a pack with a camera network" in refused.stderr
    done = cli(*arguments, "--from", "default")
    assert done.returncode == 0, done.stderr
    pack, parent = map(load_pillar_fusion_pack, (str(tmp_path / "out"), "default"))
    assert load_module(pack, "camera").size < 0.6 * load_module(parent, "camera").size
    assert pack.card.fusion == parent.card.fusion and pack.card.camera.steps > parent.card.camera.steps
