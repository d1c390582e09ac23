"""The estimators and the monitor, against the data sets' own calibration."""

import json
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from calibration.faults import SECOND, Knocked, Split
from calibration.figures import bare, disturbance, first_s, monitored, no_boxes
from tracking.figures import RAW

from fusion_perception.calibration.belief import TURN
from fusion_perception.calibration.box_cue import box_belief
from fusion_perception.calibration.camera import PRIOR
from fusion_perception.calibration.estimate import UNITS
from fusion_perception.calibration.motion_cue import motion_belief
from fusion_perception.calibration.survey import survey
from fusion_perception.calibration.whole_rig import calibrate_rig
from fusion_perception.config.rig import Mount, Rig, load_rig, write_rig
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from support import cli

CAMERA = "camera_left"


def surveyed(recording, detect=no_boxes):
    pipeline = OfflineRunner(recording, Rig())
    return survey(((frame, sample.mounted) for frame, sample in pipeline.preprocessed()), detect, 100)


def error(seen, name, change):
    found = next(
        f
        for f in calibrate_rig(seen.keyframes, seen.calibrations | {name: seen.calibrations[name].changed(change)})
        if f.name == name
    )
    return seen.calibrations[name].change_to(found.after) * UNITS, found


@pytest.fixture(scope="module")
def samples(kitti):
    return read_dataset(kitti.parent / RAW.format("0001"))


@pytest.fixture(scope="module")
def plain(samples, detector):
    """Without intensity and without poses."""
    few = [replace(sample, read=partial(bare, sample), poses=()) for sample in samples[55:90]]
    return surveyed(SampleRecording("plain", few), detector.detect)


def test_a_camera_is_found_again_without_intensity_or_poses(plain):
    left, found = error(plain, CAMERA, np.array([2.5, -3, 2, 0, 0, 0, 80]) / UNITS)
    assert np.linalg.norm(left[:3]) < 0.25 and not left[3:6].round(6).any() and abs(left[6]) < 15
    assert found.estimate.cues == ("boxes", "motion", "depth edges")
    assert not any(found.applied.any() for found in calibrate_rig(plain.keyframes, plain.calibrations))


@pytest.mark.parametrize("cue", [box_belief, motion_belief])
def test_each_wide_cue_alone_tells_pitch_and_yaw(plain, cue):
    calibrations = plain.calibrations | {
        CAMERA: plain.calibrations[CAMERA].changed(np.array([3, -3, 0, 0, 0, 0, 0]) / UNITS)
    }
    np.testing.assert_allclose(
        np.degrees(cue(plain.keyframes, CAMERA, calibrations, PRIOR).mean[TURN][:2]), (-3, 3), atol=1
    )


def test_at_rest_the_clock_is_left_alone_and_named(plain):
    keyframes = [replace(keyframe, twist=np.zeros(6)) for keyframe in plain.keyframes[::3]]
    left, found = error(replace(plain, keyframes=keyframes), CAMERA, np.array([0, 2, 0, 0, 0, 0, 20]) / UNITS)
    assert left[6] == pytest.approx(20) and "At rest" in found.not_shown["time_offset_ms"] and abs(left[1]) < 0.3


def test_images_of_another_place_change_nothing(plain):
    pairs = zip(plain.keyframes[:12], plain.keyframes[:-13:-1], strict=True)
    keyframes = [replace(keyframe, shots=other.shots, boxes=None) for keyframe, other in pairs]
    assert calibrate_rig(keyframes, plain.calibrations)[1].verdict == "not measured"


