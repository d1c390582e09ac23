import numpy as np
import pytest
from tools.evaluation.cases import objects, pool

from fusion_perception.tools.evaluation.waymo_ap import WAYMO_AP


def test_a_backwards_box_counts_for_ap_and_not_for_aph():
    # Best first: right, 1 m off (IoU 0.6), backwards. Precision 1, 1/2, 2/3; by heading 1, 1/2, 1/3.
    found = objects(("Car", 10, {"score": 0.9}), ("Car", 21, {"score": 0.8}), ("Car", 30, {"score": 0.7, "yaw": np.pi}))
    rows = WAYMO_AP.score(pool(objects(("Car", 10), ("Car", 20), ("Car", 30), ("Car", 40)), found)).rows
    assert rows["car level 1"] == pytest.approx({"objects": 4, "ap": 25 * (1 + 2 / 3), "aph": 25 * (1 + 1 / 3)})


def test_heading_is_weighted_by_its_error_and_people_need_less_overlap():
    truth = objects(("Pedestrian", 10, {"length": 2, "yaw": 3 * np.pi / 4}), ("Cyclist", 20), ("Truck", 30))
    found = objects(("Pedestrian", 10, {"length": 2, "yaw": -3 * np.pi / 4}), ("Cyclist", 21), ("Truck", 31))
    rows = WAYMO_AP.score(pool(truth, found)).rows
    assert rows["pedestrian level 2"] == pytest.approx({"objects": 1, "ap": 100, "aph": 50})
    assert (rows["cyclist level 2"]["ap"], rows["truck level 2"]["ap"]) == (100, 0)


def test_level_1_needs_six_points_and_level_2_one():
    truth = objects(("Car", 10), ("Car", 20), ("Car", 30), ("Car", 40))
    rows = WAYMO_AP.score(
        pool(truth, objects(("Car", 10, {"score": 0.5}), ("Car", 20), ("Car", 40)), [6, 5, 1, 0])
    ).rows
    assert [(rows[f"car level {n}"]["objects"], rows[f"car level {n}"]["ap"]) for n in (1, 2)] == [
        (1, 100),
        (3, pytest.approx(200 / 3)),
    ]
