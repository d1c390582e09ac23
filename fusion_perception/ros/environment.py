"""The middleware's environment. Launch files import this under the system's Python, so it needs no library."""

from __future__ import annotations

import os

from fusion_perception.shipped import shipped

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILES_IN_FOLDER = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def profile_environment(name: str) -> dict[str, str]:
    """Only Fast DDS reads the profile, and the user's own profile wins."""
    if any(each in os.environ for each in _PROFILE_VARIABLES) or any(map(os.path.exists, _PROFILES_IN_FOLDER)):
        return {}
    return dict.fromkeys(_PROFILE_VARIABLES, str(shipped("params") / name))


def replay_environment() -> dict[str, str]:
    """Loopback only, since a replayed /tf and /clock must not reach a vehicle on the same network."""
    if os.environ.get("ROS_DISTRO") == "humble":
        environment = {"ROS_LOCALHOST_ONLY": "1"}
    else:
        environment = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    return environment | profile_environment("fastdds_large_messages.xml")
