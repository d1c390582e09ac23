import numpy as np
import pytest
from scipy.spatial import KDTree

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.simulator import people, vehicles
from fusion_perception.simulator.sweeps import city_sweep


@pytest.mark.parametrize("make", [vehicles.light_truck, vehicles.bus, vehicles.long_truck, people.motorcyclist])
def test_a_label_fits_its_model(make):
    for seed in range(5):
        model = make(np.random.default_rng(seed))
        box = Boxes.of([[0, 0, model.size[2] / 2, *model.size, 0]], [0])
        assert box.contains(model.corners, 0.06).all()
        assert np.ptp(model.corners, axis=0) == pytest.approx(model.size, abs=0.15)


def test_city_sweeps_show_people_under_roofs_and_side_by_side():
    seen = roofed = paired = 0
    for sample in (city_sweep(0, number) for number in range(3)):
        cloud = sample.cloud()[:, :3]
        boxes = sample.labels.boxes[sample.labels.boxes.names == "pedestrian"]
        boxes = boxes[np.hypot(*boxes.center[:, :2].T) < 30]
        centres = boxes.center[boxes.contains(cloud).sum(axis=1) >= 10]
        seen += len(centres)
        for centre, near in zip(centres, KDTree(cloud[:, :2]).query_ball_point(centres[:, :2], 0.4), strict=True):
            roofed += (cloud[near, 2] > centre[2] + 1.3).any()
            paired += (np.linalg.norm(centres - centre, axis=1) < 1.05).sum() > 1
    assert seen > 30 and roofed > 0.1 * seen and paired > 0.2 * seen
