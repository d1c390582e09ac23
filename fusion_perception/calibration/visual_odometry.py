"""A camera's motion from one image to the next."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.calibration.edge_images import EdgeImage
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

MAX_FEATURES = 250
MIN_FEATURES = 40
RANSAC_PX = 0.5
KERNEL_PX = 0.25


def visual_step(before: EdgeImage, after: EdgeImage) -> Array | None:
    """The camera's rotation vector between two images, and the unit direction of its travel, up to its sign."""
    features = cv2.goodFeaturesToTrack(after.grey, MAX_FEATURES, 0.01, 10)
    if features is None or len(features) < MIN_FEATURES or before.pinhole != after.pinhole:
        return None
    # They are tracked backwards in time, since what lies ahead of the vehicle then stays in the image.
    no_guess = np.empty(0, np.float32)
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(after.grey, before.grey, features, no_guess, winSize=(11, 11))
    found = status[:, 0] > 0
    if found.sum() < MIN_FEATURES:
        return None
    pinhole = after.pinhole
    now = (features[found, 0] - (pinhole.cx, pinhole.cy)) / pinhole.fx
    then = (tracked[found, 0] - (pinhole.cx, pinhole.cy)) / pinhole.fx
    essential, inliers = cv2.findEssentialMat(now, then, np.eye(3), cv2.USAC_FAST, 0.99, RANSAC_PX / pinhole.fx)
    if essential is None or essential.shape != (3, 3) or inliers.sum() < MIN_FEATURES:
        return None
    *rotations, travel = cv2.decomposeEssentialMat(essential)
    smaller_rotation = max(rotations, key=np.trace)
    rotation, heading = _refined(smaller_rotation, travel[:, 0], _rays(now), _rays(then), pinhole.fx)
    twist = Transform.from_parts("", "", rotation, heading).twist(1)
    return np.concatenate([twist[3:], twist[:3]])


def _rays(normalised: Array) -> Array:
    return np.column_stack([normalised, np.ones(len(normalised))])


def _refined(rotation: Array, heading: Array, now: Array, then: Array, focal_px: float) -> tuple[Array, Array]:
    """By Gauss-Newton on the Sampson error, since RANSAC's own answer is several times too coarse."""
    for _ in range(5):
        turned = now @ rotation.T
        across_heading = np.linalg.svd(heading[None])[2][1:]
        line_then = np.cross(heading, turned)
        line_now = np.cross(then, heading)
        to_px = focal_px / np.sqrt((line_then[:, :2] ** 2 + line_now[:, :2] ** 2).sum(axis=1) + 1e-9)
        residuals_px = (then * line_then).sum(axis=1) * to_px
        by_rotation = np.cross(turned, line_now)
        by_heading = np.cross(turned, then) @ across_heading.T
        jacobian = np.column_stack([by_rotation, by_heading]) * to_px[:, None]
        weighted = jacobian.T / (1 + (residuals_px / KERNEL_PX) ** 2) ** 2
        step = np.linalg.solve(weighted @ jacobian + np.eye(5), -weighted @ residuals_px)
        rotation = cv2.Rodrigues(step[:3])[0] @ rotation
        heading = heading + step[3:] @ across_heading
        heading /= np.linalg.norm(heading)
    return rotation, heading
