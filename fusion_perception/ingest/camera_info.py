"""CameraInfo to a lens."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.camera_model import COEFFICIENTS, CameraModel, model_named
from fusion_perception.geometry.transform import Transform

LARGEST_PX = 1e6


def decode_intrinsics(
    info: Any, rectified: bool, frame_id: str, image_size: tuple[int, int] = (0, 0)
) -> tuple[CameraModel, Transform | None]:
    """Raw images go with K and D. Rectified ones go with P, and R and P's baseline move the camera."""
    projected = rectified and np.any(info.p)
    matrix = np.reshape(info.p, (3, 4)) if projected else np.reshape(info.k, (3, 3))
    width = info.width or image_size[0]
    height = info.height or image_size[1]
    if not ((abs(matrix) < LARGEST_PX).all() and matrix[0, 0] > 1 and matrix[1, 1] > 1 and width > 0 and height > 0):
        raise PerceptionError(
            f"Its CameraInfo is uncalibrated: focal length {matrix[0, 0]:g}, size {info.width} x {info.height}. "
            "Calibrate the camera, or give its lens in a rig file."
        )
    roi = info.roi
    size = roi.width or width, roi.height or height
    pinhole = map(float, (matrix[0, 0], matrix[1, 1], matrix[0, 2] - roi.x_offset, matrix[1, 2] - roi.y_offset))
    fx, fy, cx, cy = pinhole
    if rectified:
        turn = np.reshape(info.r, (3, 3))
        is_turn = (abs(turn) < 2).all() and abs(turn @ turn.T - np.eye(3)).max() < 0.01
        baseline = (matrix[0, 3] / fx, matrix[1, 3] / fy, 0.0) if projected else (0.0, 0.0, 0.0)
        if projected and matrix[2, 3]:
            baseline -= matrix[2, 3] * np.array([matrix[0, 2] / fx, matrix[1, 2] / fy, -1])
        shift = Transform.from_parts(f"{frame_id}_rectified", frame_id, turn if is_turn else np.eye(3), baseline)
        return CameraModel(*size, fx, fy, cx, cy), shift
    distortion = tuple(map(float, np.trim_zeros(np.asarray(info.d, float), "b")))
    model = model_named(info.distortion_model)
    if model == "plumb_bob" and len(distortion) > COEFFICIENTS[model]:  # OpenCV's longer lists keep the name
        model = "rational_polynomial"
    if model not in COEFFICIENTS and not distortion:
        model = "plumb_bob"
    if len(distortion) > COEFFICIENTS.get(model, -1) or not (np.abs(distortion) < LARGEST_PX).all():
        raise PerceptionError(
            f"Its CameraInfo has the model {model!r:.40} with the coefficients {distortion[:14]}, and these are read: "
            f"{COEFFICIENTS}. Use the rectified image, or give the lens in a rig file."
        )
    return CameraModel(*size, fx, fy, cx, cy, model, distortion), None


def fit_intrinsics(intrinsics: CameraModel, width: int, height: int) -> CameraModel:
    """Binned or scaled images keep their lens. Cropped ones have lost it."""
    if abs(width / intrinsics.width * intrinsics.height - height) > 1.5:
        raise PerceptionError(
            f"The image is {width} x {height}, but its intrinsics are for {intrinsics.width} x {intrinsics.height}. "
            "Publish the CameraInfo of this size, or give the lens in a rig file."
        )
    return intrinsics.resized(width, height)


def reduced_intrinsics(intrinsics: CameraModel, factor: int, width: int, height: int) -> CameraModel:
    """For a JPEG that was decoded at a fraction of its size, which rounds up."""
    whole = replace(intrinsics, width=width * factor, height=height * factor)
    return whole.resized(width, height) if factor > 1 else intrinsics
