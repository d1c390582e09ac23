"""Directions that a LiDAR used to cover, at rest."""

import json
from dataclasses import replace

import numpy as np
import pytest
from obstacles.sweeps import detections_of, placed, sweep
from tracking.planted import block

from fusion_perception.geometry.transform import Transform
from fusion_perception.health.coverage import CoverageCheck
from fusion_perception.health.state_file import StateFile

ROAD = sweep(beams=32)


def without(middle_deg, width_deg):
    bearing = np.angle((ROAD[:, 0] + 1j * ROAD[:, 1]) * np.exp(-1j * np.radians(middle_deg)), deg=True)
    return ROAD[abs(bearing) > width_deg / 2]


def frame(points, seconds=1.0, height_m=1.875):
    return detections_of(points, height_m, seconds=seconds).frame


def taught(points=ROAD, check=None, height_m=1.875):
    check = check or CoverageCheck()
    assert not any(check.check(frame(points, seconds, height_m)) for seconds in (0, 0.1))
    return check


def moved(frame, name, yaw_deg=0, x_m=0):
    change = Transform.from_rpy(name, frame.frame_id, (0, 0, np.radians(yaw_deg)), (x_m, 0, 0))
    (pose,) = frame.sensor_poses
    points = frame.points.copy()
    points[:, :3] = change.apply(points[:, :3])
    poses = (replace(pose, base_from_sensor=change @ pose.base_from_sensor),)
    return replace(frame, frame_id=name, points=points, sensor_poses=poses, ground=None)


@pytest.mark.parametrize("middle_deg", [0, 5, 93, 180])
def test_a_narrow_sector_is_missed_wherever_it_lies(middle_deg):
    assert taught().check(frame(without(middle_deg, 11)))


def test_the_edge_of_a_view_may_move_a_little():
    assert not taught(without(180, 180)).check(frame(without(180, 190)))


def test_houses_over_a_direction_that_the_vehicle_hides_are_not_missed():
    houses = sweep(placed(block(1, 8, 9), -12, 0), beams=32)
    assert not taught(np.vstack([without(180, 40), houses[houses[:, 2] > 0]])).check(frame(without(180, 40)))


def test_a_wall_beside_a_low_robot_is_no_cover():
    check = taught(sweep(beams=16, height_m=0.5), height_m=0.5)
    assert not check.check(frame(sweep(placed(block(20, 0.2, 2), 0, 0.6), beams=16, height_m=0.5), height_m=0.5))


def test_what_is_known_turns_with_the_frames_axes():
    check = taught(without(180, 180))
    assert not check.check(moved(frame(without(180, 180)), "lidar", 90))
    assert "from 80 to 100 degrees" in check.check(moved(frame(without(0, 20.5)), "lidar", 90))[0].text
    assert check.check(frame(without(0, 20)))


@pytest.mark.parametrize(("moved_m", "stops"), [(0, True), (1, False)])
def test_a_lost_direction_outlives_a_restart_unless_the_lidar_has_moved(tmp_path, moved_m, stops):
    check = CoverageCheck()
    file = StateFile(tmp_path / "coverage.json", check)
    taught(check=check)
    assert not file.update()
    check = CoverageCheck()
    StateFile(tmp_path / "coverage.json", check)
    assert bool(check.check(moved(frame(without(90, 30)), "base_link", x_m=moved_m))) == stops


def test_a_file_of_format_1_opens_and_a_damaged_one_is_named(tmp_path):
    old = {"format_version": 1, "frame_id": "base_link", "lidars": {"lidar": [1, 1, 0, 0, 1.875, 0]}}
    path = tmp_path / "coverage.json"
    path.write_text(json.dumps(old | {"usual": [500] * 36, "reaches": {"lidar": [True] * 36}}))
    check = CoverageCheck()
    assert not StateFile(path, check).update() and check.check(frame(without(90, 30)))
    path.write_text("{")
    assert [each.code for each in StateFile(path, CoverageCheck()).update()] == ["state_file"]
