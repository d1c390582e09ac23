"""Each stage on scenes worked by hand. test/test_fusion.py runs them together."""

from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion import monocular, regions
from fusion_perception.detectors.pillar_fusion.agreement import compare
from fusion_perception.detectors.pillar_fusion.assumed_ground import assume_ground
from fusion_perception.detectors.pillar_fusion.frustums import search_frustums
from fusion_perception.detectors.pillar_fusion.heads import TYPICAL_SIZE_M
from fusion_perception.detectors.pillar_fusion.late import rescore
from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.pillar_fusion.radar import lines_up, with_returns
from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.projection import project_boxes
from fusion_perception.geometry.rays import rays_through
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.training.late_fit import fit_weights

LENSES = [
    CameraModel(1242, 375, 720.0, 720.0, 620.0, 175.0),
    CameraModel(1920, 1080, 1400.0, 1400.0, 900.0, 600.0, "plumb_bob", (-0.3, 0.1, 0.001, 0.001)),
    CameraModel(1280, 960, 400.0, 400.0, 640.0, 480.0, "equidistant", (0.02, -0.01)),
]
FLAT = assume_ground(np.zeros(3), np.array([[0, 0, 1.6]]), np.zeros((0, 3)), np.zeros((0, 3)))[0]


def cars(*places, score=0.7):
    boxes = Boxes.of(
        [[x, y, TYPICAL_SIZE_M[0, 2] / 2, *TYPICAL_SIZE_M[0], np.arctan2(y, x)] for x, y in places], [0] * len(places)
    )
    return replace(boxes, score=np.full(len(places), score))


def detections_2d(boxes, intrinsics=LENSES[0], rpy_deg=(0, 0, 0), height_m=1.6):
    turn = Transform.from_rpy("level", "body", np.radians(rpy_deg), (0, 0, 0)).rotation
    camera_from_level = Transform.from_parts("level", "camera", turn @ BODY_FROM_OPTICAL, (0, 0, height_m)).inverse()
    corners = project_boxes(boxes, intrinsics, camera_from_level)[0]
    return Detections2D(intrinsics, camera_from_level, ImageBoxes(corners, np.tile((0.8, 0, 0, 0), (len(boxes), 1))))


@pytest.mark.parametrize("intrinsics", LENSES)
def test_a_ray_leads_back_to_its_pixel(intrinsics):
    pixels = np.random.default_rng(0).uniform(0.1, 0.9, (50, 2)) * (intrinsics.width, intrinsics.height)
    np.testing.assert_allclose(intrinsics.project(rays_through(intrinsics, pixels)), pixels, atol=0.5)


@pytest.mark.parametrize("intrinsics", LENSES)
@pytest.mark.parametrize(("rpy_deg", "height_m"), [((0, 0, 0), 1.6), ((0, 5, 10), 2.4)])
def test_a_monocular_box_follows_the_lens_and_the_mount(intrinsics, rpy_deg, height_m):
    truth = cars((18, 3), (35, -4), (25, 11))
    guesses = monocular.guess_boxes(detections_2d(truth, intrinsics, rpy_deg, height_m), FLAT, monocular.MEASURED)
    assert (np.linalg.norm(guesses.boxes.center - truth.center, axis=1) < 0.05 * guesses.range_m).all()


def test_the_ground_corrects_a_box_whose_size_misleads():
    van = Boxes.of([[15, 0, 1.0, 4, 1.7, 2.0, 0]], [0])
    unsure = monocular.guess_boxes(detections_2d(van), FLAT, monocular.GroundSigma(1, 10))
    sure = monocular.guess_boxes(detections_2d(van), FLAT, monocular.MEASURED)
    assert abs(sure.range_m[0] - 15) < 0.5 * abs(unsure.range_m[0] - 15) and sure.sigma[0] < unsure.sigma[0]


def test_a_frustum_takes_the_few_points_where_the_camera_expects_them_and_not_the_wall_behind():
    guesses = monocular.Guesses(cars((43, 0), (40, 15)), np.array([0, 0, 1.6]), np.full(2, 0.08))
    rear = [[38 + 0.1 * i, y, 0.8] for i, y in enumerate((-0.6, 0, 0.3, 0.6))]
    wall = [[50, y, 1] for y in np.linspace(-3, 3, 90)]
    slid, count, near = search_frustums(guesses, np.array(rear + wall, np.float32), 0, cars())
    assert count.tolist() == [4, 0] and near.sum() == 4
    np.testing.assert_allclose(slid.boxes.center[:, :2], [[40, 0], [40, 15]], atol=0.3)
    assert not search_frustums(guesses, np.array(rear, np.float32), 0, cars((38, 0)))[1].any()


def test_late_fusion_lifts_what_a_camera_confirms_lowers_what_it_denies_and_leaves_what_it_cannot_see():
    boxes = cars((15, 0), (20, 8), (-20, 0), (25, 0.1))  # the last stands behind the first
    blank, seeing = (compare(boxes, detections_2d(shown)) for shown in (boxes[:0], boxes[:1]))
    weights = np.array([0.5, 1, 0.5, 0, 0, -1])
    confirmed, denied, behind_us, hidden = rescore(boxes, np.full(4, 50), [blank, seeing], weights)
    assert confirmed > 0.85 and denied < 0.5 and behind_us == 0.7 and hidden == pytest.approx(0.7, abs=0.03)
    people = replace(boxes, label=np.full(4, 2))
    assert rescore(people, np.full(4, 50), [blank], weights) == pytest.approx(boxes.score)


