import numpy as np
import pytest

from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform


@pytest.mark.parametrize(("height_m", "pitch_deg"), [(0.5, 0), (1.7, 5), (3, -15)])
def test_heights_hold_on_a_curved_road_under_any_mount(height_m, pitch_deg):
    rng = np.random.default_rng(0)
    road = rng.uniform((-50, -20, 0), (50, 20, 0), (20000, 3))
    roofs = rng.uniform((10, -1, 1.5), (14, 1, 1.5), (500, 3))
    ghosts = rng.uniform((-30, -20, -4), (30, 20, -2), (10, 3))
    points = np.concatenate([road, roofs, ghosts])
    points[:, 2] += (points[:, 0] / 60) ** 2
    lidar_from_road = Transform.from_rpy("road", "lidar", (0, np.radians(pitch_deg), 0), (0, 0, height_m)).inverse()
    cloud = lidar_from_road.apply(points).astype(np.float32)
    heights = find_ground(cloud, "lidar").flatten(cloud)[:, 2]
    assert np.percentile(abs(heights[: len(road)]), 95) < 0.08
    np.testing.assert_allclose(heights[len(road) : -len(ghosts)], 1.5, atol=0.08)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_a_wall_or_a_few_points_are_no_ground(count):
    wall = np.random.default_rng(0).uniform((5, -30, -2), (5, 30, 3), (count, 3)).astype(np.float32)
    assert find_ground(wall, "lidar") is None
