"""A depth camera's point cloud, back to the depth image that it was made from. It needs no CameraInfo."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.frame_names import is_shared_frame, is_world_frame
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL
from fusion_perception.ingest.clouds import decode_lidar, frame_id_of
from fusion_perception.ingest.depth_images import FOCAL_PX, inverted

# A cloud shows no field of view where it has no points, so each gets one that holds any depth camera's.
MAX_SLOPE = 1.8  # 61 degrees from the axis
MIN_HALF_VIEW = (0.6, 0.4)  # as slopes, across and down. No depth camera sees less, so what is missing there is blind.
MIN_AHEAD_SHARE = 0.9
MIN_FOCAL_PX = 20.0
SPACING_MARGIN = 1.05  # pixels that are a little wider than the points' spacing leave no gaps
SAMPLED_PAIRS = 2_000


@dataclass(frozen=True, eq=False)
class CloudImage:
    inverse_depth: Array
    intrinsics: CameraModel
    in_body_axes: bool  # the cloud had x forward and z up, as a ZED's has. The image is in optical axes.


def cloud_as_image(cloud: Any) -> CloudImage:
    frame_id = frame_id_of(cloud)
    points = decode_lidar(cloud)[:, :3]
    sample = points[:: len(points) // SAMPLED_PAIRS + 1]
    as_optical = _share_ahead(sample)
    as_body = _share_ahead(sample @ BODY_FROM_OPTICAL)
    moved = frame_id and (is_shared_frame(frame_id) or is_world_frame(frame_id))
    if moved or max(as_optical, as_body) < MIN_AHEAD_SHARE:
        raise PerceptionError(
            f"Its points come in {frame_id!r}, and are no camera's view from that frame's origin. "
            "Publish the depth image, or the point cloud in the camera's own frame."
        )
    named_optical = "optical" in frame_id.lower()
    in_body_axes = as_optical < MIN_AHEAD_SHARE if named_optical else as_body >= MIN_AHEAD_SHARE
    x, y, z = (-points[:, 1], -points[:, 2], points[:, 0]) if in_body_axes else points.T
    inverse = inverted(z)
    across = x * inverse
    down = y * inverse
    kept = (inverse > 0) & (abs(across) < MAX_SLOPE) & (abs(down) < MAX_SLOPE)
    across, down, inverse = across[kept], down[kept], inverse[kept]

    focal_px = _focal_px(across, down)
    half_width = int(focal_px * abs(across).max(initial=MIN_HALF_VIEW[0]))
    half_height = int(focal_px * abs(down).max(initial=MIN_HALF_VIEW[1]))
    intrinsics = CameraModel(2 * half_width + 1, 2 * half_height + 1, focal_px, focal_px, half_width, half_height)
    image = np.zeros((intrinsics.height, intrinsics.width), np.float32)
    _draw_nearest(across * focal_px + half_width, down * focal_px + half_height, inverse, image)
    return CloudImage(image, intrinsics, in_body_axes)


def _share_ahead(optical: Array) -> float:
    if not len(optical):
        return 1.0
    return float((abs(optical[:, :2]).max(axis=1) < MAX_SLOPE * optical[:, 2]).mean())


def _focal_px(across: Array, down: Array) -> float:
    """From the spacing of the points. Drivers keep them in the order of the pixels, and a voxel filter does not."""
    if len(across) < 2:
        return FOCAL_PX
    first = np.arange(0, len(across) - 1, len(across) // SAMPLED_PAIRS + 1)
    by_order = np.median(np.hypot(across[first + 1] - across[first], down[first + 1] - down[first]))
    by_count = np.sqrt(np.ptp(across) * np.ptp(down) / len(across))
    spacing = SPACING_MARGIN * min(by_order, 2 * by_count)
    return float(np.clip(np.floor(1 / max(spacing, 1e-6)), MIN_FOCAL_PX, FOCAL_PX))


@njit(cache=True, nogil=True)
def _draw_nearest(columns: Array, rows: Array, inverse: Array, image: Array) -> None:
    """Each pixel takes the point that is nearest to its middle. The nearest in depth would pick out the noise."""
    misses = np.full(image.shape, np.inf, np.float32)
    for i in range(len(inverse)):
        row = int(np.floor(rows[i] + 0.5))
        column = int(np.floor(columns[i] + 0.5))
        if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
            miss = abs(rows[i] - row) + abs(columns[i] - column)
            if miss < misses[row, column]:
                misses[row, column] = miss
                image[row, column] = inverse[i]
