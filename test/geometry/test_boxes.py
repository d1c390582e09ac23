from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform

CAR = Boxes.of([10, 5, 1, 4.5, 1.8, 1.5, np.radians(30)], [0])


def test_corners_of_a_car_at_30_degrees():
    np.testing.assert_allclose(CAR.corners()[0, [0, 6]], [[11.4986, 6.9044, 0.25], [8.5014, 3.0956, 1.75]], atol=1e-4)


def test_moving_a_box_moves_its_corners():
    turn = Transform.from_rpy("a", "b", (0, 0, 2.9), (1, -2, 0.5))
    np.testing.assert_allclose(CAR.moved(turn).corners(), turn.apply(CAR.corners()), atol=1e-9)


def test_contains_follows_the_heading():
    assert CAR.contains(np.array([[11.8, 6.1, 1], [11.8, 3.9, 1], [10, 5, 1.8]])).tolist() == [[True, False, False]]


def test_boxes_keep_their_classes_when_tables_are_joined_and_refuse_a_transform_from_another_frame():
    box = Boxes.of([[1, 2, 0, 4, 2, 1.5, 0]], [0])
    taxi = replace(box.named(["taxi"]), frame="base_link")
    forklift = replace(box.named(["forklift"]), frame="lidar")
    joined = Boxes.join([box, taxi, forklift])
    assert (joined.names.tolist(), joined.label.tolist(), joined.frame) == (["car", "taxi", "forklift"], [0, 8, 9], "")
    map_from_base = Transform.from_rpy("map", "base_link", (0, 0, 0), (5, 0, 0))
    assert taxi.moved(map_from_base).frame == "map"
    with pytest.raises(ValueError, match="cannot move boxes in lidar"):
        forklift.moved(map_from_base)
