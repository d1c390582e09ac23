from dataclasses import replace

import numpy as np
import pytest
from tracking.world import boxes, ego_at, pose

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.paths import predict_paths
from fusion_perception.tracking.tracker import Tracker

TEN_HZ = np.arange(30) / 10


def follow(times, world, ego=ego_at, noise_m=0.0, min_score=0.4):
    """`world` gives the boxes in odom at a time."""
    tracker = Tracker()
    rng = np.random.default_rng(0)
    updates = []
    for seconds in times:
        now = ego(seconds)
        found = world(seconds).moved((now or ego_at(seconds)).odom_from_base.inverse())
        found.center[:, :2] += rng.normal(0, noise_m, (len(found), 2))
        updates.append(tracker.update(round(seconds * 1e9), now, found, min_score))
    return updates


def street(seconds):
    """A parked row, one ahead, and one that comes the other way."""
    return boxes((20, -4, 0), (26, -4, 0), (32, -4, 0), (15 + 12 * seconds, 0, 0), (70 - 14 * seconds, 3.5, np.pi))


@pytest.mark.parametrize("gaps_s", [[0.5], [0.2], [0.1], [1 / 30], [0.05, 0.3, 0.1, 0.7]], ids=str)
def test_ids_last_and_velocity_is_over_ground_at_any_rate_from_a_turning_vehicle(gaps_s):
    times = np.cumsum(gaps_s * round(3 / sum(gaps_s)))
    updates = follow(times, street, lambda seconds: ego_at(seconds, 10, 0.2), noise_m=0.08)
    assert all(update.seen.ids.tolist() == [1, 2, 3, 4, 5] for update in updates)
    first, last = updates[0].seen, updates[-1].tracks
    assert np.isnan(first.velocity).all() and not first.stationary.any() and len(updates[0].tracks.ids) == 5
    expected = np.array([0, 0, 0, 12, -14]) * np.exp(-0.2j * times[-1])
    assert abs(last.velocity @ (1, 1j) - expected).max() < 0.6
    assert last.stationary.tolist() == [True, True, True, False, False]


def test_without_ego_motion_ids_last_and_no_velocity_is_given_until_it_returns():
    updates = follow(TEN_HZ, street, lambda seconds: None if 0.95 < seconds < 1.95 else ego_at(seconds))
    assert all(update.seen.ids.tolist() == [1, 2, 3, 4, 5] for update in updates)
    for update in updates[10:21]:
        assert np.isnan(update.tracks.velocity).all() and not update.tracks.stationary.any()
        assert (
            np.isnan(update.tracks.covariance[:, 2:]).all() and np.isfinite(update.tracks.covariance[:, :2, :2]).all()
        )
    np.testing.assert_allclose(updates[22].seen.velocity[:, 0], [0, 0, 0, 12, -14], atol=0.7)


def test_a_hidden_car_coasts_for_a_second_and_keeps_its_id_for_longer():
    updates = follow(np.arange(40) / 10, lambda s: boxes() if 0.95 < s < 2.45 else boxes((15 + 12 * s, 0, 0)))
    coasting = updates[15].tracks
    assert len(updates[15].seen.ids) == 0 and coasting.unseen_s == pytest.approx([0.6])
    assert coasting.boxes.center[0, 0] == pytest.approx(18, abs=0.2) and coasting.boxes.score[0] < 0.6
    assert coasting.covariance[0, 0, 0] > 4 * updates[9].tracks.covariance[0, 0, 0]
    assert len(updates[22].tracks.ids) == 0 and updates[25].seen.ids.tolist() == [1]


def test_one_stray_box_is_reported_and_does_not_coast():
    updates = follow(TEN_HZ[:3], lambda s: boxes((20, 0, 0)) if s == 0.1 else boxes())
    assert [len(update.tracks.ids) for update in updates] == [0, 1, 0]


def test_a_track_of_doubtful_boxes_coasts_only_briefly():
    updates = follow(TEN_HZ[:9], lambda seconds: boxes(*[(40, 3, 0)] * int(seconds < 0.35), score=0.41))
    assert not updates[3].tracks.confirmed.any()
    assert [len(update.tracks.ids) for update in updates] == [1] * 6 + [0] * 3


def test_motion_tells_front_from_back_but_slow_reversing_does_not():
    last = follow(TEN_HZ, lambda s: boxes((15 + 8 * s, 0, np.pi), (30 + s, 5, np.pi)))[-1]
    for tracks in (last.seen, last.tracks):
        np.testing.assert_allclose(np.cos(tracks.boxes.yaw), [1, -1], atol=0.01)
        assert tracks.heading_known.tolist() == [True, False]


