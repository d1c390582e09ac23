import numpy as np
import pytest

from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.clouds import DATATYPES, decode_lidar, decode_radar, looks_like_radar
from fusion_perception.recordings.messages import header, new

POINTS = np.array([[1, 2, 3, 40], [-5, 6.5, 0.25, 0], [7, -8, -1, 200], [9, 0, 0, 7]], np.float32)
XYZ = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}


def cloud(fields, step, points=POINTS, height=1, padding=0, order="<"):
    dtype = np.dtype(
        {
            "names": list(fields),
            "formats": [order + f for f, _ in fields.values()],
            "offsets": [o for _, o in fields.values()],
            "itemsize": step,
        }
    )
    table = np.zeros(len(points), dtype)
    for name in fields:
        table[name] = points[:, {"x": 0, "y": 1, "z": 2}.get(name, 3)]
    rows = np.pad(table.view(np.uint8).reshape(height, -1), ((0, 0), (0, padding)), constant_values=255)
    codes = {code: number for number, code in DATATYPES.items()}
    described = [new("sensor_msgs/PointField", name, offset, codes[code], 1) for name, (code, offset) in fields.items()]
    return new(
        "sensor_msgs/PointCloud2",
        header(0, "lidar"),
        height,
        len(points) // height,
        described,
        order == ">",
        step,
        rows.shape[1],
        rows.ravel(),
        True,
    )


@pytest.mark.parametrize(
    "message",
    [
        cloud(XYZ | {"intensity": ("f4", 12), "ring": ("u2", 16), "time": ("f4", 18)}, 22),
        cloud(XYZ | {"intensity": ("u1", 12), "return_type": ("u1", 13), "channel": ("u2", 14)}, 16),
        cloud(XYZ | {"reflectivity": ("u2", 24)}, 48, height=2, padding=5),
        cloud({"Intensity": ("u2", 0), "z": ("f8", 2), "x": ("f8", 10), "y": ("f8", 18)}, 26, order=">"),
    ],
    ids=["velodyne", "autoware", "organised with padded rows", "shuffled big-endian doubles"],
)
def test_fields_are_read_by_name(message):
    np.testing.assert_array_equal(decode_lidar(message), POINTS)


def test_missing_returns_are_dropped_whatever_is_dense_says():
    holes = np.array([[np.nan, 1, 1, 0], [0, 0, 0, 5], [1, np.inf, 1, 0], [1e30, 0, 0, 0]], np.float32)
    np.testing.assert_array_equal(decode_lidar(cloud(XYZ, 12, np.vstack([holes, POINTS]))), POINTS * (1, 1, 1, 0))


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"width": 400}, "claims 1 x 400 points"), ({"point_step": 8}, "Field z"), ({"fields": []}, "needs x, y and z")],
)
def test_a_header_that_lies_is_named(change, reason):
    message = cloud(XYZ, 12)
    for name, value in change.items():
        setattr(message, name, value)
    with pytest.raises(PerceptionError, match=reason):
        decode_lidar(message)


def test_a_radar_cloud_is_told_by_its_doppler_field():
    message = cloud(XYZ | {"range_rate": ("f4", 40)}, 64)
    assert looks_like_radar(message) and not looks_like_radar(cloud(XYZ, 12))
    np.testing.assert_array_equal(decode_radar(message), POINTS)
    assert np.isnan(decode_radar(cloud(XYZ, 12))[:, 3]).all()


def test_a_radar_scan_is_polar_with_azimuth_to_the_left():
    scan = new(
        "radar_msgs/RadarScan", header(0, "radar"), [new("radar_msgs/RadarReturn", 10, np.pi / 2, np.pi / 6, -3, 0)]
    )
    np.testing.assert_allclose(decode_radar(scan), [[0, 8.6603, 5, -3]], atol=1e-4)
    assert decode_radar(new("radar_msgs/RadarScan", header(0, "radar"), [])).shape == (0, 4)
