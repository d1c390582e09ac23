"""Which topics are the sensors: those that the rig file lists, or else one for each physical sensor."""

from __future__ import annotations

import re
from collections.abc import Mapping

from fusion_perception.calibration.rig import Rig, SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS, Kind

CLOUD, RADAR_SCAN = "sensor_msgs/msg/PointCloud2", "radar_msgs/msg/RadarScan"
IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, TF = "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"
# Best first: odometry says which frame it is of, and a twist with a covariance is rarely a command.
MOTION_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
    "geometry_msgs/msg/TwistStamped",
)
TYPES: dict[Kind, tuple[str, ...]] = {
    "lidar": (CLOUD,),
    "camera": (IMAGE, COMPRESSED_IMAGE),
    "radar": (CLOUD, RADAR_SCAN),
}

_NO_SWEEP = {"fusion_perception", "map", "obstacle", "obstacles", "ground", "depth", "debug", "object", "objects"}
_DERIVED = {
    "merged",
    "concatenated",
    "fused",
    "filtered",
    "cropped",
    "downsampled",
    "downsample",
    "registered",
    "deskewed",
}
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
_IMAGE_PROC_NAME = re.compile(r"(/image(_raw|_rect|_color|_mono)*)?(/compressed)?$")


def choose_sensors(rig: Rig, topics: Mapping[str, str]) -> dict[str, SensorEntry]:
    """Sensors by name, given message types by topic. A cloud may still prove to be a radar's by its fields."""
    if rig.sensors:
        return dict(rig.sensors)
    of_type = {kind: sorted(topic for topic in topics if topics[topic] in types) for kind, types in TYPES.items()}
    ranging = [topic for topic in of_type["radar"] if not _words(topic) & _NO_SWEEP]
    radars = [topic for topic in ranging if topics[topic] == RADAR_SCAN or "radar" in topic.lower()]
    scanned = {topic.rpartition("/")[0] for topic in radars if topics[topic] == RADAR_SCAN} - {""}
    clouds = [topic for topic in ranging if topic not in radars]
    cameras: dict[str, str] = {}
    for topic in sorted(of_type["camera"], key=lambda t: ("mono" in t, is_rectified(t), topics[t] != IMAGE)):
        if not _words(topic) & _NO_PHOTO:
            cameras.setdefault(camera_namespace(topic), topic)
    chosen: dict[Kind, list[str]] = {
        "lidar": [topic for topic in clouds if not _words(topic) & _DERIVED] or clouds[:1],
        "camera": sorted(cameras.values()),
        "radar": [t for t in radars if topics[t] == RADAR_SCAN or t.rpartition("/")[0] not in scanned],
    }
    sensors: dict[str, SensorEntry] = {}
    for kind, found in chosen.items():
        for topic in found:
            name = "_".join(word for word in re.findall(r"[A-Za-z0-9]+", topic) if word.lower() not in _GENERIC)
            name = name if name[:1].isalpha() else f"{kind}_{name}".rstrip("_")
            while name in sensors:
                name += f"_{kind}"
            # Bags may hold topic names that a rig file would refuse.
            sensors[name] = SensorEntry.model_construct(kind=kind, topic=topic)
    return sensors


def choose_motion(rig: Rig, topics: Mapping[str, str]) -> str | None:
    """The topic that tells the vehicle's own motion, if there is one."""
    fitting = [topic for topic in topics if topics[topic] in MOTION_TYPES]
    if rig.motion_topic:
        return rig.motion_topic if rig.motion_topic in fitting else None
    measured = (topic for topic in fitting if not _words(topic) & _NO_MOTION)
    return min(measured, key=lambda t: (MOTION_TYPES.index(topics[t]), t.count("/"), t), default=None)


def camera_namespace(topic: str) -> str:
    return _IMAGE_PROC_NAME.sub("", topic, count=1)


def is_rectified(topic: str) -> bool:
    return bool(_words(topic) & {"rect", "rectified", "undistorted"})


def _words(topic: str) -> set[str]:
    return {*topic.lower().split("/"), *re.findall("[a-z]+", topic.lower())}


def parse_kinds(text: str) -> tuple[Kind, ...]:
    named = {word.strip().lower() for word in text.split(",")}
    if not named <= set(KINDS):
        raise PerceptionError(f"sensors is {text!r}. Choose from {', '.join(KINDS)}, with commas.")
    if "lidar" not in named:
        raise PerceptionError(f"sensors is {text!r}, but the detector needs a LiDAR. Add lidar.")
    return tuple(kind for kind in KINDS if kind in named)
