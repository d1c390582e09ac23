"""Frames made by hand."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.kitti_files import KITTI
from fusion_perception.recordings.sample import Labels, Sample
from fusion_perception.tools.evaluation.pool import Case, Pool


def objects(*rows):
    """From (kind, x, changes), where a box is 4 x 2 x 1 m and lies along the x axis unless changed."""
    given = [{"y": 0, "z": 0, "length": 4, "yaw": 0, "score": 1} | (row[2] if row[2:] else {}) for row in rows]
    table = [[row[1], o["y"], o["z"], o["length"], 2, 1, o["yaw"]] for row, o in zip(rows, given, strict=True)]
    kinds = [row[0] for row in rows]
    boxes = replace(Boxes.of(table, KITTI.label_indices(kinds)), score=np.array([o["score"] for o in given], float))
    return Labels.of(boxes, kinds)


def pool(truth, found, points=None):
    sample = Sample(KITTI, "0", "", 0, Path(), None, Transform.identity("lidar"), truth, has_cloud=False)
    return Pool([Case(sample, np.array(points or [100] * len(truth.boxes), int), found)])