def test_size_and_label_settle_while_each_box_keeps_its_own_size():
    def wavering(seconds):
        car = boxes((20, 3, 0.3))
        return replace(car, size=car.size * 1.4, label=car.label + 1) if seconds == 2.9 else car

    last = follow(TEN_HZ, wavering)[-1]
    assert (STANDARD.names[last.seen.boxes.label[0]], last.seen.boxes.size[0, 0]) == ("car", pytest.approx(5.6))
    assert (STANDARD.names[last.tracks.boxes.label[0]], last.tracks.boxes.size[0, 0]) == (
        "car",
        pytest.approx(4, abs=0.15),
    )


def test_a_first_sighting_comes_out_at_once_and_is_confirmed_by_its_third_box():
    updates = follow(TEN_HZ[:4], lambda s: Boxes.join([boxes((20, 3, 0)), boxes((30, -5, 0), score=0.41)]))
    assert [update.tracks.confirmed.tolist() for update in updates] == [[False, False]] * 2 + [[True, False]] * 2
    np.testing.assert_allclose([update.seen.age_s[0] for update in updates], TEN_HZ[:4], atol=1e-9)


def test_doubtful_boxes_claim_a_high_speed_only_once_they_have_borne_it_out():
    updates = follow(TEN_HZ / 0.5, lambda s: boxes((20 + 25 * s, 3, 0), score=0.5))
    assert [np.isnan(update.tracks.velocity).all() for update in updates[:5]] == [True] * 3 + [False] * 2
    assert updates[4].tracks.velocity[0, 0] == pytest.approx(25, abs=0.5)


@pytest.mark.parametrize("score", [0.45, 0.7, 0.95])
@pytest.mark.parametrize("first_hops", [(5,), (4, 2), (3, 3, 3, 0)], ids=str)
def test_a_track_that_has_hopped_along_parked_cars_claims_no_speed_once_its_boxes_stand(score, first_hops):
    along_m = np.cumsum([65, *first_hops, 0, 0, 0, 0, 0])
    times = np.arange(len(along_m)) / 5
    updates = follow(times, lambda s: boxes((along_m[round(s * 5)], 6, 0), score=score), lambda _: ego_at(0))
    assert not any((np.hypot(*update.seen.velocity.T) > 3).any() for update in updates[-5:])


def test_an_unknown_track_that_has_hopped_along_the_roadside_does_not_coast_into_the_lane():
    sideways_m = [9, 7.5, 8, 6, 6.5, 4.5, 4.7, 3, 3.2]

    def pieces(seconds):
        rows = [[10, y_m, 0.8, 2, 1, 1.6, 0] for y_m in sideways_m[round(seconds * 10) :][:1]]
        return Boxes.of(rows, [STANDARD.label("unknown")] * len(rows))

    updates = follow(TEN_HZ[:16], pieces, lambda _: ego_at(0))
    assert updates[len(sideways_m) - 1].seen.ids.tolist() == [1]
    assert min(update.tracks.boxes.center[:, 1].min(initial=9) for update in updates) > 2


def test_boxes_that_slide_sideways_bear_out_no_speed():
    updates = follow(TEN_HZ[:4] * 2, lambda s: boxes((65, 6 + 5 * s, 0)), lambda _: ego_at(0))
    assert updates[-1].seen.ids.tolist() == [1]
    assert not any((np.hypot(*update.seen.velocity.T) > 3).any() for update in updates)


def test_stray_boxes_now_and_then_confirm_nothing():
    updates = follow(TEN_HZ, lambda s: boxes() if round(s * 10) % 4 else boxes((40, 3, 0), score=0.5))
    assert not any(update.tracks.confirmed.any() for update in updates)


@pytest.mark.parametrize("speed_mps", [0, 12])
def test_a_bus_stays_one_bus_though_its_rear_is_at_times_taken_for_a_truck_or_a_car(speed_mps):
    def world(seconds):
        label = ("bus", "bus", "car", "bus", "truck")[round(seconds * 10) % 5]
        return boxes((20 + speed_mps * seconds + STANDARD[label].size_m[0] / 2, 3, 0), label=label)

    updates = follow(TEN_HZ, world)
    assert all((each.tracks.ids.tolist(), each.tracks.boxes.names.tolist()) == ([1], ["bus"]) for each in updates)
    speeds_mps = [update.tracks.velocity[0, 0] for update in updates[10:]]
    np.testing.assert_allclose(speeds_mps, speed_mps, atol=1)


