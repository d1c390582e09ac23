from dataclasses import replace

import numpy as np
import pytest
from tracking.planted import SHAPES, block, trunk
from tracking.world import MOUNT, boxes, frame_of

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.obstacles.unknown_objects import Outline, find_obstacles
from fusion_perception.simulator.rays import Solid, cast

NOTHING = Boxes.of([], [])


def placed(shape, x, y, yaw=0.0, z=0.0):
    return Transform.from_rpy("base_link", "solid", (0, 0, yaw), (x, y, z)).apply(shape)


def found(*shapes, known=NOTHING, body=None, beams=64, weak=None):
    azimuth, elevation = np.meshgrid(
        np.linspace(0, 2 * np.pi, 1200, endpoint=False), np.radians(np.linspace(-24, 8, beams))
    )
    rays = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    rays = rays.reshape(-1, 3)
    distance = cast([Solid.hull(shape, (0, 0, 0)) for shape in shapes], MOUNT.translation_m, rays)[0]
    distance = distance + np.random.default_rng(0).normal(0, 0.02, len(rays))
    frame = frame_of(0, known, points=MOUNT.translation_m + rays[distance < 80] * distance[distance < 80, None]).frame
    return find_obstacles(frame, find_ground(frame.points[:, :3], "base_link"), known, body, weak)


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
        pytest.param(placed(block(60, 0.4, 3), 0, 4), id="wall beside"),
        pytest.param(placed(block(4.4, 1.8, 1.4), 1, 0), id="own body"),
    ],
)
def test_what_is_no_obstacle(shape):
    assert len(found(shape)[0]) == 0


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


def test_the_vehicles_outline_shrinks_the_blind_zone_and_sets_the_clearance():
    shapes = placed(block(0.3, 0.3, 1.6), 1, 2), placed(trunk(4, 0.6), 14, 0, np.pi / 2, 2.5)
    body = Outline((-1, 3), (-1, 1), 2.0)
    assert len(found(*shapes)[0]) == 0
    assert found(*shapes, body=body)[0].center[:, 0].round().tolist() == [1]
    assert sorted(found(*shapes, body=replace(body, height_m=3.5))[0].center[:, 0].round()) == [1, 14]
