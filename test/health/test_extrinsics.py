"""Mounts that differ from the training vehicle's, and mounts that are written down wrongly."""

import copy
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from faults import rewrites
from faults.rewrites import (
    degrees_for_radians,
    inverted,
    is_camera,
    is_sweep,
    millimetres,
    remounted,
    w_first,
    with_link,
)
from tracking import planted

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.pillar_fusion.painting import Detections2D, paint_points
from fusion_perception.frames import Detections, ImageBoxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.image_check import ImageCheck
from fusion_perception.recordings import messages
from fusion_perception.runner import OfflineRunner
from fusion_perception.simulator.sensors import SimulatedLidar, drive
from fusion_perception.simulator.street import Street
from support import MS, Memory, calibrate_all, run_pipeline, run_tracking, sample_messages, share_found


def last_frame(recorded, rig=None):
    return calibrate_all(recorded, rig)[0][-1]


def said(frame):
    return " ".join(f"{diagnostic.source}: {diagnostic.text}" for diagnostic in frame.diagnostics)


def turned(rpy_deg, xyz=(0, 0, 0)):
    def change(link):
        turn = Transform.from_rpy("a", "a", np.radians(rpy_deg), xyz)
        return Transform.from_parts(link.dst, link.src, turn.rotation @ link.rotation, link.translation_m + xyz)

    return change


@pytest.fixture(scope="module")
def clean():
    return last_frame(sample_messages())


@pytest.mark.parametrize(
    "mount",
    [
        {"raised_m": -1.375},
        {"raised_m": 1.125},
        {"rpy_deg": (0, 5, 0)},
        {"rpy_deg": (0, 15, 0)},
        {"rpy_deg": (180, 40, 90)},
    ],
    ids=str,
)
@pytest.mark.parametrize("axle_m", [0, 0.35])
def test_any_mount_that_tf_states_gives_the_same_cloud_and_no_warning(clean, mount, axle_m):
    frame = last_frame(rewrites.base_raised(remounted(sample_messages(), **mount), axle_m))
    assert not frame.diagnostics and frame.cameras
    np.testing.assert_allclose(frame.points[:, :3] + (0, 0, axle_m), clean.points[:, :3], atol=1e-4)


@pytest.mark.parametrize("pitch_deg", [5, 15])
def test_a_pitch_that_tf_does_not_know_is_named_and_gives_the_same_boxes(detector, pitch_deg):
    expected = run_pipeline(detector, sample_messages(1))[0]
    (found,) = run_pipeline(detector, remounted(sample_messages(1), (0, pitch_deg, 0), in_tf=False))
    assert f"leans by {pitch_deg}.0 degrees" in said(found) and f"rpy [0.0, {pitch_deg}.0, 0.0]" in said(found)
    mount = expected.frame.sensor_poses[0].base_from_sensor
    truly = mount @ Transform.from_rpy("lidar", "lidar", (0, np.radians(pitch_deg), 0), (0, 0, 0)) @ mount.inverse()
    sure = expected.boxes[(expected.boxes.score > 0.6) & (np.hypot(*expected.boxes.center[:, :2].T) < 30)]
    assert share_found(sure, found.boxes.moved(truly), 0.3) >= 0.9 and found.sensors == ("lidar",)


SLIPS = {
    inverted: "is inverted",
    w_first: "w first",
    degrees_for_radians: "degrees where radians",
    millimetres: "millimetres",
}


@pytest.mark.parametrize("rpy_deg", [(0, 0, 90), (0.5, 2, -135), (180, 20, 60)], ids=str)
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_a_lidars_link_is_named_with_its_repair_and_never_rewritten(slip, rpy_deg):
    recorded = remounted(sample_messages(), rpy_deg)
    runner = OfflineRunner(Memory(with_link(recorded, is_sweep, slip)), Rig())
    *_, frame = runner.calibrated()
    (diagnostic,) = frame.diagnostics
    assert "base_link -> lidar" in diagnostic.text and SLIPS[slip] in diagnostic.text
    assert diagnostic.code == "bad_extrinsics" and not len(frame.points) and frame.cameras
    suggested = runner.preprocessor.extrinsics_checks.verdicts["simulated_lidar"].suggested
    np.testing.assert_allclose(suggested.matrix, rewrites.links(recorded)["lidar"].matrix, atol=1e-3)


