import numpy as np
import pytest
from obstacles.sweeps import detections_of, obstacles_in, placed, sweep
from tracking.planted import SHAPES, block, trunk
from tracking.world import boxes, ego_at

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.weather import FOG, RAIN, SNOW

LIDARS = [(16, 1.875), (64, 1.875), (128, 1.875), (16, 0.5), (64, 0.5)]


def found(*shapes, **settings):
    obstacles = obstacles_in(*shapes, **settings)
    return obstacles.boxes, obstacles.outlines


@pytest.mark.parametrize("name", SHAPES)
def test_a_low_obstacle_is_one_box_on_the_ground_round_its_footprint(name):
    shape = placed(SHAPES[name] * (0.6 if name == "fallen tree" else 1, 1, 1), 11, 0.4, 1.0)
    box, (outline,) = found(shape)
    assert len(box) == 1 and np.linalg.norm(box.center[0, :2] - (11, 0.4)) < 0.4
    assert box.size[0, 2] == pytest.approx(shape[:, 2].max(), abs=0.1)
    assert box.center[0, 2] == pytest.approx(box.size[0, 2] / 2, abs=0.05)
    assert outline is None or abs(outline).max(axis=0) == pytest.approx(box.size[0, :2] / 2, abs=0.01)


def test_what_lies_in_a_weak_box_is_boxed_apart_from_its_neighbour():
    shapes = placed(block(1.8, 0.6, 1.7), 11, -1.3), placed(SHAPES["cube"], 11.5, 0.1)
    assert len(found(*shapes)[0]) == 1
    box, _ = found(*shapes, weak=Boxes.of([[11, -1.3, 0.85, 1.8, 0.6, 1.7, 0]], [3]))
    np.testing.assert_allclose(sorted(box.center[:, 1]), [-1.3, 0.1], atol=0.2)


def ramp(x, slope):
    return np.array([(x + along, y, z) for y in (-60, 60) for along, z in ((0, 0), (60, 0), (60, 60 * slope))])


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(ramp(10, 0.05), id="slope"),
        pytest.param(ramp(15, 0.12), id="steep slope"),
        pytest.param(placed(block(100, 20, 0.15), 0, 12), id="kerb beside"),
        pytest.param(placed(block(20, 100, 0.15), 22, 0), id="kerb across"),
        pytest.param(placed(block(2, 8, 0.1), 10, 0), id="speed table"),
        pytest.param(placed(trunk(12, 0.6), 14, 0, np.pi / 2, 2.5), id="branch overhead"),
    ],
)
def test_what_is_no_obstacle(shape):
    assert len(found(shape)[0]) == 0


@pytest.mark.parametrize("beams", [16, 32])
@pytest.mark.parametrize("start_m", [3, 7, 12])
def test_a_speed_table_is_no_obstacle_to_a_low_and_sparse_lidar(beams, start_m):
    profile = ((0, 0), (1.3, 0.1), (2.7, 0.1), (4, 0))
    table = np.array([(start_m + along, y, z) for y in (-4, 4) for along, z in profile])
    assert len(found(table, beams=beams, height_m=0.5)[0]) == 0


def test_a_post_on_the_road_counts_and_one_behind_the_kerb_does_not():
    pavement = placed(block(100, 20, 0.15), 0, 14.5)
    post = block(0.3, 0.3, 1.2)
    box, _ = found(pavement, placed(post, 6, 7), placed(post, 6, -7))
    np.testing.assert_allclose(box.center[:, :2], [[6, -7]], atol=0.3)


@pytest.mark.parametrize("beams", [64, 16])
def test_a_wall_or_a_boom_across_the_lane_is_reported_over_its_width(beams):
    for shape in (placed(block(0.5, 40, 3), 20, 0), placed(block(0.2, 12, 0.4), 9, 0, z=0.9)):
        lane = np.column_stack([np.full(9, shape[:, 0].min()), np.linspace(-2, 2, 9), np.ones(9)])
        assert found(shape, beams=beams)[0].contains(lane, 0.2).any(axis=0).all()


def test_a_box_claims_its_own_points_only():
    car = placed(block(4.2, 1.8, 1.5), 12, 3, 0.5)
    cube = placed(SHAPES["cube"], 12, 0)
    assert found(car, cube)[0].center[:, 1].max() > 2
    np.testing.assert_allclose(found(car, cube, known=boxes((12, 3, 0.5)))[0].center[:, :2], [[12, 0]], atol=0.3)


def test_the_vehicles_outline_sets_the_clearance():
    shapes = placed(block(0.3, 0.3, 1.6), 1, 2), placed(trunk(4, 0.6), 14, 0, np.pi / 2, 2.5)
    body = {"x_m": (-1, 3), "y_m": (-1, 1), "height_m": 3.5}
    assert found(*shapes)[0].center[:, 0].round().tolist() == [1]
    assert sorted(found(*shapes, body=body)[0].center[:, 0].round()) == [1, 14]


