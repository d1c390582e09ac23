"""Turns the image of a camera that hangs at a roll upright, since the networks know only upright scenes.

The turn is part of the camera's rectification: its extrinsics stay as they are given.
"""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic

MAX_KEPT_ROLL_DEG = 15.0  # the networks bear so much, and undoing it would cut off the image's corners
_QUARTER_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


def roll_deg(base_from_camera: Transform) -> float:
    """By how much its image must be turned clockwise to stand upright."""
    right_rises, down_rises, _ = base_from_camera.rotation[2]
    return math.degrees(math.atan2(-right_rises, -down_rises))


def with_upright_images(placed: PlacedFrame) -> PlacedFrame:
    readings = []
    diagnostics = list(placed.diagnostics)
    for reading, pose in placed.readings:
        angle_deg = roll_deg(pose) if reading.kind == "camera" else 0
        if abs(angle_deg) > MAX_KEPT_ROLL_DEG:
            reading = _upright(reading, angle_deg)
            text = (
                f"By its extrinsics it hangs at a roll of {angle_deg:.0f} degrees, so its images are turned upright. "
                "If they came upright, take that roll out of its extrinsics."
            )
            diagnostics.append(Diagnostic(reading.sensor, Code.IMAGE_TURNED, text))
        readings.append((reading, pose))
    return replace(placed, readings=tuple(readings), diagnostics=tuple(diagnostics))


def _upright(reading: Reading, angle_deg: float) -> Reading:
    assert reading.intrinsics is not None
    quarters = round(angle_deg / 90)
    by_quarters = abs(angle_deg - 90 * quarters) <= MAX_KEPT_ROLL_DEG
    angle_rad = math.radians(90 * quarters if by_quarters else angle_deg)
    before = reading.rectified_from_sensor or Transform.identity(reading.frame_id)
    turn = Transform.from_rpy(f"{reading.frame_id}_upright", before.dst, (0, 0, angle_rad), (0, 0, 0))
    intrinsics, new_from_old = _turned(reading.intrinsics, turn.rotation[:2, :2])
    if by_quarters:
        image = cv2.rotate(reading.data, _QUARTER_TURNS[quarters % 4])
    else:
        size = intrinsics.width, intrinsics.height
        image = cv2.warpAffine(reading.data, new_from_old, size, borderMode=cv2.BORDER_REPLICATE)
    return replace(reading, data=image, intrinsics=intrinsics, rectified_from_sensor=turn @ before)


def _turned(old: CameraModel, turn: Array) -> tuple[CameraModel, Array]:
    """The intrinsics after a 2 x 2 turn about the optical axis, and the 2 x 3 map from old pixels to new."""
    cos, sin = abs(turn[0])
    fx, fy = (old.fx, old.fy) if cos >= sin else (old.fy, old.fx)
    linear = np.diag([fx, fy]) @ turn @ np.diag([1 / old.fx, 1 / old.fy])
    width, height = _filled_size(old.width, old.height, cos, sin)
    old_middle = np.array([old.width - 1, old.height - 1]) / 2
    shift = np.array([width - 1, height - 1]) / 2 - linear @ old_middle
    cx, cy = (linear @ (old.cx, old.cy) + shift).tolist()
    distortion = list(old.distortion)
    if old.model != "equidistant" and len(distortion) > 2:  # the tangential terms turn as a vector does
        distortion += [0.0] * (4 - len(distortion))
        distortion[3], distortion[2] = (turn @ (distortion[3], distortion[2])).tolist()
    return CameraModel(width, height, fx, fy, cx, cy, old.model, tuple(distortion)), np.column_stack([linear, shift])


def _filled_size(width: int, height: int, cos: float, sin: float) -> tuple[int, int]:
    """The largest upright rectangle within the turned image. An empty corner would pass for a clear view."""
    short, long = sorted((width, height))
    if short <= 2 * sin * cos * long or math.isclose(cos, sin, abs_tol=1e-3):
        across, along = (sin, cos) if width >= height else (cos, sin)
        return round(short / 2 / across), round(short / 2 / along)
    determinant = cos * cos - sin * sin
    return round((width * cos - height * sin) / determinant), round((height * cos - width * sin) / determinant)
