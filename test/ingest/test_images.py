import cv2
import numpy as np
import pytest

from fusion_perception.config.rig import SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.ingest.camera_info import decode_intrinsics, fit_intrinsics
from fusion_perception.ingest.images import decode_image, image_size
from fusion_perception.ingest.selection import Chosen, Selection, decode
from fusion_perception.recordings.messages import camera_info, compressed_image, header, new

R = 200
G = 100
B = 30
# that colour in BT.601
Y = 121
U = 82
V = 177
LENS = CameraModel(640, 480, 500.0, 500.0, 320.0, 240.0, "plumb_bob", (-0.3, 0.1))


def raw(encoding, tile, pixels_per_tile=1):
    rows = np.tile(np.array(tile, np.uint8, ndmin=2), (32, 32 // pixels_per_tile))[:32]
    rows = np.pad(rows, ((0, 0), (0, 6)))
    return new("sensor_msgs/Image", header(0, "camera"), 32, 32, encoding, 0, rows.shape[1], rows.ravel())


def packed(suffix):
    return compressed_image(
        header(0, "camera"), suffix, cv2.imencode(suffix, np.full((32, 32, 3), (B, G, R), np.uint8))[1].tobytes()
    )


@pytest.mark.parametrize(
    "message",
    [
        raw("rgb8", [R, G, B]),
        raw("bgr8", [B, G, R]),
        raw("bgra8", [B, G, R, 255]),
        raw("bayer_rggb8", [[R, G], [G, B]], 2),
        raw("bayer_gbrg8", [[G, B], [R, G]], 2),
        raw("yuv422", [U, Y, V, Y], 2),
        raw("yuv422_yuy2", [Y, U, Y, V], 2),
        packed(".jpg"),
        packed(".png"),
    ],
    ids=lambda message: getattr(message, "encoding", None) or message.format,
)
def test_each_encoding_gives_the_same_rgb(message):
    np.testing.assert_allclose(decode_image(message), np.full((32, 32, 3), (R, G, B)), atol=3)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (raw("32FC1", [0, 0, 0, 0]), "'32FC1' is not read"),
        (raw("rgb8", [0]), "claims 32 x 32 rgb8"),
        (compressed_image(header(0, ""), "h264", b"abc"), "'h264'"),
        (compressed_image(header(0, ""), "jpeg", b""), "0 bytes"),
    ],
)
def test_an_unreadable_image_is_named(message, reason):
    with pytest.raises(PerceptionError, match=reason):
        decode_image(message)


def test_raw_images_use_k_and_d_and_rectified_ones_use_p():
    info = camera_info(header(0, "camera"), LENS)
    info.p = np.array([400.0, 0, 300, -200, 0, 400, 250, 0, 0, 0, 1, 0])
    assert decode_intrinsics(info, False, "camera") == (LENS, None)
    intrinsics, shift = decode_intrinsics(info, True, "camera")
    np.testing.assert_allclose(intrinsics.project(shift.apply(np.array([[1.0, 1, 10]]))), [[320, 290]])


def test_an_uncalibrated_camera_is_named():
    info = camera_info(header(0, "camera"), LENS)
    info.k = np.zeros(9)
    with pytest.raises(PerceptionError, match="uncalibrated"):
        decode_intrinsics(info, False, "camera")


def test_a_scaled_image_keeps_its_lens_and_a_cropped_one_is_refused():
    assert fit_intrinsics(LENS, 320, 240).fx == 250
    with pytest.raises(PerceptionError, match="640 x 360, but its intrinsics are for 640 x 480"):
        fit_intrinsics(LENS, 640, 360)


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("encoding", "tile"), [("bgr16", [[B, G, R]]), ("bayer_rggb16", [[R, G], [G, B]])])
def test_deep_images_give_the_same_rgb_however_many_bits_are_filled(encoding, tile, bits, order):
    deep = (np.array(tile) * (2**bits - 1) / 255).astype(f"{order}u2")
    message = raw(encoding, deep.view(np.uint8), len(tile))
    message.is_bigendian = order == ">"
    np.testing.assert_allclose(decode_image(message), np.full((32, 32, 3), (R, G, B)), atol=1)


