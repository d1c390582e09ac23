"""Livox's CustomMsg as a cloud. It is read from its bytes, since an object for each point would take 100 ms."""

from __future__ import annotations

import struct
from types import SimpleNamespace
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError

LIVOX_TYPES = tuple(
    f"{package}/msg/CustomMsg" for package in ("livox_ros_driver2", "livox_ros_driver", "livox_interfaces")
)
# Name, offset and PointField datatype.
_FIELDS = (("offset_time", 0, 6), ("x", 4, 7), ("y", 8, 7), ("z", 12, 7), ("reflectivity", 16, 2), ("line", 18, 2))
_POINT_BYTES = 19


def livox_cloud(data: bytes | memoryview, ros1: bool = False) -> Any:
    """It has the attributes of a PointCloud2. ROS 1 packs the fields, and CDR aligns them."""
    order = "<" if ros1 or data[1:2] != b"\0" else ">"
    step = _POINT_BYTES + (not ros1)
    try:
        sec, nanosec, length = struct.unpack_from(f"{order}iII", data, 4)  # after ROS 1's seq, or CDR's own header
        frame_id = bytes(data[16 : 16 + length]).rstrip(b"\0").decode(errors="replace")
        at = 16 + length + (0 if ros1 else -(12 + length) % 8)
        count = struct.unpack_from(f"{order}16xI", data, at)[0]  # after timebase, point_num, lidar_id and rsvd
    except struct.error:
        raise PerceptionError(f"The {len(data)} bytes are no whole Livox CustomMsg. Check the driver.") from None
    points = np.frombuffer(data, np.uint8)[at + 20 :][: count * step]
    if len(points) == count * step - 1 and not ros1:  # the last point has no padding
        points = np.append(points, np.uint8(0))
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=frame_id),
        height=1,
        width=count,
        fields=[SimpleNamespace(name=name, offset=offset, datatype=kind, count=1) for name, offset, kind in _FIELDS],
        is_bigendian=order == ">",
        point_step=step,
        row_step=len(points),
        data=points,
    )
