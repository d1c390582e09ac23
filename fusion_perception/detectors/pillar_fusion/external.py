"""Another detector's boxes as the refiner's proposals. They keep their class and their front."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.bev import Proposals
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.radar import WELL_SEEN
from fusion_perception.detectors.pillar_fusion.refiner import SCORE_POWER, refine
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.iou import paired_box_iou
from fusion_perception.runtime import Network

# The refiner's share of the result, chosen on PointRCNN's boxes for KITTI's training drives. There more than half of
# the box did better still, but the refiner has learnt from those drives.
BOX_SHARE = 0.5
SCORE_SHARE = 0.25
MIN_IOU = 0.4  # In BEV. Below this the refiner has seen another object, or one of a shape that it never learnt.
SURE_FRONT = 1e3  # log odds that outweigh the refiner's


def refine_external(
    network: Network, points: Array, ground: Ground, boxes: Boxes, channels: Array
) -> tuple[Boxes, Array]:
    """The blended boxes, and the count of voxels on each. Boxes are in the ground's level frame, and points not."""
    if not len(boxes) or not len(points):
        return boxes, np.zeros(len(boxes))
    height_m = boxes.center[:, 2] - ground.z_m(boxes.center)
    flat = replace(boxes, center=np.column_stack([boxes.center[:, :2], height_m]), score=np.ones(len(boxes)))
    forward = SURE_FRONT * np.column_stack([np.cos(boxes.yaw), np.sin(boxes.yaw)])
    proposals = Proposals(flat, np.eye(len(CLASSES))[channels], forward)
    refined, support = refine(network, ground.flatten(points), proposals)
    refined = replace(refined, center=ground.lift(refined.center), score=refined.score ** (1 / SCORE_POWER))
    return _blended(boxes, refined, support), support


def _blended(theirs: Boxes, refined: Boxes, support: Array) -> Boxes:
    """The fewer points lie on a box, the less say the refiner has: its source may have had other sensors."""
    seen = (support / WELL_SEEN).clip(max=1)
    same_object = paired_box_iou(theirs, refined)[0] >= MIN_IOU
    share = BOX_SHARE * seen * same_object
    turn = np.angle(np.exp(1j * (refined.yaw - theirs.yaw)))
    return replace(
        theirs,
        center=theirs.center + share[:, None] * (refined.center - theirs.center),
        size=theirs.size + share[:, None] * (refined.size - theirs.size),
        yaw=np.angle(np.exp(1j * (theirs.yaw + share * turn))),
        score=theirs.score + SCORE_SHARE * seen * (refined.score - theirs.score),
    )
