"""Image, CompressedImage and decoded video to RGB."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.ingest.video import VideoImage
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
MIN_SIDE_PX = 16
# The camera network reads no finer than this, so a JPEG need not be decoded finer.
ENOUGH_FOCAL_PX = 480
ENOUGH_SIDE_PX = 512
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_JPEG = b"\xff\xd8"
_PNG = b"\x89PNG"
_PNG_FORMAT = slice(24, 26)  # its bit depth and its colour type
_PNG_RGB8 = b"\x08\x02"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_size(message: Any) -> tuple[int, int]:
    """Width and height by the header alone, so that nothing is allocated for an image that is too large."""
    width, height = _packed_size(message) if _is_packed(message) else (message.width, message.height)
    if min(width, height) < MIN_SIDE_PX or width * height > MAX_PIXELS:
        raise PerceptionError(
            f"The image claims {width} x {height} pixels, and must have {MIN_SIDE_PX} a side and at most "
            f"{MAX_PIXELS} in all. Check the driver, or scale the image."
        )
    return width, height


def reduction(message: Any, intrinsics: CameraModel) -> int:
    """By how much `decode_image` may shrink this image at no loss to the detector."""
    if not _is_packed(message) or bytes(message.data[:2]) != _JPEG or _mosaic(message):
        return 1
    by_focal_length = min(intrinsics.fx, intrinsics.fy) / ENOUGH_FOCAL_PX
    by_size = max(intrinsics.width, intrinsics.height) / ENOUGH_SIDE_PX
    return next((factor for factor in _REDUCED if factor <= min(by_focal_length, by_size)), 1)


def decode_image(message: Any, reduced: int = 1) -> Array:
    image_size(message)
    if isinstance(message, VideoImage):
        return np.ascontiguousarray(message.rgb())
    data = np.frombuffer(message.data, np.uint8)
    try:
        image, conversion = _unpacked(message, data, reduced) if _is_packed(message) else _raw(message, data)
        if image.itemsize > 1:
            # Cameras put 10, 12 or 14 bits into the 16, and no field says so.
            bits = max(int(image.max()).bit_length() + 1, 8) // 2 * 2
            image = cv2.convertScaleAbs(image.astype(np.uint16, copy=False), alpha=255 / (2**bits - 1))
        return np.ascontiguousarray(image) if conversion is None else cv2.cvtColor(image, conversion)
    except cv2.error as error:
        raise PerceptionError(f"The image cannot be decoded ({error.err}). Check the driver.") from None


def _is_packed(message: Any) -> bool:
    return hasattr(message, "format")


def _no_picture(message: Any) -> PerceptionError:
    return PerceptionError(
        f"The {len(message.data)} bytes in format {message.format!r:.60} are no whole JPEG or PNG. "
        "Publish one of those."
    )


def _packed_size(message: Any) -> tuple[int, int]:
    data = memoryview(message.data)
    at = 2
    try:
        if bytes(data[:4]) == _PNG and _chunks_fit(data):
            return struct.unpack_from(">II", data, 16)
        while bytes(data[:2]) == _JPEG and data[at] == 0xFF:
            marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
            if marker in _JPEG_FRAMES:
                return width, height
            at += 1 if marker == 0xFF else 2 + length
    except (struct.error, IndexError):
        pass
    raise _no_picture(message)


def _chunks_fit(png: memoryview) -> bool:
    """OpenCV allocates what a chunk claims, which one damaged byte can make 4 GB."""
    at = 8
    kind = b""
    while kind != b"IEND" and at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        at += 12 + length
    return at <= len(png)


def _format(message: Any) -> tuple[str, str]:
    """image_transport writes "SOURCE; jpeg compressed PACKED": the camera's encoding, and the one that it packed."""
    source, _, rest = message.format.lower().partition(";")
    return source.strip(), rest.partition("compressed")[2].strip()


def _mosaic(message: Any) -> int | None:
    """A Bayer image that was packed as it is. One that was packed as mono8 or bgr8 has been demosaiced."""
    source, packed = _format(message)
    if source.startswith("bayer") and source in ENCODINGS and not packed.startswith(("mono", "bgr", "rgb")):
        return ENCODINGS[source][1]
    return None


def _unpacked(message: Any, data: Array, reduced: int) -> tuple[Array, int | None]:
    mosaic = _mosaic(message)
    swapped = _format(message)[1].startswith("rgb")  # OpenCV packed it, and took its channels for BGR
    if not mosaic and _is_plain_png(data):
        return _png_by_ffmpeg(message, data), cv2.COLOR_BGR2RGB if swapped else None
    flags = _REDUCED.get(reduced, cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR))
    image = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise _no_picture(message)
    return image, None if swapped else mosaic or cv2.COLOR_BGR2RGB


def _is_plain_png(data: Array) -> bool:
    return data[:4].tobytes() == _PNG and data[_PNG_FORMAT].tobytes() == _PNG_RGB8


def _png_by_ffmpeg(message: Any, data: Array) -> Array:
    """It takes 60% of the time of OpenCV's libpng."""
    import av  # it takes a while to load, and few rigs need it

    context = av.CodecContext.create("png", "r")
    context.options = {"err_detect": "crccheck+explode", "max_pixels": str(MAX_PIXELS)}
    context.thread_count = 1
    try:
        (picture,) = context.decode(av.Packet(data.tobytes()))
    except (av.FFmpegError, ValueError):
        raise _no_picture(message) from None
    return np.asarray(picture.to_ndarray(format="rgb24"))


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
