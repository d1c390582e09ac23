"""Stereo pairs, from their cameras' messages to what a planner gets."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from preprocess import depth_rigs as rigs

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.pillar_fusion.depth_ranging import ranged
from fusion_perception.detectors.pillar_fusion.monocular import Guesses
from fusion_perception.frames import Detections, Occupancy
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.simulator.shapes import car
from support import calibrate_all, run_tracking

PINHOLE = CameraModel(400, 200, 300.0, 300.0, 199.5, 99.5)
LEFT, RIGHT = rigs.pair(rigs.Camera(intrinsics=PINHOLE))
ON_A_CAR = rigs.pair(rigs.Camera((0, 0, 1.5), (0, 3, 0), PINHOLE), 0.8)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def images(cameras, solids, rng, **options):
    return [camera.rgb(solids, rng, **options) for camera in cameras]


def codes(frame):
    return {each.code.value for each in frame.diagnostics}


@pytest.mark.parametrize(
    "right",
    [
        RIGHT,
        replace(RIGHT, rpy_deg=(2, 11, 3), intrinsics=replace(PINHOLE, fx=320.0, cx=190.0, distortion=(-0.1, 0.02))),
        replace(RIGHT, intrinsics=replace(PINHOLE, model="equidistant", distortion=(0.02,))),
    ],
    ids=["rectified", "turned and distorted", "fisheye"],
)
def test_a_pair_is_found_and_alone_shows_a_cube(detector, rng, right):
    (result,) = run_tracking(detector, rigs.stereo((LEFT, right), [images((LEFT, right), rigs.cube(2.5), rng)]))
    assert codes(result) == {"stereo_pair"} and rigs.gap_m(result, 2.5, 0) < 0.15
    assert np.hypot(*(result.obstacles.points[:, :2] - (2.5, 0)).T).max() < 0.5


def test_the_baseline_may_be_in_the_projection_matrix_alone(rng):
    messages = rigs.stereo((LEFT, RIGHT), [images((LEFT, RIGHT), [], rng)])
    for message in messages[1:]:
        message.value.header.frame_id = "left_optical"
        if message.topic == "/stereo/right/camera_info":
            message.value.p[3] = -PINHOLE.fx * 0.12
    (frame,), _ = calibrate_all([replace(each, topic=each.topic.replace("_raw", "_rect")) for each in messages])
    assert frame.depths[0].ground_plane[3] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "other",
    [
        replace(RIGHT, rpy_deg=(0, 10, -40)),
        replace(RIGHT, xyz_m=(0.5, -0.12, 0.5)),
        replace(RIGHT, intrinsics=replace(PINHOLE, fx=600.0, fy=600.0)),
    ],
    ids=["looking aside", "ahead of it", "a long lens"],
)
def test_other_cameras_are_no_pair(rng, other):
    (frame,), _ = calibrate_all(rigs.stereo((LEFT, other), [images((LEFT, LEFT), [], rng)]))
    assert frame.depths == () and codes(frame) == set()


@pytest.mark.parametrize("fault", ["no texture", "right covered", "rows misaligned", "swapped"])
def test_a_pair_that_cannot_match_is_blind_and_not_clear(detector, rng, fault):
    sound = images((LEFT, RIGHT), [], rng)
    faulty = {
        "no texture": images((LEFT, RIGHT), [], rng, contrast=0),
        "right covered": [sound[0], sound[1] * 0],
        "rows misaligned": [sound[0], np.roll(sound[1], 12, axis=0)],
        "swapped": sound[::-1],
    }[fault]
    before, blind = run_tracking(detector, rigs.stereo((LEFT, RIGHT), [sound, faulty]))
    assert before.tracks is not None and blind.tracks is None


def with_smooth_ground(camera, solids, rng, shade=0):
    """The ground has no texture from 1 to 3.5 m ahead, and nor have the solids, which are darker by `shade`."""
    shape = camera.intrinsics.height, camera.intrinsics.width
    depth_m = np.minimum(camera.true_depth_m(solids).reshape(-1, 1), 1e4)
    x, y, z = camera.optical().apply(camera.rays() * depth_m).T.reshape(3, *shape, 1)
    solid = (z > 0.005) & (x < 100)
    smooth = solid | ((x > 1) & (x < 3.5) & (abs(y) < 0.25 * x + 0.1))
    blank = camera.rgb(solids, rng, contrast=0) - np.uint8(shade) * solid
    return np.where(smooth, blank, camera.rgb(solids, rng))


def test_smooth_ground_is_no_stop_but_is_not_called_free(detector, rng):
    pair = [with_smooth_ground(camera, [], rng) for camera in (LEFT, RIGHT)]
    (result,) = run_tracking(detector, rigs.stereo((LEFT, RIGHT), [pair]))
    assert len(result.tracks.ids) == 0 and rigs.state_at(result, 1.6, 0) == Occupancy.UNSEEN


@pytest.mark.parametrize("solids", [rigs.cube(1.5), rigs.wall(1.5, 0.3)], ids=["cube", "barrier"])
def test_a_blank_obstacle_is_not_taken_for_smooth_ground(detector, rng, solids):
    pair = [with_smooth_ground(camera, solids, rng, shade=10) for camera in (LEFT, RIGHT)]
    (result,) = run_tracking(detector, rigs.stereo((LEFT, RIGHT), [pair]))
    assert result.tracks is None or rigs.gap_m(result, 1.5, 0) < 0.2


@pytest.mark.parametrize("side", [0, 1])
def test_a_smudge_on_one_lens_is_not_taken_for_smooth_ground(detector, rng, side):
    pair = images((LEFT, RIGHT), [], rng)
    pair[side][:, 90:310] = cv2.GaussianBlur(pair[side], (0, 0), 30)[:, 90:310]
    (result,) = run_tracking(detector, rigs.stereo((LEFT, RIGHT), [pair]))
    assert result.tracks is None


def test_the_smear_of_a_far_car_is_no_obstacle_but_a_person_before_it_is(rng):
    camera = rigs.Camera((0, 0, 1.5), (0, 3, 0), rigs.D435, 0.004)
    solids = [*rigs.moved(car(4.2, 1.8, 1.5, rigs.GREY), 13, 0), *rigs.person(7.5, 0.3)]
    (frame,), _ = calibrate_all(rigs.realsense(camera, [camera.depth_m(solids, rng)]))
    found = Boxes.of([(13, 0, 0.75, 4.2, 1.8, 1.5, 0)], [0])
    result = Scene(Rig()).update(Detections(frame, found, ("depth",), ()))
    assert result.obstacles.boxes.center[:, 0] == pytest.approx([7.5], abs=0.3)


def test_beside_a_lidar_a_pair_is_matched_only_where_it_sees_under_the_beams(detector, rng):
    def run(lidar_height_m):
        sweeps = rigs.lidar(rigs.cube(1.5), 1, rng, lidar_height_m)
        pair = rigs.stereo((LEFT, RIGHT), [images((LEFT, RIGHT), rigs.cube(1.5), rng)])
        return run_tracking(detector, rigs.in_order(sweeps, pair))[0]

    assert rigs.gap_m(run(1.2), 1.5, 0) < 0.1
    assert run(0.2).frame.depths == ()


def test_a_guess_that_is_a_fifth_off_is_slid_onto_the_car(rng):
    solids = rigs.moved(car(4.2, 1.8, 1.5, rigs.GREY), 25, 2)
    (frame,), _ = calibrate_all(rigs.stereo(ON_A_CAR, [images(ON_A_CAR, solids, rng)]))
    true = Guesses(Boxes.of([(25, 2, 0.75, 4.2, 1.8, 1.5, 0)] * 2, [0, 0]), np.array([0, 0, 1.5]), np.full(2, 0.1))
    found = ranged(true.farther(np.array([0.8, 1.2])), frame.depths, frame.ground, np.ones(2, bool))
    np.testing.assert_allclose(found.range_m, true.range_m, atol=0.7)
    assert (found.sigma < 0.03).all()


def test_driving_takes_the_calibrations_error_out_of_a_real_pairs_depth(unpacked):
    samples = read_dataset(unpacked("argoverse1") / "argoverse1")[:60]
    recording = SampleRecording("argoverse", samples)
    errors_px = []
    for frame in OfflineRunner(recording, Rig(), ["camera"]).calibrated():
        (depth,) = frame.depths
        sample = recording.nearest(frame.stamp_ns)
        optical = (depth.camera_from_base @ sample.base_from_cloud).apply(sample.cloud()[:, :3])
        measured = depth.measured_towards(optical)
        error_per_m = np.median((measured - 1 / optical[:, 2])[measured > 0])
        errors_px.append(error_per_m * depth.stereo.intrinsics.fx * depth.stereo.baseline_m)
    assert np.mean(errors_px[:2]) > 0.25 and abs(np.mean(errors_px[-8:])) < 0.1
