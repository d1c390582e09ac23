"""What users stored with release 0.1.0 still opens. Its files come from the history."""

import io
import subprocess
import tarfile

import numpy as np
import pytest

from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.pillar_fusion.detector import Detector, DetectorSettings
from fusion_perception.simulator.street import Street
from support import ROOT, assert_same_boxes, run_pipeline, sample_messages, share_found

pytestmark = pytest.mark.slow
RELEASE = "8f899eb"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    done = subprocess.run(["git", "archive", RELEASE, "models", "params"], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_its_rig_file_loads(released):
    assert {sensor.kind for sensor in load_rig(released / "params/example_rig.yaml").sensors.values()} > {"lidar"}


def test_its_pack_detects_by_onnx_runtime_and_by_torch(released):
    def boxes_by(backend):
        settings = DetectorSettings(model=str(released / "models/default"), backend=backend, range_m=30)
        return run_pipeline(Detector(settings, print), sample_messages(1))[0].boxes

    boxes, truth = boxes_by("onnxruntime"), Street().truth(0)
    assert share_found(truth[np.hypot(*truth.center[:, :2].T) < 25], boxes, 0.7) >= 0.9
    assert_same_boxes(boxes_by("torch"), boxes, 0.02)


def test_a_run_that_it_stopped_goes_on_from_its_weights_and_step(released, tmp_path):
    import torch
    from safetensors.torch import load

    from fusion_perception.detectors.pillar_fusion.bev import fusion_inputs
    from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
    from fusion_perception.training.checkpoint import load_checkpoint
    from fusion_perception.training.loop import Schedule, fit

    pack = load_pack(str(released / "models/default"))
    weights = load(pack.read(pack.weights("fusion")))
    path = tmp_path / "fusion.pt"
    momentum = {"state": {0: {"momentum": torch.zeros(32, 32, 3, 3)}}, "param_groups": []}
    state = {"averaged": weights, "network": weights, "adam": momentum, "muon": momentum}
    torch.save({"format_version": 1, "steps": 500, "seconds": 59.99, **state}, path)

    points = np.random.default_rng(0).uniform((-5, -5, 0), (5, 5, 2), (99, 3)).astype(np.float32)
    cells = fusion_inputs("cells", points, np.zeros((99, 5), np.float32), 80)._asdict()
    network = FusionNetwork()

    def loss(batch):
        (*_, mixed), logits = (sparse := SparseFusion(network)).maps(*batch.values())
        return logits.mean() + sparse.codes((*_, mixed), batch["fine"], torch.arange(3)).mean()

    fit(network, loss, lambda *_: cells, Schedule(1, 1e-3, 0, muon=True), path, print)
    assert load_checkpoint(path, network).steps > 500
    torch.testing.assert_close(network.fine[0][0].weight[:, :32], weights["fine.0.0.weight"].float(), atol=1e-3, rtol=0)
