import numpy as np

from fusion_perception.detectors.pillar_fusion.painting import Detections2D, paint_points
from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform

LENS = CameraModel(1000, 500, 500.0, 500.0, 500.0, 250.0)
AHEAD = Transform.from_parts("camera", "cloud", BODY_FROM_OPTICAL.T, (0, 0, 0))


def car_at_20_m(score):
    return Detections2D(LENS, AHEAD, ImageBoxes(np.array([[470.0, 230, 530, 270]]), np.array([[score, 0.1, 0, 0]])))


def test_scores_land_on_the_object_and_not_on_what_is_far_behind_or_in_front():
    points = np.array([[20, 0, 0], [60, 0, 0], [5, 0, 0], [20, 5, 0], [-20, 0, 0]], np.float32)
    expected = [[1, 0.8, 0.1, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]]
    np.testing.assert_allclose(paint_points(points, [car_at_20_m(0.8)]), expected, atol=1e-6)


def test_the_best_of_overlapping_cameras_counts():
    paint = paint_points(np.array([[20, 0, 0]], np.float32), [car_at_20_m(0.75), car_at_20_m(0.5)])
    assert paint[0, 1] == 0.75


def test_a_wall_just_behind_a_person_gets_no_paint_although_its_depth_would_fit():
    person = Detections2D(LENS, AHEAD, ImageBoxes(np.array([[485.0, 206, 515, 294]]), np.array([[0, 0, 0.9, 0]])))
    body = [[10 + dx, dy, dz] for dx in (0, 0.2) for dy in (-0.1, 0.1) for dz in (-0.4, 0, 0.4)]
    wall = [[12, dy, dz] for dy in (-0.33, 0.33) for dz in np.linspace(-1, 1, 20)]
    paint = paint_points(np.array(body + wall, np.float32), [person])[:, 3]
    assert paint[: len(body)].min() > 0.89 and paint[len(body) :].max() == 0
    assert paint_points(np.array(wall, np.float32), [person])[:, 3].min() > 0.89


def test_a_car_behind_another_keeps_its_paint():
    boxes = ImageBoxes(
        np.array([[470.0, 230, 530, 272], [480, 232, 540, 266]]), np.array([[0.5, 0, 0, 0], [0.9, 0, 0, 0]])
    )
    front = [[18, y, z] for y in np.linspace(-1, 1, 9) for z in (-0.2, 0.2)]
    assert paint_points(np.array([*front, [25, -1.8, 0]], np.float32), [Detections2D(LENS, AHEAD, boxes)])[-1, 1] > 0.89
