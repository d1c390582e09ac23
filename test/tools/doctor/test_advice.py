"""The loop that a user goes: take the rig file of `doctor` or `calibrate`, run again, and find nothing wrong."""

from dataclasses import replace

import numpy as np
import pytest
from faults import rewrites
from faults.rewrites import each, is_camera, is_sweep, remounted, with_link, with_points

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform, rpy_deg
from fusion_perception.health.ground_view import surfaces, view_ground
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.simulator.street import Street
from fusion_perception.tools.doctor.examine import examine
from support import Memory, cli, run_pipeline, sample_messages

FRAMES = 8
TRUE_LINKS = rewrites.links(sample_messages())
REAR = Transform.from_rpy("base_link", "rear_optical", np.radians([-90, 0, 90]), (-1, 0, 1.2))
TRUE_POSES = {"simulated_lidar": TRUE_LINKS["lidar"], "simulated_camera": TRUE_LINKS["camera_optical"], "rear": REAR}


@pytest.fixture
def visit(detector, tmp_path):
    """Gives the report and the rig that it advises."""

    def run(recorded, rig=None):
        report = examine(Memory(recorded), rig or Rig(), lambda: detector, tmp_path)
        return report, load_rig(tmp_path / report.rig_file)

    return run


def with_tf(recorded, links):
    return each(recorded, lambda m: m.topic == "/tf_static", lambda _: messages.tf(0, links))


def all_tilted(recorded, angles_deg):
    """TF has the whole rig leaning, so its sensors still agree with each other."""
    lean = Transform.from_rpy("base_link", "base_link", np.radians(angles_deg), (0, 0, 0))
    return with_tf(recorded, [lean @ link for link in rewrites.links(recorded).values()])


def lidar_tilted(recorded, angles_deg):
    turn = Transform.from_rpy("lidar", "lidar", np.radians(angles_deg), (0, 0, 0))
    return with_link(recorded, is_sweep, lambda link: link @ turn)


def with_unusable_rear_camera(recorded):
    """It has no CameraInfo, so it is in no frame."""
    both = []
    for message in with_tf(recorded, [*TRUE_LINKS.values(), REAR]):
        both.append(message)
        if message.topic.endswith("/compressed"):
            image = replace(message.value, header=replace(message.value.header, frame_id=REAR.src))
            both.append(replace(message, topic="/rear/image_raw/compressed", value=image))
    return both


def cambered(points):
    """Beyond the vehicle's own lane, the ground falls to the right and rises to the left by 5 degrees."""
    beyond_m = np.sign(points[:, 1]) * (abs(points[:, 1]) - 1.5).clip(0)
    return points + np.outer(beyond_m, [0, 0, np.tan(np.radians(5)), 0])


def assert_true_rotations(rig, names):
    """The lane shows the tilt exactly. The heading rests on under a second of odometry, with a sigma of 0.3 degrees."""
    for name in names:
        entry = rig.sensors[name]
        error = entry.mount.base_from_sensor("", "", entry.kind).rotation @ TRUE_POSES[name].rotation.T
        roll_deg, pitch_deg, yaw_deg = rpy_deg(error)
        assert np.hypot(roll_deg, pitch_deg) < 0.1, name
        assert abs(yaw_deg) < 0.3, name


def share_of_truth(detector, recorded, rig):
    truth = Street().truth(0)
    near = truth[np.hypot(*truth.center[:, :2].T) < 25]
    found = run_pipeline(detector, recorded, rig)[0].boxes
    distance_m = np.linalg.norm(near.center[:, None] - found.center, axis=2)
    return (distance_m.min(axis=1) < 0.5).mean()


def test_a_healthy_rig_on_a_cambered_road_gets_no_warning(visit):
    recorded = with_points([m for m in sample_messages(3) if not is_camera(m)], cambered)
    report, advised = visit(recorded)
    assert report.findings == []
    sweep = decode_lidar(next(filter(is_sweep, recorded)).value)
    assert view_ground(surfaces(sweep), TRUE_LINKS["lidar"]).tilt_deg > 4  # The ground as a whole does lean.
    assert advised.sensors["simulated_lidar"].mount is None


def test_a_tilt_is_measured_on_the_lane_and_not_on_the_camber(visit):
    recorded = with_points([m for m in sample_messages(3) if not is_camera(m)], cambered)
    report, advised = visit(lidar_tilted(recorded, (0, 4, 0)))
    assert "leans by 4.0 degrees" in report.findings[0].evidence
    assert_true_rotations(advised, ["simulated_lidar"])


