"""3D boxes from one camera alone. All goes by the directions of rays, so it follows any lens and mount."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.heads import TYPICAL_SIZE_M
from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.projection import project_boxes
from fusion_perception.geometry.rays import rays_through

# The columns of the monocular head's code. The centre is measured from the 2D box's, in its width and height. Angles
# are measured from the ray. The span is the 2D box's height in metres at the centre's range, so it gives that range.
CENTRE = slice(0, 2)
LOG_SIZE = slice(2, 5)
DOUBLE_ANGLE = slice(5, 7)
FORWARD = slice(7, 9)
LOG_SPAN = 9
LOG_SIGMA = 10
CODE = 11
# Without that head: a typical object, seen from behind.
PLAIN_SPAN = 1.08
PLAIN_SIGMA = 0.1
CUT_OFF_SIGMA = 0.25
FIT_SHARES = np.array([0.15, 0.25])  # how far the range follows the 2D box's width and height
BOTTOM_NOISE_RAD = 0.006
EDGE = 0.01


@dataclass(frozen=True)
class GroundSigma:
    pitch_rad: float
    height_m: float


MEASURED = GroundSigma(0.003, 0.05)
MOUNTED = GroundSigma(0.012, 0.15)
GUESSED = GroundSigma(0.03, 0.5)


@dataclass(frozen=True, eq=False)
class Guesses:
    """One for each 2D box, in the ground's level frame."""

    boxes: Boxes  # with the 2D box's score
    camera_m: Array  # (3,)
    sigma: Array  # the standard deviation of the log of the range

    @property
    def range_m(self) -> Array:
        return np.asarray(np.hypot(*(self.boxes.center - self.camera_m)[:, :2].T))

    @property
    def bearing(self) -> Array:
        x, y, _ = (self.boxes.center - self.camera_m).T
        return np.asarray(np.arctan2(y, x))

    @property
    def near_side_m(self) -> Array:
        """How much nearer than its centre each box begins."""
        angle = self.boxes.yaw - self.bearing
        length, width, _ = self.boxes.size.T / 2
        return np.asarray(abs(np.cos(angle)) * length + abs(np.sin(angle)) * width)

    def __getitem__(self, which: Array) -> Guesses:
        return Guesses(self.boxes[which], self.camera_m, self.sigma[which])

    def farther(self, factor: Array) -> Guesses:
        """Slid along their rays."""
        center = self.camera_m + (self.boxes.center - self.camera_m) * factor[:, None]
        return replace(self, boxes=replace(self.boxes, center=center))


def guess_boxes(detections_2d: Detections2D, ground: Ground, ground_sigma: GroundSigma) -> Guesses:
    """The 2D detections' transform starts from the level frame."""
    intrinsics = detections_2d.intrinsics
    found = detections_2d.boxes
    level_from_camera = detections_2d.camera_from_cloud.inverse()
    corners = found.corners_px
    label = found.scores.argmax(axis=1)
    whole = (corners[:, :2] > EDGE * intrinsics.height) & (
        corners[:, 2:] < np.subtract((intrinsics.width, intrinsics.height), EDGE * intrinsics.height)
    )
    code = found.solids if found.solids is not None and found.solids.shape[1] == CODE else _plain(label, whole[:, 1])
    code = code.astype(np.float64).clip(-5, 5)

    def rays(u: Array, v: Array) -> Array:
        """Each goes one metre over the ground."""
        level = rays_through(intrinsics, np.column_stack([u, v])) @ level_from_camera.rotation.T
        return np.asarray(level / np.maximum(np.hypot(level[:, :1], level[:, 1:2]), 1e-6))

    extent = np.maximum(corners[:, 2:] - corners[:, :2], 1)
    u, v = (corners[:, :2] + extent * (0.5 + code[:, CENTRE].clip(-1, 1))).T
    ray = rays(u, v)
    top = rays(u, corners[:, 1])[:, 2]
    bottom = rays(u, corners[:, 3])[:, 2]
    range_m = np.exp(code[:, LOG_SPAN]) / np.maximum(top - bottom, 1e-3)
    angle = np.arctan2(*code[:, DOUBLE_ANGLE].T) / 2
    angle += np.pi * (code[:, FORWARD.start] * np.cos(angle) + code[:, FORWARD.start + 1] * np.sin(angle) < 0)
    center = level_from_camera.translation_m + ray * range_m[:, None]
    yaw = angle + np.arctan2(ray[:, 1], ray[:, 0])
    boxes = Boxes(
        center, np.exp(code[:, LOG_SIZE]), (yaw + np.pi) % (2 * np.pi) - np.pi, label, found.scores.max(axis=1)
    )
    guesses = Guesses(boxes, level_from_camera.translation_m, np.exp(code[:, LOG_SIGMA]))

    drawn = project_boxes(boxes, intrinsics, detections_2d.camera_from_cloud)[0]
    misfit = np.log(np.maximum(drawn[:, 2:] - drawn[:, :2], 1) / extent).clip(-0.25, 0.25)
    guesses = guesses.farther(np.exp((misfit * whole) @ FIT_SHARES))
    return _on_the_ground(guesses, bottom, whole[:, 1], ground, ground_sigma)


def _plain(label: Array, whole: Array) -> Array:
    code = np.zeros((len(label), CODE))
    code[:, LOG_SIZE] = np.log(TYPICAL_SIZE_M[label])
    code[:, LOG_SPAN] = np.log(PLAIN_SPAN * TYPICAL_SIZE_M[label, 2])
    code[:, DOUBLE_ANGLE.start + 1] = 1
    code[:, LOG_SIGMA] = np.log(np.where(whole, PLAIN_SIGMA, CUT_OFF_SIGMA))
    return code


def _on_the_ground(guesses: Guesses, bottom: Array, whole: Array, ground: Ground, sigma: GroundSigma) -> Guesses:
    """A Kalman update by the slope of the ray to each box's lower edge. All share the ground's errors."""
    range_m = guesses.range_m
    variance = guesses.sigma**2
    near_m = np.maximum(range_m - guesses.near_side_m, 1.0)
    slope = (ground.z_m(guesses.boxes.center) - guesses.camera_m[2]) / near_m
    gain = -slope * range_m / near_m * whole
    own = BOTTOM_NOISE_RAD**2 + (0.05 / near_m) ** 2 + gain**2 * variance
    shared = sigma.pitch_rad**2 + sigma.height_m**2 * np.outer(1 / near_m, 1 / near_m)
    # An edge far from its place is hidden behind something, or on another road.
    own += np.maximum((bottom - slope) ** 2 - 4 * (own + shared.diagonal()), 0) + ~whole
    trust = np.linalg.inv(np.diag(own) + shared)
    moved = guesses.farther(np.exp(variance * gain * (trust @ (bottom - slope))))
    return replace(moved, sigma=np.sqrt(variance * (1 - variance * gain**2 * trust.diagonal())))
