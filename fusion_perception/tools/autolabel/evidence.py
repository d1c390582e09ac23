"""What the points, the cameras and the radars say about the boxes of the tracks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.agreement import compare
from fusion_perception.detectors.pillar_fusion.bev import Proposals
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.late import PEOPLE
from fusion_perception.detectors.pillar_fusion.refiner import CONTEXT_M, refine
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.runtime import Network
from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tools.autolabel.trajectories import Trajectory

MAX_PILED = 12
MIN_PILED_POINTS = 30
PILE_TRUST = 0.5  # the refiner has learnt from single sweeps
CORE = (0.7, 0.6, 0.3)  # the part of a box through which no ray passes while the object is there
MISSED = 0.5
TWO_SENSORS = 1.3
FEW_RETURNS = 2
FEW_POINTS = 20
FAR_M = 70.0


def sized(path: Trajectory, moments: Sequence[ClipFrame], refiner: Network) -> Trajectory:
    """One size for the whole track, from its points of many frames piled up where it was seen best."""
    best = [at for at in np.argsort(-path.boxes.score) if path.seen[at]]
    best = [best[0], *best[1 :: len(best) // MAX_PILED + 1]]
    boxes = [path.boxes[[at]].moved(moments[at].odom_from_base.inverse()) for at in best]
    pile = []
    for at, box in zip(best, boxes, strict=True):
        points = moments[at].frame.points
        points = points[abs(points[:, 0] - box.center[0, 0]) < box.size[0, 0] + CONTEXT_M, :3]
        pile.append(_pose(box).inverse().apply(points[box.contains(points, CONTEXT_M)[0]]))
    ground = moments[best[0]].ground
    points = _pose(boxes[0]).apply(np.vstack(pile))
    if len(best) == 1 or boxes[0].contains(points).sum() < MIN_PILED_POINTS:
        return path
    flat = replace(boxes[0].moved(ground.level_from_cloud), center=ground.flatten(boxes[0].center))
    heading = 10 * np.column_stack([np.cos(flat.yaw), np.sin(flat.yaw)])
    any_class = np.ones((1, len(CLASSES)))  # only the size is taken
    refined = refine(refiner, ground.flatten(points), Proposals(flat, any_class, heading))[0]
    return replace(path, boxes=replace(path.boxes, size=path.boxes.size + PILE_TRUST * (refined.size - flat.size)))


def _pose(box: Boxes) -> Transform:
    return Transform.from_rpy(box.frame, "box", (0, 0, box.yaw[0]), box.center[0])


def tested(boxes: Boxes, seen: Array, moment: ClipFrame) -> Boxes:
    """A box sinks where the cameras plainly see nothing, and a filled one also where the LiDAR sees through it.

    It rises with a 2D box, and most where a radar hears it too: that is how far objects get taught.
    """
    score = boxes.score.copy()
    for row in np.flatnonzero(~seen):
        through, stopped = _rays(boxes[[int(row)]], moment)
        score[row] *= (stopped + 2) / (stopped + through + 2)
    confirmed, missed = _cameras(replace(boxes, score=score), moment)
    score *= 1 - MISSED * missed * ~(seen & np.isin(boxes.label, PEOPLE))  # cameras miss many people
    score += confirmed * score * (1 - score)
    returns = replace(boxes, size=boxes.size * (1, 1, 10)).contains(moment.frame.radar, 0.3).sum(axis=1)
    heard = returns / (returns + FEW_RETURNS)
    return replace(boxes, score=score + (1 - score) * np.minimum(TWO_SENSORS * confirmed * heard, 1))


def _cameras(boxes: Boxes, moment: ClipFrame) -> tuple[Array, Array]:
    """From 0 to 1, over the looks: how well the best camera confirms each box, and how plainly all miss it."""
    confirmed = np.zeros(len(boxes))
    missed = np.full(len(boxes), np.inf)
    for looks in moment.all_detections_2d:
        if believed := [each for each in (compare(boxes, detections_2d) for detections_2d in looks) if each.believed]:
            confirmed = np.maximum(confirmed, np.mean([each.score * each.overlap for each in believed], axis=0))
            plain = np.mean([each.plain * (each.partner < 0) for each in believed], axis=0)
            missed = np.where(believed[0].seen, np.minimum(missed, plain), missed)
    return confirmed, np.where(np.isfinite(missed), missed, 0)


def ranked(boxes: Boxes, moment: ClipFrame, sure: float) -> Boxes:
    """Tracks make many boxes certain. Of those, the ones that this frame shows near and well go first."""
    rows = np.flatnonzero(boxes.score > sure)
    score = boxes.score.copy()
    points = boxes[rows].contains(moment.frame.points[moment.standing], 0.1).sum(axis=1)
    far = np.minimum(np.hypot(*(boxes.center[rows] - moment.lidar_m)[:, :2].T) / FAR_M, 1) ** 2
    score[rows] = sure + (score[rows] - sure) * (1 - FEW_POINTS / (FEW_POINTS + points) / 2) * (1 - far / 2)
    return replace(boxes, score=score)


def _rays(box: Boxes, moment: ClipFrame) -> tuple[int, int]:
    """How many rays pass through the box's core, and how many end in the box."""
    box_from_base = _pose(box).inverse()
    points = moment.frame.points[:, :3]
    towards = box.center[0, :2] - moment.lidar_m[:2]
    rays = points[:, :2] - moment.lidar_m[:2].astype(np.float32)
    towards = (towards / max(np.hypot(*towards), 1e-3)).astype(np.float32)
    ahead = rays @ towards
    near = (ahead > 0) & (abs(rays @ (towards[::-1] * np.array((1, -1), np.float32))) < 0.3 * ahead)
    start = box_from_base.apply(moment.lidar_m)
    ends = box_from_base.apply(points[near])
    # under the windows
    half = box.size[0] * CORE / 2
    low = np.array([0, 0, -0.1 * box.size[0, 2]])
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = np.stack([low - half - start, low + half - start])[:, None] / (ends - start)
    enter = crossings.min(axis=0).max(axis=1)
    leave = crossings.max(axis=0).min(axis=1)
    inside = (abs(ends) < box.size[0] / 2 + 0.3).all(axis=1)
    return int(((enter < leave) & (leave < 1) & ~inside).sum()), int((inside & moment.standing[near]).sum())
