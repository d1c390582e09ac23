"""Clouds as each vendor's driver lays them out."""

import struct
from dataclasses import dataclass

import numpy as np

from fusion_perception.ingest.clouds import DATATYPES, stamp_of
from fusion_perception.recordings.messages import new

CODES = {code: number for number, code in DATATYPES.items()}
XYZ = "x:f4@0 y:f4@4 z:f4@8"


@dataclass(frozen=True)
class Layout:
    fields: str
    step: int
    time: tuple[str, float, bool] | None = None  # field, units in a second, and whether it is absolute
    rows: int = 1
    hole: float = np.nan
    brightest: float = 255
    stamped_last: bool = False


LIDARS = {
    "velodyne": Layout(f"{XYZ} intensity:f4@12 ring:u2@16 time:f4@18", 22, ("time", 1, False), 16, stamped_last=True),
    "ouster": Layout(
        f"{XYZ} intensity:f4@16 t:u4@20 reflectivity:u2@24 ring:u2@26 ambient:u2@28 range:u4@32",
        48, ("t", 1e9, False), 64, brightest=65535,
    ),
    "ouster 2020": Layout(
        f"{XYZ} intensity:f4@16 t:u4@20 reflectivity:u2@24 ring:u1@26 noise:u2@28 range:u4@32",
        48, ("t", 1e9, False), 64, hole=0,
    ),
    "ouster and nebula xyzir": Layout(f"{XYZ} intensity:f4@16 ring:u2@20", 32),
    "livox": Layout(
        f"{XYZ} intensity:f4@12 tag:u1@16 line:u1@17 timestamp:f8@18", 26, ("timestamp", 1e9, True), hole=0
    ),
    "hesai": Layout(f"{XYZ} intensity:f4@12 ring:u2@16 timestamp:f8@18", 26, ("timestamp", 1, True), hole=0),
    "robosense": Layout(f"{XYZ} intensity:f4@12 feature:u1@16", 17, rows=32),
    "robosense xyzirt": Layout(
        f"{XYZ} intensity:f4@12 ring:u2@16 timestamp:f8@18 feature:u1@26", 27, ("timestamp", 1, True), 32
    ),
    "nebula xyzircaedt": Layout(
        f"{XYZ} intensity:u1@12 return_type:u1@13 channel:u2@14 azimuth:f4@16 elevation:f4@20 distance:f4@24 "
        "time_stamp:u4@28", 32, ("time_stamp", 1e9, False),
    ),
    "autoware xyzirc": Layout(f"{XYZ} intensity:u1@12 return_type:u1@13 channel:u2@14", 16),
    "nebula xyziradt": Layout(
        f"{XYZ} intensity:f4@16 ring:u2@20 azimuth:f4@24 distance:f4@28 return_type:u1@32 time_stamp:f8@40",
        48, ("time_stamp", 1, True),
    ),
    "carla and gazebo classic": Layout(f"{XYZ} intensity:f4@12", 16, brightest=1),
    "carla semantic": Layout(f"{XYZ} CosAngle:f4@12 ObjIdx:u4@16 ObjTag:u4@20", 24, brightest=0),
    "gazebo": Layout(f"{XYZ} intensity:f4@12 ring:u2@16", 18, rows=16, hole=np.inf),
    "older gazebo": Layout(f"{XYZ} intensity:f4@16 ring:u2@24", 32, rows=16, hole=-np.inf),
    "nuscenes": Layout(f"{XYZ} intensity:f4@12 ring:f4@16", 20),
    "shuffled, in us": Layout("Time:i4@0 z:f8@4 Intensity:u2@12 x:f8@14 y:f8@22", 31, ("Time", 1e6, False), 8),
}  # fmt: skip
RADARS = {
    "nebula ars548": Layout(f"{XYZ} azimuth:f4@16 range:f4@32 range_rate:f4@40 rcs:i1@48 measurement_id:u2@50", 64),
    "ars548_ros": Layout(f"{XYZ} v:f4@12 r:f4@16 RCS:i1@20 azimuth:f4@21 elevation:f4@25", 29),
    "ars548_ros objects": Layout(f"{XYZ} vx:f4@12 vy:f4@16", 20),
    "smartmicro": Layout(f"{XYZ} radial_speed:f4@12 power:f4@16 rcs:f4@20 noise:f4@24 snr:f4@28 range:f4@40", 44),
    "ti": Layout(f"{XYZ} intensity:f4@16 velocity:f4@20", 32),
    "carla": Layout(f"{XYZ} Range:f4@12 Velocity:f4@16 AzimuthAngle:f4@20 ElevationAngle:f4@28", 32),
    "nuscenes": Layout(f"{XYZ} dyn_prop:i1@12 id:i2@13 rcs:f4@15 vx:f4@19 vy:f4@23 vx_comp:f4@27 vy_comp:f4@31", 43),
}


def packed(layout, head, columns, padding=0, order="<"):
    """Fields that `columns` lacks are 0."""
    fields = [(name, *rest.split("@")) for name, rest in (field.split(":") for field in layout.fields.split())]
    names, codes, offsets = zip(*fields, strict=True)
    form = {"formats": [order + code for code in codes], "offsets": list(map(int, offsets)), "itemsize": layout.step}
    table = np.zeros(len(columns["x"]), {"names": list(names), **form})
    for name in columns.keys() & set(names):
        table[name] = columns[name]
    rows = np.pad(table.view(np.uint8).reshape(layout.rows, -1), ((0, 0), (0, padding)), constant_values=255)
    described = [new("sensor_msgs/PointField", name, int(offset), CODES[code], 1) for name, code, offset in fields]
    shape = layout.rows, len(table) // layout.rows
    return new(
        "sensor_msgs/PointCloud2", head, *shape, described, order == ">", layout.step, rows.shape[1], rows.ravel(), True
    )


def sweep(layout, head, points, times_s, holes=0.1, **options):
    """Points are x, y, z and an intensity up to 1. Missing returns are strewn among them."""
    count = -(-int(len(points) / (1 - holes)) // layout.rows) * layout.rows
    real = np.sort(np.random.default_rng(0).permutation(count)[: len(points)])
    table = np.tile([layout.hole] * 3 + [0], (count, 1)).astype(float)
    seconds = np.zeros(count)
    table[real] = points
    seconds[real] = times_s
    columns = dict(zip("xyz", table.T, strict=False))
    columns |= dict.fromkeys(("intensity", "Intensity"), table[:, 3] * layout.brightest)
    if layout.time:
        name, units, absolute = layout.time
        columns[name] = (seconds + absolute * stamp_of(new("geometry_msgs/PointStamped", head, None)) / 1e9) * units
    return packed(layout, head, columns, **options)


def livox_bytes(stamp_ns, frame_id, points, times_s):
    """A CustomMsg as CDR. The tests hold this against rosbags' own serialiser."""
    table = np.zeros(len(points), {"names": [*"txyzr"], "formats": ["u4", "f4", "f4", "f4", "u1"], "itemsize": 20})
    for name, column in zip("txyzr", (times_s * 1e9, *points.T[:3], points[:, 3] * 255), strict=True):
        table[name] = column
    head = struct.pack("<iII", *divmod(stamp_ns, 10**9), len(frame_id) + 1) + frame_id.encode() + b"\0"
    counts = struct.pack("<QI4xI", stamp_ns, len(points), len(points))
    return b"\0\1\0\0" + head + bytes(-len(head) % 8) + counts + table.tobytes()[:-1]
