"""Each vendor's layout gives the same points and times, and they give the same cloud."""

from dataclasses import replace

import numpy as np
import pytest
from faults import layouts, rewrites

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.clouds import decode_lidar, decode_radar, decode_sweep, looks_like_radar
from fusion_perception.ingest.livox import livox_cloud
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import cloud, header, new, serialised
from support import calibrate_all, sample_messages

STAMP_NS = 1_700_000_000_123_456_789
HEAD = header(STAMP_NS, "lidar")
POINTS = np.random.default_rng(0).uniform((-50, -50, -2, 0), (50, 50, 2, 1), (500, 4)).astype(np.float32)
TIMES_S = np.linspace(0, 0.1, 500)


@pytest.mark.parametrize("options", [{}, {"padding": 7, "order": ">"}], ids=["plain", "padded and big-endian"])
@pytest.mark.parametrize("name", layouts.LIDARS)
def test_each_lidar_gives_identical_points_and_times(name, options):
    layout = layouts.LIDARS[name]
    expected_s = TIMES_S - 0.1 * layout.stamped_last
    points, times_s = decode_sweep(layouts.sweep(layout, HEAD, POINTS, expected_s, holes=0.3, **options))
    np.testing.assert_array_equal(points[:, :3], POINTS[:, :3])
    np.testing.assert_allclose(points[:, 3], POINTS[:, 3] * layout.brightest, atol=1)
    if layout.time:
        np.testing.assert_allclose(times_s, expected_s, atol=2e-6)
    else:
        assert times_s is None


@pytest.mark.parametrize(
    ("code", "values", "expected_s"),
    [
        ("f4", TIMES_S * 1e3, TIMES_S),
        ("f8", 4000 + TIMES_S, TIMES_S),  # on the sensor's own clock, under a header on the computer's
        ("f8", STAMP_NS / 1e9 - 0.1 + TIMES_S, TIMES_S - 0.1),
        ("f4", STAMP_NS / 1e9 + 1280 * TIMES_S, None),  # only rounding is left
        ("u4", 0 * TIMES_S, None),
        ("f4", np.append(TIMES_S[:-1], np.nan), np.append(TIMES_S[:-1], TIMES_S[-2])),
        ("f4", np.append(TIMES_S[:-1], 3.6), np.append(TIMES_S[:-1], TIMES_S[-2])),  # would pass for milliseconds
        ("f8", np.append(0, STAMP_NS / 1e9 + TIMES_S[1:]), np.append(TIMES_S[1], TIMES_S[1:])),
    ],
)
def test_odd_point_times_are_understood_or_not_used(code, values, expected_s):
    columns = dict(zip("xyz", POINTS.T, strict=False)) | {"time": values}
    times_s = decode_sweep(layouts.packed(layouts.Layout(f"{layouts.XYZ} time:{code}@12", 20), HEAD, columns))[1]
    assert times_s is None if expected_s is None else np.allclose(times_s, expected_s, atol=2e-6)


@pytest.mark.parametrize("frame_id", ["", "livox", "livox_frame"])
def test_livoxs_own_message_is_read_from_ros_2_and_ros_1(frame_id):
    offsets_ns = (TIMES_S * 1e9).astype(int)
    kind = "livox_ros_driver2/msg/CustomMsg"
    rows = [
        new("livox_ros_driver2/CustomPoint", t, *p[:3], int(p[3] * 255), 0, 0)
        for t, p in zip(offsets_ns, POINTS, strict=True)
    ]
    data = serialised(
        new("livox_ros_driver2/CustomMsg", header(STAMP_NS, frame_id), STAMP_NS, 500, 0, np.zeros(3, np.uint8), rows)
    )
    assert layouts.livox_bytes(STAMP_NS, frame_id, POINTS, TIMES_S) == data
    for read in (livox_cloud(data), livox_cloud(typestore().cdr_to_ros1(data, kind), ros1=True)):
        points, times_s = decode_sweep(read)
        assert (read.header.frame_id, points[:, :3].tolist()) == (frame_id, POINTS[:, :3].tolist())
        np.testing.assert_allclose(times_s, TIMES_S, atol=1e-6)
    with pytest.raises(PerceptionError, match="claims 1 x 500"):
        decode_sweep(livox_cloud(data[:-50]))


@pytest.mark.parametrize("name", layouts.RADARS)
def test_each_radar_gives_its_doppler(name):
    doppler = dict.fromkeys(("range_rate", "v", "radial_speed", "velocity", "Velocity"), np.full(1, -5))
    columns = {"x": [30], "y": [40], "z": [0], "vx": [-3 + 4], "vy": [-4 - 3]} | doppler
    message = layouts.packed(layouts.RADARS[name], HEAD, columns)
    assert looks_like_radar(message) and decode_radar(message).tolist() == [[30, 40, 0, -5]]


