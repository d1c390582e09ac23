"""An odometry or twist topic as poses over time."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import RESTART_NS, NoTransform, TransformTree

NAMELESS = "<base>"  # an empty frame_id stands for the vehicle itself
MAX_TWIST = 1000.0  # in m/s or rad/s
MAX_DISTANCE_M = 1e8
MAX_GAP_NS = 1_000_000_000  # reckoning across a longer silence would be a guess


class Odometry:
    """Adds up the messages' steps in a frame of its own, so that a pose in `map` cannot make it jump."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.tree = TransformTree()
        self.pose: Transform | None = None  # the newest. Its `src` is the frame whose motion the topic tells.
        self.may_jump = False
        self._heard_ns = 0
        self._last: tuple[int, Array, Transform | None] | None = None

    def add(self, message: Any) -> None:
        """Take a nav_msgs/Odometry, or a geometry_msgs/TwistStamped with or without its covariance."""
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        body = getattr(message, "child_frame_id", message.header.frame_id).lstrip("/") or NAMELESS
        twist = _twist(message)
        stated = _stated_pose(message, body)
        behind_ns = self._last[0] - stamp_ns if self._last else -1
        before_ns = self._heard_ns
        self._heard_ns = stamp_ns
        if behind_ns >= 0 and (behind_ns < RESTART_NS or not stamp_ns - RESTART_NS < before_ns < stamp_ns):
            return  # late, unless the one before was too: then time has begun again
        if behind_ns >= 0:
            self.tree = TransformTree()
        if self._last and self.pose and self.pose.src == body and 0 < stamp_ns - self._last[0] <= MAX_GAP_NS:
            before_ns, twist_before, stated_before = self._last
            step = Transform.from_twist(body, (twist + twist_before) / 2, (stamp_ns - before_ns) / 1e9)
            if stated and stated_before and stated.dst == stated_before.dst:
                # Some publishers fill in only the pose, and others only the twist.
                smooth = "odom" in stated.dst
                filled = (stated.matrix != stated_before.matrix).any()
                self.may_jump = not smooth and not twist.any()
                if filled and (smooth or self.may_jump):
                    step = stated_before.inverse() @ stated
            self.pose = self.pose @ step
        else:
            self.pose = Transform(f"{self.topic} since {stamp_ns}", body, np.eye(4))
        self.tree.add(self.pose, stamp_ns)
        self._last = stamp_ns, twist, stated


def _twist(message: Any) -> Array:
    twist = getattr(message.twist, "twist", message.twist)
    values = np.array([getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"], float)
    if not (abs(values) < MAX_TWIST).all():
        raise NoTransform(f"The twist is {values.tolist()}, and must be finite and under {MAX_TWIST:g}")
    return values


def _stated_pose(message: Any, body: str) -> Transform | None:
    if not hasattr(message, "pose"):
        return None
    at = message.pose.pose.position
    q = message.pose.pose.orientation
    xyz = [at.x, at.y, at.z]
    xyzw = [q.x, q.y, q.z, q.w]
    if not ((np.abs([*xyz, *xyzw]) < MAX_DISTANCE_M).all() and abs(np.linalg.norm(xyzw) - 1) < 0.05):
        return None
    return Transform.from_quaternion(message.header.frame_id, body, xyzw, xyz)
