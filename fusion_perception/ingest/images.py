"""Image and CompressedImage to RGB."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.limits import MAX_PIXELS

# Channels, and OpenCV's conversion to RGB.
_ANY_DEPTH: dict[str, tuple[int, int | None]] = {
    "rgb{}": (3, None),
    "bgr{}": (3, cv2.COLOR_BGR2RGB),
    "{}uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba{}": (4, cv2.COLOR_RGBA2RGB),
    "bgra{}": (4, cv2.COLOR_BGRA2RGB),
    "{}uc4": (4, cv2.COLOR_BGRA2RGB),
    "mono{}": (1, cv2.COLOR_GRAY2RGB),
    "{}uc1": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb{}": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr{}": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg{}": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg{}": (1, cv2.COLOR_BayerGRBG2RGB),
}
_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}  # half as many rows again hold the colour
ENCODINGS = {
    **{name.format(bits): way for bits in (8, 16) for name, way in _ANY_DEPTH.items()},
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    **{name: (1, conversion) for name, conversion in _PLANAR.items()},
}
SMALLEST_PX = 16
# The camera network reads no finer than this, so a JPEG need not be decoded finer.
ENOUGH_FOCAL_PX = 480
ENOUGH_SIDE_PX = 512
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_JPEG = b"\xff\xd8"
_PNG = b"\x89PNG"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_size(message: Any) -> tuple[int, int]:
    """Width and height by the header alone, so that nothing is allocated for an image that is too large."""
    width, height = (message.width, message.height) if hasattr(message, "encoding") else _packed_size(message)
    if min(width, height) < SMALLEST_PX or width * height > MAX_PIXELS:
        raise PerceptionError(
            f"The image claims {width} x {height} pixels, and must have {SMALLEST_PX} a side and at most "
            f"{MAX_PIXELS} in all. Check the driver, or scale the image."
        )
    return width, height


def reduction(message: Any, intrinsics: CameraModel) -> int:
    """By how much `decode_image` may shrink this image at no loss to the detector."""
    if hasattr(message, "encoding") or bytes(message.data[:2]) != _JPEG or _mosaic(message):
        return 1
    most = min(
        min(intrinsics.fx, intrinsics.fy) / ENOUGH_FOCAL_PX, max(intrinsics.width, intrinsics.height) / ENOUGH_SIDE_PX
    )
    return next((factor for factor in _REDUCED if factor <= most), 1)


def decode_image(message: Any, reduced: int = 1) -> Array:
    image_size(message)
    data = np.frombuffer(message.data, np.uint8)
    try:
        image, conversion = _raw(message, data) if hasattr(message, "encoding") else _unpacked(message, data, reduced)
        if image.itemsize > 1:
            # Cameras put 10, 12 or 14 bits into the 16, and no field says so.
            bits = max(int(image.max()).bit_length() + 1, 8) // 2 * 2
            image = cv2.convertScaleAbs(image.astype(np.uint16, copy=False), alpha=255 / (2**bits - 1))
        return np.ascontiguousarray(image) if conversion is None else cv2.cvtColor(image, conversion)
    except cv2.error as error:
        raise PerceptionError(f"The image cannot be decoded ({error.err}). Check the driver.") from None


def _no_picture(message: Any) -> PerceptionError:
    return PerceptionError(
        f"The {len(message.data)} bytes in format {message.format!r:.60} are no whole JPEG or PNG. "
        "Publish one of those."
    )


def _packed_size(message: Any) -> tuple[int, int]:
    data = memoryview(message.data)
    at = 2
    try:
        if bytes(data[:4]) == _PNG:
            return struct.unpack_from(">II", data, 16)
        while bytes(data[:2]) == _JPEG and data[at] == 0xFF:
            marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
            if marker in _JPEG_FRAMES:
                return width, height
            at += 1 if marker == 0xFF else 2 + length
    except (struct.error, IndexError):
        pass
    raise _no_picture(message)


def _mosaic(message: Any) -> int | None:
    """image_transport packs a Bayer image as a grey one, and names the pattern in `format`."""
    source, _, packed = message.format.lower().partition(";")
    if source.startswith("bayer") and source in ENCODINGS and not packed.endswith(("bgr8", "rgb8")):
        return ENCODINGS[source][1]
    return None


def _unpacked(message: Any, data: Array, reduced: int) -> tuple[Array, int]:
    mosaic = _mosaic(message)
    flags = _REDUCED.get(reduced, cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR))
    image = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise _no_picture(message)
    return image, mosaic or cv2.COLOR_BGR2RGB


def _raw(message: Any, data: Array) -> tuple[Array, int | None]:
    name = message.encoding.lower()
    if name not in ENCODINGS:
        raise PerceptionError(
            f"The encoding {message.encoding!r:.60} is not read. Publish one of: {', '.join(ENCODINGS)}."
        )
    channels, conversion = ENCODINGS[name]
    size = 2 if "16" in name else 1
    rows = message.height * 3 // 2 if name in _PLANAR else message.height
    step = message.step or message.width * channels * size  # some drivers leave it at 0
    if message.width * channels * size > step or rows * step > len(data):
        raise PerceptionError(
            f"The image claims {message.width} x {message.height} {message.encoding} with a step of {message.step}, "
            f"but holds {len(data)} bytes. Check the driver."
        )
    dtype = f"{'>' if message.is_bigendian else '<'}u{size}"
    return np.ndarray((rows, message.width, channels), dtype, data, 0, (step, channels * size, size)), conversion
