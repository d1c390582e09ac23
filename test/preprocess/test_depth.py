"""Depth cameras, from their drivers' messages to what a planner gets."""

from dataclasses import replace

import numpy as np
import pytest
from preprocess import depth_rigs as rigs

from fusion_perception.config.rig import Body, Rig
from fusion_perception.frames import Occupancy
from fusion_perception.simulator.shapes import block
from support import run_tracking

CAMERA = rigs.Camera()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def stops(result):
    return [each.code.value for each in result.diagnostics if each.stops]


@pytest.mark.parametrize("driver", [rigs.realsense, rigs.zed_cloud])
@pytest.mark.parametrize(("shape", "x"), [(rigs.cube, 0.5), (rigs.cube, 6.0), (rigs.person, 0.6), (rigs.person, 6.0)])
def test_alone_it_finds_a_cube_and_a_person(detector, rng, driver, shape, x):
    (result,) = run_tracking(detector, driver(CAMERA, [CAMERA.depth_m(shape(x, 0.1), rng)]))
    assert len(result.tracks.ids) == 1 and rigs.gap_m(result, x, 0.1) < 0.2
    assert result.sensors == ("depth",) and [status.state for status in result.health.sensors.values()] == ["ok"]


def test_only_the_floor_that_it_sees_is_free(detector, rng):
    (result,) = run_tracking(detector, rigs.realsense(CAMERA, [CAMERA.depth_m(rigs.wall(4), rng)]))
    assert rigs.state_at(result, 2, 0) == Occupancy.FREE and rigs.state_at(result, 4.05, 0) == Occupancy.OCCUPIED
    assert {rigs.state_at(result, *place) for place in ((6, 0), (-2, 0), (1, 3))} == {Occupancy.UNSEEN}


def test_nothing_is_free_behind_a_far_wall_whose_foot_is_lost_in_the_noise(detector, rng):
    (result,) = run_tracking(detector, rigs.realsense(CAMERA, [CAMERA.depth_m(rigs.wall(9), rng)]))
    assert Occupancy.FREE not in {rigs.state_at(result, x, y) for x in (10, 10.5, 11) for y in range(-4, 5)}


@pytest.mark.parametrize(
    ("camera", "stated", "solids"),
    [
        (replace(CAMERA, sigma_per_m=0.012), None, []),
        (CAMERA, replace(CAMERA, rpy_deg=(3, 5, 0)), []),
        (CAMERA, replace(CAMERA, xyz_m=(0, 0, 0.25)), []),
        (replace(CAMERA, rpy_deg=(180, 10, 0)), None, []),
        (replace(CAMERA, xyz_m=(0, 0, 1.5), rpy_deg=(0, 70, 0)), None, []),
        (CAMERA, None, rigs.ramp(2, 0.12)),
        (CAMERA, None, [block((0, 20), (-9, 9), (2.3, 2.5), rigs.GREY)]),
    ],
    ids=["noisy", "TF is off", "base at the axle", "upside down", "looking down", "ramp", "ceiling"],
)
def test_a_bare_floor_has_no_phantom(detector, rng, camera, stated, solids):
    (result,) = run_tracking(detector, rigs.realsense(camera, [camera.depth_m(solids, rng)], stated))
    assert stops(result) == [] and len(result.obstacles.points) == 0


def test_without_tf_it_finds_its_own_height(detector, rng):
    messages = rigs.realsense(CAMERA, [CAMERA.depth_m(rigs.cube(3), rng)])
    (result,) = run_tracking(detector, [each for each in messages if each.topic != "/tf_static"])
    assert result.frame.depths[0].ground_plane[3] == pytest.approx(0.5, abs=0.02) and len(result.tracks.ids) == 1


@pytest.mark.parametrize("height_m", [0.3, 2.5], ids=["platform", "wall"])
def test_what_fills_the_view_is_never_taken_for_the_floor(detector, rng, height_m):
    (result,) = run_tracking(detector, rigs.realsense(CAMERA, [CAMERA.depth_m(rigs.wall(0.4, height_m), rng)]))
    assert rigs.gap_m(result, 0.45, 0) < 0.1 and rigs.state_at(result, 2, 0) != Occupancy.FREE


