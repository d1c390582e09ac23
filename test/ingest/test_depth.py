import struct

import cv2
import numpy as np
import pytest
from preprocess import depth_rigs as rigs

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL
from fusion_perception.ingest.depth_clouds import cloud_as_image
from fusion_perception.ingest.depth_images import decode_depth
from fusion_perception.ingest.discovery import CLOUD, COMPRESSED_IMAGE, IMAGE
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.recordings import messages

HEAD = messages.header(1, "camera_depth_optical_frame")
MILLIMETRES = np.random.default_rng(0).integers(300, 9000, (16, 20)).astype(np.uint16)
MILLIMETRES[3:5, 2:] = 0


def rvl(values):
    """After the paper by Wilson (2017)."""
    numbers = []
    flat = values.ravel().tolist()
    at = previous = 0
    while at < len(flat):
        start = next((i for i in range(at, len(flat)) if flat[i]), len(flat))
        end = next((i for i in range(start, len(flat)) if not flat[i]), len(flat))
        numbers += [start - at, end - start]
        for value in flat[start:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        at = end
    text = ""
    for number in numbers:
        digits = [int(digit) for digit in f"{number:o}"[::-1]]
        text += "".join(f"{digit + 8:x}" for digit in digits[:-1]) + str(digits[-1])
    words = [int(text[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(text), 8)]
    return struct.pack(f"<{len(words) + 2}I", *values.shape[::-1], *words)


def compressed_depth(encoding, codec):
    scale = 100 * 101  # the transport's defaults: a quantisation of 100, and at most 10 m
    offset = 1 - scale / 10
    values = MILLIMETRES
    if encoding == "32FC1":
        values = np.where(values, scale / (values.clip(1) / 1000) + offset, 0).astype(np.uint16)
    payload = rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
    header = struct.pack("<iff", 0, scale, offset)
    return messages.compressed_image(HEAD, f"{encoding}; compressedDepth {codec}".strip(), header + payload)


def big_endian_with_padding():
    data = np.pad(MILLIMETRES, ((0, 0), (0, 3))).astype(">u2").ravel().view(np.uint8)
    return messages.new("sensor_msgs/Image", HEAD, 16, 20, "mono16", 1, 46, data)


@pytest.mark.parametrize(
    "message",
    [
        messages.depth_image(HEAD, MILLIMETRES),
        messages.depth_image(HEAD, MILLIMETRES / 1000),
        big_endian_with_padding(),
        messages.compressed_image(HEAD, "16UC1; png compressed", cv2.imencode(".png", MILLIMETRES)[1].tobytes()),
        *(compressed_depth(encoding, codec) for encoding in ("16UC1", "32FC1") for codec in ("png", "rvl", "")),
    ],
    ids=lambda message: getattr(message, "format", None) or message.encoding,
)
def test_every_encoding_gives_the_same_depth(message):
    expected = np.where(MILLIMETRES, 1000 / MILLIMETRES.clip(1), 0)
    np.testing.assert_allclose(decode_depth(message), expected, rtol=1e-3)


def test_what_a_driver_did_not_measure_has_no_depth():
    metres = np.resize([np.nan, np.inf, -np.inf, 0, -1, 0.02, 65.535, 2], (16, 16))
    assert decode_depth(messages.depth_image(HEAD, metres))[0, :8].tolist() == [0] * 7 + [0.5]


@pytest.mark.parametrize("codec", ["png", "rvl"])
@pytest.mark.parametrize("kept_bytes", [0, 14, 200])
def test_a_cut_off_image_is_refused(codec, kept_bytes):
    message = compressed_depth("16UC1", codec)
    message.data = message.data[:kept_bytes]
    with pytest.raises(PerceptionError):
        decode_depth(message)


@pytest.mark.parametrize("frame", ["camera_depth_optical_frame", "zed_left_camera_frame"])
def test_a_cloud_gives_its_depth_image_back(frame):
    camera = rigs.Camera()
    points = camera.rays() * np.where(camera.rays()[:, :1] > 0.2, 2.0, 4.0)
    in_body_axes = "optical" not in frame
    points = points @ BODY_FROM_OPTICAL.T if in_body_axes else points
    image = cloud_as_image(messages.cloud(messages.header(1, frame), points, "xyz"))
    assert image.in_body_axes == in_body_axes
    slopes = (np.arange(image.intrinsics.width) - image.intrinsics.cx) / image.intrinsics.fx
    assert (image.inverse_depth[:, slopes > 0.21] == 0.5).all()
    assert (image.inverse_depth[:, slopes < 0.19] == 0.25).all()


def test_a_cloud_that_was_moved_into_the_base_frame_is_refused():
    with pytest.raises(PerceptionError, match=r"'base_link'.*camera's own frame"):
        cloud_as_image(messages.cloud(messages.header(1, "base_link"), rigs.Camera().rays(), "xyz"))


def with_transports(*topics):
    packed = {f"{topic}/{name}": COMPRESSED_IMAGE for topic in topics for name in ("compressed", "compressedDepth")}
    return dict.fromkeys(topics, IMAGE) | packed


def found(types, first_messages=()):
    synchroniser = Synchroniser(Rig(), KINDS)
    wanted = synchroniser.connect(types)
    for topic, message in first_messages:
        assert topic in wanted
        synchroniser.offer(topic, message, 1)
    return {sensor.topic: sensor.kind for sensor in synchroniser.sensors.values()}


def test_each_realsense_is_one_depth_camera():
    streams = ("color/image_raw", "depth/image_rect_raw", "aligned_depth_to_color/image_raw")
    types = with_transports(*(f"/{name}/camera/{stream}" for name in ("front", "rear") for stream in streams))
    assert found(types | {"/front/camera/depth/color/points": CLOUD, "/front/points": CLOUD}) == {
        "/front/points": "lidar",
        "/front/camera/color/image_raw": "camera",
        "/rear/camera/color/image_raw": "camera",
        "/front/camera/depth/image_rect_raw": "depth",
        "/rear/camera/depth/image_rect_raw": "depth",
    }


def test_a_zeds_clouds_and_confidence_are_no_sensors():
    streams = ("rgb/image_rect_color", "depth/depth_registered", "confidence/confidence_map")
    types = with_transports(*(f"/zed/zed_node/{stream}" for stream in streams))
    clouds = dict.fromkeys(("/zed/zed_node/point_cloud/cloud_registered", "/zed/zed_node/mapping/fused_cloud"), CLOUD)
    assert found(types | clouds) == {
        "/zed/zed_node/rgb/image_rect_color": "camera",
        "/zed/zed_node/depth/depth_registered": "depth",
    }
    assert found(clouds) == {"/zed/zed_node/point_cloud/cloud_registered": "depth"}


@pytest.mark.parametrize("topic", ["aligned_depth_to_color/image_raw", "depth/depth_registered", "depth/color/points"])
def test_a_depth_camera_is_named_alike_by_each_of_its_streams(topic):
    synchroniser = Synchroniser(Rig(), KINDS)
    synchroniser.connect({f"/front/{topic}": CLOUD if topic.endswith("points") else IMAGE})
    assert list(synchroniser.sensors) == ["front_depth"]


def test_a_first_message_settles_what_a_name_leaves_open():
    cloud = messages.cloud(messages.header(1, "left_optical"), rigs.Camera().rays(), "xyz")
    infrared = messages.depth_image(messages.header(1, "ir_optical"), MILLIMETRES)
    firsts = {
        "/front_depth/image_raw": messages.depth_image(HEAD, MILLIMETRES),
        "/depth_camera/ir/image_raw": infrared,
        "/stereo/points2": cloud,
    }
    types = {topic: message.__msgtype__ for topic, message in firsts.items()}
    assert found(types, firsts.items()) == {"/front_depth/image_raw": "depth", "/stereo/points2": "depth"}


def test_both_cameras_of_a_pair_stay_though_they_name_one_frame():
    image = messages.image(messages.header(1, "left_optical"), np.zeros((16, 16, 3), np.uint8))
    types = dict.fromkeys(("/stereo/left/image_rect", "/stereo/right/image_rect"), IMAGE)
    assert found(types, [(topic, image) for topic in types]) == dict.fromkeys(types, "camera")
