"""Someone else's weights, from their files through the real nodes."""

import numpy as np
import pytest
from detectors.imported import marker_models as models
from preprocess import depth_rigs as rigs
from ros.test_boxes_topic import classes_in

from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from support import cli

pytestmark = pytest.mark.slow


def test_an_imported_pack_runs_live_with_its_own_classes(graph, tmp_path):
    source = models.write_centerpoint(tmp_path / "source")
    assert cli("import-model", source, "--out", tmp_path / "pack", "--fusion-model", "simulated").returncode == 0
    rng = np.random.default_rng(0)
    sweeps = []
    for number in range(2):
        floor = rng.uniform((-15, -15, -2), (15, 15, -2), (5000, 3))
        points = np.vstack([floor, (7.2, -4.6, models.MARKER_Z_M - 2)])
        sweeps += rigs.published("/points", "lidar", number, lambda head, p=points: messages.cloud(head, p, "xyz"))
    write_bag(tmp_path / "bag", sweeps)
    graph.replay(tmp_path / "bag", "--composed", "--ros-args", "-p", f"model:={tmp_path / 'pack'}")
    assert graph.finish() == 0
    graph.spin_until(lambda: len(graph.detections) == 2)
    assert [classes_in(message) for message in graph.detections] == [{"trailer"}] * 2
