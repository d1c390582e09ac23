"""The last stage: when a planner gets nothing, and Doppler."""

import numpy as np
import pytest
from tracking.world import MOUNT, boxes, ego_at, frame_of

from fusion_perception.config.rig import Rig
from fusion_perception.pipeline import Scene
from support import run_tracking, sample_messages

CAR = boxes((20, 0, 0))
RING = frame_of(0, CAR).frame.points[:, :3]
FRONT = RING[RING[:, 0] > 1]


def test_a_direction_that_was_covered_stops_the_tracks_until_it_is_again():
    scene = Scene(Rig())
    results = [scene.update(frame_of(s, CAR, points=p)) for s, p in ((0, RING), (0.1, RING), (9, FRONT), (9.1, RING))]
    assert [result.tracks is None for result in results] == [False, False, True, False]
    (diagnostic,) = results[2].diagnostics
    assert diagnostic.stops and "from 90 to -90 degrees" in diagnostic.text and len(results[2].boxes) == 1


def test_a_cover_over_the_lidar_is_no_coverage():
    scene = Scene(Rig())
    covered = np.vstack([FRONT, MOUNT.translation_m + RING[RING[:, 0] < 0] / 50])
    assert [scene.update(frame_of(k / 10, CAR, points=p)).tracks is None for k, p in enumerate((RING, RING, covered))][
        2
    ]


def test_a_view_that_never_was_covered_and_unrelated_frames_stop_nothing():
    for frames in ([(0, FRONT), (0.1, FRONT), (0.2, FRONT)], [(0, RING), (1, RING), (2, FRONT)]):
        scene = Scene(Rig())
        assert all(scene.update(frame_of(seconds, CAR, points=points)).tracks for seconds, points in frames)


def test_a_required_sensor_may_miss_two_frames():
    sensors = {"lidar": {"kind": "lidar", "topic": "/a"}, "radar": {"kind": "radar", "topic": "/b", "required": True}}
    scene = Scene(Rig(sensors=sensors))
    results = [
        scene.update(frame_of(k / 10, CAR, sensors=tuple(sensors)[:n])) for k, n in enumerate((1, 2, 1, 1, 1, 2))
    ]
    assert [result.tracks is None for result in results] == [True, False, False, False, True, False]
    assert "radar is required, and has been used in no frame for 0.3 s" in results[4].diagnostics[0].text


def test_a_blind_frame_has_no_tracks():
    scene = Scene(Rig())
    results = [scene.update(frame_of(k / 10, CAR if k < 5 else None)) for k in range(6)]
    assert results[4].tracks and (results[5].tracks, results[5].seen) == (None, None)


def test_a_bag_that_loops_gives_the_same_tracks_again(detector):
    lidar = [m for m in sample_messages(7) if "camera" not in m.topic]
    results = run_tracking(detector, lidar * 2)
    assert [result.frame.epoch for result in results] == [0] * 7 + [1] * 7
    assert results[6].tracks.ids.tolist() == results[13].tracks.ids.tolist()
    np.testing.assert_allclose(results[6].tracks.velocity, results[13].tracks.velocity)


def echoes(car_xy, car_mps, ego, sign, compensated):
    """Thirty posts and three returns of a car that drives along x."""
    xy = np.vstack(
        [np.random.default_rng(0).uniform((5, 6), (40, 15), (30, 2)), np.add(car_xy, [(-2, 0), (-2, 0.5), (0, 0)])]
    )
    rays = xy - MOUNT.translation_m[:2]
    velocity = np.outer(np.arange(33) >= 30, (car_mps, 0))
    if not compensated:
        velocity = velocity - (ego.twist[0], ego.twist[5] * MOUNT.translation_m[0])
    doppler = sign * (velocity * rays).sum(axis=1) / np.linalg.norm(rays, axis=1)
    return np.column_stack([xy, np.full(33, MOUNT.translation_m[2]), doppler, np.ones(33)])


def heard(seconds, xy, speed_mps, ego, sign=1, compensated=False):
    radar = echoes(xy, speed_mps, ego, sign, compensated)
    return frame_of(seconds, boxes((*xy, 0)), ego, sensors=("lidar", "radar"), radar=radar)


@pytest.mark.parametrize("sign", [1, -1])
def test_doppler_gives_speed_and_heading_in_the_first_frame_whatever_its_sign(sign):
    seen = Scene(Rig()).update(heard(0, (30, -3), -13, ego_at(0, 10, 0.3), sign)).seen
    np.testing.assert_allclose(seen.velocity, [[-13, 0]], atol=0.3)
    assert (
        seen.heading_known[0]
        and np.cos(seen.boxes.yaw[0]) < -0.99
        and seen.covariance[0, 3, 3] > seen.covariance[0, 2, 2]
    )


def test_a_compensated_radar_is_used_only_once_a_track_has_shown_its_sign():
    scene = Scene(Rig())
    results = [scene.update(heard(k / 10, (20 + k / 2, 0), 15, ego_at(k / 10), -1, True)) for k in range(12)]
    assert np.isnan(results[0].seen.velocity).all()
    newcomer = scene.update(heard(1.2, (45, -4), -9, ego_at(1.2), -1, True)).seen
    assert newcomer.ids.tolist() == [2] and newcomer.velocity[0, 0] == pytest.approx(-9, abs=0.3)


def test_a_ghost_doppler_does_not_break_a_track():
    scene = Scene(Rig())
    results = [scene.update(heard(k / 10, (20 + k / 2, 0), -20, ego_at(k / 10))) for k in range(5)]
    assert results[-1].seen.ids.tolist() == [1] and results[-1].seen.velocity[0, 0] == pytest.approx(15, abs=0.5)
