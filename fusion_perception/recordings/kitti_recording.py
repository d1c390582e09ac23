"""A KITTI folder as the messages that its vehicle would have published."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.discovery import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, TF
from fusion_perception.recordings import messages
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.kitti import KittiFrame
from fusion_perception.recordings.kitti_files import LIDAR_FRAME, read_cloud
from fusion_perception.recordings.recording import Message

# KITTI has no vehicle frame. Ours lies on the road below the LiDAR, so x and y are the data set's own.
BASE_FROM_LIDAR = Transform.from_parts("base_link", LIDAR_FRAME, np.eye(3), (0, 0, 1.73))
CAMERAS = {2: "left", 3: "right"}
GROUND_TRUTH = "/ground_truth"

Event = tuple[int, str, str, Callable[[], Any]]  # stamp, topic, type, and what loads the message


class KittiRecording:
    def __init__(self, name: str, frames: list[KittiFrame]) -> None:
        self.name, self.frames = name, frames
        # The object benchmark's frames come from several days, each with its own calibration.
        one_rig = all(frame.calibration is frames[0].calibration for frame in frames)
        events = [event for frame in frames for event in _events(frame, mounts_move=not one_rig)]
        if one_rig:
            start_ns = min(event[0] for event in events)
            events.insert(0, (start_ns, "/tf_static", TF, partial(messages.tf, start_ns, _mounts(frames[0]))))
        self._events = sorted(events, key=lambda event: event[0])
        self.types = {topic: kind for _, topic, kind, _ in events}
        self.counts: dict[str, int] = Counter(topic for _, topic, _, _ in events)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        return (Message(topic, stamp_ns, load()) for stamp_ns, topic, _, load in self._events if topic in topics)


def _mounts(frame: KittiFrame) -> list[Transform]:
    return [BASE_FROM_LIDAR, *(BASE_FROM_LIDAR @ frame.calibration.camera_from_lidar(c).inverse() for c in CAMERAS)]


def _events(frame: KittiFrame, mounts_move: bool) -> Iterator[Event]:
    if mounts_move:
        yield frame.stamp_ns, "/tf", TF, partial(messages.tf, frame.stamp_ns, _mounts(frame))
    if frame.pose:
        stamp_ns, odom_from_imu = frame.pose
        odom_from_base = odom_from_imu @ (BASE_FROM_LIDAR @ frame.calibration.lidar_from_imu).inverse()
        yield stamp_ns, "/tf", TF, partial(messages.tf, stamp_ns, [odom_from_base])
    for camera, (stamp_ns, path) in frame.images.items():
        head, namespace = messages.header(stamp_ns, f"camera_{camera}_optical"), f"/camera/{CAMERAS[camera]}"
        yield stamp_ns, f"{namespace}/camera_info", CAMERA_INFO, partial(_info, head, frame, camera, path)
        yield stamp_ns, f"{namespace}/image_rect_color/compressed", COMPRESSED_IMAGE, partial(_image, head, path)
    yield frame.stamp_ns, "/velodyne_points", CLOUD, partial(_cloud, frame)
    if frame.labels:
        yield frame.stamp_ns, GROUND_TRUTH, messages.DETECTIONS, partial(_truth, frame.stamp_ns, frame.labels.boxes)


def png_size(path: Path) -> tuple[int, int]:
    with reading(path, "image"), path.open("rb") as file:
        start = file.read(24)
        if len(start) < 24 or not start.startswith(b"\x89PNG"):
            raise ValueError("it has no PNG header")
        width, height = struct.unpack(">II", start[16:])
        return width, height


def _info(head: Any, frame: KittiFrame, camera: int, path: Path) -> Any:
    return messages.camera_info(head, frame.calibration.lens(camera, *png_size(path)))


def _image(head: Any, path: Path) -> Any:
    with reading(path, "image"):
        data = path.read_bytes()
        if b"IEND" not in data[-64:]:
            raise ValueError("it is cut off")
    return messages.compressed_image(head, "png", data)


def _cloud(frame: KittiFrame) -> Any:
    head = messages.header(frame.stamp_ns, LIDAR_FRAME)
    return messages.cloud(head, read_cloud(frame.cloud), ("x", "y", "z", "intensity"))


def _truth(stamp_ns: int, boxes: Boxes) -> Any:
    return messages.detections(messages.header(stamp_ns, BASE_FROM_LIDAR.dst), boxes.moved(BASE_FROM_LIDAR))
