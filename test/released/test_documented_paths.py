"""The import paths and the `python -m` commands that the release's manual shows."""

import ast
import importlib.util
from pathlib import Path

import numpy as np
import pytest

from fusion_perception.frames import TrackedFrame
from fusion_perception.pipeline import perceive
from fusion_perception.tracking.paths import predict_paths


@pytest.mark.parametrize("module", ["ros.generate_messages", "training.pasted_set", "training.simulator.sample_drive"])
def test_a_module_can_still_be_run(module):
    """They are not run here, since they write into the installation or need KITTI."""
    source = Path(importlib.util.find_spec(f"fusion_perception.{module}").origin).read_text()
    conditions = [ast.unparse(node.test) for node in ast.parse(source).body if isinstance(node, ast.If)]
    assert "__name__ == '__main__'" in conditions


def test_perceive_gives_the_documented_fields(stored):
    rig = str(stored / "doctor/rig.yaml")
    *_, result = perceive(str(stored / "bags/drive_0000"), rig=rig, range_m=30)
    assert isinstance(result, TrackedFrame)
    assert result.frame.stamp_ns == 1_000_200_000_000
    assert result.frame.ego.twist[0] == pytest.approx(10.8, abs=0.3)
    tracks = result.tracks
    boxes = tracks.boxes
    count = len(set(tracks.ids))
    assert count > 5
    assert boxes.center.shape == boxes.size.shape == (count, 3)
    assert boxes.yaw.shape == boxes.label.shape == boxes.score.shape == (count,)
    assert tracks.velocity.shape == (count, 2)
    np.testing.assert_allclose(predict_paths(tracks)[:, 0, :2], boxes.center[:, :2], atol=1e-4)
