"""From a frame and its boxes to all that stands in the way: solid points, the occupancy grid and unknown objects."""

from __future__ import annotations

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.frames import Detections, Obstacles
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.obstacles.depth_points import with_depth
from fusion_perception.obstacles.occupancy import OccupancyMapper
from fusion_perception.obstacles.solid_points import solid_points
from fusion_perception.obstacles.unknown_objects import unknown_objects
from fusion_perception.obstacles.weather_boxes import without_weather_boxes


class ObstacleFinder:
    def __init__(self, rig: Rig) -> None:
        self._wants_boxes = rig.unknown_obstacles
        self._body_height_m = rig.body.height_m if rig.body else None
        self._mapper = OccupancyMapper()

    def find(self, detections: Detections) -> tuple[Detections, Obstacles]:
        """With the detections that are more than weather."""
        frame = detections.frame
        ground = frame.ground
        if detections.boxes is None or ground is None or not (len(frame.points) or frame.depths):
            return detections, Obstacles(Boxes.of([], []))
        lidar = solid_points(frame, ground, self._body_height_m) if len(frame.points) else None
        solid = with_depth(lidar, frame, ground, self._body_height_m)
        detections = without_weather_boxes(detections, solid)
        occupancy, remembered = self._mapper.update(frame, ground.level_from_cloud, solid)
        points = np.concatenate([solid.points, remembered])
        if not self._wants_boxes:
            return detections, Obstacles(Boxes.of([], []), None, points, occupancy)
        drivable = np.concatenate([solid.drivable, np.ones(len(remembered), bool)])
        boxes, outlines = unknown_objects(detections, ground, points, drivable)
        return detections, Obstacles(boxes, outlines, points, occupancy)
