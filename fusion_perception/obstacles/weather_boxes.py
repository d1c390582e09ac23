"""A network can take a patch of fog or spray for a road user. Such a box holds returns in the air, and little else."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.frames import Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.obstacles.solid_points import SolidPoints
from fusion_perception.obstacles.solidity import WEATHER_RANGE_M

# Whatever is solid in a dropped box still comes out, as an unknown object.
AIRBORNE_PER_SOLID = 4
RADAR_MARGIN_M = 0.5


def without_weather_boxes(detections: Detections, solid: SolidPoints) -> Detections:
    """The LiDAR may miss a dark object in fog, so a box that a camera placed or a radar sees always stays."""
    if not len(solid.weather):
        return detections

    def kept(boxes: Boxes | None) -> Boxes | None:
        if not boxes:
            return boxes
        near = np.flatnonzero((np.hypot(*boxes.center[:, :2].T) < WEATHER_RANGE_M) & (boxes.range_sigma_m == 0))
        airborne = count_inside(boxes[near], solid.weather)
        near = near[airborne > AIRBORNE_PER_SOLID]
        if not len(near):
            return boxes
        suspects = boxes[near]
        hollow = airborne[airborne > AIRBORNE_PER_SOLID] > AIRBORNE_PER_SOLID * count_inside(suspects, solid.points)
        echoes = has_echo(suspects, detections.frame.radar)
        return boxes[np.delete(np.arange(len(boxes)), near[hollow & ~echoes])]

    return replace(detections, boxes=kept(detections.boxes), weak=kept(detections.weak))


def has_echo(boxes: Boxes, radar: Array) -> Array:
    columns = replace(boxes, size=boxes.size + np.array([0, 0, np.inf]))  # a radar's height is poor
    return np.asarray(columns.contains(radar, RADAR_MARGIN_M).any(axis=1))


def count_inside(boxes: Boxes, points: Array) -> Array:
    rows = np.column_stack([boxes.center, boxes.size / 2, np.cos(boxes.yaw), np.sin(boxes.yaw)])
    return np.asarray(_count(rows.astype(np.float32), np.ascontiguousarray(points).ravel()))


@njit(cache=True, nogil=True)
def _count(rows: Array, xyz: Array) -> Array:
    """Without branches, so that it vectorises."""
    counts = np.zeros(len(rows), np.int64)
    for k in range(len(rows)):
        center_x, center_y, center_z, half_length, half_width, half_height, cos, sin = rows[k]
        count = 0
        for i in range(len(xyz) // 3):
            x = xyz[3 * i] - center_x
            y = xyz[3 * i + 1] - center_y
            inside = (abs(x * cos + y * sin) <= half_length) & (abs(y * cos - x * sin) <= half_width)
            count += inside & (abs(xyz[3 * i + 2] - center_z) <= half_height)
        counts[k] = count
    return counts
