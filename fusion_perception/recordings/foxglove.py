"""Foxglove's protobuf messages, as nuscenes2mcap writes them, turned into those of ROS."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.discovery import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, TF
from fusion_perception.recordings.messages import compressed_image, header, new, tf
from fusion_perception.recordings.storage.part import Channel

TYPES = {
    "foxglove.PointCloud": CLOUD,
    "foxglove.CompressedImage": COMPRESSED_IMAGE,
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
    fields = [new("sensor_msgs/PointField", f.name, f.offset, _DATATYPES.get(f.type, 0), 1) for f in value.fields]
    points = np.frombuffer(value.data, np.uint8)
    step = value.point_stride
    return new("sensor_msgs/PointCloud2", head, 1, len(points) // step, fields, False, step, len(points), points, False)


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