@pytest.mark.parametrize("driver", [rigs.realsense, rigs.zed_cloud])
@pytest.mark.parametrize(
    ("hidden", "code"),
    [(np.s_[:], "no_depth"), (np.s_[:, 130:290], "way_unseen"), (np.s_[:125], "way_unseen")],
    ids=["covered", "middle covered", "black wall"],
)
def test_a_view_without_depth_is_blind_and_not_clear(detector, rng, driver, hidden, code):
    depths_m = [CAMERA.depth_m([], rng) for _ in range(3)]
    depths_m[1][hidden] = np.nan
    before, blind, after = run_tracking(detector, driver(CAMERA, depths_m))
    assert code in stops(blind) and blind.tracks is None
    assert before.tracks is not None and after.tracks is not None


@pytest.mark.parametrize(("speed_mps", "expected"), [(2, []), (15, ["way_unseen"]), (-2, ["way_unseen"])])
def test_it_must_see_the_way_as_far_as_the_vehicle_needs_to_stop(detector, rng, speed_mps, expected):
    depths_m = [CAMERA.depth_m([], rng) for _ in range(2)]
    results = run_tracking(detector, rigs.in_order(rigs.odometry(2, speed_mps), rigs.realsense(CAMERA, depths_m)))
    assert stops(results[-1]) == expected


@pytest.mark.parametrize(("wall_m", "expected"), [(5.5, ["way_unseen"]), (9, [])])
def test_a_black_wall_stops_the_planner_as_soon_as_it_is_within_the_stopping_distance(detector, rng, wall_m, expected):
    depths_m = [CAMERA.depth_m([], rng) for _ in range(2)]
    depths_m[1][CAMERA.true_depth_m([]) > wall_m] = np.nan
    results = run_tracking(detector, rigs.in_order(rigs.odometry(2, 6), rigs.realsense(CAMERA, depths_m)))
    assert stops(results[-1]) == expected


def test_a_frozen_camera_stops_the_planner(detector, rng):
    messages = rigs.in_order(rigs.odometry(5, 1), rigs.realsense(CAMERA, [CAMERA.depth_m([], rng)] * 5))
    last = run_tracking(detector, messages)[-1]
    assert last.health.sensors["camera_camera_depth"].code == "frozen" and last.tracks is None


def test_our_own_bumper_is_no_obstacle(detector, rng):
    bumper = [block((0.3, 0.6), (-0.3, 0.3), (0, 0.25), rigs.GREY)]
    depths_m = [CAMERA.depth_m(bumper, rng) for _ in range(13)]
    messages = rigs.in_order(rigs.odometry(13, 5), rigs.realsense(CAMERA, depths_m))
    learnt = run_tracking(detector, messages)
    assert rigs.state_at(learnt[0], 0.5, 0) == Occupancy.OCCUPIED
    assert not (learnt[-1].obstacles.points[:, 0] > 0.3).any()
    stated = Rig(body=Body(x_m=(-0.5, 0.6), y_m=(-0.3, 0.3), height_m=1))
    assert len(run_tracking(detector, messages[:6], stated)[0].obstacles.points) == 0


def test_beside_a_lidar_it_fills_the_blind_zone_and_changes_nothing_else(detector, rng):
    solids = [*rigs.cube(1.5), *rigs.person(9, 2)]
    sweeps = rigs.lidar(solids, 1, rng)
    (alone,) = run_tracking(detector, sweeps)
    (both,) = run_tracking(detector, rigs.in_order(sweeps, rigs.realsense(CAMERA, [CAMERA.depth_m(solids, rng)])))
    assert rigs.gap_m(alone, 1.5, 0) > 5 and rigs.gap_m(both, 1.5, 0) < 0.1
    others = both.boxes[both.boxes.center[:, 0] > 2]
    np.testing.assert_array_equal(others.center, alone.boxes.center)
    assert both.sensors == ("lidar", "depth")


@pytest.mark.parametrize("fault", ["covered", "turned", "metres as millimetres"])
def test_beside_a_lidar_a_faulty_one_costs_nothing(detector, rng, fault):
    depth_m = CAMERA.depth_m([], rng) * {"covered": np.nan, "turned": 1, "metres as millimetres": 0.001}[fault]
    stated = replace(CAMERA, rpy_deg=(0, -25, 0)) if fault == "turned" else None
    (result,) = run_tracking(detector, rigs.in_order(rigs.lidar([], 1, rng), rigs.realsense(CAMERA, [depth_m], stated)))
    assert result.health.sensors["camera_camera_depth"].state == "unused"
    assert len(result.tracks.ids) == 0