def test_radar_tracks_give_their_speed_along_the_ray():
    vector = [new("geometry_msgs/Vector3", 1, -7, 0)] * 3
    track = new("radar_msgs/RadarTrack", None, new("geometry_msgs/Point", 30, 40, 0), *vector, 0, *[None] * 4)
    assert decode_radar(new("radar_msgs/RadarTracks", HEAD, [track])).tolist() == [[30, 40, 0, -5]]


@pytest.fixture(scope="module")
def clean():
    return calibrate_all(sample_messages(3))[0][-1]


@pytest.mark.parametrize("name", ["velodyne", "hesai", "CustomMsg"])
def test_a_sweep_from_a_moving_vehicle_is_put_back_at_one_instant(clean, name):
    recorded = rewrites.in_layout(sample_messages(3), name, lambda _: clean.ego.twist)
    frames, faults = calibrate_all(recorded)
    assert abs(frames[-1].points - clean.points)[:, :3].max() < 0.002 and not frames[-1].diagnostics and not faults
    off = Rig(sensors={"a": {"kind": "lidar", "topic": "/simulated/lidar/points", "deskew": False}})
    assert abs(calibrate_all(recorded, off)[0][-1].points - clean.points)[:, :3].max() > 0.5


@pytest.mark.parametrize(
    "change",
    [
        rewrites.with_holes,
        lambda points: points + np.array([0, 0, 0, 65535]),
        lambda points: points * (1, 1, 1, np.nan),
    ],
    ids=["30% holes", "bright", "NaN intensity"],
)
def test_holes_and_intensity_change_no_point(clean, change):
    points = calibrate_all(rewrites.with_points(sample_messages(3), change))[0][-1].points
    assert np.array_equal(points[:, :3], clean.points[:, :3]) and np.isfinite(points).all()


def test_of_two_million_points_the_nearest_are_kept():
    def crowded(points):
        return np.vstack([np.tile(np.float32([90, 0, 0, 0]), (2_000_000 - len(points), 1)), points])

    (frame,), _ = calibrate_all(rewrites.with_points(sample_messages(1), crowded))
    real = calibrate_all(sample_messages(1))[0][0].points
    assert len(frame.points) == 1_500_000 and np.array_equal(frame.points[-len(real) :], real)
    assert "2000000 points and the limit is 1500000" in frame.diagnostics[-1].text


def test_a_cloud_in_millimetres_is_named():
    frames, _ = calibrate_all(rewrites.with_points(sample_messages(1), lambda points: points * 1000))
    assert "millimetres" in frames[0].diagnostics[0].text and not len(frames[0].points)


@pytest.mark.parametrize(
    "rig", [Rig(), Rig(body={"x_m": (-1, 3.7), "y_m": (-1, 1), "height_m": 2})], ids=["learnt", "given"]
)
def test_the_vehicles_own_body_goes_and_a_rail_beside_it_stays(rig):
    rng = np.random.default_rng(0)
    bonnet, rail = (rng.uniform((1.2, y, -0.9, 9), (2.5, y + 1.6, -0.8, 9), (900, 4)) for y in (-0.8, 1.4))
    rail[:, 3] = 7
    lidar = [m for m in sample_messages(14) if not rewrites.is_camera(m)]
    points = calibrate_all(rewrites.with_points(lidar, lambda p: np.vstack([p[::4], bonnet, rail])), rig)[0][-1].points
    assert [(points[:, 3] == mark).sum() for mark in (9, 7)] == [0, 900]


def test_a_sensor_published_twice_counts_once_and_a_map_not_at_all(clean):
    def copies(m):
        few = decode_lidar(m.value)[:200, :3]
        yield replace(m, topic="/a_relay_with_a_longer_name/points")
        yield replace(m, topic="/accumulated", value=replace(m.value, header=header(m.arrival_ns, "map")))
        yield replace(m, topic="/aaa/pcl", value=cloud(header(m.arrival_ns, "base_link"), few, "xyz"))  # as TI's radar

    recorded = [c for m in sample_messages(3) for c in (m, *(copies(m) if rewrites.is_sweep(m) else ()))]
    frame = calibrate_all(recorded)[0][-1]
    assert np.array_equal(frame.points, clean.points) and len(frame.radar) == 200 and not frame.diagnostics
