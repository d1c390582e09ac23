"""What the points, the cameras and the radars say about the boxes of the tracks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.agreement import compare
from fusion_perception.detectors.pillar_fusion.bev import Proposals
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, NO_CHANNEL, PEOPLE, channels_of
from fusion_perception.detectors.pillar_fusion.refiner import CONTEXT_M, refine
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.runtime import Network
from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tools.autolabel.trajectories import Trajectory

MAX_ACCUMULATED_FRAMES = 12
MIN_ACCUMULATED_POINTS = 30
ACCUMULATED_WEIGHT = 0.5  # the refiner has learnt from single sweeps
CORE = (0.7, 0.6, 0.3)  # the part of a box through which no ray passes while the object is there
CORE_RISE = (0.0, 0.0, -0.1)  # of its middle, as a share of the box's size: it lies below a car's windows
RAY_CONE = 0.3  # the tangent of the widest angle between a box's middle and a ray that counts
MISS_PENALTY = 0.5  # the share of its score that a box loses where the cameras plainly see nothing
TWO_SENSOR_GAIN = 1.3  # the gain for a box that both a camera and a radar confirm
FEW_RETURNS = 2
FEW_POINTS = 20
FAR_M = 70.0


def with_accumulated_size(trajectory: Trajectory, clip: Sequence[ClipFrame], refiner: Network) -> Trajectory:
    """One size for the whole track, from its points of many frames accumulated where it was seen best."""
    best = [at for at in np.argsort(-trajectory.boxes.score) if trajectory.seen[at]]
    best = [best[0], *best[1 :: len(best) // MAX_ACCUMULATED_FRAMES + 1]]
    boxes = [trajectory.boxes[[at]].moved(clip[at].odom_from_base.inverse()) for at in best]
    accumulated = []
    for at, box in zip(best, boxes, strict=True):
        points = clip[at].frame.points
        near = abs(points[:, 0] - float(box.center[0, 0])) < float(box.size[0, 0]) + CONTEXT_M
        points = points.compress(near, axis=0)[:, :3]
        accumulated.append(_pose(box).inverse().apply(points[box.contains(points, CONTEXT_M)[0]]))
    ground = clip[best[0]].ground
    points = _pose(boxes[0]).apply(np.vstack(accumulated))
    if len(best) == 1 or boxes[0].contains(points).sum() < MIN_ACCUMULATED_POINTS:
        return trajectory
    flat = replace(boxes[0].moved(ground.level_from_cloud), center=ground.flatten(boxes[0].center))
    heading = 10 * np.column_stack([np.cos(flat.yaw), np.sin(flat.yaw)])
    any_class = np.ones((1, len(CLASSES)))  # only the size is taken
    refined = refine(refiner, ground.flatten(points), Proposals(flat, any_class, heading))[0]
    return replace(
        trajectory,
        boxes=replace(trajectory.boxes, size=trajectory.boxes.size + ACCUMULATED_WEIGHT * (refined.size - flat.size)),
    )


def _pose(box: Boxes) -> Transform:
    cos = np.cos(box.yaw[0])
    sin = np.sin(box.yaw[0])
    return Transform.from_parts(box.frame, "box", [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], box.center[0])


def rescored(boxes: Boxes, seen: Array, clip_frame: ClipFrame, likes: Mapping[str, str]) -> Boxes:
    """A box sinks where the cameras plainly see nothing, and a filled one also where the LiDAR sees through it.

    It rises with a 2D box, and most where a radar hears it too: that is how far objects get pseudo-labels.
    `likes` names, for each own class, the built-in class as which the camera network finds it.
    """
    score = boxes.score.copy()
    for row in np.flatnonzero(~seen):
        through, stopped = _rays(boxes[[int(row)]], clip_frame)
        score[row] *= (stopped + 2) / (stopped + through + 2)
    as_built_in = boxes.named([likes.get(name, name) for name in boxes.names.tolist()])
    channels = channels_of(as_built_in)
    known = channels != NO_CHANNEL  # the camera network has no say on the other classes
    confirmed, missed = np.zeros((2, len(boxes)))
    confirmed[known], missed[known] = _cameras(replace(as_built_in, score=score)[known], clip_frame)
    detected_people = seen & np.isin(channels, PEOPLE)  # cameras miss many people
    score *= 1 - MISS_PENALTY * missed * ~detected_people
    score += confirmed * score * (1 - score)
    returns = replace(boxes, size=boxes.size * (1, 1, 10)).contains(clip_frame.frame.radar, 0.3).sum(axis=1)
    heard = returns / (returns + FEW_RETURNS)
    return replace(boxes, score=score + (1 - score) * np.minimum(TWO_SENSOR_GAIN * confirmed * heard, 1))


def _cameras(boxes: Boxes, clip_frame: ClipFrame) -> tuple[Array, Array]:
    """From 0 to 1, over the augmentations: how well the best camera confirms each box, and how plainly all miss it."""
    confirmed = np.zeros(len(boxes))
    missed = np.full(len(boxes), np.inf)
    for augmentations in clip_frame.all_detections_2d:
        agreements = [compare(boxes, detections_2d) for detections_2d in augmentations]
        if believed := [each for each in agreements if each.believed]:
            confirmed = np.maximum(confirmed, np.mean([each.score * each.overlap for each in believed], axis=0))
            plain = np.mean([each.plain * (each.partner < 0) for each in believed], axis=0)
            missed = np.where(believed[0].seen, np.minimum(missed, plain), missed)
    return confirmed, np.where(np.isfinite(missed), missed, 0)


def ranked(boxes: Boxes, clip_frame: ClipFrame, sure: float) -> Boxes:
    """Tracks make many boxes certain. Of those, the ones that this frame shows near and well go first."""
    rows = np.flatnonzero(boxes.score > sure)
    score = boxes.score.copy()
    points = boxes[rows].contains(clip_frame.frame.points.compress(clip_frame.standing, axis=0), 0.1).sum(axis=1)
    far = np.minimum(np.hypot(*(boxes.center[rows] - clip_frame.lidar_m)[:, :2].T) / FAR_M, 1) ** 2
    sparse = FEW_POINTS / (FEW_POINTS + points)
    score[rows] = sure + (score[rows] - sure) * (1 - sparse / 2) * (1 - far / 2)
    return replace(boxes, score=score)


def _rays(box: Boxes, clip_frame: ClipFrame) -> tuple[int, int]:
    """How many rays pass through the box's core, and how many end in the box."""
    box_from_base = _pose(box).inverse()
    towards = box.center[0, :2] - clip_frame.lidar_m[:2]
    towards /= max(np.hypot(*towards), 1e-3)
    points = clip_frame.frame.points
    through, stopped = _count_rays(
        points, clip_frame.standing, clip_frame.lidar_m.copy(), towards, box_from_base.matrix, box.size[0]
    )
    return through, stopped


@njit(cache=True, nogil=True, error_model="numpy")
def _count_rays(
    points: Array, standing: Array, lidar_m: Array, towards: Array, box_from_base: Array, size: Array
) -> tuple[int, int]:
    through = 0
    stopped = 0
    for i in range(len(points)):
        x = points[i, 0] - lidar_m[0]
        y = points[i, 1] - lidar_m[1]
        if not abs(x * towards[1] - y * towards[0]) < RAY_CONE * (x * towards[0] + y * towards[1]):
            continue
        enter = -np.inf
        leave = np.inf
        inside = True
        for axis in range(3):
            start = box_from_base[axis, 3]
            end = start
            for k in range(3):
                start += box_from_base[axis, k] * lidar_m[k]
                end += box_from_base[axis, k] * points[i, k]
            middle = CORE_RISE[axis] * size[axis]
            half = CORE[axis] * size[axis] / 2
            first = (middle - half - start) / (end - start)
            second = (middle + half - start) / (end - start)
            enter = max(enter, min(first, second))
            leave = min(leave, max(first, second))
            inside &= abs(end) < size[axis] / 2 + 0.3
        through += enter < leave < 1 and not inside
        stopped += inside and standing[i]
    return through, stopped
