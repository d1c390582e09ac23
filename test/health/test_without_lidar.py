"""Rigs that have no LiDAR, or lose it."""

from dataclasses import replace

import numpy as np
import pytest
from faults.rewrites import is_camera, is_sweep, with_points

from fusion_perception.config.rig import Rig
from fusion_perception.frames import Detections
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner
from support import MS, calibrate_all, sample_messages

START_NS = 1000 * 1000 * MS


def drive(frames):
    return with_points(sample_messages(frames), lambda points: points[::5])


def planned(frames):
    scene = Scene(Rig(unknown_obstacles=False))
    car = Boxes.of([[10, 0, 1, 4, 2, 2, 0]], [0])
    results = [
        scene.update(Detections(frame, car, tuple(frame.present.values()), frame.diagnostics)) for frame in frames
    ]
    assert all(len(result.boxes) == 1 for result in results)
    return [result.tracks is not None for result in results]


def test_a_camera_alone_sets_the_rate_in_base_link_or_in_its_own_body_axes():
    frames, faults = calibrate_all(m for m in drive(3) if not is_sweep(m))
    assert [(f.stamp_ns - START_NS) // MS for f in frames] == [10, 110, 210] and not faults and all(planned(frames))
    assert (frames[-1].frame_id, frames[-1].ego.source, frames[-1].diagnostics) == ("base_link", "tf", ())
    frame = calibrate_all(filter(is_camera, drive(1)))[0][0]
    assert frame.frame_id == "camera_body" and np.array_equal(
        frame.cameras[0].camera_from_base.rotation, BODY_FROM_OPTICAL.T
    )


def test_when_the_lidar_dies_the_camera_leads_and_the_planner_gets_nothing():
    frames, _ = calibrate_all(
        m for m in drive(16) if not (is_sweep(m) and 300 <= (m.arrival_ns - START_NS) // MS < 1300)
    )
    stamps_ms = [(frame.stamp_ns - START_NS) // MS for frame in frames]
    assert stamps_ms == [0, 100, 200, *range(310, 1300, 100), 1300, 1400, 1500] and all(
        frame.cameras for frame in frames
    )
    assert planned(frames) == [True] * 3 + [False] * 10 + [True] * 3 and not any(planned(frames[5:9]))


def test_without_a_lidar_a_lost_camera_stops_the_planner():
    frames, _ = calibrate_all(m for m in drive(6) if not is_sweep(m))
    assert planned([*frames[:2], *(replace(frame, cameras=()) for frame in frames[2:])]) == [True] * 4 + [False] * 2


@pytest.mark.parametrize("kind", ["camera", "radar"])
def test_a_data_set_without_its_lidar_keeps_its_frame_and_stamps(astyx, kind):
    recording = open_recording(astyx)
    expected, got = (
        [(frame.stamp_ns, frame.frame_id) for frame in OfflineRunner(recording, Rig(), [only]).calibrated()]
        for only in ("lidar", kind)
    )
    assert got == expected
