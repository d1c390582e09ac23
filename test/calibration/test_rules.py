"""What is done with estimates, and the estimators that can be worked by hand."""

import ast
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fusion_perception.calibration.doppler import doppler_sign, doppler_yaw
from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.estimate import UNITS, Estimate
from fusion_perception.calibration.keyframes import Keyframe, Scan, SensorCalibration
from fusion_perception.calibration.outputs import write_outputs
from fusion_perception.calibration.report import write_report
from fusion_perception.calibration.store import CorrectionStore
from fusion_perception.calibration.survey import Survey
from fusion_perception.calibration.vehicle import estimate_vehicle
from fusion_perception.calibration.whole_rig import calibrate_rig
from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform


def calibration_of(kind, rpy_deg=(0, 0, 0), xyz_m=(1, 0, 1.8), frame=None):
    return SensorCalibration(kind, Transform.from_rpy("base_link", frame or kind, np.radians(rpy_deg), xyz_m))


def yawed(degrees, **more):
    return Estimate(
        np.array([0, 0, degrees, 0, 0, 0, 2]) / UNITS, np.array([0.1, 0.1, 0.1, 9, 9, 9, 5]) / UNITS, **more
    )


def test_only_what_is_clearly_off_is_changed():
    assert not yawed(0.25).sure.any()
    assert yawed(1).sure * UNITS == pytest.approx([0, 0, 1, 0, 0, 0, 0])
    assert not yawed(1, convincing=np.zeros(7, bool)).sure.any()


def test_a_drift_is_withheld_then_corrected_and_the_correction_ends_with_it():
    camera = calibration_of("camera")
    drift = Drift(camera, camera)
    history = []
    for degrees in (0.1, 1, -1, 0, 1, 1, 1, 1, 0, -1, -1, -1, -1):  # what is left after the correction
        drift = drift.after(yawed(degrees), settled=False)
        history.append("withheld" if drift.withheld else "corrected" if drift.corrected else drift.state)
    assert history == ["good"] * 5 + ["withheld"] * 2 + ["corrected"] * 3 + ["withheld"] * 2 + ["good"]
    assert drift.used is camera and drift.after(Estimate(), settled=True).state == "good"


def test_a_stored_correction_lasts_as_long_as_the_rig_is_unchanged(tmp_path):
    camera = calibration_of("camera")
    leader = calibration_of("lidar").base_from_sensor
    reading = Reading("front", "camera", "camera", 0, np.zeros(0))
    change = np.array([0, 0, 1, 0, 0, 0, 40]) / UNITS
    sensors = {"roof": {"kind": "lidar", "topic": "/roof"}, "front": {"kind": "camera", "topic": "/front"}}
    late = Rig(sensors=sensors | {"front": sensors["front"] | {"time_offset_ms": 5}})
    same = Rig(sensors=sensors)
    moved = calibration_of("camera", (0, 0, 0.1)), calibration_of("lidar", (0, 0.1, 0)).base_from_sensor
    for rig, other, anchor in ((late, camera, leader), (same, moved[0], leader), (same, camera, moved[1])):
        store = CorrectionStore(tmp_path, same)
        assert store.restore(reading, camera, leader) is None
        store.keep("front", camera.changed(change))
        assert camera.change_to(CorrectionStore(tmp_path, same).restore(reading, camera, leader)) == pytest.approx(
            change
        )
        assert CorrectionStore(tmp_path, rig).restore(reading, other, anchor) is None
    store.keep("front", camera.changed(change))
    next(tmp_path.iterdir()).write_text("{")
    assert store.restore(reading, camera, leader) is None and "Delete that file" in store.diagnostics["front"].text


def driving(error, height_m=0.0):
    """A vehicle on a bend, as seen in a base frame that is turned by `error` and lies 1 m ahead of the axle."""
    lane = np.array([*error[:, 2], height_m])
    keyframes = []
    for i, turning in enumerate(np.linspace(-0.05, 0.19, 30)):
        twist = np.concatenate([error @ (10, turning, 0), error @ (0, 0, turning)])
        keyframes.append(Keyframe(i / 10, twist, None, lane=lane, lidar_step_s=0.1))
    return keyframes


