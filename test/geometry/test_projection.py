import cv2
import numpy as np
import pytest

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.projection import project_boxes, project_boxes_as_kitti, project_whole_boxes
from fusion_perception.geometry.transform import Transform

CAMERA_FROM_BASE = Transform.from_rpy("base", "camera", (-np.pi / 2, 0, -np.pi / 2), (0, 0, 0)).inverse()
PINHOLE = CameraModel(200, 100, 100.0, 100.0, 100.0, 50.0)


def test_rectangles_agree_with_opencv_under_distortion():
    distortion = (-0.2, 0.05, 0.001, -0.002, 0.0)
    intrinsics = CameraModel(1280, 720, 800.0, 810.0, 640.0, 360.0, "plumb_bob", distortion)
    rows = np.random.default_rng(0).uniform((15, -4, -1, 1, 1, 1, -3), (40, 4, 1, 5, 2, 2, 3), (20, 7))
    boxes = Boxes.of(rows, [0] * 20)
    matrix = np.array([[800.0, 0, 640], [0, 810, 360], [0, 0, 1]])
    turn = cv2.Rodrigues(CAMERA_FROM_BASE.rotation)[0]
    pixels = cv2.projectPoints(boxes.corners().reshape(-1, 3), turn, np.zeros(3), matrix, np.array(distortion))[0]
    pixels = pixels.reshape(20, 8, 2)
    expected = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
    rectangles, shown = project_boxes(boxes, intrinsics, CAMERA_FROM_BASE)
    np.testing.assert_allclose(rectangles, expected, atol=1e-6)
    np.testing.assert_allclose(shown, 1)
    np.testing.assert_allclose(project_whole_boxes(boxes, intrinsics, CAMERA_FROM_BASE), expected, atol=1e-6)


def test_a_box_at_the_edge_is_cut_to_the_image():
    plate = Boxes.of([10, -9.5, 0, 0, 2, 2, 0], [0])
    rectangles, shown = project_boxes(plate, PINHOLE, CAMERA_FROM_BASE)
    np.testing.assert_allclose(rectangles, [[185, 40, 200, 60]])
    assert shown == pytest.approx([0.75])
    np.testing.assert_allclose(project_boxes_as_kitti(plate, PINHOLE, CAMERA_FROM_BASE), [[185, 40, 199, 60]])


def test_boxes_that_reach_behind_the_camera():
    passing_and_behind = Boxes.of([[4, -2, 0, 12, 2, 2, 0], [-10, 0, 0, 4, 2, 2, 0]], [0, 0])
    assert project_boxes(passing_and_behind, PINHOLE, CAMERA_FROM_BASE)[1] == pytest.approx([0.5, 0])
    assert np.isnan(project_whole_boxes(passing_and_behind, PINHOLE, CAMERA_FROM_BASE)).all()
    as_kitti = project_boxes_as_kitti(passing_and_behind, PINHOLE, CAMERA_FROM_BASE)
    np.testing.assert_allclose(as_kitti, [[110, 0, 199, 99], [np.nan] * 4])
