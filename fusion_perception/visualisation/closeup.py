"""One box close up: in BEV among its points, and in a camera's image."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import EDGES, Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.visualisation.bev import BACKGROUND
from fusion_perception.visualisation.overlay import put_text

SIDE_PX = 260
LABELLED = (60, 220, 110)
FOUND = (70, 190, 255)
SUBJECT = (255, 80, 110)
_LOW = (80, 88, 108)
_HIGH = (225, 230, 240)


def draw_from_above(cloud: Array, labelled: Boxes, found: Boxes, subject: Boxes) -> Array:
    """The cloud's x axis points up."""
    image = np.full((SIDE_PX, SIDE_PX, 3), BACKGROUND, np.uint8)
    center = subject.center[0]
    reach_m = max(4.0, 1.3 * subject.size[0, 0])

    def pixels(points: Array) -> Array:
        return np.asarray(np.round((1 - (points[..., 1::-1] - center[1::-1]) / reach_m) * SIDE_PX / 2), np.int32)

    near = cloud[(np.abs(cloud[:, :3] - center) < (reach_m, reach_m, 3)).all(axis=1)]
    high = near[:, 2] > center[2] - subject.size[0, 2] / 2 + 0.25
    for chosen, colour in ((~high, _LOW), (high, _HIGH)):
        u, v = pixels(near[chosen]).clip(0, SIDE_PX - 2).T
        image[v, u] = image[v + 1, u] = image[v, u + 1] = colour
    for boxes, colour, width in ((labelled, LABELLED, 1), (found, FOUND, 1), (subject, SUBJECT, 2)):
        for corners in boxes.corners()[:, :4]:
            heading = np.stack([corners.mean(axis=0), corners[[0, 3]].mean(axis=0)])
            cv2.polylines(image, [pixels(corners), pixels(heading)], True, colour, width, cv2.LINE_AA)
    put_text(image, f"{2 * reach_m:.0f} m across", (6, SIDE_PX - 8), _HIGH, 0.38)
    return image


def draw_in_image(rgb: Array, intrinsics: CameraModel, camera_from_cloud: Transform, subject: Boxes) -> Array:
    """The box's centre must show in the image."""
    corners = intrinsics.project(camera_from_cloud.apply(subject.corners()[0]))
    center = intrinsics.project(camera_from_cloud.apply(subject.center))[0]
    reach_px = np.clip(1.4 * np.nan_to_num(np.abs(corners - center)).max(), 50, intrinsics.height * 0.8)
    scale = SIDE_PX / 2 / reach_px
    warp = np.column_stack([np.eye(2) * scale, SIDE_PX / 2 - center * scale])
    image = cv2.warpAffine(np.ascontiguousarray(rgb), warp, (SIDE_PX, SIDE_PX), borderValue=BACKGROUND)
    edges = (corners * scale + warp[:, 2])[EDGES]
    drawable = edges[(np.abs(edges) < 1e5).all(axis=(1, 2))].astype(np.int32)
    cv2.polylines(image, list(drawable), False, SUBJECT, 1, cv2.LINE_AA)
    return image
