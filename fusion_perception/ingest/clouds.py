"""PointCloud2, RadarScan and RadarTracks to arrays. Messages from rclpy and from rosbags look alike here."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.ingest.point_times import TIME_FIELDS, PointTimes, point_times
from fusion_perception.limits import MAX_CLOUD_POINTS, MAX_RADAR_RETURNS

DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
INTENSITY_FIELDS = ("intensity", "reflectivity", "i")
DOPPLER_FIELDS = ("doppler_velocity", "doppler", "range_rate", "radial_speed", "radial_velocity", "velocity", "v")
RADAR_FIELDS = (*DOPPLER_FIELDS, "rcs", "vx")
MAX_RADAR_POINTS = 10_000  # more with a velocity field is an FMCW LiDAR
MAX_RANGE_M = 10_000.0
MAX_ORIGIN_M = 200_000.0  # of a cloud in `odom` or `map`. Further out, float32 is coarser than 2 cm.


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_id_of(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


def looks_like_radar(cloud: Any) -> bool:
    return cloud.width * cloud.height <= MAX_RADAR_POINTS and any(f.name.lower() in RADAR_FIELDS for f in cloud.fields)


def time_field(cloud: Any) -> str | None:
    names = {field.name.lower() for field in cloud.fields}
    return next((name for name in TIME_FIELDS if name in names), None)


def decode_lidar(cloud: Any) -> Array:
    """(N, 4) x, y, z and intensity, which is 0 where the cloud has none."""
    return decode_sweep(cloud)[0]


def decode_sweep(cloud: Any) -> tuple[Array, Array | None]:
    """The points, and each one's time in seconds from the cloud's stamp, if the cloud tells that."""
    points, times = decode_timed(cloud)
    return points, times.seconds


def decode_timed(cloud: Any) -> tuple[Array, PointTimes]:
    columns = _Columns(cloud, MAX_CLOUD_POINTS)
    table = columns.table(INTENSITY_FIELDS, 0.0)
    table[3, ~np.isfinite(table[3])] = 0
    real = _is_return(table)
    name = time_field(cloud) if real.any() else None
    times = point_times(columns[name].reshape(-1)[real], stamp_of(cloud)) if name else PointTimes()
    return _rows(table, real), times


def decode_radar(message: Any) -> Array:
    """(N, 4) x, y, z and Doppler, which is NaN where the message has none."""
    with np.errstate(all="ignore"):
        if hasattr(message, "returns"):
            polar = [(r.range, r.azimuth, r.elevation, r.doppler_velocity) for r in _few(message.returns)]
            distance, azimuth, elevation, doppler = np.array(polar, np.float32).reshape(-1, 4).T
            flat = distance * np.cos(elevation)
            table = np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation), doppler])
        elif hasattr(message, "tracks"):
            tracks = _few(message.tracks)
            rows = [(t.position.x, t.position.y, t.position.z, t.velocity.x, t.velocity.y) for t in tracks]
            x, y, z, vx, vy = np.array(rows, np.float32).reshape(-1, 5).T
            table = np.stack([x, y, z, _along_ray(x, y, vx, vy)])
        else:
            columns = _Columns(message, MAX_RADAR_RETURNS)
            table = columns.table(DOPPLER_FIELDS, np.nan)
            if table.size and {"vx", "vy"} <= columns.fields.keys() and np.isnan(table[3]).all():
                table[3] = _along_ray(table[0], table[1], columns["vx"].reshape(-1), columns["vy"].reshape(-1))
        table[3, ~(abs(table[3]) < 1000)] = np.nan
    return _rows(table, _is_return(table))


class _Columns:
    """A cloud's fields as views of its bytes, once its header has proved to fit them."""

    def __init__(self, cloud: Any, most: int) -> None:
        self._cloud = cloud
        self._count = cloud.width * cloud.height
        self.fields = {field.name.lower(): field for field in cloud.fields}
        self._data = np.frombuffer(cloud.data, np.uint8)
        packed = cloud.width * cloud.point_step
        self._row_step = max(cloud.row_step, packed)  # some drivers leave it at 0
        if cloud.height * packed == len(self._data):  # and others give the whole size
            self._row_step = packed
        if not self._count:
            return
        if not {"x", "y", "z"} <= self.fields.keys():
            raise PerceptionError(
                f"The cloud has the fields {list(self.fields)!r:.200}, and needs x, y and z. "
                "Check the driver's point type."
            )
        if (cloud.height - 1) * self._row_step + packed > len(self._data):
            raise PerceptionError(
                f"The cloud claims {cloud.height} x {cloud.width} points of {cloud.point_step} bytes, "
                f"but holds {len(self._data)} bytes. Check the driver."
            )
        if self._count > most:
            raise PerceptionError(
                f"The cloud has {self._count} points, and the limit is {most}. Publish single sweeps, not a map."
            )

    def __getitem__(self, name: str) -> Array:
        cloud = self._cloud
        field = self.fields[name]
        code = DATATYPES.get(field.datatype)
        if code is None or field.offset + int(code[1]) > cloud.point_step:
            raise PerceptionError(
                f"Field {name} (datatype {field.datatype}, offset {field.offset}) does not fit "
                f"a point of {cloud.point_step} bytes. Check the driver."
            )
        dtype = (">" if cloud.is_bigendian else "<") + code
        strides = (self._row_step, cloud.point_step)
        return np.ndarray((cloud.height, cloud.width), dtype, self._data, field.offset, strides)

    def table(self, fourth: tuple[str, ...], default: float) -> Array:
        """(4, N): x, y, z and the first of these fields that the cloud has."""
        if not self._count:
            return np.zeros((4, 0), np.float32)
        columns = [self[name] for name in ("x", "y", "z", *[name for name in fourth if name in self.fields][:1])]
        table = np.empty((4, *columns[0].shape), np.float32)
        with np.errstate(all="ignore"):
            for row, values in zip(table, [*columns, default], strict=False):
                row[:] = values
        return table.reshape(4, -1)


def _few(returns: Any) -> Any:
    if len(returns) > MAX_RADAR_RETURNS:
        raise PerceptionError(f"It has {len(returns)} returns, and the limit is {MAX_RADAR_RETURNS}. Check the driver.")
    return returns


def _along_ray(x: Array, y: Array, vx: Array, vy: Array) -> Array:
    return np.asarray((x * vx + y * vy) / np.hypot(x, y))


def _is_return(table: Array) -> Array:
    """Drivers mark the others by NaN, infinity or zeros, whatever is_dense says."""
    with np.errstate(all="ignore"):
        reach = np.abs(table[:3]).max(axis=0)
        sample = reach[:: len(reach) // 100 + 1]
        sample = sample[(sample > 0) & (sample < MAX_ORIGIN_M)]
        usual_m = np.median(sample) if len(sample) else 0
        return np.asarray((reach > 0) & (reach < usual_m + MAX_RANGE_M))


def _rows(table: Array, real: Array) -> Array:
    return np.stack(list(table) if real.all() else [row[real] for row in table], axis=1)
