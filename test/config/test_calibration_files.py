"""Calibration as people have it."""

from dataclasses import replace

import numpy as np
import pytest
from faults.rewrites import each, is_camera, links

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.messages import header, tf
from support import calibrate_all, sample_messages

URDF = """<robot name="car">
<joint name="a" type="fixed"><parent link="base_link"/><child link="lidar"/><origin xyz="1 0 1.875"/></joint>
<joint name="b" type="fixed"><parent link="lidar"/><child link="camera_optical"/>
  <origin xyz="0.4 0 -0.275" rpy="-1.57079633 0 -1.57079633"/></joint>
</robot>"""
KIT = """base_link:
  lidar_base_link: {x: 1, y: 0, z: 1.875, roll: 0, pitch: 0, yaw: 0}
  front/camera_link: {x: 1.4, y: 0, z: 1.6, roll: 0, pitch: 0, yaw: 0}
"""
INFO = """image_width: 896
image_height: 448
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [600, 0, 447.5, 0, 600, 223.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""
KALIBR = """%YAML:1.0
cam0:
  T_cam_imu: [[0, -1, 0, 0], [0, 0, -1, 1.1], [1, 0, 0, -1.4], [0, 0, 0, 1]]
  intrinsics: [600, 600, 447.5, 223.5]
  distortion_model: radtan
  distortion_coeffs: [0, 0, 0, 0]
  resolution: [896, 448]
  rostopic: /simulated/camera/image_raw
