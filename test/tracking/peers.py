"""Our tracker on PointRCNN's published boxes."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fusion_perception.frames import Ego
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.kitti_files import parse_labels
from fusion_perception.recordings.sample import Labels
from fusion_perception.tools.evaluation.pool import Case, Pool
from fusion_perception.tracking.columns import rows
from fusion_perception.tracking.tracker import Tracker

# Its scores are unbounded. This brings them to the scale of ours, and was fitted on sequences 0000, 0003 and 0012.
MIDDLE = 6.0
SPREAD = 3.0
MIN_SCORE = 0.4


def read(kitti, sequence):
    """The labelled frames, and PointRCNN's cars in each."""
    samples = read_dataset(kitti / f"tracking/training/label_02/{sequence}.txt", need_clouds=False)
    table = np.loadtxt(kitti / f"peers/pointrcnn_tracking/Car/{sequence}.txt", delimiter=",")
    detections = []
    for sample in samples:
        lines = table[table[:, 0] == int(sample.name)]
        found = parse_labels([["Car", 0, 0, r[14], *r[2:6], *r[7:14]] for r in lines], sample.sight.rect_from_cloud)
        detections.append(replace(found, boxes=replace(found.boxes, score=lines[:, 6])))
    return samples, detections


def track(samples, detections, poses=True):
    """The tracker's update for each frame."""
    tracker = Tracker()
    results = []
    for sample, found in zip(samples, detections, strict=True):
        boxes = replace(found.boxes, score=expit((found.boxes.score - MIDDLE) / SPREAD))
        ego = Ego(sample.odom_from_cloud, 0, "tf", np.zeros(6)) if poses else None
        results.append(tracker.update(sample.stamp_ns, ego, boxes, MIN_SCORE))
    return results


def labels_of(tracks):
    return Labels.of(tracks.boxes, ["Car"] * len(tracks.ids), ids=tracks.ids, velocity=tracks.velocity)


def told(update):
    """What a planner gets, with as little coasting as AB3DMOT's results have: one frame."""
    return labels_of(rows(update.tracks, update.tracks.unseen_s < 0.15))


def pool_of(samples, results):
    return Pool([Case(s, s.labels.returns, found) for s, found in zip(samples, results, strict=True)])
