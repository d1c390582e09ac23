"""The widest cue: the LiDAR's 3D boxes against the camera's 2D boxes."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from fusion_perception.calibration.belief import SHIFT, TIME, TURN, Belief, fit, spread
from fusion_perception.calibration.edge_cue import streaming, to_camera
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.geometry.arrays import Array

DEPTH_M = (4.0, 60.0)
FARTHEST_RAD = np.radians(10.0)
VOTE_RAD = np.radians(1.0)
SIZE_RATIO = np.array([0.45, 0.3])  # logarithms, of width and height
# of a box's centre: a floor, and a share of its size
NOISE_RAD = np.radians(0.2)
NOISE_SHARE = 0.04
FEWEST = 8
REPEATS = 4  # one object is seen in many frames, with much the same error
BIAS = spread((0.35, 0.25, 0.5), 0, 25)


def box_belief(keyframes: Sequence[Keyframe], name: str, seats: Seats, prior: Belief) -> Belief | None:
    corners, speeds, seen, owner = [], [], [], []
    intrinsics, count = None, 0
    for keyframe in keyframes:
        shot = keyframe.shots.get(name)
        if shot is None or shot.boxes is None or not keyframe.boxes:
            continue
        intrinsics = shot.intrinsics
        camera = to_camera(keyframe, shot, shot.late_s, seats, name)
        flat = shot.boxes.corners_px
        flat = flat[((flat[:, :2] > 3) & (flat[:, 2:] < (intrinsics.width - 4, intrinsics.height - 4))).all(axis=1)]
        points = keyframe.boxes.corners()
        optical = points @ camera[:3, :3].T + camera[:3, 3]
        ahead = (optical[..., 2].min(axis=1) > DEPTH_M[0]) & (optical[..., 2].min(axis=1) < DEPTH_M[1])
        corners.append(optical[ahead])
        speeds.append(streaming(keyframe, points[ahead], camera))
        seen.append(np.tile(flat, (ahead.sum(), 1)))
        owner.append(count + np.repeat(np.arange(ahead.sum()), len(flat)))
        count += int(ahead.sum())
    if intrinsics is None or count < FEWEST:
        return None
    solid, speed, flat, box = map(np.concatenate, (corners, speeds, seen, owner))
    centre = (flat[:, :2] + flat[:, 2:]) / 2 / intrinsics.fx
    size = (flat[:, 2:] - flat[:, :2]).clip(1) / intrinsics.fx
    noise = NOISE_RAD + NOISE_SHARE * size

    def project(change: Array) -> tuple[Array, Array]:
        """For each pair of boxes, how far their centres are apart, and the size of the 3D one."""
        moved = (solid + speed * change[TIME] - change[SHIFT]).reshape(-1, 3) @ cv2.Rodrigues(change[TURN])[0]
        pixels = intrinsics.project(moved).reshape(-1, 8, 2) / intrinsics.fx
        low, high = pixels.min(axis=1)[box], pixels.max(axis=1)[box]
        return np.nan_to_num((low + high) / 2 - centre, nan=1.0), np.nan_to_num(high - low, nan=1e-6)

    apart, outline = project(prior.mean)
    alike = (abs(np.log(outline / size)) < SIZE_RATIO).all(axis=1) & (abs(apart) < FARTHEST_RAD).all(axis=1)
    if alike.sum() < FEWEST:
        return None
    voters = apart[alike][:: alike.sum() // 300 + 1]
    common = voters[np.exp(-(((voters[:, None] - voters) / VOTE_RAD) ** 2).sum(axis=2) / 2).sum(axis=1).argmax()]
    apart = apart - common
    belief = prior
    for slack in (4.0, 2.0, 1.0):
        distance = np.where(alike, np.linalg.norm(apart / noise, axis=1), np.inf)
        order = np.lexsort((distance, box))
        matched = order[np.unique(box[order], return_index=True)[1]]
        matched = matched[distance[matched] < 3 * slack]
        if len(matched) < FEWEST:
            return None

        def errors(change: Array, matched: Array = matched, slack: float = slack) -> Array:
            return np.asarray((project(change)[0] / noise / slack)[matched].ravel())

        belief = fit(errors, belief.mean, prior, rounds=2)
        apart = project(belief.mean)[0]
    if len(matched) < 0.4 * len(np.unique(box[alike])):  # chance matches a few
        return None
    return Belief(belief.mean, belief.information / REPEATS).blurred(BIAS)
