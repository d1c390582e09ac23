"""One object's way through a stretch: smoothed, with its gaps filled and its ends carried on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tools.autolabel.links import Sight
from fusion_perception.tools.autolabel.tta import average

MIN_SIGHTS = 3  # to fill or extend a track
SMOOTHING_S = 0.25
STANDING_MPS = 0.5
SURELY_MOVING_MPS = 3.0
# Seconds in which the belief in an unseen object falls by a factor of e. A standing one is likely still there.
FADING_S = {True: 8.0, False: 1.0}
BEST_SIGHTS = 5
OWN_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A row for each frame of the stretch."""

    boxes: Boxes  # in odom
    seen: Array  # whether the detector had a box there


def trace(chain: Sequence[Sight], moments: Sequence[ClipFrame]) -> Trajectory:
    frames = np.array([at for at, _ in chain])
    sights = Boxes.join([moments[at].boxes[[row]].moved(moments[at].odom_from_base) for at, row in chain])
    times_s = np.array([moment.frame.stamp_ns - moments[0].frame.stamp_ns for moment in moments]) / 1e9
    weight = (sights.score / (1 + sights.range_sigma_m)) ** 2 + 1e-9
    whole = average(sights)
    boxes = whole[np.zeros(len(moments), int)]
    seen = np.isin(np.arange(len(moments)), frames)
    own = np.zeros(len(moments))
    own[frames] = sights.score
    if len(chain) < MIN_SIGHTS:
        boxes.center[frames] = sights.center
        boxes.yaw[frames] = sights.yaw
        short = len(chain) / min(MIN_SIGHTS, len(moments))
        return Trajectory(replace(boxes, score=own * (1 + short) / 2), seen)

    speed_mps = np.hypot(*_line(times_s[frames], sights.center, weight)[1][:2])
    standing = bool(speed_mps < STANDING_MPS and np.ptp(times_s[frames]) > 0.5)
    for at, time_s in enumerate(times_s):
        gaps_s = abs(times_s[frames] - time_s)
        # Even what stands is smoothed only over some seconds, as the vehicle's own poses drift.
        window_s = max(SMOOTHING_S * (4 if standing else 1), np.sort(gaps_s)[MIN_SIGHTS - 1])
        near = weight * np.exp(-0.5 * (gaps_s / window_s) ** 2)
        place, velocity = _line(times_s[frames] - time_s, sights.center, near, level=standing)
        axis = np.angle(near @ np.exp(2j * sights.yaw)) / 2
        ahead = velocity[:2] @ (np.cos(axis), np.sin(axis))
        if abs(ahead) < SURELY_MOVING_MPS or not ((ego := moments[at].frame.ego) and ego.source):
            ahead = weight @ np.cos(sights.yaw - axis)
        boxes.center[at] = place
        boxes.yaw[at] = axis - (ahead < 0) * np.copysign(np.pi, axis)

    belief = np.sort(sights.score)[-BEST_SIGHTS:].sum() / min(BEST_SIGHTS, len(moments))
    unseen_s = abs(times_s[:, None] - times_s[frames]).min(axis=1)
    between = (times_s > times_s[frames[0]]) & (times_s < times_s[frames[-1]])
    fading = np.exp(-unseen_s / FADING_S[standing] / (1 + between))
    own = np.interp(times_s, times_s[frames], sights.score, left=0, right=0)
    return Trajectory(replace(boxes, score=(OWN_SHARE * own + (1 - OWN_SHARE) * belief) * fading), seen)


def _line(times_s: Array, places: Array, weight: Array, level: bool = False) -> tuple[Array, Array]:
    """The weighted straight line's place at time 0, and its velocity."""
    weight = weight / weight.sum()
    mean_s, mean = weight @ times_s, weight @ places
    velocity = (weight * (times_s - mean_s)) @ (places - mean) / (weight @ (times_s - mean_s) ** 2 + 1e-4) * (not level)
    return mean - velocity * mean_s, velocity
