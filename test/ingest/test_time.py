"""Clocks, loops, losses and silence."""

import re
from dataclasses import replace

import numpy as np
import pytest
from faults.rewrites import S, is_camera, is_sweep, looped, restamped, split_in_two, with_points

from fusion_perception.config.rig import Rig
from fusion_perception.health.coverage import CoverageCheck
from fusion_perception.ingest.streams import Stream
from fusion_perception.recordings.messages import header
from support import MS, calibrate_all, sample_messages

UNIX_NS = 1_700_000_000 * S


def drive(frames):
    thin = with_points(sample_messages(frames), lambda points: points[::9])
    return [replace(m, arrival_ns=m.arrival_ns + UNIX_NS) for m in restamped(thin, bool, lambda ns: ns + UNIX_NS)]


def is_tf(m):
    return m.topic == "/tf"


def timeline(frames):
    return [(f.stamp_ns, f.epoch, [camera.stamp_ns for camera in f.cameras], f.ego.source) for f in frames]


def texts(frames):
    return {(diagnostic.source, diagnostic.text) for frame in frames for diagnostic in frame.diagnostics}


@pytest.mark.parametrize("played_later_s", [0, 10**7], ids=["recorded live", "recorded from a replay"])
@pytest.mark.parametrize(
    ("chosen", "by_s", "named"),
    [
        (is_sweep, -1_699_997_000, "1699997000.000 s behind .*power-on, and reads 4000 s"),
        (is_sweep, 37, r"37.000 s ahead .*\(TAI against UTC"),
        (is_sweep, -37, r"37.000 s behind .*\(TAI against UTC"),
        (is_sweep, -18, "GPS time"),
        (is_camera, 7200, "local time"),
        (is_camera, 1.5, "1.500 s ahead"),
    ],
)
def test_a_sensor_on_another_clock_is_named_and_fused_as_before(chosen, by_s, named, played_later_s):
    recorded = [replace(m, arrival_ns=m.arrival_ns + played_later_s * S) for m in drive(4)]
    frames, faults = calibrate_all(restamped(recorded, chosen, lambda ns: ns + round(by_s * S)))
    assert timeline(frames) == timeline(calibrate_all(drive(4))[0]) and not faults
    ((source, text),) = texts(frames)
    assert source == ("simulated_lidar" if chosen is is_sweep else "simulated_camera")
    assert re.search(named, text)


def test_where_tf_shares_the_lidars_clock_the_camera_is_moved_to_them():
    frames, _ = calibrate_all(restamped(drive(4), lambda m: is_sweep(m) or is_tf(m), lambda ns: ns + 37 * S))
    assert frames[-1].cameras and frames[-1].ego.source == "tf"
    assert [source for source, _ in texts(frames)] == ["simulated_camera"]


def test_with_jittery_arrivals_and_no_tf_the_offset_comes_within_10_ms_and_holds():
    rng = np.random.default_rng(0)
    recorded = [m for m in drive(20) if not is_tf(m)]
    late = [replace(m, arrival_ns=m.arrival_ns + int(rng.uniform(20, 40) * MS)) for m in recorded]
    shifted = restamped(sorted(late, key=lambda m: m.arrival_ns), is_sweep, lambda ns: ns - UNIX_NS)
    frames, _ = calibrate_all(shifted)
    errors_ms = [(f.stamp_ns - m.arrival_ns) / MS for f, m in zip(frames, filter(is_sweep, recorded), strict=True)]
    assert len(set(errors_ms[8:])) == 1 and abs(errors_ms[-1]) < 10 and all(frame.cameras for frame in frames)


def test_a_lidar_that_is_switched_off_and_on_again_is_found_again():
    recorded = drive(16)
    frames, _ = calibrate_all(
        restamped(recorded, is_sweep, lambda ns: ns - UNIX_NS - (1000 * S if ns > UNIX_NS + 1000.5 * S else 0))
    )
    assert timeline(frames)[-1][::2] == timeline(calibrate_all(recorded)[0])[-1][::2]


def test_a_backlog_is_not_taken_for_another_clock():
    late = [
        replace(m, arrival_ns=m.arrival_ns + max(i - 20, 0) * 20 * MS * is_camera(m)) for i, m in enumerate(drive(20))
    ]
    frames, _ = calibrate_all(sorted(late, key=lambda m: m.arrival_ns))
    assert "clock_offset" not in {diagnostic.code for frame in frames for diagnostic in frame.diagnostics}


def test_a_camera_without_stamps_goes_by_arrival():
    frames, _ = calibrate_all(restamped(drive(4), is_camera, lambda _: 0))
    assert (
        timeline(frames)[1:] == timeline(calibrate_all(drive(4))[0])[1:]
        and "stamps are 0" in frames[-1].diagnostics[0].text
    )


def test_the_rigs_offset_is_added():
    sensors = {
        "lidar": {"kind": "lidar", "topic": "/simulated/lidar/points", "time_offset_ms": -37_000},
        "camera": {"kind": "camera", "topic": "/simulated/camera/image_raw/compressed"},
    }
    frames, _ = calibrate_all(restamped(drive(3), is_sweep, lambda ns: ns + 37 * S), Rig(sensors=sensors))
    assert timeline(frames) == timeline(calibrate_all(drive(3))[0]) and not texts(frames)


