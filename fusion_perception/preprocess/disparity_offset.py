"""The error that a stereo pair's calibration leaves in its disparities, found while the vehicle drives.

Cameras that toe in by 0.03 degrees move a car at 50 m by 3 m, and no single pair of images shows that. Motion does:
things flow outwards in proportion to their true disparity, and what is infinitely far stays put. Odometry only tells
where to look for them again, so its scale plays no part.

The error is a line across the columns: a toe-in shifts all alike, and a wrong focal length tilts that. It is measured
in the middle of the view, where far things lie, since a wide lens has errors of its own at the edges.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import DepthImage, StereoImages
from fusion_perception.geometry.transform import Transform

MAX_CORNERS = 400
CORNER_QUALITY = 0.005
CORNER_SPACING_PX = 6  # in the depth image
WINDOW_PX = (11, 11)
MAX_ROUND_TRIP_PX = 0.5
MAX_DISAGREEMENT_PX = 1.5  # with the dense matcher, and across the rows
MIN_TRACKS = 50
MIN_STEP_BASELINES = 6  # over a shorter step, the tracker's own errors weigh too much
FIRST_STEP_BASELINES = 1.5  # but a rough first estimate is better than none
UNKNOWN_STEP_NS = 200_000_000  # without odometry
MAX_AGE_NS = 3_000_000_000
ROBUST_SCALES_PX = (8.0, 4.0, 2.0, 1.0, 0.5, 0.5, 0.3, 0.3)
MAX_SIGMA_PX = 0.5
MAX_OFFSET_PX = 3.0
TERMS = 2
MAX_SLOPE = 0.45  # of the rays that are tracked, from the optical axis
PRIOR_SIGMA_PX = np.array([0.5, 0.5])  # of the offset on the axis, and of its rise by slope
SCATTER_PX = 0.1  # between estimates, beyond what their tracks explain
KEPT_ESTIMATES = 31
SETTLED_PERIOD_NS = 2_000_000_000  # between estimates, once so many are kept


@dataclass(frozen=True, eq=False)
class _Keyframe:
    stamp_ns: int
    ego: Ego
    depth: DepthImage
    terms_px: Array  # of the offset that its images already have


@dataclass(frozen=True, eq=False)
class _Estimate:
    terms_px: Array
    covariance: Array


class DisparityOffset:
    def __init__(self) -> None:
        self._estimates: deque[_Estimate] = deque(maxlen=KEPT_ESTIMATES)
        self._terms_px = np.zeros(TERMS)
        self._keyframe: _Keyframe | None = None
        self._estimated_ns = 0

    def by_column_px(self, pinhole: CameraModel) -> Array:
        """To be added to the disparities of the rectified images."""
        return np.asarray(_basis(_slopes(pinhole)) @ self._terms_px)

    def observe(self, depth: DepthImage, stamp_ns: int, ego: Ego) -> None:
        """The depth image was made with the present offset."""
        if len(self._estimates) == KEPT_ESTIMATES and 0 <= stamp_ns - self._estimated_ns < SETTLED_PERIOD_NS:
            return
        assert depth.stereo is not None
        now = _Keyframe(stamp_ns, ego, depth, self._terms_px)
        then = self._keyframe
        if then and 0 < stamp_ns - then.stamp_ns <= MAX_AGE_NS:
            step = _camera_step(then, now)
            baselines = MIN_STEP_BASELINES if self._estimates else FIRST_STEP_BASELINES
            short = step is not None and np.linalg.norm(step[:3, 3]) < baselines * depth.stereo.baseline_m
            if short or (step is None and stamp_ns - then.stamp_ns < UNKNOWN_STEP_NS):
                return
            self._estimated_ns = stamp_ns
            left_over = _estimate(then.depth, depth.stereo, np.eye(4) if step is None else step)
            if left_over and abs(then.terms_px + left_over.terms_px)[0] < MAX_OFFSET_PX:
                self._estimates.append(replace(left_over, terms_px=then.terms_px + left_over.terms_px))
                self._terms_px = _combined(self._estimates)
        self._keyframe = now


def _basis(slopes: Array) -> Array:
    """(N, TERMS)"""
    return np.column_stack([np.ones(len(slopes)), slopes.clip(-MAX_SLOPE, MAX_SLOPE)])


def _combined(estimates: Sequence[_Estimate]) -> Array:
    """Their weighted mean, with little weight for one that a moving vehicle has spoilt."""
    values = np.array([each.terms_px for each in estimates])
    information = np.linalg.inv([each.covariance + SCATTER_PX**2 * np.eye(TERMS) for each in estimates])
    terms_px = np.median(values, axis=0)
    for _ in range(3):
        misfit = np.einsum("ni,nij,nj->n", values - terms_px, information, values - terms_px)
        weighted = information / (1 + misfit / TERMS**2)[:, None, None]
        total = weighted.sum(axis=0) + np.diag(PRIOR_SIGMA_PX**-2)
        terms_px = np.linalg.solve(total, np.einsum("nij,nj->i", weighted, values))
    return np.asarray(terms_px)


def _slopes(pinhole: CameraModel) -> Array:
    return np.asarray((np.arange(pinhole.width) - pinhole.cx) / pinhole.fx)


def _camera_step(then: _Keyframe, now: _Keyframe) -> Array | None:
    """(4, 4) `now_from_then` of the camera, or None where the vehicle's motion is unknown."""
    if then.ego.since_ns != now.ego.since_ns or not now.ego.source:
        return None
    moved: Transform = now.ego.odom_from_base.inverse() @ then.ego.odom_from_base
    return np.asarray(now.depth.camera_from_base.matrix @ moved.matrix @ then.depth.camera_from_base.inverse().matrix)


