import numpy as np
import pytest

from fusion_perception.config.classes import STANDARD
from fusion_perception.detectors.pillar_fusion import classifier
from fusion_perception.detectors.pillar_fusion.classifier import COLUMNS, EVEN_SCORE, Classifier
from fusion_perception.detectors.pillar_fusion.clusters import cluster_candidates
from fusion_perception.detectors.pillar_fusion.windows import SIDE, SLICES, Windows
from fusion_perception.geometry.boxes import Boxes

PERSON = Boxes.of([[10, 0, 0.9, 0.7, 0.6, 1.8, 0]], [STANDARD.label("pedestrian")])
CAR = Boxes.of([[20, 8, 0.8, 4, 1.8, 1.5, 0]], [STANDARD.label("car")])
NONE = Boxes.of([], [])


def solid(low, high, count=600):
    return np.random.default_rng(0).uniform(low, high, (count, 3)).astype(np.float32)


def person(y_m=0.0):
    return np.vstack(
        [
            solid((9.9, y_m - 0.22, 0), (10.1, y_m + 0.22, 1.5)),
            solid((9.9, y_m - 0.08, 1.5), (10.1, y_m + 0.08, 1.78), 80),
        ]
    )


def saying(name, odds=8.0):
    """A network that is so sure of one class."""

    def read(_points, windows):
        rows = np.zeros((len(windows.center), COLUMNS))
        rows[:, STANDARD.label(name)] = odds
        rows[:, -1] = 1
        return rows

    return read


def test_a_roof_and_a_wall_leave_a_persons_own_voxels_in_place():
    windows = Windows.around(PERSON)
    alone = windows.encode(person())[0, :, :SIDE]
    roof = solid((9, -1, 2.3), (11, 1, 2.4))
    wall = solid((10.9, -1, 0), (11, 1, 2.5))
    roofed, walled = (windows.encode(np.vstack([person(), other]))[0, :, :SIDE] for other in (roof, wall))
    assert alone.sum() > 50 and roofed.sum() > alone.sum() + 20
    np.testing.assert_array_equal(roofed[:, :24], alone[:, :24])
    np.testing.assert_array_equal(walled[: SLICES - 2] > 0, alone[: SLICES - 2] > 0)
    assert walled[-1].sum() > 20 and not alone[-1].any()


def test_a_window_turns_with_the_line_of_sight():
    behind = Boxes.of([[-10, 0, 0.9, 0.7, 0.6, 1.8, 1]], PERSON.label)
    turned = Windows.around(behind).encode(person() * (-1, -1, 1))
    np.testing.assert_allclose(turned, Windows.around(PERSON).encode(person()), atol=1e-4)


def test_a_second_head_beside_a_person_is_a_candidate_and_a_lone_post_is_none():
    points = np.vstack([person(), person(0.6), person(5)])
    found = cluster_candidates(points, PERSON)
    assert found.names.tolist() == ["pedestrian"] and found.center[0, 1] == pytest.approx(0.6, abs=0.1)


def test_a_low_thing_is_a_candidate_for_a_cone_only_if_it_stands_free():
    cone = solid((7.9, 2.9, 0), (8.1, 3.1, 0.7), 60)
    wall = solid((8.4, 1, 0), (8.5, 5, 2), 3000)
    assert cluster_candidates(cone, NONE).names.tolist() == ["traffic_cone"]
    assert not len(cluster_candidates(np.vstack([cone, wall]), NONE))


def test_the_classifier_renames_a_box_and_leaves_one_without_points_alone():
    boxes = Boxes.join([CAR, PERSON])
    review = Classifier.of(saying("bus"), {"truck": (0, 0, 1, 0)}).review
    reviewed, support = review(solid((18, 7, 0), (22, 9, 3)), boxes, np.array([200, 0]))
    by_name = dict(zip(reviewed.names.tolist(), zip(reviewed.score, support, strict=True), strict=True))
    assert by_name["pedestrian"] == (1, 0) and by_name["bus"][0] > 0.7 and by_name["bus"][1] == 200


def test_even_odds_give_the_default_score_and_an_uncalibrated_group_keeps_its_own():
    boxes = Boxes(CAR.center, CAR.size, CAR.yaw, CAR.label, np.array([0.7]))
    for group, expected in (("car", EVEN_SCORE), ("truck", 0.7)):
        review = Classifier.of(saying("car"), {group: (0, 0, 0, 0)}).review
        assert review(person(), boxes, np.array([50]))[0].score[0] == pytest.approx(expected)
    assert Classifier.of(saying("car"), {}) is None


def test_people_shoulder_to_shoulder_both_stay():
    pair = Boxes.of([[10, y_m, 0.9, 0.9, 0.9, 1.8, 0] for y_m in (0, 0.5, 0.05)], [PERSON.label[0]] * 3)
    assert sorted(classifier.suppress(pair)) == [0, 1]
