"""A point cloud may come in any frame that TF knows, or in none."""

from dataclasses import replace

import numpy as np
import pytest
from faults import rewrites
from faults.rewrites import FIELDS, each, is_sweep

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar, stamp_of
from fusion_perception.recordings import messages
from fusion_perception.simulator.sensors import START_NS
from fusion_perception.simulator.street import Street
from support import calibrate_all, sample_messages


@pytest.fixture(scope="module")
def clean():
    return calibrate_all(sample_messages())[0][-1]


def codes(frame):
    return [diagnostic.code for diagnostic in frame.diagnostics]


def in_world(world, away_m):
    world_from_odom = Transform.from_rpy(world, "odom", (0, 0, 1), (away_m, 0, 0))
    mounts = rewrites.links(sample_messages())

    def move(cloud):
        points = decode_lidar(cloud).astype(float)
        odom_from_base = Street().odom_from_base((stamp_of(cloud) - START_NS) / 1e9, "base_link")
        points[:, :3] = (world_from_odom @ odom_from_base @ mounts["lidar"]).apply(points[:, :3])
        return messages.cloud(messages.header(stamp_of(cloud), world), points, FIELDS)

    static = messages.tf(0, [*mounts.values(), world_from_odom])
    return each(each(sample_messages(), is_sweep, move), lambda m: m.topic == "/tf_static", lambda _: static)


@pytest.mark.parametrize(("world", "away_m"), [("map", 0), ("map", 15_000), ("site", 150)])
def test_a_cloud_in_a_world_frame_comes_back_to_its_lidar(clean, world, away_m):
    frame = calibrate_all(in_world(world, away_m))[0][-1]
    np.testing.assert_allclose(frame.points, clean.points, atol=2e-3)
    np.testing.assert_allclose(frame.lidars_m, clean.lidars_m)
    assert frame.frame_id == "base_link" and frame.cameras and codes(frame) == ["in_world_frame"]


def test_a_mount_in_the_rig_file_does_not_move_a_cloud_in_a_world_frame(clean):
    rig = Rig(sensors={"top": {"kind": "lidar", "topic": "/simulated/lidar/points", "mount": {"xyz_m": (2, 0, 1.9)}}})
    frame = calibrate_all(in_world("map", 150), rig)[0][-1]
    np.testing.assert_allclose(frame.points, clean.points, atol=2e-3)
    np.testing.assert_allclose(frame.lidars_m, [(2, 0, 1.9)])


def test_a_far_cloud_that_tf_does_not_place_is_never_a_clear_road():
    frame = calibrate_all(filter(is_sweep, in_world("map", 900)))[0][-1]
    assert not len(frame.points) and "from the origin of 'map'" in frame.diagnostics[0].text


def test_a_cloud_with_no_frame_takes_the_only_lidar_frame_of_tf_or_else_its_own(clean):
    unnamed = each(sample_messages(), is_sweep, lambda c: replace(c, header=messages.header(stamp_of(c), "")))
    frame = calibrate_all(unnamed)[0][-1]
    assert np.array_equal(frame.points, clean.points) and frame.cameras and codes(frame) == ["no_frame_id"]
    alone = calibrate_all(filter(is_sweep, unnamed))[0][-1]
    assert alone.frame_id == "simulated_lidar_frame" and len(alone.points) == len(clean.points)


def test_a_prefixed_base_link_is_the_base(clean):
    mounts = [replace(link, dst="robot_a/base_link") for link in rewrites.links(sample_messages()).values()]
    recorded = each(sample_messages(), lambda m: m.topic == "/tf_static", lambda _: messages.tf(0, mounts))
    frame = calibrate_all(m for m in recorded if m.topic != "/tf")[0][-1]
    assert frame.frame_id == "robot_a/base_link" and np.array_equal(frame.points, clean.points)


def test_stray_point_times_leave_the_other_points_deskewed(clean):
    def spoil(cloud):
        times_ns = cloud.data.view("<u4").reshape(-1, 12)[:, 5]
        times_ns[::1000] = 3_600_000_000
        return cloud

    recorded = rewrites.in_layout(sample_messages(), "ouster", lambda _: clean.ego.twist)
    frame = calibrate_all(each(recorded, is_sweep, lambda c: spoil(replace(c, data=c.data.copy()))))[0][-1]
    assert np.quantile(abs(frame.points - clean.points)[:, :3], 0.998) < 0.002
    assert codes(frame) == ["stray_point_times"]