@pytest.mark.parametrize("by_s", [0, 37])
def test_three_loops_give_three_equal_results(by_s):
    frames, _ = calibrate_all(looped(restamped(drive(15), is_sweep, lambda ns: ns + by_s * S), 3, 10 * MS))
    once = timeline(calibrate_all(drive(15))[0])
    assert timeline(frames) == [(stamp_ns, turn, *rest) for turn in range(3) for stamp_ns, _, *rest in once]


@pytest.mark.parametrize("by_s", [-3, 1000])
@pytest.mark.parametrize("chosen", [is_sweep, is_camera, is_tf])
def test_one_stray_stamp_resets_nothing(chosen, by_s):
    recorded = drive(6)
    stray = [m for m in recorded if chosen(m) and "info" not in m.topic][3]
    recorded.insert(
        next(i for i, m in enumerate(recorded) if m is stray) + 1, *restamped([stray], bool, lambda ns: ns + by_s * S)
    )
    assert timeline(calibrate_all(recorded)[0]) == timeline(calibrate_all(drive(6))[0])


@pytest.mark.parametrize(
    ("middleware", "remedy"), [("rmw_fastrtps_cpp", "FASTRTPS_DEFAULT"), ("rmw_cyclonedds_cpp", "rmem_max")]
)
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_lost_messages_are_counted_from_the_gaps(middleware, remedy, share):
    rng, stream = np.random.default_rng(1), Stream("lidar")
    came = [0, *np.flatnonzero(rng.random(298) > share) + 1, 299]
    for number in came:
        stream.add(int(number * 100 * MS + rng.normal() * MS), int(number) * 100 * MS, 0)
    (diagnostic,) = stream.diagnostics("lidar", "/points", middleware, recent=False)
    assert f"lost {300 - len(came)} of 300" in diagnostic.text and remedy in diagnostic.text


def test_an_uneven_camera_loses_nothing_and_a_stop_or_a_delay_is_named():
    stream = Stream("camera")
    for stamp_ms in np.cumsum([100, 100, 50] * 20).tolist():  # as nuScenes' do
        stream.add(stamp_ms * MS, stamp_ms * MS, 30 * MS)
    assert not stream.diagnostics("camera", "/image", "", recent=False)
    for stamp_ms in range(10_000, 20_000, 100):
        stream.add(stamp_ms * MS, stamp_ms * MS, 450 * MS)
    stop, delay = stream.diagnostics("camera", "/image", "", recent=False)
    assert "stopped for 5.0 s" in stop.text and "arrives 450 ms after" in delay.text


@pytest.mark.parametrize("stopped", ["/simulated/lidar", "/zz_second", "/simulated/camera"])
def test_each_sensor_stops_for_five_seconds_and_returns(stopped):
    once = split_in_two(drive(2))
    long = [
        replace(c, arrival_ns=c.arrival_ns + n * 100 * MS)
        for n in range(0, 70, 2)
        for c in restamped(once, bool, lambda ns, n=n: ns + n * 100 * MS)
    ]
    start_ns = once[0].arrival_ns
    frames, _ = calibrate_all(
        m for m in long if not (m.topic.startswith(stopped) and S <= m.arrival_ns - start_ns < 6 * S)
    )
    assert len(frames) == 70 and all(len(frame.points) for frame in frames)
    used = [len(frame.sensor_poses) + len(frame.cameras) for frame in frames]
    assert used[:60] == [3] * 10 + [2] * 50 and used[61:] == [3] * 9
    coverage = CoverageCheck()
    blind = "camera" not in stopped
    assert [bool(coverage.check(frame)) for frame in frames] == [False] * 10 + [blind] * 50 + [False] * 10
    assert bool(CoverageCheck().check(frames[30])) == blind  # as a publisher node that has just been restarted


def test_returns_from_our_own_body_do_not_stand_in_for_a_lost_lidar():
    frames, _ = calibrate_all(split_in_two(drive(3)))
    angles = np.linspace(0, np.pi, 900)
    body = np.column_stack([1 + 1.5 * np.cos(angles), 1.5 * np.sin(angles), *np.zeros((3, 900))]).astype(np.float32)
    kept = [frames[0].points, frames[1].points, frames[2].points[frames[2].points[:, 4] == 0]]
    coverage = CoverageCheck()
    halts = [coverage.check(replace(f, points=np.vstack([p, body]))) for f, p in zip(frames, kept, strict=True)]
    assert [bool(halt) for halt in halts] == [False, False, True]


def test_a_stamp_that_no_header_can_hold_costs_only_its_frame():
    recorded = drive(3)
    first = next(filter(is_sweep, recorded))
    broken = replace(first.value, header=header(0, "lidar"))
    broken.header.stamp.sec = 2**31 - 1
    broken.header.stamp.nanosec = 2**32 - 1
    frames, _ = calibrate_all(replace(m, value=broken) if m is first else m for m in recorded)
    assert (
        timeline(frames)[-1][0] == timeline(calibrate_all(recorded)[0])[-1][0]
        and max(f.stamp_ns for f in frames) < 2**31 * S
    )
