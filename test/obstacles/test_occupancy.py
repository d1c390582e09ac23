from dataclasses import replace

import numpy as np
import pytest
from obstacles.sweeps import detections_of, obstacles_in, placed, sweep
from tracking.planted import SHAPES, block
from tracking.world import ego_at, pose

from fusion_perception.config.rig import Rig
from fusion_perception.frames import Occupancy
from fusion_perception.obstacles.finder import ObstacleFinder

FREE = Occupancy.FREE
OCCUPIED = Occupancy.OCCUPIED
UNSEEN = Occupancy.UNSEEN


def most_occupied(grid, x, y):
    return grid.resampled(np.array([[0.1, 0, x - 0.3], [0, 0.1, y - 0.3]]), 7).max()


def drive(steps):
    """Each step is the vehicle's x, y and yaw, and the shapes on the ground. They are half a second apart."""
    finder = ObstacleFinder(Rig())
    for number, (place, shapes) in enumerate(steps):
        ego = replace(ego_at(0), odom_from_base=pose(*place))
        points = sweep(*(ego.odom_from_base.inverse().apply(shape) for shape in shapes), seed=number)
        _, obstacles = finder.find(detections_of(points, seconds=number / 2, ego=ego))
    return obstacles


@pytest.mark.parametrize("height_m", [0.5, 1.875])
def test_the_road_is_free_up_to_a_wall_and_unseen_behind_it(height_m):
    grid = obstacles_in(placed(block(0.4, 4, 3), 10.2, 5), height_m=height_m).occupancy
    assert [most_occupied(grid, *xy) for xy in ((8, 4), (12, -6), (-9, 0), (14, 7), (99, 0))] == [FREE] * 3 + [
        UNSEEN
    ] * 2
    assert most_occupied(grid, 10, 5) == OCCUPIED


def test_what_has_left_is_cleared():
    obstacles = drive([((0, 0), [placed(SHAPES["child"], 4, 0)])] * 4 + [((0, 0), [])])
    assert most_occupied(obstacles.occupancy, 4, 0) != OCCUPIED
    assert len(obstacles.points) == 0


def test_a_cube_that_passes_under_the_lowest_beam_stays_where_it_is_as_the_vehicle_turns():
    cube = [placed(SHAPES["cube"], 8, 0)]
    obstacles = drive([((x, 0), cube) for x in (0, 1, 2, 3, 4)] + [((5, 0, 0.5), cube)] * 7)
    place = 3 * np.cos(0.5), -3 * np.sin(0.5)
    assert len(obstacles_in(placed(SHAPES["cube"], *place)).points) == 0
    assert most_occupied(obstacles.occupancy, *place) == OCCUPIED
    np.testing.assert_allclose(obstacles.boxes.center[:, :2], [place], atol=0.35)
