"""The release's rig files, calibration results and stored correction."""

import json

import numpy as np
import pytest

from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.calibration.store import CorrectionStore
from fusion_perception.config.rig import load_rig
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner
from support import Memory, calibrate_all, cli, sample_messages


def test_the_rig_file_from_doctor_gives_its_extrinsics_and_both_sensors(stored):
    rig = load_rig(stored / "doctor/rig.yaml")
    assert rig.sensors["roof"].required
    recording = open_recording(stored / "bags/drive_0000")
    frame = calibrate_all(recording.messages(recording.types), rig)[0][-1]
    assert [camera.sensor for camera in frame.cameras] == ["front"]
    pitch_rad = -np.arcsin(frame.sensor_poses[0].base_from_sensor.rotation[2, 0])
    assert np.degrees(pitch_rad) == pytest.approx(0.559, abs=1e-3)


@pytest.mark.parametrize("file", ["rig.yaml", "joints.urdf"])
def test_the_results_of_calibrate_give_the_extrinsics_that_it_measured(stored, file):
    measured = json.loads((stored / "calibrated/calibration.json").read_text())["sensors"]["camera_optical"]
    pipeline = OfflineRunner(Memory(sample_messages()), load_rig(stored / "calibrated" / file))
    _, sample = next(pipeline.preprocessed())
    (extrinsics,) = (pose for reading, pose in sample.mounted if reading.kind == "camera")
    np.testing.assert_allclose(extrinsics.matrix, measured["base_from_sensor"], atol=2e-5)


def test_calibrate_takes_the_folder_as_its_own(stored):
    assert load_rig(stored / "calibrated/rig.yaml").body.x_m == (-1.0, 3.7)
    assert (
        cli("calibrate", "bags/drive_0000", "--model", "simulated", "--out", "calibrated", cwd=stored).returncode == 0
    )
    results = json.loads((stored / "calibrated/calibration.json").read_text())
    assert list(results["sensors"]) == ["roof", "front_optical"]


def test_its_stored_correction_is_restored(stored):
    rig = load_rig(stored / "calibrated/rig.yaml")
    pipeline = OfflineRunner(Memory(sample_messages()), rig)
    _, sample = next(pipeline.preprocessed())
    (_, base_from_lidar), (reading, base_from_camera) = sample.mounted
    stated = SensorCalibration("camera", base_from_camera)
    restored = CorrectionStore(stored / "corrections", rig).restore(reading, stated, base_from_lidar)
    assert stated.change_to(restored) == pytest.approx([0, np.radians(1), 0, 0, 0, 0, 0.04], abs=1e-9)


def test_doctor_takes_its_overlay_as_its_own_and_keeps_its_rig_file(stored):
    (stored / "doctor/front.jpg").write_bytes(b"")  # It stands for the release's.
    rig = (stored / "doctor/rig.yaml").read_text()
    assert cli("doctor", "bags/drive_0000", "--model", "simulated", cwd=stored).returncode == 0
    assert (stored / "doctor/front.jpg").stat().st_size > 1000
    assert (stored / "doctor/rig.yaml").read_text() == rig