def test_a_second_lidar_is_placed_and_watched(samples):
    lidar_only = [replace(sample, cameras=()) for sample in samples]
    seen = surveyed(Split(SampleRecording("split", lidar_only[:20])))
    name = SECOND.strip("/")
    left, _ = error(seen, name, disturbance(0, shift_m=0.2, late_ms=0))
    assert np.linalg.norm(left[:3]) < 0.1 and np.linalg.norm(left[3:6]) < 0.04

    frames, pipeline, _ = monitored(Split(SampleRecording("split", lidar_only), 0, (0, 0, 1.5)))
    withheld = [
        found.frame for found in frames if any(diagnostic.code == "drifted" for diagnostic in found.diagnostics)
    ]
    assert withheld and all(len(frame.sensor_poses) == 1 and not frame.points[:, 4].any() for frame in withheld)
    assert pipeline.calibration.estimator.drifts[name].degrees == pytest.approx(1.5, abs=0.2)


def test_a_radars_yaw_and_sign_are_found_in_single_frames(astyx):
    seen = surveyed(SampleRecording("astyx", [replace(sample, cameras=()) for sample in read_dataset(astyx)[:20]]))
    left, found = error(seen, "radar_front", np.array([0, 0, -2.5, 0, 0, 0, 0]) / UNITS)
    assert abs(left[2]) < 0.5 and found.flipped  # Astyx counts what approaches as positive


def test_a_knocked_camera_is_reported_left_out_and_then_corrected(samples):
    knocked = Knocked(SampleRecording("knock", samples[:100]), 3.0, (0, 1, 0))
    cameras = []

    def detect(frame):
        cameras.append(frame.cameras[0].camera_from_base.rotation if frame.cameras else None)
        return no_boxes(frame)

    frames, _, _ = monitored(knocked, detect)
    assert 0 < first_s(frames, "drift", knocked.at_ns) < 5
    withheld = [
        camera for camera, f in zip(cameras, frames, strict=True) if any(p.code == "drifted" for p in f.diagnostics)
    ]
    assert withheld and all(camera is None for camera in withheld)
    np.testing.assert_allclose(np.degrees((cameras[-1] @ cameras[0].T)[[1, 2, 0], [2, 0, 1]]), (0, 1, 0), atol=0.25)


def test_calibrate_writes_one_result_in_every_format_and_spares_its_input(tmp_path):
    seen = surveyed(open_recording(SAMPLE_DRIVE))
    sensors = OfflineRunner(open_recording(SAMPLE_DRIVE), Rig()).synchroniser.sensors
    name, true = next(
        (name, calibration) for name, calibration in seen.calibrations.items() if calibration.kind == "camera"
    )
    wrong = Mount.of(true.changed(np.array([1, -2, 0, 0, 0, 0, 0]) / UNITS).base_from_sensor, "camera")
    rig, out = tmp_path / "rig.yaml", tmp_path / "out"
    write_rig(Rig(wait_ms=80, sensors=sensors | {name: sensors[name].model_copy(update={"mount": wrong})}), rig)
    before = rig.read_text()
    assert "is an input" in cli("calibrate", SAMPLE_DRIVE, "--rig", rig, "--out", tmp_path).stderr
    assert cli("calibrate", SAMPLE_DRIVE, "--rig", rig, "--out", out, "--frames", 12).returncode == 0
    assert rig.read_text() == before

    frame = true.base_from_sensor.src
    found = json.loads((out / "calibration.json").read_text())["sensors"][frame]
    written = load_rig(out / "rig.yaml")
    np.testing.assert_allclose(found["base_from_sensor"], true.base_from_sensor.matrix, atol=0.007)
    assert found["rotation_change_deg"] == pytest.approx(5**0.5, abs=0.3) and written.wait_ms == 80
    origin = ElementTree.parse(out / "joints.urdf").find(f"joint[@name='{frame}_joint']/origin")
    joint = Transform.from_rpy("", "", *(np.array(origin.get(key).split(), float) for key in ("rpy", "xyz")))
    for pose in (joint, written.sensors[name].mount.base_from_sensor("", "", "camera")):
        np.testing.assert_allclose(pose.matrix, found["base_from_sensor"], atol=1e-4)
    assert 'alt="After"' in (out / "report.html").read_text()