"""


def bare():
    return [m for m in sample_messages() if m.topic != "/tf_static" and "info" not in m.topic]


def assert_same(frame, expected):
    assert not frame.diagnostics and frame.cameras[0].intrinsics == expected.cameras[0].intrinsics
    np.testing.assert_allclose(frame.points, expected.points, atol=1e-4)
    np.testing.assert_allclose(
        frame.cameras[0].camera_from_base.matrix, expected.cameras[0].camera_from_base.matrix, atol=1e-5
    )


@pytest.fixture(scope="module")
def clean():
    return calibrate_all(sample_messages())[0][-1]


def test_a_urdf_and_a_camera_info_file_stand_in_for_tf_and_win_over_it(tmp_path, clean):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/car.urdf").write_text(URDF, "utf-16")
    (tmp_path / "files/ost.yaml").write_text(INFO.replace("\n", "\r\n"), "utf-8-sig")
    (tmp_path / "rig.yaml").write_text("calibration: [files\\car.urdf, files/ost.yaml]")
    wrong = replace(sample_messages()[0], value=tf(0, [Transform("base_link", "lidar", np.eye(4))]))
    for path in ("files", "rig.yaml"):
        assert_same(calibrate_all([wrong, *bare()], load_rig(tmp_path / path))[0][-1], clean)


def test_an_autoware_kit_places_the_frames_that_its_xacro_would_add(tmp_path, clean):
    (tmp_path / "sensors_calibration.yaml").write_text(KIT)
    (tmp_path / "camera.yaml").write_text(INFO)
    renamed = each(
        bare(), is_camera, lambda v: replace(v, header=replace(v.header, frame_id="front/camera_optical_link"))
    )
    assert_same(calibrate_all(renamed, load_rig(tmp_path))[0][-1], clean)


def test_a_kalibr_chain_hangs_from_the_imu_in_tf_and_brings_its_time_shift(tmp_path, clean):
    (tmp_path / "chain.yaml").write_text(KALIBR + "  timeshift_cam_imu: -0.02\n")
    imu = Transform.from_rpy("base_link", "xsens/imu_link", (0, 0, 0), (0, 0, 0.5))
    static = replace(sample_messages()[0], value=tf(0, [links(sample_messages())["lidar"], imu]))
    late = [
        replace(m, value=replace(m.value, header=header(m.arrival_ns + 20_000_000, "cam"))) if is_camera(m) else m
        for m in bare()
    ]
    assert_same(calibrate_all([static, *late], load_rig(tmp_path / "chain.yaml"))[0][-1], clean)


@pytest.mark.parametrize(
    "file", ["raw/2011_09_26", "raw/2011_09_26/calib_velo_to_cam.txt", "tracking/training/calib/0000.txt"]
)
def test_kittis_files_give_what_the_data_set_reader_gives(kitti, file):
    drive = open_recording(kitti / "raw/2011_09_26/2011_09_26_drive_0005_sync")
    first = [next(drive.messages([topic])) for topic in drive.types if topic != "/tf" and "truth" not in topic]
    first.sort(key=lambda m: m.arrival_ns)
    lidar = [link for link in links(first).values() if link.src == "velodyne"]
    without = each(
        [m for m in first if "info" not in m.topic], lambda m: m.topic == "/tf_static", lambda _: tf(0, lidar)
    )
    assert_same(calibrate_all(without, load_rig(kitti / file))[0][0], calibrate_all(first)[0][0])


def test_every_real_file_loads(rigs):
    stated = {
        str(path.relative_to(rigs / "calib")): read_calibration(load_rig(path).calibration)
        for path in (rigs / "calib").rglob("*.*")
    }
    assert len(stated) == 19 and all(each.links or each.cameras for each in stated.values())
    ford = {link.src: link for link in stated["ford/fusion.urdf"].links}
    np.testing.assert_allclose(ford["lidar_red"].translation_m, (1.12706, -0.40647, -1.33966))
    left, right = (camera.pose for camera in stated["kalibr/kaist/kalibr_imucam_chain.yaml"].cameras)
    np.testing.assert_allclose((left.inverse() @ right).translation_m, (0.475, 0, 0), atol=0.005)
    left, right = stated["kalibr/rs_t265/kalibr_imucam_chain.yaml"].cameras
    assert left.info.distortion_model == "equidistant"
    np.testing.assert_allclose((left.pose.inverse() @ right.pose).translation_m, (0.063, 0, 0), atol=0.002)
    assert len(read_calibration([rigs / "calib/autoware_aip/aip_x2_description/config"]).links) > 25


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.urdf", URDF.replace("-1.57079633", "-90"), "look like degrees"),
        ("a.urdf", URDF.replace("1 0 1.875", "1000 0 1875"), "metres are expected"),
        ("a.urdf", URDF.replace("1.875", "1,875"), "decimal points"),
        ("a.urdf", URDF.replace("1.875", "${height}"), "xacro FILE"),
        ("a.urdf", URDF[:-5], "not valid XML"),
        ("a.urdf", '<!DOCTYPE r [<!ENTITY a "b">]>' + URDF, "entities"),
        ("a.urdf", URDF.replace('"camera_optical"', '"base_link"'), "close a loop"),
        ("a.yaml", KIT.replace(", yaw: 0", ""), "lacks yaw"),
        ("a.yaml", KALIBR + "  camera_model: omni", "only pinhole"),
        ("a.yaml", KALIBR.replace("radtan", "fov"), "'fov'"),
        ("a.yaml", KALIBR.replace("[0, -1, 0, 0]", "[0, 1, 0, 0]"), "holds no rotation"),
        ("a.yaml", INFO.replace("image_width", "width"), "lacks 'image_width'"),
        ("a.txt", "P2: 1 2 3", "lacks 'Tr_velo_to_cam'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    with pytest.raises(PerceptionError, match=f"{name}.*{reason}"):
        load_rig(tmp_path / name)


def test_a_file_that_fits_no_camera_is_named(tmp_path):
    (tmp_path / "chain.yaml").write_text((KALIBR + KALIBR[10:].replace("cam0", "cam1")).replace("simulated", "other"))
    frames, (fault,) = calibrate_all(sample_messages(), load_rig(tmp_path / "chain.yaml"))
    assert frames[-1].cameras and "none of the cameras simulated_camera" in fault.text
