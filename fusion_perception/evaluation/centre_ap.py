"""Average precision by centre distance on the ground plane."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import LABELS, Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.kitti import KittiFrame
from fusion_perception.recordings.kitti_files import IMAGE_SIZE_PX, read_cloud

MATCH_M = 2.0
RANGE_M = 50.0
FEWEST_POINTS = 5
_KITTI_VEHICLES = ("Car", "Van", "Truck", "Tram")


@dataclass(frozen=True)
class Case:
    """One frame. A box that matches an excused object, or lies outside the region, is neither right nor wrong."""

    found: Boxes
    wanted: Array  # (N, 2) centres
    excused: Array
    in_region: Callable[[Array], Array]


def centre_ap(cases: Iterable[Case]) -> tuple[float, int]:
    """The area under the precision envelope in percent, and the count of wanted objects."""
    outcomes, total = [], 0
    for case in cases:
        found = case.found[np.argsort(-case.found.score, kind="stable")]
        centres = np.concatenate([case.wanted, case.excused])
        free, total = np.ones(len(centres), bool), total + len(case.wanted)
        for centre, score, inside in zip(found.center, found.score, case.in_region(found.center), strict=True):
            distance = np.where(free, np.linalg.norm(centres - centre[:2], axis=1), np.inf)
            counted = distance[: len(case.wanted)]
            if inside and counted.min(initial=np.inf) <= MATCH_M:
                free[counted.argmin()] = False
                outcomes.append((score, True))
            elif distance[len(case.wanted) :].min(initial=np.inf) <= MATCH_M:
                free[len(case.wanted) + distance[len(case.wanted) :].argmin()] = False
            elif inside:
                outcomes.append((score, False))
    right = np.array([hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])], bool)
    precision = np.cumsum(right) / np.arange(1, len(right) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float(envelope[right].sum()) / max(total, 1), total


def kitti_car_case(frame: KittiFrame, boxes: Boxes, lidar_from_boxes: Transform) -> Case:
    """Cars within 50 m that hold 5 points and lie in the left image's width. Other vehicles are excused."""
    assert frame.labels is not None
    lens, camera_from_lidar = frame.calibration.lens(2, *IMAGE_SIZE_PX), frame.calibration.camera_from_lidar(2)

    def in_region(centres: Array) -> Array:
        u = lens.project(camera_from_lidar.apply(centres))[:, 0]
        return np.asarray((u >= 0) & (u < lens.width) & (np.hypot(centres[:, 0], centres[:, 1]) <= RANGE_M))

    truth, kinds = frame.labels.boxes, np.array(frame.labels.kinds, str)
    hits = truth.contains(read_cloud(frame.cloud)[:, :3]).sum(axis=1)
    wanted = (kinds == "Car") & (hits >= FEWEST_POINTS) & in_region(truth.center)
    cars = boxes[boxes.label == LABELS.index("car")].moved(lidar_from_boxes)
    return Case(cars, truth.center[wanted, :2], truth.center[np.isin(kinds, _KITTI_VEHICLES) & ~wanted, :2], in_region)
