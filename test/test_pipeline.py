from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.selection import decode
from fusion_perception.pipeline import Pipeline
from fusion_perception.recordings import messages
from fusion_perception.runner import OfflineRunner
from fusion_perception.simulator.sensors import SimulatedLidar, drive
from fusion_perception.simulator.street import Street
from support import Memory, assert_same_boxes, run_pipeline, run_tracking, sample_messages, share_found

LIDAR = "/simulated/lidar/points"
IMAGE = "/simulated/camera/image_raw/compressed"


def near_truth():
    truth = Street().truth(0)
    return truth[np.hypot(*truth.center[:, :2].T) < 25]


def with_first(topic, change):
    first = next(m for m in sample_messages() if m.topic == topic)
    return [replace(m, value=change(m.value)) if m is first else m for m in sample_messages()]


def test_the_simulated_street_is_found_all_round_and_the_camera_changes_the_scores(detector):
    fused = run_pipeline(detector, sample_messages(1))[0]
    alone = run_pipeline(detector, [m for m in sample_messages(1) if "camera" not in m.topic])[0]
    assert (fused.sensors, alone.sensors, fused.diagnostics) == (("lidar", "camera"), ("lidar",), ())
    assert {ROAD_USERS[label] for label in near_truth().label} == {"car", "pedestrian", "cyclist"}
    assert share_found(near_truth(), fused.boxes, 0.7) >= 0.9 and share_found(near_truth(), alone.boxes, 0.7) >= 0.9
    assert fused.boxes.score.tolist() != alone.boxes.score.tolist()


@pytest.mark.parametrize("rpy_deg", [(0, 0, 137), (180, 0, 0), (3, -4, -90)])
def test_a_turned_or_upside_down_lidar_finds_the_same_street(detector, rpy_deg):
    mount = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1, 0, 1.9))
    turn = Transform.from_rpy("lidar", "turned", np.radians(rpy_deg), (0, 0, 0))
    recorded = list(drive([SimulatedLidar("/points", mount)], 0.1))
    sweep = next(m for m in recorded if m.topic == "/points")
    cloud = messages.cloud(
        messages.header(sweep.arrival_ns, "turned"), turn.inverse().apply(decode_lidar(sweep.value)[:, :3]), "xyz"
    )
    links = replace(recorded[0], value=messages.tf(0, [mount, turn]))
    expected = run_pipeline(detector, recorded)[0].boxes
    found = run_pipeline(detector, [replace(sweep, value=cloud), links])[0].boxes  # TF last, as in a late bag
    assert share_found(expected[expected.score > 0.5], found, 0.3) >= 0.9


def test_a_rig_file_alone_gives_the_boxes_that_tf_and_camera_info_give(detector):
    intrinsics = {"width": 896, "height": 448, "fx": 600, "fy": 600, "cx": 447.5, "cy": 223.5}
    rig = Rig(
        sensors={
            "roof": {"kind": "lidar", "topic": LIDAR, "mount": {"xyz_m": (1, 0, 1.875)}},
            "front": {"kind": "camera", "topic": IMAGE, "mount": {"xyz_m": (1.4, 0, 1.6)}, "lens": intrinsics},
        }
    )
    found = run_pipeline(detector, [m for m in sample_messages() if m.topic in (LIDAR, IMAGE, "/tf")], rig)[1]
    assert found.sensors == ("lidar", "camera")
    assert_same_boxes(found.boxes, run_pipeline(detector, sample_messages())[1].boxes)


def test_a_broken_image_costs_only_that_frames_camera(detector):
    frames = run_pipeline(detector, with_first(IMAGE, lambda image: replace(image, data=image.data[:10])))
    assert [frame.sensors for frame in frames] == [("lidar",), ("lidar", "camera")]
    assert IMAGE in frames[0].diagnostics[0].text


@pytest.mark.parametrize(
    "points", [np.zeros((0, 3)), np.ones((1, 3)), np.full((99, 3), np.nan), np.full((99, 3), 500.0)]
)
def test_a_sweep_with_nothing_to_go_on_is_blind_and_not_a_clear_road(detector, points):
    broken = with_first(LIDAR, lambda cloud: messages.cloud(cloud.header, points, "xyz"))
    blind, seeing = run_tracking(detector, [m for m in broken if "camera" not in m.topic])
    assert blind.boxes is None and not blind.health.may_drive and len(seeing.tracks.boxes)
    by_camera = run_tracking(detector, broken)[0]
    assert by_camera.sensors == ("camera",) and by_camera.tracks is None


def test_an_empty_road_is_an_empty_list(detector):
    def road_only(cloud):
        points = decode_lidar(cloud)[:, :3]
        return messages.cloud(cloud.header, points[points[:, 2] < -1.87], "xyz")

    recorded = [m for m in with_first(LIDAR, road_only) if "camera" not in m.topic]
    assert len(run_pipeline(detector, recorded)[0].boxes) == 0


def test_stray_returns_from_our_own_roof_give_no_box_but_a_person_beside_us_does():
    beside = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (21.0, 7.0, 1.875))  # 1.8 m from a pedestrian
    recorded = list(drive([SimulatedLidar("/points", beside)], 0.1))
    sweep = next(m for m in recorded if m.topic == "/points")
    rack = np.random.default_rng(0).uniform((-1.2, -1.3, -0.6), (-0.9, -1.1, -0.1), (40, 3))
    cloud = messages.cloud(sweep.value.header, np.vstack([decode_lidar(sweep.value)[:, :3], rack]), "xyz")
    keen = load_detector(DetectorSettings(backend="onnxruntime", range_m=20, min_score=0.15), print)
    boxes = run_pipeline(keen, [recorded[0], replace(sweep, value=cloud)])[0].boxes
    near = boxes[np.linalg.norm(boxes.center[:, :2] - (21, 7), axis=1) < 2.4]
    np.testing.assert_allclose(near.center[:, :2], [[21, 8.8]], atol=0.4)


def test_a_cloud_with_a_doppler_field_is_a_radar_whatever_its_name(detector):
    first = next(m for m in sample_messages(1) if m.topic == LIDAR)
    echo = messages.cloud(first.value.header, np.array([[10.0, 0, 0, -8]]), ("x", "y", "z", "range_rate"))
    frame = run_pipeline(detector, [replace(first, topic="/ars548/points", value=echo), *sample_messages(1)])[0].frame
    assert frame.radar.tolist() == [[11, 0, 1.875, -8, 1]] and set(frame.points[:, 4]) == {0}


def test_the_overlapped_runner_gives_what_one_step_after_another_gives(detector):
    pipeline = Pipeline(Rig(), detector)
    reader = OfflineRunner(Memory(sample_messages(4)), Rig())
    reader.preprocessor = pipeline.preprocessor  # so that it is given the TF
    stepped = [pipeline.step(decode(selection)) for selection in reader.selections()]
    for one, other in zip(stepped, run_tracking(detector, sample_messages(4)), strict=True):
        assert_same_boxes(one.tracks.boxes, other.tracks.boxes, 0)
        assert one.health == other.health
