"""CameraInfo to intrinsics."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.camera_model import COEFFICIENTS, CameraModel, model_named
from fusion_perception.geometry.transform import Transform

MAX_PX = 1e6
# As shares of the image's size. A principal point so far from the middle in both axes was not found at this size.
MIN_ODD_OFFSET = 0.15
MAX_USUAL_OFFSET = 0.1
MIN_CROP_SHIFT = (0.04, 0.08)  # between K's principal point and P's, which rectification alone does not bring


def decode_intrinsics(
    info: Any, rectified: bool, frame_id: str, image_size: tuple[int, int] = (0, 0)
) -> tuple[CameraModel, Transform | None]:
    """Raw images go with K and D. Rectified ones go with P, and R and P's baseline move the camera."""
    projected = rectified and np.any(info.p)
    matrix = np.reshape(info.p, (3, 4)) if projected else np.reshape(info.k, (3, 3))
    width = info.width or image_size[0]
    height = info.height or image_size[1]
    if not ((abs(matrix) < MAX_PX).all() and matrix[0, 0] > 1 and matrix[1, 1] > 1 and width > 0 and height > 0):
        raise PerceptionError(
            f"Its CameraInfo is uncalibrated: focal length {matrix[0, 0]:g}, size {info.width} x {info.height}. "
            "Calibrate the camera, or give its lens in a rig file."
        )
    roi = info.roi
    size = roi.width or width, roi.height or height
    fx = float(matrix[0, 0])
    fy = float(matrix[1, 1])
    cx = float(matrix[0, 2] - roi.x_offset)
    cy = float(matrix[1, 2] - roi.y_offset)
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
    if len(distortion) > COEFFICIENTS.get(model, -1) or not (np.abs(distortion) < MAX_PX).all():
        raise PerceptionError(
            f"Its CameraInfo has the model {model!r:.40} with the coefficients {distortion[:14]}, and these are read: "
            f"{COEFFICIENTS}. Use the rectified image, or give the lens in a rig file."
        )
    return CameraModel(*size, fx, fy, cx, cy, model, distortion), None


def shows_rectified(info: Any, image_size: tuple[int, int]) -> bool:
    """Whether images that pass for raw were rectified and cropped: K is then of a larger image, and P of this one."""
    if not (np.any(info.d) and np.any(info.p)) or (info.width, info.height) != image_size:
        return False
    raw = np.reshape(info.k, (3, 3))[:2, 2] / image_size - 0.5
    rectified = np.reshape(info.p, (3, 4))[:2, 2] / image_size - 0.5
    return bool(((raw - rectified > MIN_CROP_SHIFT) & (abs(rectified) < raw)).all())


def size_meant(intrinsics: CameraModel, info: Any, image_size: tuple[int, int]) -> tuple[int, int] | None:
    """Where a driver has applied binning or scaling to only one of K and the size: the size that K is for."""
    principal_px = np.array([intrinsics.cx, intrinsics.cy])
    stated = np.array([intrinsics.width, intrinsics.height])
    cropped = info.roi.x_offset or info.roi.y_offset
    if cropped or (abs(principal_px / stated - 0.5) < MIN_ODD_OFFSET).any():
        return None
    binning = np.maximum([getattr(info, "binning_x", 1), getattr(info, "binning_y", 1)], 1)
    for size in (np.array(image_size), image_size * binning):
        if (abs(principal_px / size - 0.5) < MAX_USUAL_OFFSET).all():
            return int(size[0]), int(size[1])
    return None


def fit_intrinsics(intrinsics: CameraModel, width: int, height: int) -> CameraModel:
    """Binned or scaled images keep their intrinsics. Cropped ones have lost them."""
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
