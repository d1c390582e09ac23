import numpy as np
import pytest

from fusion_perception.geometry.transform import Transform

QUARTER = Transform.from_rpy("car", "lidar", (0, 0, np.pi / 2), (1, 2, 3))


def test_a_point_is_turned_and_then_shifted():
    np.testing.assert_allclose(QUARTER.apply(np.array([[1.0, 0, 0]])), [[1, 3, 3]], atol=1e-12)
    np.testing.assert_allclose(QUARTER.inverse().apply(np.array([1, 3, 3])), [1, 0, 0], atol=1e-12)


def test_roll_comes_before_yaw_as_in_urdf():
    optical = Transform.from_rpy("body", "optical", (-np.pi / 2, 0, -np.pi / 2), (0, 0, 0))
    np.testing.assert_allclose(optical.apply(np.eye(3)), [[0, -1, 0], [0, 0, -1], [1, 0, 0]], atol=1e-12)


def test_a_chain_whose_inner_frames_differ_is_refused():
    chained = QUARTER.inverse() @ QUARTER
    assert (chained.dst, chained.src) == ("lidar", "lidar")
    with pytest.raises(ValueError, match="car<-lidar with car<-lidar"):
        QUARTER @ QUARTER


def test_float32_and_empty_clouds_keep_their_form():
    for count in (0, 5):
        moved = QUARTER.apply(np.ones((count, 4), np.float32)[:, :3])
        assert (moved.dtype, moved.shape) == (np.float32, (count, 3))


def test_interpolation_takes_the_short_way_round():
    start, end = (Transform.from_rpy("a", "b", (0, 0, np.radians(d)), (x, 0, 0)) for d, x in ((170, 0), (-170, 4)))
    np.testing.assert_allclose(start.towards(end, 0.5).apply(np.array([1.0, 0, 0])), [1, 0, 0], atol=1e-12)
