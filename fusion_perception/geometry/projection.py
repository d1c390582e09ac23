"""From 3D boxes to image rectangles, which are rows of left, top, right and bottom."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.iou import areas
from fusion_perception.geometry.transform import Transform

_MIN_KITTI_DEPTH_M = 0.1


def project_corners(optical_corners: Array, intrinsics: CameraModel) -> tuple[Array, Array]:
    """The rectangle round each box's (N, 8, 3) corners, and the share of those corners that have a pixel.

    The corners are in the optical frame. The rectangle may reach past the image, and is NaN if no corner has a pixel.
    """
    pixels = intrinsics.project(optical_corners.reshape(-1, 3)).reshape(-1, 8, 2)
    return _bounds(pixels), np.isfinite(pixels[:, :, 0]).mean(axis=1)


def project_boxes(boxes: Boxes, intrinsics: CameraModel, camera_from_boxes: Transform) -> tuple[Array, Array]:
    """Each box's rectangle within the image, and the share of the box that it shows, which is 0 out of view."""
    whole, projected_share = project_corners(camera_from_boxes.apply(boxes.corners()), intrinsics)
    whole = np.nan_to_num(whole)
    inside = _clipped(whole, intrinsics.width, intrinsics.height)
    return inside, projected_share * areas(inside) / np.maximum(areas(whole), 1e-6)


def project_whole_boxes(boxes: Boxes, intrinsics: CameraModel, camera_from_boxes: Transform) -> Array:
    """Each box's rectangle within the image. It is NaN if any corner has no pixel, as behind the camera."""
    whole, projected_share = project_corners(camera_from_boxes.apply(boxes.corners()), intrinsics)
    whole[projected_share < 1] = np.nan
    return _clipped(whole, intrinsics.width, intrinsics.height)


def project_boxes_as_kitti(boxes: Boxes, intrinsics: CameraModel, camera_from_boxes: Transform) -> Array:
    """Each box's rectangle as KITTI's labels give it: without distortion, and ending on the image's last pixel.

    It is NaN for a box whose centre lies beside the image, since a LiDAR sees such a box but labels may leave it out.
    """
    corners = camera_from_boxes.apply(boxes.corners())
    # A corner behind the camera is pulled in front of it, which stretches the rectangle to the image's edge.
    rays = corners[..., :2] / corners[..., 2:].clip(_MIN_KITTI_DEPTH_M)
    pixels = rays * (intrinsics.fx, intrinsics.fy) + (intrinsics.cx, intrinsics.cy)
    rectangles = _clipped(_bounds(pixels), intrinsics.width - 1, intrinsics.height - 1)
    center_u = intrinsics.project(corners.mean(axis=1))[:, 0]
    has_area = (rectangles[:, 2:] > rectangles[:, :2]).all(axis=1)
    in_view = (center_u >= 0) & (center_u < intrinsics.width) & has_area
    return np.where(in_view[:, None], rectangles, np.nan)


def _bounds(pixels: Array) -> Array:
    return np.column_stack([np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)])


def _clipped(rectangles: Array, right: int, bottom: int) -> Array:
    return np.asarray(rectangles.clip(0, (right, bottom, right, bottom)))
