import numpy as np
import pytest
from obstacles.sweeps import detections_of, placed, sweep
from tracking.planted import block

from fusion_perception.config.rig import Rig
from fusion_perception.pipeline import Scene
from fusion_perception.recordings import obstacle_messages
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import header, serialised

HEAD = header(5, "base_link")


@pytest.fixture(scope="module")
def result():
    """A wall 10 m ahead and to the left, seen by a LiDAR that looks only forwards."""
    points = sweep(placed(block(0.4, 4, 3), 10.3, 5), beams=32)
    return Scene(Rig()).update(detections_of(points[points[:, 0] > 0]))


def sent(message):
    return typestore().deserialize_cdr(serialised(message), message.__msgtype__)


def test_the_scan_tells_an_obstacle_from_a_clear_bearing_and_from_an_unseen_one(result):
    scan = sent(obstacle_messages.scan(HEAD, result.obstacles.points, result.frame.points))
    beams = np.rint((np.array([np.arctan2(5, 10.1), -0.5, 3]) - scan.angle_min) / scan.angle_increment).astype(int)
    np.testing.assert_allclose(scan.ranges[beams], [np.hypot(10.1, 5), np.inf, np.nan], atol=0.1)
    assert scan.angle_max == pytest.approx(scan.angle_min + (len(scan.ranges) - 1) * scan.angle_increment)


def test_the_grid_has_rows_of_y_and_columns_of_x(result):
    grid = sent(obstacle_messages.occupancy(HEAD, result.obstacles.occupancy))
    corner = grid.info.origin.position
    cells = ((np.array([(10.1, 5), (10.1, -5), (13, 6.5)]) - (corner.x, corner.y)) / grid.info.resolution).astype(int)
    assert grid.data[cells[:, 1] * grid.info.width + cells[:, 0]].tolist() == [100, 0, -1]


def test_the_points_are_the_walls_alone(result):
    points = sent(obstacle_messages.obstacle_points(HEAD, result.obstacles.points)).data.view("<f4").reshape(-1, 3)
    np.testing.assert_allclose([points.min(axis=0)[:2], points.max(axis=0)[:2]], [(10.1, 3), (10.5, 7)], atol=0.1)
