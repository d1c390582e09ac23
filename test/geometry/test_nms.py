import cv2
import numpy as np

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms


def test_the_weaker_of_two_overlapping_boxes_goes_and_a_neighbour_stays():
    boxes = Boxes.of([[0, 0, 0, 4, 2, 1, 0], [1, 0, 0, 4, 2, 1, 0.2], [0, 2.6, 0, 4, 2, 1, 0]], [0, 1, 0])
    boxes.score[:] = 0.5, 0.9, 0.7
    assert nms(boxes).tolist() == [1, 2]


def test_nms_agrees_with_a_greedy_pass_over_opencvs_intersections():
    rng = np.random.default_rng(0)
    boxes = Boxes.of(rng.uniform((-8, -8, 0, 0.5, 0.5, 1, -4), (8, 8, 0, 6, 3, 1, 4), (80, 7)), [0] * 80)
    boxes.score[:] = rng.random(80)
    polygons = boxes.corners()[:, :4, :2].astype(np.float32)
    area = boxes.size[:, :2].prod(axis=1)
    kept = []
    for i in np.argsort(-boxes.score):
        if all(cv2.intersectConvexConvex(polygons[i], polygons[j])[0] <= 0.3 * min(area[i], area[j]) for j in kept):
            kept.append(i)
    assert 10 < len(kept) < 70
    assert nms(boxes).tolist() == kept