def test_planar_yuv_a_deep_png_and_a_packed_mosaic_give_the_same_rgb():
    head = header(0, "camera")
    planes = np.array([Y] * 1024 + [U, V] * 256, np.uint8)
    deep = cv2.imencode(".png", np.full((32, 32, 3), (16 * B, 16 * G, 16 * R), np.uint16))[1].tobytes()
    mosaic = cv2.imencode(".png", np.tile(np.uint8([[R, G], [G, B]]), (16, 16)))[1].tobytes()
    for message in (
        new("sensor_msgs/Image", head, 32, 32, "nv12", 0, 32, planes),
        compressed_image(head, "png", deep),
        compressed_image(head, "bayer_rggb8; png compressed bayer_rggb8", mosaic),
        compressed_image(head, "bayer_rggb8; png compressed ", mosaic),
    ):
        np.testing.assert_allclose(decode_image(message), np.full((32, 32, 3), (R, G, B)), atol=3)


@pytest.mark.parametrize(("focal_px", "width"), [(900, 2101), (1000, 1051), (2000, 526), (9000, 526)])
def test_a_jpeg_is_decoded_no_finer_than_is_needed_and_its_lens_follows(focal_px, width):
    picture = np.zeros((1203, 2101, 3), np.uint8)
    picture[1000:1016, 1800:1816] = 255
    message = compressed_image(header(0, "camera"), "jpeg", cv2.imencode(".jpg", picture)[1].tobytes())
    info = camera_info(message.header, CameraModel(2101, 1203, focal_px, focal_px, 1807.5, 1007.5))
    chosen = Chosen("camera", SensorEntry(kind="camera", topic="/image"), 0, message, info)
    (reading,) = decode(Selection(0, 0, (chosen,), ())).readings
    assert reading.data.shape[1] == reading.intrinsics.width == width
    np.testing.assert_allclose(
        np.argwhere(reading.data[:, :, 0] > 128).mean(axis=0), (reading.intrinsics.cy, reading.intrinsics.cx)
    )


@pytest.mark.parametrize(
    ("file_format", "channels"),
    [("rgb8; jpeg compressed bgr8", (B, G, R)), ("rgb8; jpeg compressed rgb8", (R, G, B))],
)
def test_a_jpeg_is_read_in_the_order_that_it_was_packed_in(file_format, channels):
    jpeg = cv2.imencode(".jpg", np.full((32, 32, 3), channels, np.uint8))[1].tobytes()
    image = decode_image(compressed_image(header(0, "camera"), file_format, jpeg))
    np.testing.assert_allclose(image, np.full((32, 32, 3), (R, G, B)), atol=3)


def test_a_mosaic_that_was_packed_as_mono8_is_not_demosaiced_again():
    grey = np.tile(np.uint8([[R, G], [G, B]]), (16, 16))
    png = cv2.imencode(".png", grey)[1].tobytes()
    image = decode_image(compressed_image(header(0, "camera"), "bayer_rggb8; png compressed mono8", png))
    assert np.array_equal(image, np.dstack([grey] * 3))


@pytest.mark.parametrize("chunk", [b"IHDR", b"IDAT"])
def test_a_png_whose_chunk_claims_gigabytes_is_refused_by_its_header(chunk):
    data = bytearray(cv2.imencode(".png", np.zeros((32, 32, 3), np.uint8))[1])
    data[data.index(chunk) - 4] = 0xFF
    with pytest.raises(PerceptionError, match="no whole JPEG or PNG"):
        image_size(compressed_image(header(0, "camera"), "png", bytes(data)))


@pytest.mark.parametrize("shape", [(33, 47, 3), (64, 64, 3)])
def test_a_colour_png_gives_opencvs_pixels_unless_a_byte_is_damaged(shape):
    bgr = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    data = bytearray(cv2.imencode(".png", bgr)[1])
    head = header(0, "camera")
    np.testing.assert_equal(decode_image(compressed_image(head, "png", bytes(data))), bgr[:, :, ::-1])
    np.testing.assert_equal(decode_image(compressed_image(head, "rgb8; png compressed rgb8", bytes(data))), bgr)
    data[len(data) // 2] ^= 1
    with pytest.raises(PerceptionError, match="no whole JPEG or PNG"):
        decode_image(compressed_image(head, "png", bytes(data)))
