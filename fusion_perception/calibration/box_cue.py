"""The widest cue: the LiDAR's 3D boxes against the camera's 2D boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from fusion_perception.calibration.belief import SHIFT, TIME, TURN, Belief, camera_change, fit
from fusion_perception.calibration.edge_cue import camera_from_keyframe, static_velocities
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.projection import project_corners

MIN_DEPTH_M = 4.0
MAX_DEPTH_M = 60.0
# A 2D box this near the image's edge may be cut off.
EDGE_PX = 3
# Two boxes may be one object if their centres, and the logarithms of their widths and heights, differ by less.
MAX_OFFSET_RAD = np.radians(10.0)
MAX_LOG_SIZE_RATIO = np.array([0.45, 0.3])
VOTE_SIGMA_RAD = np.radians(1.0)
MAX_VOTERS = 300
# The sigma of a box's centre is a floor plus a share of the box's size.
SIGMA_FLOOR_RAD = np.radians(0.2)
SIGMA_SHARE = 0.04
MIN_MATCHES = 8
# Chance matches a few boxes, but not this share of them.
MIN_MATCHED_SHARE = 0.4
# One object is seen in about this many keyframes, with much the same error.
REPEATS = 4
BIAS = camera_change((0.35, 0.25, 0.5), 0, 25)


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Every 3D box with every 2D box of its keyframe. Places and sizes in the image are in focal lengths."""

    intrinsics: CameraModel
    corners: Array  # (boxes, 8, 3) in the optical frame
    velocities: Array  # of those corners
    box: Array  # (pairs,) which 3D box
    centre: Array  # (pairs, 2) of the 2D box
    size: Array

    def projected(self, change: Array) -> tuple[Array, Array]:
        """For each pair, the offset between the two centres, and the size of the 3D box in the image."""
        shifted = self.corners + self.velocities * change[TIME] - change[SHIFT]
        rectangles, projected_share = project_corners(shifted @ cv2.Rodrigues(change[TURN])[0], self.intrinsics)
        rectangles[projected_share < 1] = np.nan
        low, high = np.split(rectangles[self.box] / self.intrinsics.fx, 2, axis=1)
        return np.nan_to_num((low + high) / 2 - self.centre, nan=1.0), np.nan_to_num(high - low, nan=1e-6)

    def residuals(self, matched: Array, sigma: Array, change: Array) -> Array:
        offsets, _ = self.projected(change)
        return np.asarray((offsets / sigma)[matched].ravel())

    def best_of_each_box(self, distance: Array) -> Array:
        order = np.lexsort((distance, self.box))
        _, firsts = np.unique(self.box[order], return_index=True)
        return np.asarray(order[firsts])


def box_belief(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, prior: Belief) -> Belief | None:
    pairs = _pairs(keyframes, name, calibrations)
    if pairs is None:
        return None
    offsets, projected_size = pairs.projected(prior.mean)
    similar_size = abs(np.log(projected_size / pairs.size)) < MAX_LOG_SIZE_RATIO
    candidates = (similar_size & (abs(offsets) < MAX_OFFSET_RAD)).all(axis=1)
    if candidates.sum() < MIN_MATCHES:
        return None

    offsets = offsets - _commonest(offsets[candidates])
    sigma = SIGMA_FLOOR_RAD + SIGMA_SHARE * pairs.size
    belief = prior
    for slack in (4.0, 2.0, 1.0):
        distance = np.where(candidates, np.linalg.norm(offsets / sigma, axis=1), np.inf)
        matched = pairs.best_of_each_box(distance)
        matched = matched[distance[matched] < 3 * slack]
        if len(matched) < MIN_MATCHES:
            return None
        belief = fit(partial(pairs.residuals, matched, sigma * slack), belief.mean, prior, rounds=2)
        offsets, _ = pairs.projected(belief.mean)
    if len(matched) < MIN_MATCHED_SHARE * len(np.unique(pairs.box[candidates])):
        return None
    return belief.weakened(REPEATS).with_bias(BIAS)


def _pairs(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> _Pairs | None:
    parts = []
    intrinsics = None
    count = 0
    for keyframe in keyframes:
        shot = keyframe.shots.get(name)
        if shot is None or shot.boxes is None or not keyframe.boxes:
            continue
        intrinsics = shot.intrinsics
        camera_from_base = camera_from_keyframe(keyframe, shot, shot.late_s, calibrations[name])
        in_base = keyframe.boxes.corners()
        optical = in_base @ camera_from_base[:3, :3].T + camera_from_base[:3, 3]
        depth_m = optical[..., 2].min(axis=1)
        rows = np.flatnonzero((depth_m > MIN_DEPTH_M) & (depth_m < MAX_DEPTH_M))
        velocities = static_velocities(keyframe, in_base[rows], camera_from_base)
        whole = _whole_rectangles(shot.boxes.corners_px, intrinsics)
        numbers = count + np.arange(len(rows))
        parts.append((optical[rows], velocities, np.repeat(numbers, len(whole)), np.tile(whole, (len(rows), 1))))
        count += len(rows)
    if intrinsics is None or count < MIN_MATCHES:
        return None
    corners, velocities, box, rectangles = map(np.concatenate, zip(*parts, strict=True))
    centre = (rectangles[:, :2] + rectangles[:, 2:]) / 2 / intrinsics.fx
    size = (rectangles[:, 2:] - rectangles[:, :2]).clip(1) / intrinsics.fx
    return _Pairs(intrinsics, corners, velocities, box, centre, size)


def _whole_rectangles(rectangles: Array, intrinsics: CameraModel) -> Array:
    last_px = np.array([intrinsics.width - 1, intrinsics.height - 1])
    inside = (rectangles[:, :2] > EDGE_PX) & (rectangles[:, 2:] < last_px - EDGE_PX)
    return np.asarray(rectangles[inside.all(axis=1)])


def _commonest(offsets: Array) -> Array:
    """The true pairs share one offset, which is the camera's error, while the false ones scatter."""
    voters = offsets[:: len(offsets) // MAX_VOTERS + 1]
    squares = (((voters[:, None] - voters) / VOTE_SIGMA_RAD) ** 2).sum(axis=2)
    votes = np.exp(-squares / 2).sum(axis=1)
    return np.asarray(voters[votes.argmax()])
