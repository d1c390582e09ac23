"""The environment of a replay. Launch files import this under the system's Python, so it needs no library."""

from __future__ import annotations

import os

from fusion_perception.shipped import shipped

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def replay_environment() -> dict[str, str]:
    """Loopback only, since a replayed /tf and /clock must not reach a vehicle on the same network.

    Only Fast DDS reads the profile, and the user's own profile wins.
    """
    if os.environ.get("ROS_DISTRO") == "humble":
        environment = {"ROS_LOCALHOST_ONLY": "1"}
    else:
        environment = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    if not any(name in os.environ for name in _PROFILE_VARIABLES):
        environment |= dict.fromkeys(_PROFILE_VARIABLES, str(shipped("params") / "fastdds_large_messages.xml"))
    return environment
