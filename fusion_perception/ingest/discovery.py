"""Which topics are the sensors: those that the rig file lists, or else one for each physical sensor."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS, Kind
from fusion_perception.ingest import depth_topics
from fusion_perception.ingest.livox import LIVOX_TYPES
from fusion_perception.ingest.video import VIDEO_TYPES

MAX_NAME_LENGTH = 100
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
    "depth": (IMAGE, COMPRESSED_IMAGE, CLOUD),
    "camera": (IMAGE, COMPRESSED_IMAGE, *VIDEO_TYPES),
    "radar": (CLOUD, RADAR_SCAN, RADAR_TRACKS),
}

_NO_SWEEP = {"fusion_perception", "map", "submap", "obstacle", "obstacles", "ground", "depth", "debug", "costmap"}
_NO_SWEEP |= {"localization", "planning", "cluster", "clusters", "occupancy", "keypoints", "octomap", "rgbd"}
_NO_SWEEP |= {"mapping"}
_OBJECTS = {"object", "objects", "tracks"}
_DESKEWED = {"deskewed", "undistorted", "rectified", "compensated", "registered", "concatenated", "merged", "fused"}
_MERGED = {"concatenated", "merged", "fused", "combined", "concat"}
_DERIVED = _DESKEWED | _MERGED | {"filtered", "cropped", "downsampled", "downsample", "transformed", "voxel"}
_RADAR = re.compile(r"radar|mmwave|ars_?[45]\d\d|umrr|smartmicro")
# What one LiDAR's topics differ by.
_STAGE = re.compile(r"point_?cloud2?|points2?|cloud|(?<![a-z])(raw|ex|before_sync|synced|sensing)(?![a-z])|[^a-z0-9]")
_DRAWN = {"fusion_perception", "overlay", "debug", "mask", "segmentation", "confidence"}
_DEPTH = {"depth", "compresseddepth", "disparity", "rgbd"}
_LIDAR_IMAGE = {"range", "noise", "intensity", "signal", "reflec", "nearir"}
_NO_PHOTO = _DRAWN | _DEPTH - {"rgbd"} | _LIDAR_IMAGE | {"zstd"}
_PACKETS = re.compile(r"Packet|UdpFrame|(Velodyne|Pandar|Hesai|[Rr]slidar|Robosense|Lslidar\w*)Scan")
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
    "compresseddepth",
    "ffmpeg",
    "foxglove",
    "points",
    "pointcloud",
}
_TRANSPORT = "(/(compressed|compressedDepth|zstd|ffmpeg|foxglove|h264|h265|video))?$"
_IMAGE_PROC_NAME = re.compile(f"(/image(_raw|_rect|_color|_mono)*)?{_TRANSPORT}")
UNNAMED_DEPTH_REASON = "its encoding is that of depth, but its name is not. If it is depth, list it in a rig file"
PACKETS_ADVICE = "Raw packets are not read: play them through their driver, and use its point clouds."


def choose_sensors(rig: Rig, topics: Mapping[str, str]) -> dict[str, SensorEntry]:
    """Sensors by name, given message types by topic. This goes by names, and `traits.sift` then by the data."""
    if rig.sensors:
        return dict(rig.sensors)
    depths = [topic for topic in _of_kinds(topics, "depth") if _is_depth(topic, topics[topic])]
    ranging = [t for t in _of_kinds(topics, "radar", "lidar") if not (_words(t) & _NO_SWEEP or t in depths)]
    radars = [topic for topic in ranging if topics[topic] not in TYPES["lidar"] or _RADAR.search(topic.lower())]
    clouds = [topic for topic in ranging if topic not in radars and not _words(topic) & _OBJECTS]
    chosen: dict[Kind, list[str]] = {
        "lidar": _one_for_each_lidar(clouds),
        "camera": _one_for_each_camera(topics),
        "radar": _one_for_each_radar(radars, topics),
        "depth": _one_for_each_depth_camera(depths),
    }
    sensors: dict[str, SensorEntry] = {}
    for kind, found in chosen.items():
        for topic in found:
            add_sensor(sensors, kind, topic)
    return sensors


def add_sensor(sensors: dict[str, SensorEntry], kind: Kind, topic: str) -> None:
    """Under a name of its own."""
    named = topic
    if kind == "depth":  # the same name, whichever of its streams is recorded
        named = depth_topics.depth_camera_of(topic)
        named += "" if "depth" in named else "/depth"
    name = "_".join(word for word in re.findall(r"[A-Za-z0-9]+", named) if word.lower() not in _GENERIC)
    name = (name if name[:1].isalpha() else f"{kind}_{name}").rstrip("_")[:MAX_NAME_LENGTH]
    while name in sensors:
        name += f"_{kind}"
    # Bags may hold topic names that a rig file would refuse.
    sensors[name] = SensorEntry.model_construct(kind=kind, topic=topic)


@dataclass(frozen=True)
class PassedOver:
    """A sensor-like topic that is not used."""

    reason: str
    may_be: Kind | None = None  # what its first message could still prove it to be
    unusable: bool = False  # it is a sensor of its own, whose data goes unused


def passed_over(rig: Rig, topics: Mapping[str, str], sensors: Mapping[str, SensorEntry]) -> dict[str, PassedOver]:
    """Every sensor-like topic but those of `choose_sensors` and our own."""
    used = {sensor.topic: sensor.kind for sensor in sensors.values()}
    found = {}
    for topic, kind in sorted(topics.items()):
        if topic in used or "fusion_perception" in _words(topic):
            continue
        if why := _why_passed_over(topic, kind, used):
            found[topic] = PassedOver("the rig file does not list it") if rig.sensors else why
    return found


def is_packets(message_type: str) -> bool:
    return message_type not in VIDEO_TYPES and "theora" not in message_type and bool(_PACKETS.search(message_type))


def _why_passed_over(topic: str, kind: str, used: Mapping[str, Kind]) -> PassedOver | None:
    if kind in TYPES["depth"] and _is_depth(topic, kind) and (twin := _depth_twin(topic, used)):
        return PassedOver(f"it is the same depth camera as {twin}")
    if kind in TYPES["camera"] or "theora" in kind:
        return _why_no_camera(topic, kind, used)
    if kind in TYPES["lidar"] or kind in TYPES["radar"]:
        return _why_no_lidar(topic, kind)
    if is_packets(kind):
        return PassedOver(f"it carries {kind}. {PACKETS_ADVICE[:-1]}", unusable="lidar" not in used.values())
    if kind.endswith("LaserScan"):
        return PassedOver("it is a planar laser's scan, which shows neither the ground nor heights", unusable=True)
    if kind == "sensor_msgs/msg/PointCloud":
        return PassedOver("it carries the old PointCloud type; convert it to PointCloud2", unusable=True)
    if kind.endswith("DisparityImage"):
        return PassedOver("disparity is not read; its stereo pair's images or its depth image are")
    if re.search("radar|ars_?[45]", kind.partition("/")[0]):
        text = f"it carries {kind}, and a radar needs {' or '.join(TYPES['radar'])}"
        return PassedOver(text, unusable="radar" not in used.values())
    return None


def _why_no_camera(topic: str, kind: str, used: Mapping[str, Kind]) -> PassedOver:
    words = _words(topic)
    namespace = camera_namespace(topic.removesuffix("/theora"))
    twin = next((other for other in used if used[other] == "camera" and camera_namespace(other) == namespace), None)
    if words & _DRAWN:
        return PassedOver("by its name it is drawn by another node")
    if twin:  # image_transport offers compressedDepth for every camera
        return PassedOver(f"it is the same camera as {twin}")
    if "zstd" in words or "theora" in kind:
        return PassedOver("its transport is not read; publish raw, JPEG, PNG or H.264 images", unusable=True)
    if words & _DEPTH:
        return PassedOver("it is another stream of a depth camera, and neither its depth nor in colour", "camera")
    return PassedOver("by its name it is an image of a LiDAR's returns", "camera")


def _why_no_lidar(topic: str, kind: str) -> PassedOver:
    words = _words(topic)
    if words & _DEPTH:
        return PassedOver("by its name it is made from a depth camera's image", "depth")
    if words & _NO_SWEEP:
        may_be: Kind | None = "lidar" if words & _NO_SWEEP == {"ground"} else None
        return PassedOver("by its name it is a map or another node's result", may_be)
    if kind not in TYPES["lidar"] or _RADAR.search(topic.lower()) or words & _OBJECTS:
        return PassedOver("it holds a sensor's objects, or returns that another topic has")
    return PassedOver("it is another stage of a point cloud that is used", None if words & _MERGED else "lidar")


def _is_depth(topic: str, kind: str) -> bool:
    if _words(topic) & (_DRAWN | {"zstd", "theora"}):
        return False
    return depth_topics.is_depth_cloud(topic) if kind == CLOUD else depth_topics.is_depth_image(topic)


def _depth_twin(topic: str, used: Mapping[str, Kind]) -> str | None:
    camera = depth_topics.depth_camera_of(topic)
    return next((t for t in used if used[t] == "depth" and depth_topics.depth_camera_of(t) == camera), None)


def _one_for_each_depth_camera(depths: list[str]) -> list[str]:
    cameras: dict[str, str] = {}
    for topic in sorted(depths, key=depth_topics.depth_rank):
        cameras.setdefault(depth_topics.depth_camera_of(topic), topic)
    return sorted(cameras.values())


def _of_kinds(topics: Mapping[str, str], *kinds: Kind) -> list[str]:
    return sorted(topic for topic in topics if any(topics[topic] in TYPES[kind] for kind in kinds))


def _one_for_each_lidar(clouds: list[str]) -> list[str]:
    """The rawest stage of each. Where all are derived, a merged one serves alone."""
    lidars: dict[str, str] = {}
    for topic in sorted(clouds, key=lambda t: ("ex" not in _words(t), "raw" not in _words(t), len(t))):
        if not _words(topic) & _DERIVED:
            lidars.setdefault(_STAGE.sub("", topic.lower()) or topic, topic)
    return sorted(lidars.values()) or sorted(clouds, key=lambda topic: not _words(topic) & _MERGED)[:1]


def _one_for_each_camera(topics: Mapping[str, str]) -> list[str]:
    """Colour before grey, raw before rectified, and whole images before video."""

    def rank(topic: str) -> tuple[bool, bool, bool, bool]:
        return "mono" in topic, is_rectified(topic), topics[topic] != IMAGE, not topic.endswith("/compressed")

    cameras: dict[str, str] = {}
    for topic in sorted(_of_kinds(topics, "camera"), key=rank):
        if not _words(topic) & _NO_PHOTO:
            cameras.setdefault(camera_namespace(topic), topic)
    return sorted(cameras.values())


def _one_for_each_radar(radars: list[str], topics: Mapping[str, str]) -> list[str]:
    """Of a namespace's topics the scans, or else the clouds of returns, or else the tracks."""

    def rank(topic: str) -> int:
        if topics[topic] == RADAR_SCAN:
            return 0
        return 2 if topics[topic] == RADAR_TRACKS or _words(topic) & _OBJECTS else 1

    def is_best(topic: str) -> bool:
        namespace = topic.rpartition("/")[0]
        beside = [other for other in radars if namespace and other.rpartition("/")[0] == namespace]
        return all(rank(topic) <= rank(other) for other in beside)

    return list(filter(is_best, radars))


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


def without_transport(topic: str) -> str:
    return re.sub(_TRANSPORT, "", topic, count=1)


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
