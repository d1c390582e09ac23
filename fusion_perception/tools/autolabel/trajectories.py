"""One object's way through a clip: smoothed, with its gaps filled and its ends carried on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tools.autolabel.links import BoxIndex
from fusion_perception.tools.autolabel.tta import averages

MIN_DETECTIONS = 3  # to fill or extend a track
SMOOTHING_S = 0.25
STANDING_MPS = 0.5
SURELY_MOVING_MPS = 3.0
# Seconds in which the belief in an unseen object falls by a factor of e. A standing one is likely still there.
STANDING_FADE_S = 8.0
MOVING_FADE_S = 1.0
BEST_DETECTIONS = 5  # their mean score is the track's
OWN_SHARE = 0.5  # the weight of a frame's own score against the track's


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A row for each frame of the clip."""

    boxes: Boxes  # in odom
    seen: Array  # whether the detector had a box there


def trace(chain: Sequence[BoxIndex], clip: Sequence[ClipFrame]) -> Trajectory:
    frames = np.array([at for at, _ in chain])
    detections = Boxes.join([clip[at].boxes_in_odom[row : row + 1] for at, row in chain])
    times_s = np.array([clip_frame.frame.stamp_ns - clip[0].frame.stamp_ns for clip_frame in clip]) / 1e9
    weight = (detections.score / (1 + detections.range_sigma_m)) ** 2 + 1e-9
    whole = averages(detections, np.zeros(len(chain), int)) if len(chain) > 1 else detections
    boxes = whole[np.zeros(len(clip), int)]
    seen = np.zeros(len(clip), bool)
    seen[frames] = True
    own = np.zeros(len(clip))
    own[frames] = detections.score
    if len(chain) < MIN_DETECTIONS:
        boxes.center[frames] = detections.center
        boxes.yaw[frames] = detections.yaw
        short = len(chain) / min(MIN_DETECTIONS, len(clip))
        return Trajectory(replace(boxes, score=own * (1 + short) / 2), seen)

    speed_mps = np.hypot(*_lines(times_s[None, frames], detections.center, weight[None])[1][0, :2])
    standing = bool(speed_mps < STANDING_MPS and np.ptp(times_s[frames]) > 0.5)
    offsets_s = times_s[frames] - times_s[:, None]  # a row for each frame of the clip, and a column for each detection
    gaps_s = abs(offsets_s)
    # Even what stands is smoothed only over some seconds, as the vehicle's own poses drift.
    window_s = np.maximum(SMOOTHING_S * (4 if standing else 1), np.sort(gaps_s, axis=1)[:, MIN_DETECTIONS - 1])
    near = weight * np.exp(-0.5 * (gaps_s / window_s[:, None]) ** 2)
    position, velocity = _lines(offsets_s, detections.center, near, standing=standing)
    axis = np.angle(near @ np.exp(2j * detections.yaw)) / 2
    ahead = velocity[:, 0] * np.cos(axis) + velocity[:, 1] * np.sin(axis)
    posed = np.array([bool(each.frame.ego and each.frame.ego.source) for each in clip])
    ahead = np.where(posed & (abs(ahead) >= SURELY_MOVING_MPS), ahead, np.cos(detections.yaw - axis[:, None]) @ weight)
    boxes = replace(boxes, center=position, yaw=axis - (ahead < 0) * np.copysign(np.pi, axis))

    belief = np.sort(detections.score)[-BEST_DETECTIONS:].sum() / min(BEST_DETECTIONS, len(clip))
    unseen_s = gaps_s.min(axis=1)
    between = (times_s > times_s[frames[0]]) & (times_s < times_s[frames[-1]])
    fade_s = STANDING_FADE_S if standing else MOVING_FADE_S
    fading = np.exp(-unseen_s / fade_s / (1 + between))
    own = np.interp(times_s, times_s[frames], detections.score, left=0, right=0)
    return Trajectory(replace(boxes, score=(OWN_SHARE * own + (1 - OWN_SHARE) * belief) * fading), seen)


def _lines(times_s: Array, positions: Array, weights: Array, standing: bool = False) -> tuple[Array, Array]:
    """For each row of times and weights, the weighted straight line's position at time 0, and its velocity."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    mean_s = (weights * times_s).sum(axis=1, keepdims=True)
    mean = weights @ positions
    if standing:
        return mean, np.zeros_like(mean)
    offsets_s = times_s - mean_s
    variance = (weights * offsets_s**2).sum(axis=1, keepdims=True)
    velocity = (weights * offsets_s) @ (positions - positions[0]) / (variance + 1e-4)
    return mean - velocity * mean_s, velocity
