"""Late sweeps never go out as fresh ones."""

from dataclasses import replace

import pytest
from faults.rewrites import S, is_camera, is_sweep, restamped, with_points

from fusion_perception.config.rig import Rig
from support import calibrate_all, sample_messages

RECORDED = [m for m in with_points(sample_messages(14), lambda points: points[::9]) if not is_camera(m)]
STAMPS_NS = [frame.stamp_ns for frame in calibrate_all(RECORDED)[0]]


def stale(frames):
    return ["stale_sweeps" in {each.code for each in frame.diagnostics} for frame in frames]


@pytest.mark.parametrize(("late_s", "first"), [(1.5, 0), (8, 0), (2, 6)])
def test_a_backlog_keeps_its_stamps_and_stops_the_planner(late_s, first):
    def delayed(m):
        return replace(m, arrival_ns=m.arrival_ns + round(late_s * S))

    sweeps = list(filter(is_sweep, RECORDED))
    others = [m for m in RECORDED if not is_sweep(m)]
    recorded = sorted([*others, *sweeps[:first], *map(delayed, sweeps[first:])], key=lambda m: m.arrival_ns)
    frames, _ = calibrate_all(recorded)
    assert [frame.stamp_ns for frame in frames] == STAMPS_NS
    assert all(stale(frames)[first:]) and not any(stale(frames)[: max(first - 1, 0)])


def test_a_clock_that_is_a_little_behind_needs_the_offset_that_the_message_gives():
    behind = restamped(RECORDED, is_sweep, lambda ns: ns - 2 * S)
    assert "time_offset_ms: 2" in calibrate_all(behind)[0][-1].diagnostics[0].text
    rig = Rig(sensors={"roof": {"kind": "lidar", "topic": "/simulated/lidar/points", "time_offset_ms": 2000}})
    assert not any(stale(calibrate_all(behind, rig)[0]))
