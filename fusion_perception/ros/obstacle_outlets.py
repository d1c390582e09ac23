"""The planner topics that Nav2 takes. Each is built only for a subscriber."""

from __future__ import annotations

from typing import Any

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from sensor_msgs.msg import LaserScan, PointCloud2

from fusion_perception.frames import TrackedFrame
from fusion_perception.recordings import obstacle_messages
from fusion_perception.recordings.messages import serialised
from fusion_perception.ros.outputs import is_wanted


class ObstacleOutlets:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._points = node.create_publisher(PointCloud2, "obstacle_points", 2)
        self._scan = node.create_publisher(LaserScan, "scan", 2)
        self._occupancy = node.create_publisher(OccupancyGrid, "occupancy", 2)
        self.publishers = [self._points, self._scan, self._occupancy]

    def publish(self, header: Any, result: TrackedFrame) -> None:
        """Nothing goes out at a stop, or without a LiDAR: an empty message would read as a clear road."""
        obstacles = result.obstacles
        if obstacles is None or obstacles.points is None or obstacles.occupancy is None:
            return
        if is_wanted(self._node, self._points):
            self._points.publish(serialised(obstacle_messages.obstacle_points(header, obstacles.points)))
        if is_wanted(self._node, self._scan):
            self._scan.publish(serialised(obstacle_messages.scan(header, obstacles.points, result.frame.points)))
        if is_wanted(self._node, self._occupancy):
            self._occupancy.publish(serialised(obstacle_messages.occupancy(header, obstacles.occupancy)))
