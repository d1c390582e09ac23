"""The stages together, with the shipped pack."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.sample import Labels
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.centre_ap import FAR_CENTRE
from fusion_perception.tools.evaluation.pool import Case, Pool
from support import assert_same_boxes, calibrate_all, sample_messages


def only(frame, *kinds):
    """The sensor poses keep their indices."""
    return replace(
        frame,
        ground=frame.ground if "lidar" in kinds else None,
        points=frame.points[: None if "lidar" in kinds else 0],
        radar=frame.radar[: None if "radar" in kinds else 0],
        cameras=frame.cameras[: None if "camera" in kinds else 0],
    )


@pytest.fixture(scope="module")
def keen():
    return load_detector(DetectorSettings(backend="onnxruntime", min_score=0.05), print)


@pytest.fixture(scope="module")
def street():
    return calibrate_all(sample_messages(1))[0][0]


@pytest.fixture(scope="module")
def astyx_frames(astyx):
    """Of its validation part."""
    samples = read_dataset(astyx)[-4:]
    return samples, list(OfflineRunner(SampleRecording("astyx", samples), Rig()).calibrated())


def test_each_added_sensor_finds_more_of_the_astyx_cars(keen, astyx_frames):
    def far_ap(*kinds):
        found = [keen.detect(only(frame, *kinds)) for frame in astyx_frames[1]]
        assert all(set(each.sensors) <= set(kinds) for each in found)
        cases = [
            Case(s, np.zeros(len(s.labels.boxes), int), Labels.of(f.boxes, [""] * len(f.boxes)))
            for s, f in zip(astyx_frames[0], found, strict=True)
        ]
        return FAR_CENTRE.score(Pool(cases)).rows["car"]["ap"]

    lidar, camera = far_ap("lidar"), far_ap("camera")
    assert far_ap("lidar", "radar") > lidar + 5 and far_ap("lidar", "radar", "camera") > lidar + 10
    assert far_ap("camera", "radar") > camera + 10 and camera > 5


def test_a_radar_that_is_turned_on_its_mount_is_left_out(keen, astyx_frames):
    turn = Transform.from_rpy("", "", (0, 0, np.radians(5)), (0, 0, 0))
    left_out = 0
    for frame in astyx_frames[1]:
        frame, radar = only(frame, "lidar", "radar"), frame.radar.copy()
        radar[:, :3] = turn.apply(radar[:, :3])
        assert keen.detect(frame).sensors == ("lidar", "radar")
        found = keen.detect(replace(frame, radar=radar))
        named = [(each.source, each.code) for each in found.diagnostics] == [("radar_front", "disagrees")]
        assert named == (found.sensors == ("lidar",))
        left_out += named
    assert left_out >= 3


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda image: cv2.flip(image, 0)], ids=["dark", "upside down"])
def test_a_useless_camera_is_named_and_leaves_the_lidars_boxes_as_they_were(detector, street, spoil):
    found = detector.detect(
        replace(street, cameras=(replace(street.cameras[0], image=spoil(street.cameras[0].image)),))
    )
    assert found.sensors == ("lidar",) and len(found.image_boxes) == 1
    assert [(each.source, each.code) for each in found.diagnostics] == [("simulated_camera", "disagrees")]
    assert_same_boxes(found.boxes, detector.detect(only(street, "lidar")).boxes, 0)


def test_overlapping_cameras_give_one_box_for_each_object_with_or_without_a_lidar(detector, street):
    twin = replace(street.cameras[0], sensor="twin")
    for frame in (street, only(street, "camera")):
        one = detector.detect(frame).boxes
        two = detector.detect(replace(frame, cameras=(*frame.cameras, twin))).boxes
        assert len(one) > 2
        assert_same_boxes(two, one)


def test_the_cascade_finds_a_car_from_points_that_the_fusion_network_was_not_given(detector, kitti):
    from fusion_perception.detectors.pillar_fusion.cascade import Cascade
    from fusion_perception.detectors.pillar_fusion.gathering import gather
    from fusion_perception.detectors.pillar_fusion.monocular import MEASURED

    drive = open_recording(kitti / "raw/2011_09_26/2011_09_26_drive_0009_sync")
    frame = next(frame for frame in OfflineRunner(drive, Rig()).calibrated() if frame.cameras)
    given = gather(replace(frame, cameras=frame.cameras[:1]), cameras=True, radar=False)[0].given
    look = detector._stages.look(given)
    seen = look.boxes[(look.agreements[0].overlap > 0.6) & (look.boxes.score > 0.6) & (look.boxes.label == 0)]

    def errors_m(stage):
        found = Cascade(detector._stages.refiner, given, MEASURED, [stage]).add_boxes(seen[:0], look.all_detections_2d)
        return np.linalg.norm(seen.center[:, None] - found.center, axis=2).min(axis=1)

    assert len(seen) >= 4 and np.median(errors_m("cascade")) < min(0.3, np.median(errors_m("monocular")))


def test_each_stage_has_a_switch(street):
    def scores(stages):
        found = load_detector(DetectorSettings(backend="onnxruntime", range_m=30, stages=stages), print).detect(street)
        return found.sensors, found.boxes.score.tolist()

    none = scores("none")
    early = scores("Early")
    late = scores("late, radar")
    assert none[0] == ("lidar",) and early[0] == ("lidar", "camera") and none[1] != early[1] != late[1] != none[1]
    with pytest.raises(PerceptionError, match="'erly' is no stage"):
        validated(DetectorSettings, {"stages": "erly"}, "Options")
