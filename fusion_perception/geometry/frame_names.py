"""What a frame's name says, by REP-105 and by the drivers' habits. A name may have a prefix, as `robot_a/odom` has."""

from __future__ import annotations

import re

_WORLD = re.compile(r"(^|[/_])(map|odom|odom_combined|odom_frame|world|earth|utm|camera_init)$")
_SHARED = re.compile(r"^$|(^|/)(base_link|base_footprint|livox_frame|body|imu|imu_link)$")
_LIDAR = re.compile(r"lidar|velo|os\d?_sensor|hesai|pandar|livox|vlp", re.IGNORECASE)


def is_world_frame(frame_id: str) -> bool:
    return bool(_WORLD.search(frame_id))


def is_shared_frame(frame_id: str) -> bool:
    """Drivers and odometry nodes move several sensors' data into these."""
    return bool(_SHARED.search(frame_id))


def optical_twin(body_frame_id: str) -> str:
    """Our own name for a camera's body frame, turned into optical axes."""
    return f"{body_frame_id}_as_optical"


def is_lidar_frame(frame_id: str) -> bool:
    return bool(_LIDAR.search(frame_id))
