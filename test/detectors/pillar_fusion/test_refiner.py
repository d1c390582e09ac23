import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion import refiner, windows
from fusion_perception.detectors.pillar_fusion.bev import (
    CODE,
    DOUBLE_YAW,
    FORWARD,
    LOG_SIZE,
    OFFSET,
    PEAKS,
    QUALITY,
    Proposals,
)
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.pillar_fusion.pillars import CHANNELS
from fusion_perception.geometry.boxes import Boxes


def proposals(boxes, forward=0.0):
    return Proposals(boxes, np.eye(4)[boxes.label] + 0.1, np.full((len(boxes), 2), forward))


def test_a_code_is_read_in_the_proposals_axes_with_the_sensor_ahead_and_left():
    # The sensor lies behind this box and to its right, so both of its axes are mirrored. The box looks along +y.
    boxes = Boxes.of([[-10, 20, 0.8, 4, 2, 1.5, np.pi / 2]], [0])
    code = np.zeros(CODE)
    code[OFFSET] = (0.5, 0.2)
    code[LOG_SIZE] = (np.log(1.1), 0, 0)
    code[FORWARD] = (3, 0)
    code[QUALITY] = 1
    code[[OFFSET.start, LOG_SIZE.start]] /= refiner.LENGTH_TRUST
    code[DOUBLE_YAW] = np.sin(0.2), np.cos(0.2) - 1

    def network(_):
        return np.array([[0, 9, 0, 0, 0, *code]])

    got = refiner.refine(network, np.zeros((0, 3), np.float32), proposals(boxes))[0]
    np.testing.assert_allclose([*got.center[0], *got.size[0]], [-9.8, 19.5, 0.8, 4.4, 2, 1.5])
    assert got.yaw[0] == pytest.approx(-np.pi / 2 + 0.1) and got.label.tolist() == [1]
    outvoted = refiner.refine(network, np.zeros((0, 3), np.float32), proposals(boxes, forward=5.0))[0]
    assert outvoted.yaw[0] == pytest.approx(np.pi / 2 + 0.1)


def test_the_input_is_the_same_however_dense_or_ordered_the_points_are():
    rng = np.random.default_rng(0)
    points = (rng.integers((100, 20, 3), (150, 40, 16), (2000, 3)) + 0.5).astype(np.float32) * refiner.VOXEL_M
    boxes = Boxes.of([[11.2, 2.7, 0.75, 4, 1.8, 1.5, 0.1], [40, 0, 1, 1, 1, 2, 0]], [0, 2])
    inputs = refiner.encode(points, boxes)[0]
    denser = refiner.encode(rng.permutation(np.tile(points, (5, 1))), boxes)[0]
    np.testing.assert_allclose(np.sort(denser, axis=2), np.sort(inputs, axis=2), atol=1e-6)
    assert len(np.unique(inputs[0, 0], axis=0)) == refiner.POINTS
    assert not inputs[0, 1, :, : refiner.SHARED.start].any()  # nothing lies near the second box


@pytest.mark.slow
def test_the_arithmetic_on_pointpillars_range_is_under_13_gflops():
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from fusion_perception.detectors.pillar_fusion.modules import load_module

    shapes = {"fusion": (1, 280, 320, CHANNELS), "refiner": (1, PEAKS, refiner.POINTS, refiner.FEATURES)}
    shapes["classifier"] = (100, *windows.SHAPE)
    gflops = {}
    for role, shape in shapes.items():
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            load_module(load_pillar_fusion_pack("default"), role).eval()(torch.zeros(shape))
        gflops[role] = counter.get_total_flops() / 1e9
    print(gflops)
    assert min(gflops.values()) > 1 and sum(gflops.values()) < 13
