from dataclasses import replace

import numpy as np
import pytest
from tracking.figures import Bystander
from tracking.world import MOUNT, autoware_drive, ego_at, map_from_base, pose, twist_message

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.discovery import MOTION_TYPES, choose_motion
from fusion_perception.preprocess.sweep_accumulation import is_sparse
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message
from fusion_perception.simulator.sensors import START_NS
from fusion_perception.simulator.street import Street
from support import MS, run_pipeline

STRAIGHT = [8, 0, 0, 0, 0, 0]


def frames_of(recorded, **rig):
    return [each.frame for each in run_pipeline(Bystander(), recorded, Rig(**rig))]


def only(*topics):
    return [m for m in autoware_drive() if m.topic in ("/tf_static", "/points", *topics)]


def with_motion(topic, make, *others):
    """A message every 20 ms, made from its stamp and the seconds since the start."""
    added = [Message(topic, at, make(at, (at - START_NS) / 1e9)) for at in range(START_NS, START_NS + 10**9, 20 * MS)]
    return sorted([*added, *only(*others)], key=lambda message: message.arrival_ns)


def odometry(at_ns, at, linear=(0, 0, 0)):
    where = messages.pose(*at.translation_m, np.arctan2(at.rotation[1, 0], at.rotation[0, 0]))
    return messages.new(
        "nav_msgs/Odometry",
        messages.header(at_ns, at.dst),
        at.src,
        messages.new("geometry_msgs/PoseWithCovariance", where, np.zeros(36)),
        messages.new("geometry_msgs/TwistWithCovariance", twist_message(at_ns, linear).twist, np.zeros(36)),
    )


def assert_straight(frames, sources, tolerance=1e-6):
    assert {frame.ego.source for frame in frames[1:]} == sources and len({frame.ego.since_ns for frame in frames}) == 1
    np.testing.assert_allclose(
        [frame.ego.twist for frame in frames[1:]], [STRAIGHT] * (len(frames) - 1), atol=tolerance
    )


def test_a_twist_keeps_the_motion_smooth_while_map_jumps():
    frames = frames_of(autoware_drive())
    assert_straight(frames, {"/vehicle/twist"})
    np.testing.assert_allclose(frames[-1].ego.world_from_base.matrix, map_from_base(0.9).matrix, atol=1e-6)
    assert not any(frame.diagnostics for frame in frames)


def test_with_map_alone_the_lidar_bridges_its_jump():
    assert_straight(frames_of(only("/tf")), {"tf", "lidar"}, 0.4)


def test_odom_is_followed_and_a_rare_correction_above_it_holds():
    def links(at_ns, seconds):
        correction = [replace(pose(100 * seconds, 0, dst="map"), src="odom")] * (seconds in (0, 0.4))
        return messages.tf(at_ns, [pose(8 * seconds, 0), *correction])

    frames = frames_of(with_motion("/tf", links))
    assert_straight(frames, {"tf"})
    assert frames[-1].ego.world_from_base.translation_m[0] == pytest.approx(40 + 7.2)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda at, s: odometry(at, pose(8 * s, 0)), id="pose only"),
        pytest.param(lambda at, s: odometry(at, pose(0, 0), (8, 0, 0)), id="twist only"),
        pytest.param(lambda at, s: odometry(at, map_from_base(s), (8, 0, 0)), id="in map"),
        pytest.param(lambda at, s: twist_message(at, (8, 0, 0), frame_id=""), id="no frame"),
    ],
)
def test_odometry_topics(make):
    assert_straight(frames_of(with_motion("/odom", make)), {"/odom"})


def test_a_twist_of_another_frame_is_carried_to_the_base():
    # One metre ahead of the base, a turn is also a motion sideways.
    frames = frames_of(with_motion("/twist", lambda at, _: twist_message(at, (8, 0.5, 0), (0, 0, 0.5), "lidar")))
    np.testing.assert_allclose(
        frames[-1].ego.odom_from_base.matrix, ego_at(0.9, 8, 0.5).odom_from_base.matrix, atol=1e-3
    )


def test_nan_odometry_is_named_and_the_lidar_takes_over():
    frames = frames_of(with_motion("/twist", lambda at, s: twist_message(at, (8 if s < 0.3 else np.nan, 0, 0))))
    assert_straight(frames, {"/twist", "lidar"}, 0.4)
    assert any("/twist: The twist is [nan" in diagnostic.text for diagnostic in frames[-1].diagnostics)


