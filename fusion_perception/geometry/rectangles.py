"""Rectangles in an image, as rows of left, top, right and bottom."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform


def areas(rectangles: Array) -> Array:
    return np.asarray((rectangles[:, 2:] - rectangles[:, :2]).prod(axis=1))


def shared_areas(first: Array, second: Array) -> Array:
    """(first, second)"""
    width, height = (
        np.minimum(first[:, k + 2, None], second[:, k + 2]) - np.maximum(first[:, k, None], second[:, k])
        for k in (0, 1)
    )
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))


def iou_2d(first: Array, second: Array) -> Array:
    """(first, second) intersection over union."""
    shared = shared_areas(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-6))


def project_boxes(boxes: Boxes, intrinsics: CameraModel, camera_from_boxes: Transform) -> tuple[Array, Array]:
    """Each box's rectangle within the image, and the part of the box that it shows. That is 0 for one not seen."""
    pixels = intrinsics.project(camera_from_boxes.apply(boxes.corners().reshape(-1, 3))).reshape(-1, 8, 2)
    whole = np.nan_to_num(np.column_stack([np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)]))
    inside = whole.clip(0, (intrinsics.width, intrinsics.height) * 2)
    return inside, np.isfinite(pixels[:, :, 0]).mean(axis=1) * areas(inside) / np.maximum(areas(whole), 1e-6)
