"""Building ROS 2 messages without ROS. Bags store them, and the publisher node sends them serialised."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import LABELS, Boxes
from fusion_perception.geometry.lens import COEFFICIENTS, Lens
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.interfaces import typestore

FLOAT32 = 7
DETECTIONS = "vision_msgs/msg/Detection3DArray"


def new(kind: str, *fields: Any) -> Any:
    return typestore().types[kind.replace("/", "/msg/")](*fields)


def serialised(message: Any) -> bytes:
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def header(stamp_ns: int, frame_id: str) -> Any:
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame_id)


def cloud(head: Any, points: Array, names: Sequence[str]) -> Any:
    fields = [new("sensor_msgs/PointField", name, 4 * i, FLOAT32, 1) for i, name in enumerate(names)]
    data, step = np.ascontiguousarray(points, "<f4").reshape(-1).view(np.uint8), 4 * len(names)
    return new("sensor_msgs/PointCloud2", head, 1, len(points), fields, False, step, len(data), data, True)


def image(head: Any, rgb: Array) -> Any:
    height, width = rgb.shape[:2]
    return new("sensor_msgs/Image", head, height, width, "rgb8", 0, 3 * width, rgb.reshape(-1))


def compressed_image(head: Any, file_format: str, data: bytes) -> Any:
    return new("sensor_msgs/CompressedImage", head, file_format, np.frombuffer(data, np.uint8))


def camera_info(head: Any, lens: Lens) -> Any:
    k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    d = np.pad(np.array(lens.distortion, float), (0, COEFFICIENTS[lens.model] - len(lens.distortion)))
    r, p = np.eye(3).ravel(), np.column_stack([k, np.zeros(3)]).ravel()
    whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return new("sensor_msgs/CameraInfo", head, lens.height, lens.width, lens.model, d, k.ravel(), r, p, 0, 0, whole)


def tf(stamp_ns: int, links: Iterable[Transform]) -> Any:
    entries = []
    for link in links:
        translation = new("geometry_msgs/Vector3", *link.translation_m)
        pose = new("geometry_msgs/Transform", translation, new("geometry_msgs/Quaternion", *link.quaternion_xyzw))
        entries.append(new("geometry_msgs/TransformStamped", header(stamp_ns, link.dst), link.src, pose))
    return new("tf2_msgs/TFMessage", entries)


def detections(head: Any, boxes: Boxes) -> Any:
    found = []
    for center, size, yaw, label, score in zip(
        boxes.center, boxes.size, boxes.yaw, boxes.label, boxes.score, strict=True
    ):
        turn = new("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2))
        pose = new("geometry_msgs/Pose", new("geometry_msgs/Point", *center), turn)
        hypothesis = new("vision_msgs/ObjectHypothesis", LABELS[label], score)
        result = new(
            "vision_msgs/ObjectHypothesisWithPose",
            hypothesis,
            new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
        )
        box = new("vision_msgs/BoundingBox3D", pose, new("geometry_msgs/Vector3", *size))
        found.append(new("vision_msgs/Detection3D", head, [result], box, ""))
    return new("vision_msgs/Detection3DArray", head, found)
