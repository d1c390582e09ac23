"""The cue that needs no overlap: the camera's own motion, from image to image, against the LiDAR's."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from fusion_perception.calibration.belief import SHIFT, TIME, TURN, Belief, fit, spread
from fusion_perception.calibration.edge_images import EdgeImage
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

FEATURES = 250
MIN_FEATURES = 40
MIN_STEPS = 15
SLOWEST_MPS = 1.5
OFFSETS_S = np.arange(-0.3, 0.301, 0.01)
BIAS = spread((0.6, 0.4, 0.5), 0, 12)
SMOOTH_S = 0.3  # odometry's noise is least midway between sweeps, which would draw the offset there
REPEATS = 16
_WILD = np.repeat([0.01, 0.15], 3)  # a larger miss is a failed step


def visual_step(before: EdgeImage, after: EdgeImage) -> Array | None:
    """The camera's rotation vector between two images, and the unit direction of its travel, up to its sign."""
    start = cv2.goodFeaturesToTrack(after.grey, FEATURES, 0.01, 10)
    if start is None or len(start) < MIN_FEATURES or before.pinhole != after.pinhole:
        return None
    # Backwards in time, since ahead of the vehicle things then stay in the image.
    end, found, _ = cv2.calcOpticalFlowPyrLK(after.grey, before.grey, start, np.empty(0, np.float32), winSize=(11, 11))
    intrinsics = after.pinhole
    now, then = (
        (pixels[found[:, 0] > 0, 0] - (intrinsics.cx, intrinsics.cy)) / intrinsics.fx for pixels in (start, end)
    )
    if len(now) < MIN_FEATURES:
        return None
    essential, agree = cv2.findEssentialMat(now, then, np.eye(3), cv2.USAC_FAST, 0.99, 0.5 / intrinsics.fx)
    if essential is None or essential.shape != (3, 3) or agree.sum() < MIN_FEATURES:
        return None
    *turns, travel = cv2.decomposeEssentialMat(essential)
    turn = max(turns, key=np.trace)
    heading = travel[:, 0]
    now, then = (np.column_stack([rays, np.ones(len(rays))]) for rays in (now, then))
    for _ in range(5):  # RANSAC's own answer is several times too coarse
        rays = now @ turn.T
        aside = np.linalg.svd(heading[None])[2][1:]
        normal = np.cross(heading, rays)
        other = np.cross(then, heading)
        scale = intrinsics.fx / np.sqrt((normal[:, :2] ** 2 + other[:, :2] ** 2).sum(axis=1) + 1e-9)
        error = (then * normal).sum(axis=1) * scale
        slopes = np.column_stack([np.cross(rays, other), np.cross(rays, then) @ aside.T]) * scale[:, None]
        weighted = slopes.T / (1 + (error / 0.25) ** 2) ** 2
        move = np.linalg.solve(weighted @ slopes + np.eye(5), -weighted @ error)
        turn = cv2.Rodrigues(move[:3])[0] @ turn
        heading = heading + move[3:] @ aside
        heading /= np.linalg.norm(heading)
    return np.roll(Transform.from_parts("", "", turn, heading).twist(1), 3)


def motion_belief(keyframes: Sequence[Keyframe], name: str, seats: Seats, prior: Belief) -> Belief | None:
    from scipy.interpolate import CubicSpline  # only `calibrate` needs it

    driven = [m for m in keyframes if m.lidar_step_s and m.twist is not None]
    shots = [(m, shot, shot.flow) for m in driven if (shot := m.shots.get(name)) and shot.flow]
    if len(shots) < MIN_STEPS:
        return None
    ends, steps = np.array([(m.time_s, m.lidar_step_s) for m in driven]).T
    twists = np.array([m.twist for m in driven])
    path = CubicSpline(ends, np.cumsum(twists * np.diff(ends, prepend=ends[0])[:, None], axis=0))
    gaps = np.cumsum(np.diff(ends, prepend=-np.inf) > 1.5 * steps)
    at = np.array([m.time_s + shot.late_s + seats[name].offset_s for m, shot, _ in shots])
    seconds = np.array([flow[0] for *_, flow in shots])
    seen = np.array([flow[1] for *_, flow in shots])
    first, last = np.searchsorted(ends, [at - seconds + OFFSETS_S[0], at + OFFSETS_S[-1]])
    usable = (first > 0) & (last < len(ends)) & (gaps[first - 1] == gaps[last.clip(0, len(ends) - 1)])
    usable &= np.linalg.norm(path(at, 1)[:, :3], axis=1) > SLOWEST_MPS
    if usable.sum() < MIN_STEPS:
        return None
    at = at[usable]
    seconds = seconds[usable]
    seen = seen[usable]
    mount = seats[name].base_from_sensor.matrix @ np.linalg.inv(shots[0][1].rectified_from_sensor)

    smooth = np.exp(-0.5 * ((at[:, None] - at) / SMOOTH_S) ** 2)
    smooth /= smooth.sum(axis=1, keepdims=True)

    def misses(change: Array) -> Array:
        step = path(at + change[TIME]) - path(at + change[TIME] - seconds)
        axes = mount[:3, :3] @ cv2.Rodrigues(change[TURN])[0]
        travel = (step[:, :3] + np.cross(step[:, 3:], mount[:3, 3] + mount[:3, :3] @ change[SHIFT])) @ axes
        travel /= np.linalg.norm(travel, axis=1, keepdims=True)
        heading = seen[:, 3:] * np.sign((travel * seen[:, 3:]).sum(axis=1, keepdims=True))
        miss = np.column_stack([step[:, 3:] @ axes - seen[:, :3], travel - heading])
        return np.asarray(smooth @ miss.clip(-_WILD, _WILD))

    def scatter(change: Array) -> Array:
        miss = misses(change)
        return np.asarray(1.5 * np.median(abs(miss - np.median(miss, axis=0)), axis=0) + np.repeat([1.5e-4, 2e-3], 3))

    starts = prior.mean + np.outer(OFFSETS_S, np.eye(len(prior.mean))[TIME])
    belief = Belief(
        min(starts, key=lambda c: np.log(scatter(c)[:3]).sum() + prior.surprise(c) / len(at)), prior.information
    )
    for slack in (8, 2, 1):
        noise = scatter(belief.mean) * slack
        belief = fit(lambda change, noise=noise: (misses(change) / noise).ravel(), belief.mean, prior, rounds=3)  # type: ignore[misc]
    return Belief(belief.mean, belief.information / REPEATS).blurred(BIAS)
