"""However a camera hangs and its driver describes it, each point lands on the same part of the scene."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from faults.rewrites import each, is_camera, links, with_link

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.images import decode_image
from fusion_perception.preprocess.upright import with_upright_images
from fusion_perception.recordings import messages
from support import calibrate_all, run_pipeline, sample_messages

BASELINE_M = 0.54


@pytest.fixture(scope="module")
def clean():
    return calibrate_all(sample_messages(1))[0][0]


def is_info(m):
    return m.topic.endswith("camera_info")


def pixels_of(frame):
    (camera,) = frame.cameras
    return camera.intrinsics.project(camera.camera_from_base.apply(frame.points[:, :3]))


def assert_same_pixels(recorded, clean, code):
    (frame,) = calibrate_all(recorded)[0]
    seen = clean.cameras[0].intrinsics.sees(pixels_of(clean))
    np.testing.assert_allclose(pixels_of(frame)[seen], pixels_of(clean)[seen], atol=0.01)
    assert [diagnostic.code for diagnostic in frame.diagnostics] == [code] * bool(code)
    return frame


def roll(link, angle_deg):
    return link @ Transform.from_rpy(link.src, link.src, (0, 0, np.radians(angle_deg)), (0, 0, 0))


def rolled(recorded, quarters):
    def image(message):
        return messages.image(message.header, np.ascontiguousarray(np.rot90(decode_image(message), quarters)))

    def info(message):
        size = (message.height, message.width) if quarters % 2 else (message.width, message.height)
        return messages.camera_info(message.header, CameraModel(*size, 600, 600, size[0] / 2 - 0.5, size[1] / 2 - 0.5))

    turned = each(each(recorded, lambda m: is_camera(m) and not is_info(m), image), is_info, info)
    return with_link(turned, is_camera, lambda link: roll(link, 90 * quarters))


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_camera_on_its_side_or_upside_down_gives_the_upright_image(clean, quarters):
    frame = assert_same_pixels(rolled(sample_messages(1), quarters), clean, "image_turned")
    assert np.array_equal(frame.cameras[0].image, clean.cameras[0].image)


@pytest.mark.parametrize("quarters", [1, 2, 3])
@pytest.mark.parametrize("yaw_deg", [90, 180, 270])
def test_a_rolled_camera_whose_numbers_are_also_a_slips_is_believed_by_its_sky(clean, yaw_deg, quarters):
    turn = Transform.from_rpy("base_link", "base_link", (0, 0, np.radians(yaw_deg)), (0, 0, 0))
    (frame,) = calibrate_all(with_link(rolled(sample_messages(1), quarters), is_camera, lambda link: turn @ link))[0]
    assert np.array_equal(frame.cameras[0].image, clean.cameras[0].image)


@pytest.mark.parametrize("angle_deg", [30, -45, 90, 120, 180])
def test_at_any_roll_a_point_keeps_its_colour_and_the_horizon_is_level(angle_deg):
    intrinsics = CameraModel(250, 200, 200.0, 190.0, 120.0, 104.0, "plumb_bob", (-0.2, 0.05, 0.02, -0.01))
    rows, columns = np.indices((200, 250))
    image = np.dstack([columns, rows, rows]).astype(np.uint8)
    pose = roll(links(sample_messages())["camera_optical"], angle_deg)
    reading = Reading("camera", "camera", pose.src, 0, image, intrinsics)
    ((upright, _),) = with_upright_images(PlacedFrame(0, 0, "base_link", ((reading, pose),), ())).readings
    on_horizon = pose.inverse().apply(np.array([[11, -2, 1.6], [11, 2, 1.6]]))
    optical = upright.rectified_from_sensor.apply(on_horizon)
    assert abs(optical[:, 1]).max() < 1e-9 and optical[0, 0] > 0
    colours = [
        cv2.getRectSubPix(upright.data, (1, 1), tuple(at))[0, 0, :2] for at in upright.intrinsics.project(optical)
    ]
    np.testing.assert_allclose(colours, intrinsics.project(on_horizon), atol=1)


@pytest.mark.parametrize("binning", [0, 2])
def test_binned_intrinsics_under_the_sensors_full_size_are_read_as_binned(clean, binning):
    full = {"width": 1792, "height": 896, "binning_x": binning, "binning_y": binning}
    assert_same_pixels(each(sample_messages(1), is_info, lambda m: replace(m, **full)), clean, "intrinsics_adapted")


@pytest.mark.parametrize(("scale", "code"), [(2, None), (1, "intrinsics_adapted")], ids=["by the rules", "binned size"])
def test_full_size_intrinsics_are_binned(clean, scale, code):
    def info(message):
        whole = messages.camera_info(message.header, clean.cameras[0].intrinsics.resized(1792, 896))
        return replace(whole, width=896 * scale, height=448 * scale, binning_x=2, binning_y=2)

    assert_same_pixels(each(sample_messages(1), is_info, info), clean, code)


def with_baseline(info):
    projection = info.p.copy()
    projection[3] = -projection[0] * BASELINE_M
    return replace(info, p=projection)


@pytest.mark.parametrize("own_frame", [True, False])
def test_a_stereo_baseline_counts_once(clean, own_frame):
    lidar, right = (links(sample_messages())[name] for name in ("lidar", "camera_optical"))
    left = right @ Transform.from_rpy(right.src, "other", (0, 0, 0), (-BASELINE_M, 0, 0))
    pair = [left, right] if own_frame else [replace(left, src=right.src), replace(right, src="other")]
    recorded = each(sample_messages(1), lambda m: m.topic == "/tf_static", lambda _: messages.tf(0, [lidar, *pair]))
    recorded = [replace(m, topic=m.topic.replace("_raw", "_rect")) for m in each(recorded, is_info, with_baseline)]
    assert_same_pixels(recorded, clean, "baseline_in_tf" if own_frame else None)


def test_rectified_images_on_a_raw_topic_go_with_p(clean):
    def as_kitti2bag(info):
        raw = messages.camera_info(info.header, CameraModel(896, 448, 790, 790, 510, 280, "plumb_bob", (-0.37, 0.2)))
        turn = Transform.from_rpy("a", "b", (0, 0.01, 0.02), (0, 0, 0)).rotation.ravel()
        return replace(raw, r=turn, p=with_baseline(info).p)

    assert_same_pixels(each(sample_messages(1), is_info, as_kitti2bag), clean, "intrinsics_adapted")


@pytest.mark.parametrize(("pitch_deg", "code"), [(3, "slight_lean"), (5, "ground_mismatch")])
def test_a_camera_stays_fused_when_tf_has_the_whole_rig_pitched(detector, pitch_deg, code):
    lean = Transform.from_rpy("base_link", "base_link", (0, np.radians(pitch_deg), 0), (0, 0, 0))
    static = messages.tf(0, [lean @ link for link in links(sample_messages()).values()])
    (found,) = run_pipeline(detector, each(sample_messages(1), lambda m: m.topic == "/tf_static", lambda _: static))
    assert found.sensors == ("lidar", "camera") and [each.code for each in found.diagnostics] == [code]
