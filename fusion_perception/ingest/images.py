"""Image and CompressedImage to RGB, and CameraInfo to a lens."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.lens import COEFFICIENTS, Lens
from fusion_perception.geometry.transform import Transform

# Channels, and OpenCV's conversion to RGB.
ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
SMALLEST_PX = 16


def decode_image(message: Any) -> Array:
    data = np.frombuffer(message.data, np.uint8)
    try:
        image = _decode_raw(message, data) if hasattr(message, "encoding") else _decode_compressed(message.format, data)
    except cv2.error as error:
        raise PerceptionError(f"The image cannot be decoded ({error.err}). Check the driver.") from None
    if min(image.shape[:2]) < SMALLEST_PX:
        raise PerceptionError(
            f"The image is {image.shape[1]} x {image.shape[0]}, under {SMALLEST_PX} pixels. Check the driver."
        )
    return image


def _decode_compressed(name: str, data: Array) -> Array:
    image = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION) if len(data) else None
    if image is None:
        raise PerceptionError(
            f"The {len(data)} bytes in format {name!r} are no whole JPEG or PNG. Publish one of those."
        )
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _decode_raw(message: Any, data: Array) -> Array:
    if message.encoding.lower() not in ENCODINGS:
        raise PerceptionError(f"The encoding {message.encoding!r} is not read. Publish one of: {', '.join(ENCODINGS)}.")
    channels, conversion = ENCODINGS[message.encoding.lower()]
    if not 0 < message.width * channels <= message.step or message.height * message.step > len(data):
        raise PerceptionError(
            f"The image claims {message.width} x {message.height} {message.encoding} with a step of {message.step}, "
            f"but holds {len(data)} bytes. Check the driver."
        )
    image = np.ndarray((message.height, message.width, channels), np.uint8, data, 0, (message.step, channels, 1))
    return np.ascontiguousarray(image) if conversion is None else cv2.cvtColor(image, conversion)


def decode_lens(info: Any, rectified: bool, frame_id: str) -> tuple[Lens, Transform | None]:
    """Raw images go with K and D. Rectified ones go with P, and R and P's baseline move the camera."""
    matrix = np.reshape(info.p, (3, 4)) if rectified else np.reshape(info.k, (3, 3))
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0 and info.width and info.height):
        raise PerceptionError(
            f"Its CameraInfo is uncalibrated: focal length {matrix[0, 0]:g}, size {info.width} x {info.height}. "
            "Calibrate the camera, or give its lens in a rig file."
        )
    roi = info.roi
    size = roi.width or info.width, roi.height or info.height
    pinhole = map(float, (matrix[0, 0], matrix[1, 1], matrix[0, 2] - roi.x_offset, matrix[1, 2] - roi.y_offset))
    fx, fy, cx, cy = pinhole
    if rectified:
        rotation = np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)
        baseline = np.linalg.solve(matrix[:, :3], matrix[:, 3]) if matrix[2, 2] else np.zeros(3)
        return Lens(*size, fx, fy, cx, cy), Transform.from_parts(f"{frame_id}_rectified", frame_id, rotation, baseline)
    distortion = tuple(map(float, np.trim_zeros(np.asarray(info.d), "b")))
    model = {"fisheye": "equidistant", "": "plumb_bob"}.get(info.distortion_model, info.distortion_model)
    if model not in COEFFICIENTS and not distortion:
        model = "plumb_bob"
    if len(distortion) > COEFFICIENTS.get(model, -1) or not np.isfinite(distortion).all():
        raise PerceptionError(
            f"Its CameraInfo has the model {model!r} with the coefficients {distortion}, and these are read: "
            f"{COEFFICIENTS}. Use the rectified image, or give the lens in a rig file."
        )
    return Lens(*size, fx, fy, cx, cy, model, distortion), None


def fit_lens(lens: Lens, image: Array) -> Lens:
    """Binned or scaled images keep their lens. Cropped ones have lost it."""
    height, width = image.shape[:2]
    if abs(width / lens.width * lens.height - height) > 1.5:
        raise PerceptionError(
            f"The image is {width} x {height}, but its lens was calibrated at {lens.width} x {lens.height}. "
            "Publish the CameraInfo of this size, or give the lens in a rig file."
        )
    return lens.resized(width, height)
