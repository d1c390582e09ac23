"""A bag's bytes as ROS 2 messages. Livox's and Foxglove's come out as the standard ones."""

from __future__ import annotations

from typing import Any

from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.discovery import CLOUD, COMPRESSED_IMAGE, TF
from fusion_perception.ingest.livox import LIVOX_TYPES, livox_cloud
from fusion_perception.ingest.video import COMPRESSED_VIDEO, with_header
from fusion_perception.recordings import foxglove, messages
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.storage.part import Channel, unpacked

_ZSTD = b"\x28\xb5\x2f\xfd"
_STANDS_FOR = {"tf/msg/tfMessage": TF, COMPRESSED_VIDEO: COMPRESSED_IMAGE, **dict.fromkeys(LIVOX_TYPES, CLOUD)}


def presented_type(channel: Channel) -> str:
    if channel.encoding in ("cdr", "ros1"):
        return _STANDS_FOR.get(channel.type, channel.type)
    known = foxglove.TYPES if channel.encoding == "protobuf" else {}
    return known.get(channel.type, f"{channel.type} as {channel.encoding}")


def deserialised(channel: Channel, data: bytes | memoryview) -> Any:
    if channel.encoding == "protobuf":
        return foxglove.converted(channel, bytes(data))
    ros1 = channel.encoding == "ros1"
    store = typestore()
    kind = presented_type(channel)
    if not ros1 and data[:4] == _ZSTD:  # only metadata.yaml says so, and that may be lost
        data = unpacked("zstd", data)
    if channel.type == COMPRESSED_VIDEO:
        video = with_header(store.deserialize_cdr(data, COMPRESSED_VIDEO))
        head = messages.header(stamp_of(video), video.header.frame_id)
        return messages.compressed_image(head, video.format, video.data)
    if channel.type not in LIVOX_TYPES:
        return store.deserialize_cdr(store.ros1_to_cdr(data, kind) if ros1 else data, kind)
    cloud = livox_cloud(data, ros1)
    fields = [messages.new("sensor_msgs/PointField", f.name, f.offset, f.datatype, 1) for f in cloud.fields]
    layout = cloud.is_bigendian, cloud.point_step, cloud.row_step
    head = messages.header(stamp_of(cloud), cloud.header.frame_id)
    return messages.new("sensor_msgs/PointCloud2", head, 1, cloud.width, fields, *layout, cloud.data, True)
