"""What a topic's name says of depth, by the habits of the RealSense, ZED, Orbbec, Kinect and Gazebo drivers."""

from __future__ import annotations

import re

_TRANSPORT = re.compile(r"/(compressed|compresseddepth|zstd|theora)$")
_DEPTH = r"depth(_registered|_to_rgb|_image|_raw)?|aligned_depth_to_\w+|image_depth(_rect)?|depth_image_rect"
_IMAGE = r"image(_raw|_rect)*"
_DEPTH_IMAGE = re.compile(rf"/({_DEPTH})(/{_IMAGE})?$")
_DEPTH_CLOUD = re.compile(rf"/({_DEPTH})/(color/)?points2?$|/point_cloud/cloud_registered$")
# What the topics of one depth camera differ by.
_STREAM = re.compile(rf"{_DEPTH}|{_IMAGE}|color|rgb|points2?|point_cloud|cloud_registered")
_NOT_DEPTH = re.compile(r"confidence|disparity|amplitude|infra|(?<![a-z])ir(?![a-z])")


def is_depth_image(topic: str) -> bool:
    return bool(_DEPTH_IMAGE.search(_plain(topic)))


def is_depth_cloud(topic: str) -> bool:
    return bool(_DEPTH_CLOUD.search(_plain(topic)))


def may_be_depth(topic: str) -> bool:
    """Thermal, infrared and confidence images have the encodings of depth too, so the name must speak of it."""
    return "depth" in topic.lower() and not _NOT_DEPTH.search(topic.lower())


def depth_camera_of(topic: str) -> str:
    """The same for all streams of one camera."""
    return "/".join(part for part in _plain(topic).split("/") if not _STREAM.fullmatch(part))


def depth_rank(topic: str) -> tuple[bool, bool, bool, bool]:
    """An image is a tenth of its cloud's size. Depth that is aligned to the colour camera has lost part of its view."""
    name = topic.lower()
    lossy = bool(_TRANSPORT.search(name)) and not name.endswith("/compresseddepth")
    return lossy, is_depth_cloud(topic), "_to_" in name, bool(_TRANSPORT.search(name))


def _plain(topic: str) -> str:
    return _TRANSPORT.sub("", topic.lower())
