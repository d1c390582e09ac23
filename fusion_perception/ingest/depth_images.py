"""Depth images, as REP-118 and the transport compressedDepth define them, to small images of inverse depth."""

from __future__ import annotations

import struct
from dataclasses import replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from numba import njit

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import source_pixels
from fusion_perception.ingest.images import image_size

# Each encoding's number type and its unit in metres.
ENCODINGS = {"16uc1": ("u2", 0.001), "mono16": ("u2", 0.001), "32fc1": ("f4", 1.0)}
# Nearer values come from a cover or from dirt, and further ones are a driver's code for no measurement.
MIN_DEPTH_M = 0.1
MAX_DEPTH_M = 65.0
FOCAL_PX = 220.0  # a 0.3 m cube then still has 11 pixels a side at 6 m
MAX_KEPT_PIXELS = 150_000
_HEADER = struct.Struct("<iff")  # of compressedDepth: a format's number, and two parameters of the quantisation
_RVL_SIZE = struct.Struct("<II")


def depth_size(message: Any) -> tuple[int, int]:
    """Width and height by the header alone."""
    if not hasattr(message, "format"):
        return image_size(message)
    payload = _payload(message)
    if "rvl" not in message.format.lower():
        return image_size(SimpleNamespace(format=message.format, data=payload))
    width, height = _RVL_SIZE.unpack_from(payload.data) if len(payload) >= _RVL_SIZE.size else (0, 0)
    return image_size(SimpleNamespace(width=width, height=height))


def decode_depth(message: Any) -> Array:
    """(H, W) float32 inverse depth. Drivers mark what they did not measure by 0, NaN or infinity, and here it is 0."""
    size = depth_size(message)
    with np.errstate(all="ignore"):
        return inverted(_unpacked_m(message, *size) if hasattr(message, "format") else _raw_m(message))


def inverted(depth_m: Array) -> Array:
    measured = (depth_m >= MIN_DEPTH_M) & (depth_m <= MAX_DEPTH_M)
    return np.asarray(np.divide(1, depth_m, out=np.zeros(depth_m.shape, np.float32), where=measured))


def thinned(inverse_depth: Array, intrinsics: CameraModel) -> tuple[Array, CameraModel]:
    """No finer than obstacles need, and without distortion. A mean would put points between an edge's two sides."""
    by_size = (intrinsics.width * intrinsics.height / MAX_KEPT_PIXELS) ** 0.5
    factor = max(intrinsics.fx / FOCAL_PX, by_size, 1)
    size = max(round(intrinsics.width / factor), 1), max(round(intrinsics.height / factor), 1)
    pinhole = replace(intrinsics.resized(*size), model="plumb_bob", distortion=())
    smooth = cv2.medianBlur(inverse_depth, 3)
    return cv2.remap(smooth, _map(pinhole, intrinsics), None, cv2.INTER_NEAREST), pinhole


@lru_cache(maxsize=16)
def _map(pinhole: CameraModel, source: CameraModel) -> Array:
    return source_pixels(pinhole, source, np.eye(3))


def _encoding(name: str) -> tuple[str, float]:
    if name.lower() not in ENCODINGS:
        raise PerceptionError(
            f"The encoding {name!r:.60} holds no depth. Publish 16UC1 in millimetres, or 32FC1 in metres."
        )
    return ENCODINGS[name.lower()]


def _raw_m(message: Any) -> Array:
    code, unit_m = _encoding(message.encoding)
    dtype = np.dtype(f"{'>' if message.is_bigendian else '<'}{code}")
    data = np.frombuffer(message.data, np.uint8)
    step = message.step or message.width * dtype.itemsize  # some drivers leave it at 0
    if message.width * dtype.itemsize > step or message.height * step > len(data):
        raise PerceptionError(
            f"The depth image claims {message.width} x {message.height} {message.encoding} with a step of "
            f"{message.step}, but holds {len(data)} bytes. Check the driver."
        )
    values: Array = np.ndarray((message.height, message.width), dtype, data, 0, (step, dtype.itemsize))
    return np.asarray(values.astype(np.float32) * np.float32(unit_m))


def _payload(message: Any) -> Array:
    """The transport `compressed` may carry a 16-bit PNG too, and has no header before it."""
    data = np.frombuffer(message.data, np.uint8)
    return data if data[:4].tobytes() == b"\x89PNG" or data[:2].tobytes() == b"\xff\xd8" else data[_HEADER.size :]


def _unpacked_m(message: Any, width: int, height: int) -> Array:
    payload = _payload(message)
    values: Array | None
    if "rvl" in message.format.lower():
        values = np.zeros((height, width), np.uint16)
        if not _decode_rvl(_nibbles(payload[_RVL_SIZE.size :]), values.ravel()):
            values = None
    else:
        values = cv2.imdecode(payload, cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype != np.uint16 or values.ndim != 2:
        raise PerceptionError(
            f"The {len(message.data)} bytes in format {message.format!r:.60} are no whole 16-bit depth image. "
            "Publish it raw, or by the transport compressedDepth."
        )
    if not message.format.lower().startswith("32fc1"):
        return np.asarray(values * np.float32(ENCODINGS["16uc1"][1]))
    _, scale, offset = _HEADER.unpack_from(message.data)  # metres were stored as scale / depth + offset
    return np.where(values > 0, np.float32(scale) / (values - np.float32(offset)), np.float32(0))


def _nibbles(data: Array) -> Array:
    """RVL fills little-endian words from the top."""
    octets = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1]
    return np.stack([octets >> 4, octets & 15], axis=2).ravel()


@njit(cache=True, nogil=True)
def _next_number(nibbles: Array, at: int) -> tuple[int, int]:
    """Three bits a nibble, lowest first, while the fourth is set. It is -1 where the data is damaged."""
    number = 0
    for shift in range(0, 33, 3):
        if at >= len(nibbles):
            break
        number |= (int(nibbles[at]) & 7) << shift
        at += 1
        if nibbles[at - 1] < 8:
            return number, at
    return -1, at


@njit(cache=True, nogil=True)
def _decode_rvl(nibbles: Array, out: Array) -> bool:
    """Runs of zeros alternate with runs of zigzag-coded differences. False where the data does not fill `out`."""
    at = 0
    filled = 0
    value = 0
    while filled < len(out):
        zeros, at = _next_number(nibbles, at)
        measured, at = _next_number(nibbles, at)
        filled += zeros
        if zeros < 0 or measured < 0 or filled + measured > len(out):
            return False
        for _ in range(measured):
            zigzag, at = _next_number(nibbles, at)
            if zigzag < 0:
                return False
            value += -(zigzag + 1) // 2 if zigzag % 2 else zigzag // 2
            out[filled] = value
            filled += 1
    return True
