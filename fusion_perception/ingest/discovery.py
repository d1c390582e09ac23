"""Which topics are the sensors: those that the rig file lists, or else one for each physical sensor."""

from __future__ import annotations

import re
from collections.abc import Mapping

from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS, Kind
from fusion_perception.ingest.livox import LIVOX_TYPES

CLOUD = "sensor_msgs/msg/PointCloud2"
RADAR_SCAN = "radar_msgs/msg/RadarScan"
RADAR_TRACKS = "radar_msgs/msg/RadarTracks"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = "tf2_msgs/msg/TFMessage"
# Best first: odometry says which frame it is of, and a twist with a covariance is rarely a command.
MOTION_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
    "geometry_msgs/msg/TwistStamped",
)
TYPES: dict[Kind, tuple[str, ...]] = {
    "lidar": (CLOUD, *LIVOX_TYPES),
    "camera": (IMAGE, COMPRESSED_IMAGE),
    "radar": (CLOUD, RADAR_SCAN, RADAR_TRACKS),
}

_NO_SWEEP = {"fusion_perception", "map", "submap", "obstacle", "obstacles", "ground", "depth", "debug", "costmap"}
_NO_SWEEP |= {"localization", "planning", "cluster", "clusters", "occupancy", "keypoints", "octomap", "rgbd"}
_OBJECTS = {"object", "objects", "tracks"}
_DESKEWED = {"deskewed", "undistorted", "rectified", "compensated", "registered", "concatenated", "merged", "fused"}
_DERIVED = _DESKEWED | {
    "filtered",
    "cropped",
    "downsampled",
    "downsample",
    "combined",
    "concat",
    "transformed",
    "voxel",
}
_RADAR = re.compile(r"radar|mmwave|ars_?[45]\d\d|umrr|smartmicro")
# What one LiDAR's topics differ by.
_STAGE = re.compile(r"point_?cloud2?|points2?|cloud|(?<![a-z])(raw|ex|before_sync|synced|sensing)(?![a-z])|[^a-z0-9]")
_NO_PHOTO = {"fusion_perception", "depth", "compresseddepth", "disparity", "range", "noise", "intensity", "signal"}
_NO_PHOTO |= {"reflec", "nearir", "overlay", "debug", "mask", "segmentation"}
# What the vehicle is told to do, and satellite velocities, which come in east and north.
_NO_MOTION = {"cmd", "command", "control", "planning", "target", "goal", "desired", "reference", "setpoint", "teleop"}
_NO_MOTION |= {"debug", "gps", "gnss", "fix", "navsat", "ublox", "object", "objects"}
_GENERIC = {
    "sensing",
    "sensor",
    "sensors",
    "image",
    "raw",
    "rect",
    "color",
    "mono",
    "compressed",
    "points",
    "pointcloud",
}
LONGEST_NAME = 100
_IMAGE_PROC_NAME = re.compile(r"(/image(_raw|_rect|_color|_mono)*)?(/compressed)?$")


def choose_sensors(rig: Rig, topics: Mapping[str, str]) -> dict[str, SensorEntry]:
    """Sensors by name, given message types by topic. A cloud may still prove to be a radar's by its fields."""
    if rig.sensors:
        return dict(rig.sensors)
    of_type = {kind: sorted(topic for topic in topics if topics[topic] in types) for kind, types in TYPES.items()}
    ranging = [t for t in sorted({*of_type["radar"], *of_type["lidar"]}) if not _words(t) & _NO_SWEEP]
    radars = [topic for topic in ranging if topic not in of_type["lidar"] or _RADAR.search(topic.lower())]
    clouds = [topic for topic in ranging if topic not in radars and not _words(topic) & _OBJECTS]
    lidars: dict[str, str] = {}
    for topic in sorted(clouds, key=lambda t: ("ex" not in _words(t), "raw" not in _words(t), len(t))):
        if not _words(topic) & _DERIVED:
            lidars.setdefault(_STAGE.sub("", topic.lower()) or topic, topic)
    whole = sorted(clouds, key=lambda t: not _words(t) & {"concatenated", "merged", "fused", "combined", "concat"})
    cameras: dict[str, str] = {}
    for topic in sorted(of_type["camera"], key=lambda t: ("mono" in t, is_rectified(t), topics[t] != IMAGE)):
        if not _words(topic) & _NO_PHOTO:
            cameras.setdefault(camera_namespace(topic), topic)
    chosen: dict[Kind, list[str]] = {
        "lidar": sorted(lidars.values()) or whole[:1],
        "camera": sorted(cameras.values()),
        "radar": _one_for_each_radar(radars, topics),
    }
    sensors: dict[str, SensorEntry] = {}
    for kind, found in chosen.items():
        for topic in found:
            name = "_".join(word for word in re.findall(r"[A-Za-z0-9]+", topic) if word.lower() not in _GENERIC)
            name = (name if name[:1].isalpha() else f"{kind}_{name}").rstrip("_")[:LONGEST_NAME]
            while name in sensors:
                name += f"_{kind}"
            # Bags may hold topic names that a rig file would refuse.
            sensors[name] = SensorEntry.model_construct(kind=kind, topic=topic)
    return sensors


def _one_for_each_radar(radars: list[str], topics: Mapping[str, str]) -> list[str]:
    """Of a namespace's topics the scans, or else the clouds of returns, or else the tracks."""

    def rank(topic: str) -> int:
        return (
            0 if topics[topic] == RADAR_SCAN else 2 if topics[topic] == RADAR_TRACKS or _words(topic) & _OBJECTS else 1
        )

    beside = {
        topic: [t for t in radars if t.rpartition("/")[0] == (topic.rpartition("/")[0] or None)] for topic in radars
    }
    return [topic for topic in radars if rank(topic) <= min(map(rank, beside[topic]), default=2)]


def choose_motion(rig: Rig, topics: Mapping[str, str]) -> str | None:
    """The topic that tells the vehicle's own motion, if there is one."""
    fitting = [topic for topic in topics if topics[topic] in MOTION_TYPES]
    if rig.motion_topic:
        return rig.motion_topic if rig.motion_topic in fitting else None
    measured = (topic for topic in fitting if not _words(topic) & _NO_MOTION)
    return min(measured, key=lambda t: (MOTION_TYPES.index(topics[t]), t.count("/"), t), default=None)


def is_static(tf_topic: str) -> bool:
    return tf_topic.endswith("_static")


def camera_namespace(topic: str) -> str:
    return _IMAGE_PROC_NAME.sub("", topic, count=1)


def is_rectified(topic: str) -> bool:
    return bool(_words(topic) & {"rect", "rectified", "undistorted"})


def is_deskewed(topic: str) -> bool:
    return bool(_words(topic) & _DESKEWED)


def _words(topic: str) -> set[str]:
    return {*topic.lower().split("/"), *map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", topic))}


def parse_kinds(text: str) -> tuple[Kind, ...]:
    named = {word.strip().lower() for word in text.split(",")}
    if not named <= set(KINDS):
        raise PerceptionError(f"sensors is {text!r}. Choose from {', '.join(KINDS)}, with commas.")
    return tuple(kind for kind in KINDS if kind in named)
