import numpy as np

from fusion_perception.frames import ImageBoxes
from fusion_perception.fusion.painting import Sighting, paint_points
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform

LENS = Lens(1000, 500, 500.0, 500.0, 500.0, 250.0)
AHEAD = Transform.from_parts("camera", "cloud", BODY_FROM_OPTICAL.T, (0, 0, 0))


def car_at_20_m(score):
    return Sighting(LENS, AHEAD, ImageBoxes(np.array([[470.0, 230, 530, 270]]), np.array([[score, 0.1, 0, 0]])))


def test_scores_land_on_the_object_and_not_on_what_is_far_behind_or_in_front():
    points = np.array([[20, 0, 0], [60, 0, 0], [5, 0, 0], [20, 5, 0], [-20, 0, 0]], np.float32)
    expected = [[1, 0.8, 0.1, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]]
    np.testing.assert_allclose(paint_points(points, [car_at_20_m(0.8)]), expected, atol=1e-6)


def test_the_best_of_overlapping_cameras_counts():
    paint = paint_points(np.array([[20, 0, 0]], np.float32), [car_at_20_m(0.75), car_at_20_m(0.5)])
    assert paint[0, 1] == 0.75
