"""A Kalman and IoU tracker with the settings that AB3DMOT (Weng et al., 2020) publishes for PointRCNN's cars."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import paired_box_iou
from fusion_perception.recordings.sample import Labels

MIN_GIOU = -0.2
MIN_HITS = 3
MAX_AGE = 2
MIN_MEAN_SCORE = 3.240738  # for its submissions, it removes whole tracks under this afterwards
# The state is centre, size, yaw, and the centre's step in a frame.
ADVANCE = np.eye(10) + np.eye(10, k=7)
FIRST = np.diag([10.0] * 7 + [1e4] * 3)
DRIFT = np.diag([1] * 7 + [0.01] * 3)


@dataclass
class Track:
    number: int
    state: np.ndarray
    covariance: np.ndarray
    last: Labels
    hits: int = 1
    age: int = 0

    def see(self, row, found):
        self.state[6] += np.pi * np.round((row[6] - self.state[6]) / np.pi)
        gain = self.covariance[:, :7] @ np.linalg.inv(self.covariance[:7, :7] + np.eye(7))
        self.state += gain @ (row - self.state[:7])
        self.covariance = self.covariance - gain @ self.covariance[:7]
        self.last = found
        self.hits = self.hits + 1
        self.age = 0


def giou(first, second):
    i, j = np.indices((len(first), len(second))).reshape(2, -1)
    a, b = first[i], second[j]
    iou = paired_box_iou(a, b)[1]
    corners = np.concatenate([a.corners(), b.corners()], axis=1).astype(np.float32)
    hull = np.array([cv2.contourArea(cv2.convexHull(each[:, :2].copy())) * np.ptp(each[:, 2]) for each in corners])
    union = (a.size.prod(axis=1) + b.size.prod(axis=1)) / (1 + iou)
    return (iou - 1 + union / hull).reshape(len(first), len(second))


def track(samples, detections):
    """For each frame its tracks, each with the 2D box and the score of its last detection."""
    tracks = []
    results = []
    count = 0
    for index, (sample, found) in enumerate(zip(samples, detections, strict=True)):
        step = sample.odom_from_cloud.inverse() @ samples[max(index - 1, 0)].odom_from_cloud
        for each in tracks:
            each.state = ADVANCE @ each.state
            each.covariance = ADVANCE @ each.covariance @ ADVANCE.T + DRIFT
            each.state[:3] = step.apply(each.state[:3])
            each.age = each.age + 1
        rows = np.column_stack([found.boxes.center, found.boxes.size, found.boxes.yaw])
        likeness = giou(found.boxes, Boxes.of([each.state[:7] for each in tracks], [0] * len(tracks)))
        pairs = {i: j for i, j in zip(*linear_sum_assignment(-likeness), strict=True) if likeness[i, j] >= MIN_GIOU}
        for i, row in enumerate(rows):
            if i in pairs:
                tracks[pairs[i]].see(row, found[np.array([i])])
            else:
                tracks.append(Track(count := count + 1, np.pad(row, (0, 3)), FIRST, found[np.array([i])]))
        tracks = [each for each in tracks if each.age < MAX_AGE]
        shown = [each for each in tracks if each.hits >= MIN_HITS or index < MIN_HITS]
        told = Labels.join([each.last for each in shown])
        boxes = replace(Boxes.of([each.state[:7] for each in shown], [0] * len(shown)), score=told.boxes.score)
        velocity = np.reshape([each.state[7:9] * 10 for each in shown], (-1, 2))
        results.append(replace(told, boxes=boxes, ids=np.array([t.number for t in shown], int), velocity=velocity))
    return results


def with_hindsight(results):
    every = Labels.join(results)
    good = [n for n in np.unique(every.ids) if every.boxes.score[every.ids == n].mean() >= MIN_MEAN_SCORE]
    return [each[np.isin(each.ids, good)] for each in results]