def _estimate(then: DepthImage, now: StereoImages, step: Array) -> _Estimate | None:
    images = then.stereo
    assert images is not None
    pinhole = images.intrinsics
    px_m = pinhole.fx * images.baseline_m
    small = cv2.resize(images.left, (then.intrinsics.width, then.intrinsics.height))
    measured = ((then.inverse_depth > 0) & (abs(_slopes(then.intrinsics)) < MAX_SLOPE)).astype(np.uint8)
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
    per_term = _basis(rays[kept, 0]) / px_m
    found = _fit(rays[kept], (pixels - in_right)[kept, 0] / px_m, per_term, seen, step, pinhole.fx)
    return found if found and found.covariance[0, 0] < MAX_SIGMA_PX**2 else None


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


def _fit(rays: Array, inverse: Array, per_term: Array, seen: Array, step: Array, focal_px: float) -> _Estimate | None:
    """Robust Gauss-Newton on the camera's turn, its shift and the terms, each of which adds to inverse depth."""
    rotation = step[:3, :3]
    shift = step[:3, 3].copy()
    terms_px = np.zeros(TERMS)
    for scale_px in ROBUST_SCALES_PX:
        corrected = inverse + per_term @ terms_px
        turned = rays @ rotation.T
        moved = turned + np.outer(corrected, shift)
        depth = np.maximum(moved[:, 2:], 0.1)
        plain = moved[:, :2] / depth
        errors_px = (seen - plain) * focal_px
        by_point = np.concatenate([np.tile(np.eye(2), (len(rays), 1, 1)), -plain[:, :, None]], axis=2)
        by_point *= focal_px / depth[:, :, None]
        by_turn = np.cross(turned[:, None], by_point)
        by_shift = by_point * corrected[:, None, None]
        by_term = (by_point @ shift)[:, :, None] * per_term[:, None]
        jacobian = np.concatenate([by_turn, by_shift, by_term], axis=2)
        weights = 1 / (1 + (errors_px**2).sum(axis=1) / scale_px**2) ** 2
        information = np.einsum("n,nij,nik->jk", weights, jacobian, jacobian) + 1e-3 * np.eye(jacobian.shape[2])
        change = np.linalg.solve(information, np.einsum("n,nij,ni->j", weights, jacobian, errors_px))
        rotation = cv2.Rodrigues(change[:3])[0] @ rotation
        shift += change[3:6]
        terms_px += change[6:]
    if (weights > 0.1).sum() < MIN_TRACKS / 2:
        return None
    covariance = ROBUST_SCALES_PX[-1] ** 2 * np.linalg.inv(information)
    return _Estimate(terms_px, covariance[-TERMS:, -TERMS:])