@pytest.mark.parametrize(
    ("beams", "height_m", "start_m"), [(*lidar, start_m) for lidar in LIDARS for start_m in (3, 5, 8, 20)]
)
def test_a_ramp_of_a_fifth_is_no_obstacle(beams, height_m, start_m):
    assert len(found(ramp(start_m, 0.2), beams=beams, height_m=height_m)[0]) == 0


@pytest.mark.parametrize(("beams", "height_m"), LIDARS)
def test_a_ceiling_just_over_the_lidar_is_no_obstacle_and_what_stands_under_it_is(beams, height_m):
    ceiling = placed(block(200, 200, 0.3), 0, 0, z=height_m + 0.2)
    box, _ = found(ceiling, placed(SHAPES["cube"], 8, 0), beams=beams, height_m=height_m)
    np.testing.assert_allclose(box.center[:, :2], [[8, 0]], atol=0.3)


@pytest.mark.parametrize(("radius_m", "depth_m"), [(0.05, 0.42), (0.6, 0.3), (1.0, 0.45)])
def test_returns_from_under_the_road_are_no_obstacle(radius_m, depth_m):
    points = sweep()
    apart_m = np.hypot(points[:, 0] - 8, points[:, 1])
    points[apart_m <= max(radius_m, apart_m.min()), 2] -= depth_m
    assert len(ObstacleFinder(Rig()).find(detections_of(points))[1].boxes) == 0


def test_a_puddle_that_returns_both_the_road_and_its_mirror_image_is_no_obstacle():
    points = sweep()
    mirrored = points[(abs(points[:, :2] - (7, 0)) < (1.5, 1.5)).all(axis=1)][::5] - (0, 0, 0.33)
    assert len(ObstacleFinder(Rig()).find(detections_of(np.vstack([points, mirrored])))[1].boxes) == 0


@pytest.mark.parametrize(("beams", "height_m"), LIDARS)
@pytest.mark.parametrize("weather", [RAIN, SNOW, FOG], ids=["rain", "snow", "fog"])
def test_weather_is_no_obstacle_and_a_child_in_it_is(beams, height_m, weather):
    obstacles = obstacles_in(placed(SHAPES["child"], 6, 0), beams=beams, height_m=height_m, weather=weather)
    np.testing.assert_allclose(obstacles.boxes.center[:, :2], [[6, 0]], atol=0.3)
    assert np.hypot(obstacles.points[:, 0] - 6, obstacles.points[:, 1]).max() < 0.6


@pytest.mark.parametrize(
    ("name", "ahead_m", "beams", "height_m"),
    [
        ("boom", 2.3, 64, 1.875),
        ("boom", 25, 128, 1.875),
        ("child", 1.5, 16, 0.5),
        ("child", 2.2, 64, 1.875),
        ("child", 29, 64, 1.875),
        ("cube", 1.5, 16, 0.5),
        ("cube", 14, 16, 0.5),
        ("lying person", 3, 16, 0.5),
        ("lying person", 20, 128, 1.875),
        # One ring hits these, under 0.2 m up.
        ("cube", 21.5, 16, 0.5),
        ("lying person", 7.7, 16, 0.5),
        ("lying person", 9.2, 16, 1.875),
        # The ring that hits these meets the ground out of range.
        ("cube", 19, 32, 0.5),
        ("lying person", 28, 32, 0.5),
    ],
)
def test_what_is_thin_or_low_is_found_near_and_far(name, ahead_m, beams, height_m):
    box, _ = found(placed(SHAPES[name], 1 + ahead_m, 0, np.pi / 2), beams=beams, height_m=height_m)
    assert len(box) == 1
    np.testing.assert_allclose(box.center[0, :2], (1 + ahead_m, 0), atol=0.5)


@pytest.mark.parametrize("beams", [16, 64])
@pytest.mark.parametrize(("x", "y", "yaw"), [(14, 3, 0), (1, 12, 0), (-12, -6, 1.5)])
def test_a_long_barrier_is_covered_on_any_side(beams, x, y, yaw):
    line = placed(np.linspace((-6, 0, 0.2), (6, 0, 0.2), 25), x, y, yaw)
    box, _ = found(placed(block(13, 0.3, 1), x, y, yaw), beams=beams)
    assert box.contains(line, 0.5).any(axis=0).all()


def test_the_pieces_of_a_wall_stand_still_while_the_vehicle_drives():
    scene = Scene(Rig())
    for step in range(10):
        points = sweep(placed(block(200, 0.4, 3), 0, 4), beams=32, seed=step)
        tracks = scene.update(detections_of(points, seconds=step / 10, ego=ego_at(step / 10))).tracks
    assert 15 < len(tracks.ids) < 35
    assert np.nanmax(np.hypot(*tracks.velocity.T)) < 1.5
