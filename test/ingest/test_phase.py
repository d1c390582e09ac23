"""Cameras fire at any phase."""

from dataclasses import replace

import numpy as np
import pytest
from faults.rewrites import is_camera, is_sweep, links, remounted, restamped

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.matching import Entry, TimeMatcher
from fusion_perception.simulator.sensors import SimulatedCamera, SimulatedLidar, drive
from support import MS, calibrate_all, sample_messages


def offsets_ms(period_ms, phase_ms, delay_ms=0, middle_ms=0, jitter_ms=0):
    """From each of 30 sweeps to its image, or None."""
    rng = np.random.default_rng(0)
    events = []
    for stamp_ms in range(0, 30 * period_ms, period_ms):
        taken_ms = stamp_ms + phase_ms + int(rng.integers(-jitter_ms, jitter_ms + 1))
        events += [(stamp_ms + 2 * middle_ms, "lidar", stamp_ms), (taken_ms + delay_ms, "camera", taken_ms)]
    matcher = TimeMatcher()
    matcher.expect({"lidar": True, "camera": False}, ["camera"])
    matches = []
    for arrival_ms, name, stamp_ms in sorted(events):
        matches += matcher.poll(arrival_ms * MS)
        matcher.add(name, Entry(stamp_ms * MS, arrival_ms * MS, None, middle_ns=middle_ms * MS))
    matches += matcher.poll(10**12)
    return [(m.entries["camera"].stamp_ns - m.stamp_ns) // MS if "camera" in m.entries else None for m in matches]


def test_a_camera_half_a_period_from_the_sweep_keeps_to_one_side():
    assert np.ptp(offsets_ms(200, 100, jitter_ms=5)) <= 10


@pytest.mark.parametrize("phase_ms", [10, 80, 170])
def test_point_times_tie_each_image_to_the_turn_in_which_it_was_taken(phase_ms):
    assert offsets_ms(200, phase_ms, middle_ms=100) == [phase_ms] * 30


def test_a_camera_that_arrives_late_is_waited_for():
    assert offsets_ms(100, 10, delay_ms=150)[2:] == [10] * 28


@pytest.mark.parametrize("period_ms", [100, 200])
def test_all_six_cameras_of_a_surround_rig_are_used_with_tf_three_degrees_off_level(period_ms):
    mounts = links(sample_messages())
    sensors = [SimulatedLidar("/points", mounts["lidar"], period_ms, beams=16)]
    for number in range(6):
        turn = Transform.from_rpy("base_link", "base_link", (0, 0, -number * np.pi / 3), (0, 0, 0))
        mount = replace(turn @ mounts["camera_optical"], src=f"camera_{number}")
        small = CameraModel(64, 32, 43.0, 43.0, 31.5, 15.5)
        sensors.append(SimulatedCamera(f"/c{number}/image", mount, period_ms, number * period_ms / 6, intrinsics=small))
    recorded = remounted(list(drive(sensors, 5 * period_ms / 1e3)), (0, 3, 0), in_tf=False)
    frames, _ = calibrate_all(recorded)
    assert [len(frame.cameras) for frame in frames] == [6] * 5


@pytest.mark.parametrize(("rig", "used"), [(Rig(), True), (Rig(slop_ms=60), False)], ids=["by the rates", "slop_ms"])
def test_a_camera_80_ms_after_the_sweep_is_used_and_named_unless_the_rig_file_forbids_it(rig, used):
    start_ns = sample_messages()[0].arrival_ns
    at_5_hz = [m for m in sample_messages(6) if (m.arrival_ns - start_ns) // (100 * MS) % 2 == 0 or "tf" in m.topic]
    late = [replace(m, arrival_ns=m.arrival_ns + 70 * MS * is_camera(m)) for m in at_5_hz]
    recorded = sorted(restamped(late, is_camera, lambda ns: ns + 70 * MS), key=lambda m: m.arrival_ns)
    frames, faults = calibrate_all(recorded, rig)
    assert len(frames) == sum(map(is_sweep, recorded)) == 3
    assert [[c.stamp_ns - frame.stamp_ns for c in frame.cameras] for frame in frames] == [[80 * MS] * used] * 3
    assert ["steady 80 ms after" in each.text for each in faults] == [True] * used
