"""A depth camera and a stereo pair through the real nodes, with no rig file."""

import numpy as np
import pytest
from preprocess import depth_rigs as rigs
from ros.test_replay import assert_equal_to_detect

from fusion_perception.recordings.bag_writer import write_bag
from support import boxes_of, cli, read_lines

pytestmark = pytest.mark.slow


def test_a_depth_camera_ahead_and_a_pair_behind_give_the_boxes_of_detect(graph, tmp_path):
    rng = np.random.default_rng(0)
    solids = [*rigs.cube(2), *rigs.cube(-2.5)]
    ahead = rigs.Camera()
    behind = rigs.pair(rigs.Camera(rpy_deg=(0, 10, 180)), -0.12)
    depth = rigs.realsense(ahead, [ahead.depth_m(solids, rng) for _ in range(3)])
    stereo = rigs.stereo(behind, [[camera.rgb(solids, rng) for camera in behind] for _ in range(3)])
    write_bag(tmp_path / "bag", rigs.in_order(rigs.odometry(3), depth, stereo))
    assert cli("detect", tmp_path / "bag", "--out", tmp_path / "out").returncode == 0
    lines = read_lines(tmp_path / "out")
    assert [line["planner"] for line in lines] == ["go"] * 3
    assert sorted(boxes_of(lines[-1]).center[:, 0]) == pytest.approx([-2.5, 2], abs=0.2)

    graph.replay(tmp_path / "bag")
    assert_equal_to_detect(graph, lines)
