"""Seconds until the vehicle would hit something ahead: python examples/time_to_collision.py

Publishes std_msgs/Float32 on /time_to_collision: infinity for a clear road, and NaN when it cannot tell.
"""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float32

# of the vehicle, from base_link
FRONT_M = 3.0
HALF_WIDTH_M = 1.0
TIMEOUT_S = 0.5


def time_to_collision(tracks):
    if np.isnan(tracks["ego_vx"]).any():
        return np.nan
    # An object that is new has no velocity yet, and counts as standing.
    closing = tracks["ego_vx"] - np.nan_to_num(tracks["vx"])
    drift = np.nan_to_num(tracks["vy"]) - tracks["ego_vy"]
    cos = abs(np.cos(tracks["yaw"]))
    sin = abs(np.sin(tracks["yaw"]))
    gap = tracks["x"] - (tracks["length"] * cos + tracks["width"] * sin) / 2 - FRONT_M
    seconds = gap.clip(0) / closing.clip(1e-3)
    beside = abs(tracks["y"] + drift * seconds) - (tracks["length"] * sin + tracks["width"] * cos) / 2
    return seconds[(tracks["x"] > 0) & (closing > 0) & (beside < HALF_WIDTH_M)].min(initial=np.inf)


class TimeToCollision(Node):
    def __init__(self):
        super().__init__("time_to_collision")
        self.output = self.create_publisher(Float32, "time_to_collision", 10)
        self.create_subscription(PointCloud2, "/fusion_perception/tracks", self.on_tracks, 10)
        # Silence means blind, and never a clear road.
        self.watchdog = self.create_timer(TIMEOUT_S, lambda: self.output.publish(Float32(data=np.nan)))

    def on_tracks(self, cloud):
        self.watchdog.reset()
        layout = [(field.name, "<u4" if field.datatype == field.UINT32 else "<f4") for field in cloud.fields]
        self.output.publish(Float32(data=float(time_to_collision(np.frombuffer(cloud.data, layout)))))


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(TimeToCollision())