def test_each_ninth_of_a_region_is_read_from_its_own_maps():
    parts = np.zeros((12, 20, regions.PARTS, 4), np.float32)
    for part in range(regions.PARTS):
        row, column = divmod(part, 3)
        parts[3 + 2 * row : 5 + 2 * row, 4 + 3 * column : 7 + 3 * column, part, 2] = 9
    found = ImageBoxes(np.zeros((0, 4)), np.zeros((0, 4)), parts=parts.reshape(12, 20, -1), cell_px=np.array([10, 20]))
    exact, a_third_aside, outside = regions.pooled_logits(
        found, np.array([40, 60, 130, 180]) + np.outer((0, 30, 900), (1, 0, 1, 0))
    )
    assert exact.tolist() == [0, 0, 9, 0] and not a_third_aside.any() and not outside.any()


def test_pooled_features_lift_the_kind_that_they_show_and_lower_no_person_or_hidden_car():
    boxes = replace(cars((15, 0), (20, 8), (25, 0.1), (20, -8)), label=np.array([0, 0, 0, 2]))
    weights = np.array([0, 0, 0, 0, 0, 0, 0.3, 0.3])

    def scores(logits):
        blank = detections_2d(boxes[:0])
        found = replace(blank.boxes, parts=np.tile(logits, (47, 156, regions.PARTS)), cell_px=np.full(2, 8))
        return rescore(boxes, np.full(4, 50), [compare(boxes, replace(blank, boxes=found))], weights)

    _, truck, _, not_a_truck = scores([-9, 5, -9, -9])
    _, not_a_person, hidden, person = scores([-9, -9, 5, -9])
    assert min(truck, person) > 0.85 and not_a_person < 0.5
    assert not_a_truck == pytest.approx(0.7) and hidden == pytest.approx(0.7, abs=0.03)


def test_the_late_weights_are_found_again_whatever_the_scores_bias():
    rng = np.random.default_rng(0)
    true = np.array([1, 2, 0, -1, 0.5, -2])
    odds = rng.normal(size=20000)
    inputs = rng.normal(size=(20000, len(true)))
    worth = rng.random(20000) < 1 / (1 + np.exp(-(2 * (odds + inputs @ true) - 1)))
    np.testing.assert_allclose(fit_weights(np.column_stack([worth, 1 / (1 + np.exp(-odds)), inputs])), true, atol=0.12)


@pytest.mark.parametrize(("turn_deg", "believed"), [(0, True), (0.5, True), (2, False), (5, False)])
def test_a_camera_is_believed_only_while_it_agrees(turn_deg, believed):
    boxes = cars((15, 3), (20, -5), (30, 0), (25, 10))
    turned = replace(
        detections_2d(boxes, rpy_deg=(0, 0, turn_deg)), camera_from_cloud=detections_2d(boxes).camera_from_cloud
    )
    assert compare(boxes, turned).believed == compare(boxes, turned, sound=True).believed == believed
    assert not compare(boxes, detections_2d(boxes[:0])).believed


@pytest.mark.parametrize(("turn_deg", "believed"), [(0, True), (-0.5, True), (3, False), (-5, False)])
def test_a_radar_is_believed_only_while_it_lines_up_with_the_lidar(turn_deg, believed):
    rng = np.random.default_rng(0)
    posts = rng.uniform((15, -20, 1), (45, 20, 1), (60, 3))
    returns = Transform.from_rpy("", "", (0, 0, np.radians(turn_deg)), (0, 0, 0)).apply(posts)
    standing = np.repeat(posts, 30, axis=0) + rng.normal(0, 0.15, (1800, 3))
    assert lines_up(returns, np.zeros(3), standing) == believed


def test_radar_returns_keep_a_box_that_has_no_lidar_points_for_the_refiner():
    proposals = cars((60, 0), (60, 10), (20, 0), score=0.6)
    refined = replace(proposals, center=proposals.center + 1, score=np.array([0.05, 0.05, 0.05]))
    merged = with_returns(refined, proposals, np.array([0, 0, 80]), np.array([[59.0, 0, 3], [19, 0, 1]]), 0.7)
    np.testing.assert_allclose(merged.score, [0.6**1.4, 0.05, 0.05])
    assert merged.center[:, 0].tolist() == [60, 61, 21]


def test_without_a_lidar_the_returns_show_a_tilted_frames_ground():
    x, y = np.random.default_rng(0).uniform((5, -15), (70, 15), (500, 2)).T
    returns = np.column_stack([x, y, -0.7 + 0.04 * x + np.random.default_rng(1).normal(0, 0.5, 500)])
    ground, sigma = assume_ground(np.zeros(3), np.zeros((1, 3)), np.zeros((1, 3)), returns)
    assert sigma == monocular.GUESSED and ground.flatten(np.array([[60, 0, 0.8]]))[0, 2] == pytest.approx(0, abs=0.2)


def test_one_loose_box_is_no_evidence_against_a_camera_that_has_just_agreed():
    car = cars((12, 3))
    loose = replace(detections_2d(car, rpy_deg=(0, 0, 1)), camera_from_cloud=detections_2d(car).camera_from_cloud)
    assert [compare(car, loose, sound).believed for sound in (False, True)] == [False, True]
