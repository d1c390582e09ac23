from dataclasses import replace

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.frames import Reading, SyncedFrame
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.pipeline import Preprocessor
from fusion_perception.recordings.messages import tf
from support import MS

NOW = 5000 * MS
LIDAR = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1, 0, 2))
REAR = Transform.from_rpy("base_link", "rear", (0, 0, np.pi), (-1, 0, 1))
CAMERA = Transform.from_parts("base_link", "camera", BODY_FROM_OPTICAL, (2, 0, 1))


def sweep(name, point, late_ms=0):
    return Reading(name, "lidar", name, NOW + late_ms * MS, np.array([[*point, 0]], np.float32))


def picture(late_ms=0):
    return Reading(
        "camera",
        "camera",
        "camera",
        NOW + late_ms * MS,
        np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (100, 200, 3)),
        CameraModel(200, 100, 100.0, 100.0, 100.0, 50.0),
    )


def calibrate(readings, links, speed_mps=None, **rig):
    preprocessor = Preprocessor(Rig(**rig))
    preprocessor.placer.add_tf(tf(0, links), static=True)
    for ms in range(-200, 200, 20) if speed_mps else ():
        pose = Transform.from_rpy("odom", "base_link", (0, 0, np.pi / 2), (7, speed_mps * ms / 1000, 0))
        preprocessor.placer.add_tf(tf(NOW + ms * MS, [pose]), static=False)
    frame, _ = preprocessor.run(SyncedFrame(NOW, 0, tuple(readings), ()))
    # A lone point shows no ground.
    return replace(frame, diagnostics=tuple(each for each in frame.diagnostics if each.code != "no_ground"))


def pixel(frame):
    return frame.cameras[0].intrinsics.project(frame.cameras[0].camera_from_base.apply(frame.points[:1, :3]))[0]


def mounted(**mounts):
    kinds = {"lidar": "lidar", "camera": "camera"}
    return {name: {"kind": kinds[name], "topic": f"/{name}", "mount": mount} for name, mount in mounts.items()}


def test_a_camera_sees_the_point_from_where_it_was_at_its_own_time():
    # The point is 11 m ahead of the camera, which has come 1 m nearer 50 ms later.
    frame = calibrate([sweep("lidar", (12, -2, 0)), picture(50)], [LIDAR, CAMERA], speed_mps=20)
    np.testing.assert_allclose(pixel(frame), (120, 40), atol=1e-3)
    assert not frame.diagnostics and frame.ego.source == "tf"


def test_two_lidars_out_of_phase_put_a_post_in_one_place():
    frame = calibrate([sweep("lidar", (9, 3, -1)), sweep("rear", (-10, -3, 0), 50)], [LIDAR, REAR], speed_mps=20)
    np.testing.assert_allclose(frame.points, [[10, 3, 1, 0, 0], [10, 3, 1, 0, 1]], atol=1e-5)


def test_merging_without_ego_motion_is_reported():
    frame = calibrate([sweep("lidar", (9, 3, -1)), sweep("rear", (-10, -3, 0), 50)], [LIDAR, REAR])
    assert "50 ms apart" in frame.diagnostics[0].text


def test_rig_mounts_stand_in_for_tf_and_win_over_it():
    sensors = mounted(lidar={"xyz_m": (1, 0, 2)}, camera={"xyz_m": (2, 0, 1)})
    for links in ([], [Transform.from_rpy("base_link", "camera", (1, 1, 1), (9, 9, 9))]):
        frame = calibrate([sweep("lidar", (11, -2, 0)), picture()], links, sensors=sensors)
        np.testing.assert_allclose(pixel(frame), (120, 40), atol=1e-3)


def test_a_camera_tied_by_tf_to_a_mounted_lidar_is_placed():
    sensors = mounted(lidar={"xyz_m": (1, 0, 2)}, camera=None)
    frame = calibrate([sweep("lidar", (11, -2, 0)), picture()], [LIDAR.inverse() @ CAMERA], sensors=sensors)
    assert frame.frame_id == "base_link"
    np.testing.assert_allclose(pixel(frame), (120, 40), atol=1e-3)


def test_without_tf_boxes_are_in_the_lidar_frame_and_the_missing_link_is_named():
    frame = calibrate([sweep("lidar", (1, 2, 3)), picture()], [])
    assert (frame.frame_id, frame.cameras, frame.points[0, :3].tolist()) == ("lidar", (), [1, 2, 3])
    assert [(p.source, "from 'lidar' to 'camera'" in p.text) for p in frame.diagnostics] == [("camera", True)]


def test_a_camera_in_its_body_frame_is_named_and_left_out():
    frame = calibrate(
        [sweep("lidar", (1, 2, 3)), picture()], [LIDAR, Transform.from_rpy("base_link", "camera", (0, 0, 0), (2, 0, 1))]
    )
    assert not frame.cameras and "rpy -90, 0, -90" in frame.diagnostics[0].text


def test_a_transform_with_nan_is_ignored_and_named():
    frame = calibrate(
        [sweep("lidar", (1, 2, 3))], [LIDAR, Transform.from_rpy("base_link", "lidar", (0, 0, 0), (np.nan, 0, 0))]
    )
    assert frame.points[0, :3].tolist() == [2, 2, 5] and "no rigid motion" in frame.diagnostics[0].text
