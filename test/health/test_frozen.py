"""Sensors that send the same data again under new stamps."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from faults.rewrites import each, is_camera, is_sweep, with_points

from fusion_perception.frames import Ego, PlacedFrame, Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.frozen import FrozenCheck
from support import MS, calibrate_all, sample_messages


def frozen_after(recorded, chosen, live):
    values = [m.value for m in recorded if chosen(m)]
    number = count()
    return each(recorded, chosen, lambda value: replace(values[min(next(number), live - 1)], header=value.header))


def codes(frame):
    return {(each.source, each.code.value) for each in frame.diagnostics if each.source != "ego motion"}


@pytest.mark.parametrize("odometry", [True, False])
def test_a_frozen_lidar_is_left_out_at_its_first_repeat_and_the_camera_stays(odometry):
    recorded = [m for m in with_points(sample_messages(5), lambda p: p[::5]) if odometry or m.topic != "/tf"]
    frames, _ = calibrate_all(frozen_after(recorded, is_sweep, live=2))
    assert [codes(frame) for frame in frames] == [set()] * 2 + [{("simulated_lidar", "frozen")}] * 3
    assert frames[-1].present == {"simulated_camera": "camera"}


def test_a_frozen_camera_is_left_out_after_a_quarter_second_and_the_lidar_stays():
    recorded = with_points(sample_messages(5), lambda p: p[::5])
    frames, _ = calibrate_all(frozen_after(recorded, lambda m: is_camera(m) and "compressed" in m.topic, live=1))
    assert [codes(frame) for frame in frames] == [set()] * 3 + [{("simulated_camera", "frozen")}] * 2
    assert frames[-1].present == {"simulated_lidar": "lidar"}


@pytest.mark.parametrize(
    ("sweeps", "source", "speed_mps", "expected"),
    [
        ([0, 0, 0], "tf", 0, "repeating"),  # a simulator without noise, at rest
        ([0, 0, 0], "tf", 1, "frozen"),
        ([0, 0, 0], "lidar", 0, "maybe_frozen"),
        ([0, 1, 1], "tf", 0, "frozen"),  # it has shown noise at rest, so it is no such simulator
        ([0, 1, 1], "", 0, "frozen"),
    ],
)
def test_only_odometry_can_vouch_for_a_sweep_that_repeats(sweeps, source, speed_mps, expected):
    check = FrozenCheck()
    for step, sweep in enumerate(sweeps):
        reading = Reading("roof", "lidar", "lidar", step * 100 * MS, np.full((9, 4), sweep, np.float32))
        ego = Ego(Transform.from_rpy("odom", "lidar", (0, 0, 0), (speed_mps * step / 10, 0, 0)), 0, source)
        found = check.check(PlacedFrame(reading.stamp_ns, 0, "lidar", ((reading, None),), (), ego=ego))
    assert [each.code for each in found] == [expected]


@pytest.mark.parametrize(
    ("before", "source", "expected"),
    [
        ([0, 1, 1], "tf", [["frozen"], ["frozen"], []]),
        ([1, 1], "", [["maybe_frozen"], ["maybe_frozen"], []]),
    ],
)
def test_a_frozen_lidar_stays_so_across_a_jump_in_time_until_its_data_changes(before, source, expected):
    check = FrozenCheck()
    ego = Ego(Transform.identity("lidar"), 0, source)
    found = []
    for epoch, sweeps in enumerate((before, [1, 1, 2])):
        for step, sweep in enumerate(sweeps):
            reading = Reading("roof", "lidar", "lidar", step * 100 * MS, np.full((9, 4), sweep, np.float32))
            found.append(check.check(PlacedFrame(reading.stamp_ns, epoch, "lidar", ((reading, None),), (), ego=ego)))
    assert [[each.code for each in frame] for frame in found[-3:]] == expected


def test_a_slow_lidars_one_sweep_in_two_frames_is_no_repeat():
    check = FrozenCheck()
    reading = Reading("roof", "lidar", "lidar", 0, np.ones((9, 4), np.float32))
    ego = Ego(Transform.identity("lidar"), 0, "")
    assert not any(check.check(PlacedFrame(ms * MS, 0, "lidar", ((reading, None),), (), ego=ego)) for ms in (-50, 50))
