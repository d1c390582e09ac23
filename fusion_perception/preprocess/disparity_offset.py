"""The error that a stereo pair's calibration leaves in all its disparities, found while the vehicle drives.

Cameras that toe in by 0.03 degrees move a car at 50 m by 3 m, and no single pair of images shows that. Motion does:
things flow outwards in proportion to their true disparity, and what is infinitely far stays put. Odometry only tells
where to look for them again, so its scale plays no part.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage, StereoImages
from fusion_perception.geometry.transform import Transform

MAX_CORNERS = 400
CORNER_QUALITY = 0.005
CORNER_SPACING_PX = 6  # in the depth image
WINDOW_PX = (11, 11)
MAX_ROUND_TRIP_PX = 0.5
MAX_DISAGREEMENT_PX = 1.5  # with the dense matcher, and across the rows
MIN_TRACKS = 50
MIN_STEP_BASELINES = 1.5  # a shorter step shows less than the pair itself does
MAX_AGE_NS = 1_000_000_000
ROBUST_SCALES_PX = (8.0, 4.0, 2.0, 1.0, 0.5, 0.5, 0.3, 0.3)
MAX_SIGMA_PX = 0.5
MAX_OFFSET_PX = 3.0
MIN_ESTIMATES = 3
KEPT_ESTIMATES = 31
SETTLED_PERIOD_NS = 2_000_000_000  # between estimates, once so many are kept


@dataclass(frozen=True, eq=False)
class _Keyframe:
    stamp_ns: int
    ego: Ego
    depth: DepthImage
    offset_px: float  # that its images already have


class DisparityOffset:
    def __init__(self) -> None:
        self._estimates_px: deque[float] = deque(maxlen=KEPT_ESTIMATES)
        self._keyframe: _Keyframe | None = None
        self._estimated_ns = 0

    @property
    def offset_px(self) -> float:
        """To be added to the disparities of the rectified images."""
        return float(np.median(self._estimates_px)) if len(self._estimates_px) >= MIN_ESTIMATES else 0.0

    def observe(self, depth: DepthImage, stamp_ns: int, ego: Ego) -> None:
        """The depth image was made with the present offset."""
        if len(self._estimates_px) == KEPT_ESTIMATES and 0 <= stamp_ns - self._estimated_ns < SETTLED_PERIOD_NS:
            return
        assert depth.stereo is not None
        now = _Keyframe(stamp_ns, ego, depth, self.offset_px)
        then = self._keyframe
        if then and 0 < stamp_ns - then.stamp_ns <= MAX_AGE_NS:
            step = _camera_step(then, now)
            if step is not None and np.linalg.norm(step[:3, 3]) < MIN_STEP_BASELINES * depth.stereo.baseline_m:
                return
            self._estimated_ns = stamp_ns
            residual_px = _estimate_px(then.depth, depth.stereo, np.eye(4) if step is None else step)
            if residual_px is not None and abs(then.offset_px + residual_px) < MAX_OFFSET_PX:
                self._estimates_px.append(then.offset_px + residual_px)
        self._keyframe = now


def _camera_step(then: _Keyframe, now: _Keyframe) -> Array | None:
    """(4, 4) `now_from_then` of the camera, or None where the vehicle's motion is unknown."""
    if then.ego.since_ns != now.ego.since_ns or not now.ego.source:
        return None
    moved: Transform = now.ego.odom_from_base.inverse() @ then.ego.odom_from_base
    return np.asarray(now.depth.camera_from_base.matrix @ moved.matrix @ then.depth.camera_from_base.inverse().matrix)


