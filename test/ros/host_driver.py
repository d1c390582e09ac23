"""A LiDAR driver with the middleware's defaults. It ends well once the ingest node has made frames of its sweeps."""

import time

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2

from fusion_perception.recordings import messages
from fusion_perception.ros.diagnostics import node_values

rclpy.init()
node = rclpy.create_node("driver")
lidar = node.create_publisher(PointCloud2, "/points", 1)
points = np.random.default_rng(0).uniform(-20, 20, (30_000, 3)).astype(np.float32)
reports = {}


def publish():
    lidar.publish(messages.serialised(messages.cloud(messages.header(time.time_ns(), "lidar"), points, "xyz")))


node.create_timer(0.1, publish)
node.create_subscription(
    DiagnosticArray, "/diagnostics", lambda array: reports.update(node_values(array, "/fusion_perception")), 10
)
while int(reports.get("ingest", {}).get("frames", 0)) < 3:
    rclpy.spin_once(node)
