"""The way ahead, on ray-cast roads."""

from dataclasses import replace

import numpy as np
import pytest
from tracking.world import frame_of

from fusion_perception.frames import Ego, SensorPose
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.reach import ReachCheck
from fusion_perception.health.state_file import StateFile
from fusion_perception.preprocess.ground_fit import with_ground


def sweep(height_m=1.8, beams=32, crest_m=np.inf, wall_m=np.inf, wall_half_width_m=np.inf):
    """A bare road that falls away with the radius `crest_m`, and a wall across it."""
    azimuth, elevation = np.meshgrid(np.radians(np.arange(-180, 180, 0.4)), np.radians(np.linspace(-25, -1, beams)))
    slope = -np.tan(elevation)
    with np.errstate(invalid="ignore"):
        range_m = 2 * height_m / (slope + np.sqrt(slope**2 - 2 * height_m / crest_m))
        to_wall_m = wall_m / np.cos(azimuth)
        hits = (to_wall_m > 0) & (abs(to_wall_m * np.sin(azimuth)) < wall_half_width_m)
    range_m = np.where(hits, np.fmin(range_m, to_wall_m), range_m)
    points = np.stack([range_m * np.cos(azimuth), range_m * np.sin(azimuth), height_m - range_m * slope], axis=2)
    return points[range_m < 100]


def frame(points, velocity=(12, 0), height_m=1.8, turn_rps=0):
    ego = Ego(Transform.identity("base_link"), 0, "tf", np.array([*velocity, 0, 0, 0, turn_rps], float))
    pose = SensorPose("lidar", "lidar", 0, Transform.from_rpy("base_link", "lidar", (0, 0, 0), (0, 0, height_m)))
    return with_ground(replace(frame_of(0, None, ego, points).frame, sensor_poses=(pose,)))


def stops(*arguments, **options):
    return bool(ReachCheck().check(frame(*arguments, **options)))


def bearing_deg(points):
    return np.degrees(np.arctan2(points[:, 1], points[:, 0]))


def range_m(points):
    return np.hypot(points[:, 0], points[:, 1])


ROAD = sweep()


@pytest.mark.parametrize(
    "points",
    [ROAD, sweep(beams=16), sweep(crest_m=90, beams=64), sweep(wall_m=9), sweep(wall_m=6, wall_half_width_m=0.9)],
    ids=["open", "16 beams", "crest", "wall at a bend", "car ahead"],
)
def test_a_view_that_ends_for_a_good_reason_is_no_blindness(points):
    assert not stops(points, (14, 0))


@pytest.mark.parametrize(
    "lost",
    [
        abs(bearing_deg(ROAD)) < 4,
        abs(bearing_deg(ROAD)) < 60,
        range_m(ROAD) > 10,
        range_m(ROAD) > 17,
        (abs(bearing_deg(ROAD)) < 15) & (range_m(ROAD) > 12),
    ],
    ids=["8 degrees", "120 degrees", "past 10 m", "past 17 m", "far returns ahead"],
)
def test_a_way_that_is_not_seen_stops_the_planner_with_no_history(lost):
    assert stops(ROAD[~lost])


def test_the_reach_that_is_needed_follows_the_speed_and_the_way():
    near = ROAD[range_m(ROAD) < 10]
    front = ROAD[abs(bearing_deg(ROAD)) < 60]
    left_lost = ROAD[abs(bearing_deg(ROAD) - 25) > 12]
    assert [stops(near, (speed, 0)) for speed in (0, 5, 10)] == [False, False, True]
    assert [stops(front, velocity) for velocity in ((9, 0), (-2, 0), (0, 2))] == [False, True, True]
    assert [stops(left_lost, (8, 0), turn_rps=turn) for turn in (0, -0.7, 0.7)] == [False, False, True]


def test_fog_in_the_air_is_nothing_solid():
    near = ROAD[range_m(ROAD) < 10]
    rng = np.random.default_rng(0)
    rays = ROAD[rng.choice(len(ROAD), 4000)] - (0, 0, 1.8)
    fog = rays / np.linalg.norm(rays, axis=1, keepdims=True) * rng.uniform(1.5, 9, (4000, 1)) + (0, 0, 1.8)
    assert stops(np.vstack([near, fog]))


def test_a_low_robot_sees_enough():
    assert not stops(sweep(0.5, 16), (2, 0), 0.5)


def test_a_vehicle_that_was_stopped_does_not_creep_on_until_it_sees():
    check = ReachCheck()
    covered = ROAD[abs(bearing_deg(ROAD)) > 30]
    steps = [(covered, 5), (covered, 0), (ROAD, 0)]
    assert [bool(check.check(frame(points, (speed, 0)))) for points, speed in steps] == [True, True, False]


def test_beams_that_pass_high_over_the_road_do_not_show_it():
    ahead = abs(bearing_deg(ROAD)) < 20
    houses = ROAD[ahead] / range_m(ROAD[ahead])[:, None] * (60, 60, 0) + (0, 0, 3)
    assert stops(np.vstack([ROAD[~ahead], houses]))


@pytest.mark.parametrize("wall_m", [0.5, 0.9, 2])
def test_a_wall_just_before_a_low_robot_is_no_blindness(wall_m):
    assert not stops(sweep(0.5, wall_m=wall_m), (1, 0), 0.5)


def test_creeping_is_judged_forwards_only():
    covered = ROAD[abs(abs(bearing_deg(ROAD)) - 90) < 60]
    assert [stops(covered, (speed, 0)) for speed in (0.2, 0, -0.3)] == [True, False, False]


def test_reversing_without_a_view_stops_only_while_it_lasts():
    check = ReachCheck()
    front = ROAD[abs(bearing_deg(ROAD)) < 60]
    assert [bool(check.check(frame(front, (speed, 0)))) for speed in (-2, 0, 2)] == [True, False, False]


def test_where_the_motion_is_unknown_the_last_speed_counts():
    check = ReachCheck()
    near = replace(frame(ROAD[range_m(ROAD) < 10]), ego=None)
    assert [bool(check.check(each)) for each in (near, frame(ROAD), near)] == [False, False, True]


def test_an_unseen_way_outlives_a_restart_until_it_is_seen(tmp_path):
    def stops_after_restart(points, speed_mps):
        check = ReachCheck()
        file = StateFile(tmp_path / "way.json", check)
        found = check.check(frame(points, (speed_mps, 0)))
        assert not file.update()
        return bool(found)

    covered = ROAD[abs(bearing_deg(ROAD)) > 30]
    steps = [(covered, 5), (covered, 0), (ROAD, 0), (covered, 0)]
    assert [stops_after_restart(*step) for step in steps] == [True, True, False, False]