def test_the_leader_is_levelled_and_pointed_ahead():
    wrong = calibration_of("lidar", (2, -3, 2.5), (0, 0, 1.8))
    estimate = estimate_vehicle(driving(wrong.base_from_sensor.rotation, 0.15), wrong)
    found = wrong.changed(estimate.own(estimate.sure)).base_from_sensor
    np.testing.assert_allclose(found.rotation, np.eye(3), atol=2e-3)
    assert found.translation_m[2] == pytest.approx(1.95, abs=0.01)


def test_a_base_frame_at_the_axle_stays_there_unless_its_height_is_given():
    keyframes = driving(np.eye(3), 0.35)
    lidar = calibration_of("lidar")
    (found,) = calibrate_rig(keyframes, {"roof": lidar})
    assert not found.applied.any() and "--base-height-m" in found.not_shown["z_m"]
    assert calibrate_rig(keyframes, {"roof": lidar}, 0.1)[0].change[5] == pytest.approx(0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_corner_radars_yaw_and_sign_come_from_wrapped_static_returns(sign):
    true = calibration_of("radar", (0, 0, 135), (-1, 0.8, 0.5))
    rng = np.random.default_rng(0)
    twist = np.array([9, 0, 0, 0, 0, 0.3])
    velocity = (twist[:3] + np.cross(twist[3:], (-1, 0.8, 0.5))) @ true.base_from_sensor.rotation
    keyframes = []
    for i in range(10):
        angle = rng.uniform(-1, 1, 60)
        rays = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
        doppler = -sign * rays @ velocity + np.where(np.arange(60) < 15, rng.normal(0, 4, 60), rng.normal(0, 0.05, 60))
        keyframes.append(Keyframe(i / 10, twist, None, {"corner": Scan(0, np.c_[20 * rays, (doppler + 6) % 12 - 6])}))
    calibrations = {"corner": calibration_of("radar", (0, 0, 137.5), (-1, 0.8, 0.5))}
    assert np.degrees(doppler_yaw(keyframes, "corner", calibrations)[0]) == pytest.approx(-2.5, abs=0.1)
    assert doppler_sign(keyframes, "corner", calibrations) == (sign, 1, "static returns")


@pytest.mark.parametrize("sign", [1, -1])
def test_at_rest_the_sign_comes_from_what_moves(sign):
    posts = np.c_[np.arange(10, 20), np.full(10, -5), np.zeros((10, 2))]
    scans = [Scan(0, np.vstack([posts, (15 + 0.8 * i, 0, 0, 8 * sign)])) for i in range(8)]
    keyframes = [Keyframe(i / 10, np.zeros(6), None, {"front": scan}) for i, scan in enumerate(scans)]
    assert doppler_sign(keyframes, "front", {"front": calibration_of("radar")}) == (sign, 1, "matched objects")
    parked = [replace(keyframe, scans={"front": Scan(0, posts)}) for keyframe in keyframes]
    assert doppler_sign(parked, "front", {"front": calibration_of("radar")}) is None


def test_any_frame_name_stays_text_and_a_shared_one_loses_no_sensor(tmp_path):
    name = '../<b>"it\'s" & {x}'
    calibrations = {
        "roof": calibration_of("lidar"),
        "left": calibration_of("camera", frame=name),
        "right": calibration_of("camera", frame=name),
    }
    results = calibrate_rig([], calibrations)
    sensors = {sensor: SensorEntry(kind=at.kind, topic=f"/{sensor}") for sensor, at in calibrations.items()}
    write_outputs(tmp_path, results, Rig(), sensors)
    write_report(tmp_path / "report.html", name, Survey(calibrations), results)
    described = json.loads((tmp_path / "calibration.json").read_text())["sensors"]
    assert list(described) == ["lidar", name, f"{name} (right)"] and described[name]["verdict"] == "not measured"
    assert name in [link.get("link") for link in ElementTree.parse(tmp_path / "joints.urdf").iter("child")]
    launch = ast.walk(ast.parse((tmp_path / "static_tf.launch.py").read_text()))
    assert name in [node.value for node in launch if isinstance(node, ast.Constant)]
    assert "../<b>" not in (tmp_path / "report.html").read_text() and len(list(tmp_path.iterdir())) == 5
