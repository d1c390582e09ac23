"""Building ROS 2 messages without ROS. Bags store them, and the publisher node sends them serialised."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from fusion_perception.frames import Ego, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import COEFFICIENTS, CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.interfaces import typestore

FLOAT32 = 7
UINT32 = 6
DETECTIONS = "vision_msgs/msg/Detection3DArray"
HEIGHT_VARIANCE = 0.2**2
TILT_VARIANCE = 0.05**2
_COVARIANCES = {"xx": (0, 0), "xy": (0, 1), "yy": (1, 1), "vxvx": (2, 2), "vxvy": (2, 3), "vyvy": (3, 3)}


def new(kind: str, *fields: Any) -> Any:
    return _message_class(kind)(*fields)


@cache
def _message_class(kind: str) -> Any:
    return typestore().types[kind.replace("/", "/msg/")]


def serialised(message: Any) -> bytes:
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def header(stamp_ns: int, frame_id: str) -> Any:
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame_id)


def cloud(head: Any, points: Array, names: Sequence[str]) -> Any:
    fields = [new("sensor_msgs/PointField", name, 4 * i, FLOAT32, 1) for i, name in enumerate(names)]
    data = np.ascontiguousarray(points, "<f4").reshape(-1).view(np.uint8)
    step = 4 * len(names)
    return new("sensor_msgs/PointCloud2", head, 1, len(points), fields, False, step, len(data), data, True)


def image(head: Any, rgb: Array) -> Any:
    height, width = rgb.shape[:2]
    return new("sensor_msgs/Image", head, height, width, "rgb8", 0, 3 * width, rgb.reshape(-1))


def depth_image(head: Any, depth: Array) -> Any:
    """As REP-118 has it: uint16 are millimetres, and floats are metres."""
    values = np.ascontiguousarray(depth, "<u2" if depth.dtype == np.uint16 else "<f4")
    height, width = values.shape
    encoding = "16UC1" if depth.dtype == np.uint16 else "32FC1"
    data = values.reshape(-1).view(np.uint8)
    return new("sensor_msgs/Image", head, height, width, encoding, 0, width * values.itemsize, data)


def compressed_image(head: Any, file_format: str, data: bytes) -> Any:
    return new("sensor_msgs/CompressedImage", head, file_format, np.frombuffer(data, np.uint8))


def camera_info(head: Any, intrinsics: CameraModel) -> Any:
    k = np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])
    d = np.pad(np.array(intrinsics.distortion, float), (0, COEFFICIENTS[intrinsics.model] - len(intrinsics.distortion)))
    r = np.eye(3).ravel()
    p = np.column_stack([k, np.zeros(3)]).ravel()
    whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return new(
        "sensor_msgs/CameraInfo",
        head,
        intrinsics.height,
        intrinsics.width,
        intrinsics.model,
        d,
        k.ravel(),
        r,
        p,
        0,
        0,
        whole,
    )


def tf(stamp_ns: int, links: Iterable[Transform]) -> Any:
    entries = []
    for link in links:
        translation = new("geometry_msgs/Vector3", *link.translation_m)
        moved = new("geometry_msgs/Transform", translation, new("geometry_msgs/Quaternion", *link.quaternion_xyzw))
        entries.append(new("geometry_msgs/TransformStamped", header(stamp_ns, link.dst), link.src, moved))
    return new("tf2_msgs/TFMessage", entries)


def pose(x: float, y: float, z: float, yaw: float) -> Any:
    turn = new("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return new("geometry_msgs/Pose", new("geometry_msgs/Point", x, y, z), turn)


def covariances(xy: Array, yaw: Array) -> Array:
    """(N, 36) over x, y, z, roll, pitch and yaw, from (N, 2, 2) and (N,). What is not estimated gets a fixed one."""
    full = np.tile(np.diag([0, 0, HEIGHT_VARIANCE, TILT_VARIANCE, TILT_VARIANCE, 0]), (len(yaw), 1, 1))
    full[:, :2, :2] = xy
    full[:, 5, 5] = yaw
    return full.reshape(-1, 36)


def detections(head: Any, boxes: Boxes, seen: Tracks | None = None) -> Any:
    """Their tracks give the boxes ids and covariances."""
    covariance = covariances(seen.covariance[:, :2, :2], seen.yaw_variance) if seen else np.zeros((len(boxes), 36))
    found = []
    for i, name in enumerate(boxes.names.tolist()):
        x, y, z = boxes.center[i].tolist()
        center = pose(x, y, z, float(boxes.yaw[i]))
        hypothesis = new("vision_msgs/ObjectHypothesis", name, boxes.score[i])
        with_covariance = new("geometry_msgs/PoseWithCovariance", center, covariance[i])
        result = new("vision_msgs/ObjectHypothesisWithPose", hypothesis, with_covariance)
        box = new("vision_msgs/BoundingBox3D", center, new("geometry_msgs/Vector3", *boxes.size[i]))
        found.append(new("vision_msgs/Detection3D", head, [result], box, str(seen.ids[i]) if seen else ""))
    return new("vision_msgs/Detection3DArray", head, found)


def tracks(head: Any, found: Tracks, ego: Ego | None) -> Any:
    """A cloud with one point for each track. Every field has four bytes, so a reader needs no padding."""
    boxes = found.boxes
    ego_mps = ego.twist if ego and ego.twist is not None else (np.nan, np.nan)
    whole = {
        "id": found.ids,
        "label": boxes.label,
        "stationary": found.stationary,
        "heading_known": found.heading_known,
    }
    columns = {
        **dict(zip(("x", "y", "z"), boxes.center.T, strict=True)),
        **whole,
        "score": boxes.score,
        **dict(zip(("length", "width", "height"), boxes.size.T, strict=True)),
        "yaw": boxes.yaw,
        "vx": found.velocity[:, 0],
        "vy": found.velocity[:, 1],
        "yaw_rate": found.yaw_rate,
        **{f"cov_{name}": found.covariance[:, i, j] for name, (i, j) in _COVARIANCES.items()},
        "cov_yaw": found.yaw_variance,
        "cov_yaw_rate": found.yaw_rate_variance,
        "unseen_s": found.unseen_s,
        "ego_vx": ego_mps[0],
        "ego_vy": ego_mps[1],
    }
    # Later fields come last, so that the earlier ones keep their offsets.
    columns |= {"age_s": found.age_s, "confirmed": found.confirmed}
    unsigned = {*whole, "confirmed"}
    table = np.empty(len(boxes), [(name, "<u4" if name in unsigned else "<f4") for name in columns])
    for name, column in columns.items():
        table[name] = column
    message = cloud(head, table.view("<f4").reshape(-1, len(columns)), list(columns))
    for field in message.fields:
        field.datatype = UINT32 if field.name in unsigned else FLOAT32
    message.is_dense = False
    return message
