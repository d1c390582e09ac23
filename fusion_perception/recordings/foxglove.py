"""Foxglove's protobuf messages, as nuscenes2mcap writes them, turned into those of ROS."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import DATATYPES
from fusion_perception.ingest.discovery import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, TF
from fusion_perception.recordings.messages import FLOAT32, compressed_image, header, new, tf
from fusion_perception.recordings.storage.part import Channel

TYPES = {
    "foxglove.PointCloud": CLOUD,
    "foxglove.CompressedImage": COMPRESSED_IMAGE,
    "foxglove.CompressedVideo": COMPRESSED_IMAGE,
    "foxglove.CameraCalibration": CAMERA_INFO,
    "foxglove.FrameTransform": TF,
    "foxglove.FrameTransforms": TF,
}
_DATATYPES = {1: 2, 2: 1, 3: 4, 4: 3, 5: 6, 6: 5, 7: 7, 8: 8}  # Foxglove counts the unsigned types first


def converted(channel: Channel, data: bytes) -> Any:
    value = _class_of(channel.type, channel.schema).FromString(data)
    kind = TYPES[channel.type]
    if kind == TF:
        entries = getattr(value, "transforms", [value])
        return new("tf2_msgs/TFMessage", [tf(_stamp_ns(each), [_link(each)]).transforms[0] for each in entries])
    head = header(_stamp_ns(value), value.frame_id)
    if kind == COMPRESSED_IMAGE:
        return compressed_image(head, value.format, value.data)
    if kind == CAMERA_INFO:
        k, r, p = (np.reshape(list(m) or [0.0] * size, size) for m, size in ((value.K, 9), (value.R, 9), (value.P, 12)))
        whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        model = value.distortion_model
        return new(
            "sensor_msgs/CameraInfo", head, value.height, value.width, model, np.array(value.D), k, r, p, 0, 0, whole
        )
    return _point_cloud(head, value)


def _point_cloud(head: Any, value: Any) -> Any:
    fields = [new("sensor_msgs/PointField", f.name, f.offset, _DATATYPES.get(f.type, 0), 1) for f in value.fields]
    step = value.point_stride
    data = np.frombuffer(value.data, np.uint8)
    count = len(data) // step
    frame_from_cloud = _pose(value)
    if frame_from_cloud and count:
        rows = _moved(data[: count * step].reshape(count, step), fields, frame_from_cloud)
        step = rows.shape[1]
        data = rows.reshape(-1)
    return new("sensor_msgs/PointCloud2", head, 1, count, fields, False, step, len(data), data, False)


def _pose(value: Any) -> Transform | None:
    """The origin of a point cloud in its frame. None where it is the frame's own, or is not given."""
    if not hasattr(value, "pose"):
        return None
    q = value.pose.orientation
    xyzw = (q.x, q.y, q.z, q.w) if any((q.x, q.y, q.z)) else (0, 0, 0, 1)
    position = value.pose.position
    pose = Transform.from_quaternion(value.frame_id, "cloud", xyzw, (position.x, position.y, position.z))
    return None if np.array_equal(pose.matrix, np.eye(4)) else pose


def _moved(rows: Array, fields: list[Any], frame_from_cloud: Transform) -> Array:
    """Each point's bytes, followed by its position in the frame. The fields x, y and z are pointed there."""
    by_name = {field.name.lower(): field for field in fields}
    axes = [by_name[name] for name in "xyz"]
    columns = [np.ndarray(len(rows), "<" + DATATYPES[f.datatype], rows, f.offset, rows.strides[:1]) for f in axes]
    points = np.column_stack(columns).astype(np.float64)
    moved = frame_from_cloud.apply(points).astype("<f4")
    moved[~points.any(axis=1)] = np.nan  # zeros mark a ray with no return
    for index, field in enumerate(axes):
        field.offset = rows.shape[1] + 4 * index
        field.datatype = FLOAT32
    return np.hstack([rows, moved.view(np.uint8)])


def _stamp_ns(value: Any) -> int:
    return int(value.timestamp.seconds * 10**9 + value.timestamp.nanos)


def _link(entry: Any) -> Transform:
    q, t = entry.rotation, entry.translation
    return Transform.from_quaternion(entry.parent_frame_id, entry.child_frame_id, (q.x, q.y, q.z, q.w), (t.x, t.y, t.z))


@cache
def _class_of(name: str, schema: bytes) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import-untyped]

    files = list(descriptor_pb2.FileDescriptorSet.FromString(schema).file)
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())[name]