def test_a_slip_further_up_the_tree_is_found():
    kit = Transform.from_rpy("base_link", "kit", (0, 0, 0), (0.9, 0, 2))
    below = [kit.inverse() @ link for link in rewrites.links(sample_messages()).values()]
    tree = messages.tf(0, [w_first(kit), *below])
    frame = last_frame(rewrites.each(sample_messages(), lambda m: m.topic == "/tf_static", lambda _: tree))
    assert "base_link -> kit has its quaternion written w first" in said(frame) and not frame.present


@pytest.mark.parametrize("pitch_deg", [0, 4])
def test_a_correct_tf_in_two_links_is_left_as_it_is_even_on_a_slope(clean, pitch_deg):
    axle = Transform.from_rpy("base_link", "axle", (0, 0, 0), (0, 0, 0.35))
    sloping = remounted(sample_messages(), (0, pitch_deg, 0), in_tf=False)
    tree = messages.tf(0, [axle, *(axle.inverse() @ link for link in rewrites.links(sloping).values())])
    frame = last_frame(rewrites.each(sloping, lambda m: m.topic == "/tf_static", lambda _: tree))
    poses = (each.sensor_poses[0].base_from_sensor.matrix for each in (frame, clean))
    np.testing.assert_allclose(*poses, atol=1e-6)


def test_a_lidar_is_used_again_as_soon_as_its_tf_is_mended():
    static, *rest = sample_messages(4)
    broken = with_link(sample_messages(4), is_sweep, inverted)[0]
    runner = OfflineRunner(Memory([broken, *rest]), Rig())
    frames = runner.calibrated()
    assert not len(next(frames).points)
    runner.preprocessor.placer.add_tf(static.value, static=True)
    assert len(next(frames).points)


def test_radians_in_a_rig_file_are_named():
    mount = {"xyz_m": (1, 0, 1.875), "rpy_deg": (0, 0, 1.5708)}
    rig = Rig(sensors={"roof": {"kind": "lidar", "topic": "/simulated/lidar/points", "mount": mount}})
    frame = last_frame(remounted(sample_messages(), (0, 0, 90)), rig)
    assert "in the rig file has radians where degrees belong" in said(frame) and not len(frame.points)


@pytest.mark.parametrize(("rpy_deg", "off"), [((0, 90, 0), 90), ((0, 45, 0), 45), ((180, 0, 0), 180)], ids=str)
def test_a_lidar_on_its_side_with_no_tf_is_blind_and_told_its_mount(rpy_deg, off):
    frame = last_frame(filter(is_sweep, remounted(sample_messages(), rpy_deg)))
    assert not len(frame.points) and f"turned by {off} degrees" in said(frame)


def test_a_height_that_the_ground_refutes_is_named():
    frame = last_frame(with_link(sample_messages(), is_sweep, turned((0, 0, 0), (0, 0, 1.5))))
    assert re.search(r"The LiDAR is 1\.8[78] m above the ground, but its mount", said(frame))  # It is at 1.875 m.


@pytest.mark.parametrize(
    ("slip", "yaw_deg"),
    [
        (inverted, 0),
        (inverted, 60),
        (w_first, 60),
        (w_first, 180),
        (degrees_for_radians, 0),
        (degrees_for_radians, 60),
        (millimetres, 0),
    ],
)
def test_a_slip_in_a_cameras_link_is_named_and_does_no_harm(clean, slip, yaw_deg):
    frame = last_frame(with_link(with_link(sample_messages(), is_camera, turned((0, 2, yaw_deg))), is_camera, slip))
    assert "simulated_camera: The link base_link -> camera_optical" in said(frame) and SLIPS[slip] in said(frame)
    assert not frame.cameras and np.array_equal(frame.points, clean.points)


def test_tf_static_is_read_at_the_end_of_a_bag_and_two_parents_are_named(clean):
    static, *rest = sample_messages()
    assert np.array_equal(last_frame([*rest, replace(static, arrival_ns=rest[-1].arrival_ns)]).points, clean.points)
    rivals = [
        replace(m, value=messages.tf(m.arrival_ns, [Transform("map", "base_link", np.eye(4))]))
        if m.topic == "/tf" and i % 2
        else m
        for i, m in enumerate(sample_messages(3))
    ]
    assert "two parents in turn" in said(last_frame(rivals))