def _estimate_px(then: DepthImage, now: StereoImages, step: Array) -> float | None:
    images = then.stereo
    assert images is not None
    pinhole = images.intrinsics
    px_m = pinhole.fx * images.baseline_m
    small = cv2.resize(images.left, (then.intrinsics.width, then.intrinsics.height))
    measured = (then.inverse_depth > 0).astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(small, MAX_CORNERS, CORNER_QUALITY, CORNER_SPACING_PX, mask=measured)
    if corners is None or len(corners) < MIN_TRACKS:
        return None
    columns, rows = corners.reshape(-1, 2).astype(int).T
    inverse = then.inverse_depth[rows, columns]
    rays = np.column_stack([columns - then.intrinsics.cx, rows - then.intrinsics.cy, np.ones(len(rows))])
    rays /= (then.intrinsics.fx, then.intrinsics.fy, 1)
    pixels = pinhole.project(rays)

    expected = pixels - np.outer(inverse * px_m, (1, 0))
    in_right, paired = _tracked(images.left, images.right, pixels, expected, levels=0)
    paired &= abs(in_right - expected).max(axis=1) < MAX_DISAGREEMENT_PX
    predicted = np.nan_to_num(pinhole.project(rays @ step[:3, :3].T + np.outer(inverse, step[:3, 3])))
    later, followed = _tracked(images.left, now.left, pixels, predicted, levels=3)
    kept = paired & followed & pinhole.sees(later)
    if kept.sum() < MIN_TRACKS:
        return None
    seen = (later[kept] - (pinhole.cx, pinhole.cy)) / pinhole.fx
    found = _fit(rays[kept], (pixels - in_right)[kept, 0] / px_m, seen, step, pinhole.fx)
    if found is None or not found[1] * px_m < MAX_SIGMA_PX:
        return None
    return found[0] * px_m


def _tracked(first: Array, second: Array, pixels: Array, expected: Array, levels: int) -> tuple[Array, Array]:
    """Where each pixel lies in the second image, and whether the way back leads to it again."""

    def follow(source: Array, target: Array, start: Array, guess: Array) -> tuple[Array, Array]:
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            source,
            target,
            start.astype(np.float32),
            guess.astype(np.float32),
            winSize=WINDOW_PX,
            maxLevel=levels,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return found, status.ravel() > 0

    there, went = follow(first, second, pixels, expected)
    back, returned = follow(second, first, there, pixels + there - expected)
    return there, went & returned & (abs(back - pixels).max(axis=1) < MAX_ROUND_TRIP_PX)


def _fit(rays: Array, inverse: Array, seen: Array, step: Array, focal_px: float) -> tuple[float, float] | None:
    """Robust Gauss-Newton on the camera's turn, its shift and the offset of inverse depth. With that offset's sigma."""
    rotation = step[:3, :3]
    shift = step[:3, 3].copy()
    offset = 0.0
    for scale_px in ROBUST_SCALES_PX:
        turned = rays @ rotation.T
        moved = turned + np.outer(inverse + offset, shift)
        depth = np.maximum(moved[:, 2:], 0.1)
        plain = moved[:, :2] / depth
        errors_px = (seen - plain) * focal_px
        by_point = np.concatenate([np.tile(np.eye(2), (len(rays), 1, 1)), -plain[:, :, None]], axis=2)
        by_point *= focal_px / depth[:, :, None]
        by_turn = np.cross(turned[:, None], by_point)
        by_shift = by_point * (inverse + offset)[:, None, None]
        jacobian = np.concatenate([by_turn, by_shift, (by_point @ shift)[:, :, None]], axis=2)
        weights = 1 / (1 + (errors_px**2).sum(axis=1) / scale_px**2) ** 2
        information = np.einsum("n,nij,nik->jk", weights, jacobian, jacobian) + 1e-3 * np.eye(7)
        change = np.linalg.solve(information, np.einsum("n,nij,ni->j", weights, jacobian, errors_px))
        rotation = cv2.Rodrigues(change[:3])[0] @ rotation
        shift += change[3:6]
        offset += change[6]
    if (weights > 0.1).sum() < MIN_TRACKS / 2:
        return None
    return offset, float(ROBUST_SCALES_PX[-1] * np.sqrt(np.linalg.inv(information)[6, 6]))
