import cv2
import numpy as np
import pytest

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import covered_share, iou_2d, paired_box_iou, paired_iou_2d


@pytest.mark.parametrize(
    ("other", "iou_bev", "iou_3d"),
    [
        ([0, 0, 0, 4, 2, 1, 0], 1, 1),
        ([0, 0, 0, 4, 2, 1, np.pi], 1, 1),
        ([1, 0, 0.5, 4, 2, 1, 0], 6 / 10, 3 / 13),
        ([0, 0, 0, 4, 2, 1, np.pi / 2], 4 / 12, 4 / 12),
        ([2, 0, 0, 2**0.5, 2**0.5, 1, np.pi / 4], 1 / 9, 1 / 9),
        ([0, 0, 0, 20, 20, 1, 1], 8 / 400, 8 / 400),
        ([4, 0, 0, 4, 2, 1, 0], 0, 0),
        ([0, 0, 2, 4, 2, 1, 0], 1, 0),
    ],
)
def test_box_iou_worked_by_hand(other, iou_bev, iou_3d):
    a = Boxes.of([0, 0, 0, 4, 2, 1, 0], [0])
    b = Boxes.of(other, [0])
    np.testing.assert_allclose([paired_box_iou(a, b), paired_box_iou(b, a)], [[[iou_bev], [iou_3d]]] * 2, atol=1e-9)


def test_bev_iou_in_general_position_agrees_with_opencv():
    rows = np.random.default_rng(0).uniform((-2, -2, 0, 1, 1, 1, -4), (2, 2, 0, 5, 3, 1, 4), (2, 300, 7))
    a, b = (Boxes.of(part, [0] * 300) for part in rows)
    footprints = (boxes.corners()[:, :4, :2].astype(np.float32) for boxes in (a, b))
    shared = np.array([cv2.intersectConvexConvex(*pair)[0] for pair in zip(*footprints, strict=True)])
    np.testing.assert_allclose(
        paired_box_iou(a, b)[0], shared / (rows[..., 3:5].prod(axis=2).sum(axis=0) - shared), atol=1e-4
    )


@pytest.mark.parametrize("yaw", np.linspace(-3, 3, 13))
def test_edges_that_coincide_are_no_special_case(yaw):
    box = Boxes.of([30, -7, 0, 4, 2, 1, yaw], [0])
    slid = Boxes.of([30 + np.cos(yaw), -7 + np.sin(yaw), 0, 4, 2, 1, yaw], [0])
    assert paired_box_iou(box, box)[0] == pytest.approx([1])
    assert paired_box_iou(box, slid)[0] == pytest.approx([6 / 10])


def test_2d_iou_agrees_with_counting_pixels():
    rng = np.random.default_rng(0)
    top_left = rng.integers(0, 12, (20, 2))
    rectangles = np.hstack([top_left, top_left + rng.integers(1, 12, (20, 2))])
    masks = np.zeros((20, 24, 24), bool)
    for mask, (left, top, right, bottom) in zip(masks, rectangles, strict=True):
        mask[top:bottom, left:right] = True
    shared = (masks[:8, None] & masks).sum(axis=(2, 3))
    union = (masks[:8, None] | masks).sum(axis=(2, 3))
    np.testing.assert_allclose(iou_2d(rectangles[:8], rectangles), shared / union)
    np.testing.assert_allclose(paired_iou_2d(rectangles[:8], rectangles[8:16]), np.diag(shared / union, 8))
    own = masks[:8].sum(axis=(1, 2))
    np.testing.assert_allclose(covered_share(rectangles[:8, None], rectangles), shared / own[:, None])


def test_a_rectangle_without_area_has_no_iou():
    assert iou_2d(np.zeros((1, 4)), np.zeros((1, 4))).tolist() == [[0]]