@pytest.mark.parametrize("every", [1, 5])
def test_the_lidar_alone_finds_the_speed_from_a_flying_start(every):
    static, *sweeps = only()
    assert_straight(frames_of([static, *sweeps[::every]]), {"lidar"}, 0.4)


def test_revolutions_that_are_cut_out_more_often_than_the_lidar_turns_give_the_true_speed():
    static, *sweeps = only()[:6]
    thirds = []
    for points in (decode_lidar(message.value)[:, :3] for message in sweeps):
        third = (np.arctan2(points[:, 1], points[:, 0]) + np.pi) // (2.001 * np.pi / 3)
        thirds += [points[third == k] for k in range(3)]
    stamps = [START_NS + k * 200 * MS // 3 for k in range(6)]
    clouds = [
        messages.cloud(messages.header(at, "lidar"), np.vstack(thirds[2 * k : 2 * k + 3]), "xyz")
        for k, at in enumerate(stamps)
    ]
    assert_straight(
        frames_of([static, *(Message("/points", at, c) for at, c in zip(stamps, clouds, strict=True))]), {"lidar"}, 0.6
    )


@pytest.mark.parametrize("scene", ["tunnel", "field", "unrelated"])
def test_where_the_lidar_cannot_tell_the_motion_is_unknown_and_not_zero(scene):
    static, *sweeps = only()[:4]
    changed = []
    for index, message in enumerate(sweeps):
        points = decode_lidar(message.value)[:, :3]
        if scene == "unrelated":
            points = points * np.float32((1, (1, -1.4, 0.6)[index], 1))
        else:
            reach = np.maximum(-points[:, 2] / MOUNT.translation_m[2], abs(points[:, 1]) / 5 * (scene == "tunnel"))
            points = points[reach > 0.1] / reach[reach > 0.1, None]
        changed.append(replace(message, value=messages.cloud(message.value.header, points, "xyz")))
    frames = frames_of([static, *changed])
    assert all(frame.ego.twist is None and frame.earlier is None for frame in frames)
    assert "no velocity is given" in frames[-1].diagnostics[0].text


def test_commands_are_not_taken_for_motion_and_the_rig_file_decides():
    odom, covariant, plain = MOTION_TYPES
    topics = {"/cmd_vel": plain, "/gps/vel": plain, "/control/twist": covariant}
    assert choose_motion(Rig(), topics) is None
    topics |= {"/can/twist": plain, "/localization/kinematic_state": odom}
    assert choose_motion(Rig(), topics) == "/localization/kinematic_state"
    assert choose_motion(Rig(motion_topic="can/twist"), topics) == "/can/twist"
    assert "/absent" in frames_of(only()[:2], motion_topic="/absent")[0].diagnostics[0].text


def test_earlier_sweeps_fill_in_what_stands_and_leave_no_trail_behind_what_moves():
    frames = frames_of(autoware_drive(), earlier_sweeps=3)
    truth = Street().truth(0.5)
    now = frames[5].points
    earlier = frames[5].earlier
    parked, ahead = (truth[np.hypot(*(truth.center[:, :2] - at).T) < 0.5] for at in ((9, -3.5), (19.25, 0.2)))
    raised = earlier[earlier[:, 2] > 0.4]
    assert parked.contains(raised, 0.05).sum() > 1.5 * parked.contains(now[now[:, 2] > 0.4], 0.05).sum()
    lane = raised[(abs(raised[:, 1]) < 1) & (raised[:, 0] > 13) & (raised[:, 0] < 25)]
    assert ahead.contains(lane, 0.3).all() and ahead.contains(now).any()
    assert frames[0].earlier is None and frames_of(autoware_drive(), earlier_sweeps=0)[5].earlier is None


def test_only_a_sparse_lidar_gets_earlier_sweeps_unasked():
    points = frames_of(only()[:2])[0].points  # 40 beams of 900 firings
    dense = np.tile(points, (4, 1))
    assert is_sparse(points) and not is_sparse(dense) and not is_sparse(dense[dense[:, 0] > abs(dense[:, 1])])