def test_raw_rectified_and_fisheye_images_paint_the_same_object_at_the_edge():
    car = np.random.default_rng(0).uniform((7.2, 0, 10), (8.8, 1.5, 10), (300, 3)).astype(np.float32)
    scene = np.vstack([car, car - np.float32([3, 0, 0]), car * (1, 1, -1), car * (2.4, 1, 1)]).astype(np.float32)
    k = np.array([[600, 0, 640], [0, 600, 360], [0, 0, 1.0]])
    still = (np.zeros(3), np.zeros(3))
    for model, d in (("plumb_bob", (-0.3, 0, 0, 0)), ("plumb_bob", (0, 0, 0, 0)), ("equidistant", (0.02, 0, 0, 0))):
        project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
        pixels = project(car[:, None].astype(float), *still, k, np.array(d, float))[0].reshape(-1, 2)
        found = ImageBoxes(np.array([[*pixels.min(axis=0) - 1, *pixels.max(axis=0) + 1]]), np.array([[1.0, 0, 0, 0]]))
        detections_2d = Detections2D(
            CameraModel(1280, 720, 600.0, 600.0, 640.0, 360.0, model, d), Transform.identity("camera"), found
        )
        assert (paint_points(scene, [detections_2d])[:, 1] > 0.5).tolist() == [True] * 300 + [False] * 900


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (turned((0, 0, 0)), None),
        (turned((0, 0, -25)), "25 degrees further left"),
        (turned((0, -12, 0)), "12 degrees further down"),
    ],
)
def test_a_camera_that_disagrees_with_its_images_is_named_with_the_turn(clean, change, cause):
    camera = clean.cameras[0]
    check = ImageCheck()
    truth = Street().truth(0.1)
    pixels = camera.intrinsics.project(camera.camera_from_base.apply(truth.corners().reshape(-1, 3))).reshape(-1, 8, 2)
    shown = camera.intrinsics.sees(pixels.reshape(-1, 2)).reshape(-1, 8).all(axis=1)
    found = ImageBoxes(np.hstack([pixels.min(axis=1), pixels.max(axis=1)])[shown], np.eye(4)[truth.label[shown]])
    stated = replace(camera, camera_from_base=change(camera.camera_from_base.inverse()).inverse())
    for step in range(8):
        frame = replace(clean, stamp_ns=step * 400 * MS, cameras=(stated,))
        diagnostics = check.update(Detections(frame, truth, ("lidar", "camera"), (), image_boxes=(found,)))
    assert check.tally(camera.sensor)[1] >= 8 and [cause in diagnostic.text for diagnostic in diagnostics] == [
        True
    ] * bool(cause)


@pytest.mark.parametrize("beams", [32, 16])
def test_with_few_beams_an_obstacle_in_the_lane_still_appears(detector, beams):
    def blocked(points):
        return planted.plant(points, np.zeros(3), planted.block(0.6, 0.6, 0.8) + np.array([9, 0, -1.875]))[0]

    recorded = drive([SimulatedLidar("/points", rewrites.links(sample_messages())["lidar"], beams=beams)], 0.1)
    (result,) = run_tracking(detector, rewrites.with_points(recorded, blocked))
    assert np.linalg.norm(result.tracks.boxes.center[:, :2] - (10, 0), axis=1).min() < 0.5


def tripled(message):
    message = copy.deepcopy(message)
    message.transforms[0].transform.translation.x *= 3
    return message


def test_a_heading_that_the_ground_cannot_show_is_found_while_driving():
    lidar = [m for m in sample_messages(9) if not is_camera(m)]
    backwards = with_link(remounted(lidar, (0, 0, 180)), is_sweep, w_first)  # which reads as no turn at all
    assert re.search(
        "travels [+-]1[78]. degrees .* base_link -> lidar has its quaternion written w first",
        said(last_frame(backwards)),
    )
    assert "3.0 times as fast" in said(last_frame(rewrites.each(lidar, lambda m: m.topic == "/tf", tripled)))
