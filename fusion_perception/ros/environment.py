"""The middleware's environment. Launch files import this under the system's Python, so it needs no library."""

from __future__ import annotations

import os

from fusion_perception.shipped import shipped

REPLAY_PROFILE = "fastdds_replay.xml"
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILES_IN_FOLDER = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def profile_environment(name: str) -> dict[str, str]:
    """Only Fast DDS reads the profile, and the user's own profile wins."""
    if any(each in os.environ for each in _PROFILE_VARIABLES) or any(map(os.path.exists, _PROFILES_IN_FOLDER)):
        return {}
    return _naming_profile(name)


def replay_environment() -> dict[str, str]:
    """Loopback only, since a replayed /tf and /clock must not reach a vehicle on the same network."""
    no_server = {"ROS_DISCOVERY_SERVER": ""} if "ROS_DISCOVERY_SERVER" in os.environ else {}
    if os.environ.get("ROS_DISTRO") != "humble":
        loopback = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
        return loopback | no_server | profile_environment(REPLAY_PROFILE)
    # Humble only adds a loopback transport to those of the profile, so the user's own cannot stay.
    loopback = {"ROS_LOCALHOST_ONLY": "1", "SKIP_DEFAULT_XML_FILE": "1"}
    return loopback | no_server | _naming_profile(REPLAY_PROFILE)


def _naming_profile(name: str) -> dict[str, str]:
    return dict.fromkeys(_PROFILE_VARIABLES, str(shipped("params") / name))
