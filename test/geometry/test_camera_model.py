import cv2
import numpy as np
import pytest

from fusion_perception.geometry.camera_model import CameraModel

K = np.array([[800.0, 0, 640], [0, 810, 360], [0, 0, 1]])
POINTS = np.random.default_rng(0).uniform((-4, -2, 6), (4, 2, 30), (200, 3))


def intrinsics(model="plumb_bob", distortion=()):
    return CameraModel(1280, 720, 800.0, 810.0, 640.0, 360.0, model, distortion)


@pytest.mark.parametrize(
    ("model", "distortion", "reference"),
    [
        ("plumb_bob", (-0.3, 0.1, 0.002, -0.001, -0.01), cv2.projectPoints),
        ("rational_polynomial", (0.4, -0.05, 0.001, 0.002, 0.01, 0.7, 0.02, -0.01), cv2.projectPoints),
        ("equidistant", (-0.02, 0.01, -0.003, 0.001), cv2.fisheye.projectPoints),
    ],
)
def test_projection_agrees_with_opencv(model, distortion, reference):
    expected = reference(POINTS[:, None], np.zeros(3), np.zeros(3), K, np.array(distortion))[0][:, 0]
    np.testing.assert_allclose(intrinsics(model, distortion).project(POINTS), expected, atol=1e-6)


def test_points_behind_or_past_the_fold_are_not_seen():
    # With k1 = -0.3 the polynomial would put x / z = 1.8 at 0.05, near the middle of the image.
    barrel = intrinsics(distortion=(-0.3,))
    assert barrel.sees(barrel.project(np.array([[1.8, 0, 1], [0, 0, -5], [0, 0, 5]]))).tolist() == [False, False, True]


def test_a_resized_lens_keeps_the_middle_in_the_middle():
    half = CameraModel(100, 50, 80.0, 80.0, 49.5, 24.5).resized(50, 25)
    assert (half.fx, half.cx, half.cy) == (40, 24.5, 12)
