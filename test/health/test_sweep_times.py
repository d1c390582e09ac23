"""Sweeps that are older than their stamps, and sweeps that their driver has deskewed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from obstacles.sweeps import placed, sweep
from tracking.planted import block
from tracking.world import MOUNT, ego_at, pose

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.health.deskew_check import DeskewCheck
from fusion_perception.health.sweep_age import SweepAgeCheck
from fusion_perception.preprocess.merging import Merger

_RNG = np.random.default_rng(0)
HOUSES = [
    placed(block(3, 2, 3), x, side * _RNG.uniform(6, 16), _RNG.uniform(0, 3))
    for x in range(-20, 70, 7)
    for side in (-1, 1)
]
PERIOD_S = 0.2


def frame_at(seconds, points, ego, times_s=None):
    stamp_ns = round(seconds * 1e9)
    reading = Reading(
        "roof", "lidar", "lidar", stamp_ns, np.pad(points, ((0, 0), (0, 1))).astype(np.float32), times_s=times_s
    )
    return PlacedFrame(stamp_ns, 0, "base_link", ((reading, MOUNT),), (), ego=ego)


def braking_m(step):
    seconds = step * PERIOD_S
    return 12 * seconds - 0.15 * seconds**3


@cache
def sweep_at(step):
    return sweep(*(placed(house, -braking_m(step), 0) for house in HOUSES), beams=16, seed=step + 9)


def findings(check, steps, late_steps=0, scale=1.0):
    for step in steps:
        ego = replace(ego_at(0), odom_from_base=pose(scale * braking_m(step), 0))
        found = check.check(frame_at(step * PERIOD_S, sweep_at(step - late_steps), ego))
    return found


@pytest.mark.parametrize(("late_steps", "scale"), [(0, 1), (0, 1.06), (0, 0.9), (-2, 1)])
def test_fresh_sweeps_are_not_blamed_for_odometry_that_is_off_in_scale_or_late(late_steps, scale):
    assert findings(SweepAgeCheck(), range(20), late_steps, scale) == []


@pytest.mark.parametrize(("late_steps", "code"), [(1, "old_sweeps"), (3, "stale_sweeps")])
def test_sweeps_older_than_their_stamps_are_named_with_their_age_until_the_driver_restarts(late_steps, code):
    check = SweepAgeCheck()
    (found,) = findings(check, range(20), late_steps)
    assert (found.source, found.code.value, found.stops) == ("roof", code, late_steps > 1)
    assert float(found.text.rpartition("time_offset_ms: ")[2].split()[0]) == pytest.approx(-200 * late_steps, abs=50)
    assert findings(check, [25]) == []


@pytest.mark.parametrize("deskewed_to_s", [None, 0.0, 0.1], ids=["raw", "to its start", "to its end"])
def test_a_sweep_is_deskewed_once_whoever_does_it(deskewed_to_s):
    raw = sweep_at(0)
    times_s = (np.arctan2(raw[:, 1], raw[:, 0]) / (2 * np.pi) % 1 / 10).astype(np.float32)
    at_stamp = raw + np.outer(times_s, (10, 0, 0))
    sent = raw if deskewed_to_s is None else at_stamp - (10 * deskewed_to_s, 0, 0)
    screened = DeskewCheck().screen(frame_at(0, sent, ego_at(0), times_s))
    merged = Merger(None).merge(screened, None)
    np.testing.assert_allclose(merged.points[:, :3], MOUNT.apply(at_stamp), atol=0.02)
    assert [each.code.value for each in merged.diagnostics] == ["already_deskewed"] * (deskewed_to_s is not None)


def test_a_scan_pattern_without_rings_is_left_as_it_is():
    points = np.random.default_rng(0).uniform((3, -15, -2), (30, 15, 2), (20_000, 3))
    times_s = np.linspace(0, 0.1, len(points), dtype=np.float32)
    screened = DeskewCheck().screen(frame_at(0, points, ego_at(0), times_s))
    assert screened.readings[0][0].times_s is times_s and not screened.diagnostics