@pytest.mark.parametrize(
    ("usual", "rare", "speed_mps", "expected"),
    [
        ("cyclist", "motorcyclist", 5, "cyclist"),
        ("cyclist", "motorcyclist", 18, "motorcyclist"),
        ("pedestrian", "cyclist", 1.4, "pedestrian"),
        ("pedestrian", "cyclist", 7, "cyclist"),
        ("traffic_cone", "pedestrian", 0, "traffic_cone"),
        ("traffic_cone", "pedestrian", 1.4, "pedestrian"),
    ],
)
def test_a_track_takes_its_usual_class_unless_it_is_too_fast_for_that(usual, rare, speed_mps, expected):
    updates = follow(
        TEN_HZ, lambda s: boxes((15 + speed_mps * s, 3, 0), label=usual if round(s * 10) % 3 < 2 else rare)
    )
    assert all(update.seen.ids.tolist() == [1] for update in updates[3:])
    assert {name for update in updates[-10:] for name in update.tracks.boxes.names} == {expected}


def test_a_parked_cars_front_does_not_follow_its_flipping_boxes():
    updates = follow(TEN_HZ, lambda s: boxes((40, 3, np.pi * (round(s * 10) % 4 in (1, 2)))))
    assert all(np.cos(update.seen.boxes.yaw[0]) > 0.99 for update in updates)


def test_one_crosswise_box_of_a_confirmed_car_takes_its_tracks_heading():
    last = follow(TEN_HZ[:6], lambda s: boxes((20, 3, 1.5 if s == 0.5 else 0)))[-1]
    assert last.seen.boxes.yaw == pytest.approx([0], abs=0.1)


def test_an_unknown_obstacle_comes_out_whatever_min_score_is():
    update = follow(TEN_HZ[:1], lambda s: boxes((20, 3, 0), label="unknown", score=0.5), min_score=0.9)[0]
    assert update.tracks.ids.tolist() == [1]


def test_history_lifts_a_weak_box_but_a_weak_box_starts_nothing():
    updates = follow(
        TEN_HZ, lambda s: Boxes.join([boxes((20, 3, 0), score=0.9 if s < 1 else 0.25), boxes((30, -5, 0), score=0.3)])
    )
    assert updates[10].seen.ids.tolist() == [1] and updates[10].seen.boxes.score[0] == 0.4
    assert len(updates[-1].seen.ids) == 0 and all(len(update.tracks.ids) == 1 for update in updates)


def test_frames_a_second_apart_with_no_poses_are_unrelated():
    updates = follow(np.arange(4.0), lambda s: boxes((20 + 10 * s, 0, 0), score=0.9 - s / 10), lambda _: None)
    assert [update.tracks.ids.tolist() for update in updates] == [[1], [2], [3], [4]]
    assert updates[-1].seen.boxes.score == pytest.approx([0.6]) and np.isnan(updates[-1].seen.velocity).all()


def test_a_turning_car_has_its_yaw_rate_and_a_path_round_the_bend():
    def circling(seconds):
        at = ego_at(seconds, 8, 0.3).odom_from_base
        return boxes((*at.translation_m[:2], 0.3 * seconds)).moved(replace(pose(10, 0), src="odom"))

    tracks = follow(TEN_HZ, circling, lambda _: ego_at(0))[-1].tracks
    assert tracks.yaw_rate[0] == pytest.approx(0.3, abs=0.05)
    path = predict_paths(tracks, 2)[0]
    np.testing.assert_allclose(path[0], [*tracks.boxes.center[0, :2], tracks.boxes.yaw[0]])
    assert np.linalg.norm(path[-1, :2] - circling(4.9).center[0, :2]) < 2  # a straight path would be 4.8 m off


def test_a_car_that_pulls_away_loses_its_stationary_flag_and_keeps_its_id():
    updates = follow(np.arange(45) / 10, lambda s: boxes((20 + max(s - 3, 0) ** 2, 0, 0)), lambda _: ego_at(0), 0.05)
    assert updates[29].tracks.stationary[0] and not updates[41].tracks.stationary[0]
    assert updates[-1].tracks.ids.tolist() == [1] and updates[-1].tracks.velocity[0, 0] == pytest.approx(2.8, abs=1)


def test_people_who_cross_keep_their_ids():
    updates = follow(
        TEN_HZ, lambda s: boxes((15, 1.4 * s - 2, 1.6), (15.5, 2 - 1.4 * s, -1.6), label="pedestrian"), noise_m=0.05
    )
    assert all(update.seen.ids.tolist() == [1, 2] for update in updates)
    np.testing.assert_allclose(updates[-1].seen.velocity, [[0, 1.4], [0, -1.4]], atol=0.4)
