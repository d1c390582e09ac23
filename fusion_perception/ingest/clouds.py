"""PointCloud2 and RadarScan to arrays. Messages from rclpy and from rosbags look alike here."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array

DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
INTENSITY_FIELDS = ("intensity", "reflectivity", "i")
DOPPLER_FIELDS = ("doppler_velocity", "doppler", "range_rate", "radial_speed", "velocity", "v")
RADAR_FIELDS = (*DOPPLER_FIELDS, "rcs")
MOST_RADAR_POINTS = 10_000  # more with a velocity field is an FMCW LiDAR
FARTHEST_M = 10_000.0


def looks_like_radar(cloud: Any) -> bool:
    return cloud.width * cloud.height <= MOST_RADAR_POINTS and any(f.name.lower() in RADAR_FIELDS for f in cloud.fields)


def decode_lidar(cloud: Any) -> Array:
    """(N, 4) x, y, z and intensity, which is 0 where the cloud has none."""
    return _decode(cloud, INTENSITY_FIELDS, 0.0)


def decode_radar(message: Any) -> Array:
    """(N, 4) x, y, z and Doppler, which is NaN where the message has none."""
    if not hasattr(message, "returns"):
        return _decode(message, DOPPLER_FIELDS, np.nan)
    polar = np.array([(r.range, r.azimuth, r.elevation, r.doppler_velocity) for r in message.returns], np.float32)
    polar = polar.reshape(-1, 4)
    distance, azimuth, elevation, doppler = polar[np.isfinite(polar[:, :3]).all(axis=1)].T
    flat = distance * np.cos(elevation)
    return _returns(np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation), doppler]))


def _decode(cloud: Any, fourth: tuple[str, ...], default: float) -> Array:
    count = cloud.width * cloud.height
    if count == 0:
        return np.zeros((0, 4), np.float32)
    fields = {field.name.lower(): field for field in cloud.fields}
    if not {"x", "y", "z"} <= fields.keys():
        raise PerceptionError(
            f"The cloud has the fields {list(fields)}, and needs x, y and z. Check the driver's point type."
        )
    data, packed = np.frombuffer(cloud.data, np.uint8), cloud.width * cloud.point_step
    row_step = max(cloud.row_step, packed)  # some drivers leave it at 0
    if (cloud.height - 1) * row_step + packed > len(data):
        raise PerceptionError(
            f"The cloud claims {cloud.height} x {cloud.width} points of {cloud.point_step} bytes, "
            f"but holds {len(data)} bytes. Check the driver."
        )

    def column(name: str) -> Array:
        field = fields[name]
        code = DATATYPES.get(field.datatype)
        if code is None or field.offset + int(code[1]) > cloud.point_step:
            raise PerceptionError(
                f"Field {name} (datatype {field.datatype}, offset {field.offset}) does not fit "
                f"a point of {cloud.point_step} bytes. Check the driver."
            )
        dtype = (">" if cloud.is_bigendian else "<") + code
        return np.ndarray((cloud.height, cloud.width), dtype, data, field.offset, (row_step, cloud.point_step))

    columns = [column(name) for name in ("x", "y", "z", *[name for name in fourth if name in fields][:1])]
    table = np.full((4, cloud.height, cloud.width), default, np.float32)
    with np.errstate(all="ignore"):
        for row, values in zip(table, columns, strict=False):
            row[:] = values
    return _returns(table.reshape(4, count))


def _returns(table: Array) -> Array:
    """Rows of real returns from (4, N). Drivers mark the others by NaN, infinity or zeros, whatever is_dense says."""
    with np.errstate(all="ignore"):
        reach = np.abs(table[:3]).max(axis=0)
        return np.ascontiguousarray(table.compress((reach > 0) & (reach < FARTHEST_M), axis=1).T)
