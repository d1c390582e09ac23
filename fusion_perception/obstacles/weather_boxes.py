"""A network can take a patch of fog or spray for a road user. Such a box holds returns in the air, and little else."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.frames import Detections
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
        near = near[boxes[near].contains(solid.weather).sum(axis=1) > AIRBORNE_PER_SOLID]
        suspects = boxes[near]
        airborne = suspects.contains(solid.weather).sum(axis=1)
        hollow = airborne > AIRBORNE_PER_SOLID * suspects.contains(solid.points).sum(axis=1)
        columns = replace(suspects, size=suspects.size + np.array([0, 0, np.inf]))  # a radar's height is poor
        echoes = columns.contains(detections.frame.radar, RADAR_MARGIN_M).any(axis=1)
        return boxes[np.setdiff1d(np.arange(len(boxes)), near[hollow & ~echoes])]

    return replace(detections, boxes=kept(detections.boxes), weak=kept(detections.weak))