@pytest.mark.parametrize(
    ("fault", "moved"), [(all_tilted, {"simulated_lidar", "simulated_camera"}), (lidar_tilted, {"simulated_lidar"})]
)
def test_doctors_rig_leaves_no_finding_and_no_worse_boxes(visit, detector, fault, moved):
    recorded = fault(sample_messages(FRAMES), (3, 3, 0))
    report, advised = visit(recorded)
    assert report.errors == 1
    assert set(report.repaired) == moved
    assert_true_rotations(advised, ["simulated_lidar", "simulated_camera"])

    again, unchanged = visit(recorded, advised)
    assert again.findings == []
    assert unchanged == advised
    first_frame = fault(sample_messages(1), (3, 3, 0))
    share = share_of_truth(detector, first_frame, advised)
    assert share >= share_of_truth(detector, sample_messages(1), Rig())
    assert share > share_of_truth(detector, first_frame, Rig())


@pytest.mark.parametrize("fault", [all_tilted, lidar_tilted])
def test_doctor_has_a_camera_that_was_in_no_frame_do_as_the_others(visit, fault):
    _, advised = visit(fault(with_unusable_rear_camera(sample_messages(FRAMES)), (4, 0, 0)))
    assert_true_rotations(advised, TRUE_POSES)


@pytest.mark.parametrize("fault", [all_tilted, lidar_tilted])
def test_calibrate_has_a_camera_that_was_in_no_frame_do_as_the_others(tmp_path, fault):
    write_bag(tmp_path / "bag", fault(with_unusable_rear_camera(sample_messages(FRAMES)), (4, 0, 0)))
    done = cli("calibrate", tmp_path / "bag", "--model", "simulated", "--out", tmp_path / "out")
    assert "rear, against simulated_lidar: not measured. It was in no frame" in done.stderr
    advised = load_rig(tmp_path / "out/rig.yaml")
    assert_true_rotations(advised, TRUE_POSES)


def test_a_slip_in_a_shared_link_is_repaired_for_all_below_it_and_no_other(visit):
    kit = Transform.from_rpy("base_link", "kit", (0, 0, 0), (0.9, 0, 2))
    below = [kit.inverse() @ link for link in TRUE_LINKS.values()]
    recorded = with_tf(with_unusable_rear_camera(sample_messages(2)), [rewrites.w_first(kit), *below, REAR])
    _, advised = visit(recorded)
    assert advised.sensors["rear"].mount is None
    for name in ("simulated_lidar", "simulated_camera"):
        entry = advised.sensors[name]
        np.testing.assert_allclose(
            entry.mount.base_from_sensor("", "", entry.kind).matrix, TRUE_POSES[name].matrix, atol=1e-3
        )
    assert {finding.source for finding in visit(recorded, advised)[0].findings} == {"rear"}


def test_a_lidar_that_is_pitched_steeply_is_turned_without_the_upright_camera(visit):
    recorded = remounted(sample_messages(2), (0, 50, 0), in_tf=False)
    report, advised = visit(recorded)
    assert report.repaired == ["simulated_lidar"]
    assert advised.sensors["simulated_lidar"].mount.rpy_deg == pytest.approx((0, 50, 0), abs=0.2)
    assert visit(recorded, advised)[0].findings == []


def test_doctor_replaces_no_rig_file_that_may_hold_an_edit(visit, tmp_path):
    for name in ("rig.yaml", "rig.new.yaml"):
        (tmp_path / name).write_text("slop_ms: 50")
    report, _ = visit(sample_messages(2))
    assert report.rig_file == str(tmp_path / "rig.new-2.yaml")
    assert (tmp_path / "rig.yaml").read_text() == (tmp_path / "rig.new.yaml").read_text() == "slop_ms: 50"


def test_doctor_replaces_its_own_overlay_and_not_one_that_was_drawn_on(visit, tmp_path):
    visit(sample_messages(2))
    visit(sample_messages(2))
    overlay = tmp_path / "simulated_camera.jpg"
    overlay.write_bytes(b"mine")
    with pytest.raises(PerceptionError, match="was changed after `doctor` wrote it"):
        visit(sample_messages(2))
    assert overlay.read_bytes() == b"mine"
