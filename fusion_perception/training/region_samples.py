"""Regions of an image crop that resemble the projections of 3D proposals, right and wrong, with their classes."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, PEOPLE
from fusion_perception.detectors.pillar_fusion.regions import part_rows
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.iou import areas, iou_2d, shared_areas
from fusion_perception.training.pictures import Picture

NOTHING = len(CLASSES)
UNSURE = -1
ON_OBJECTS = 24
BESIDE_OBJECTS = 16
ANYWHERE = 88
ASPECTS = (0.35, 0.45, 0.6, 0.9, 1.3, 2.4)  # width by height, from a person to a car's side
HEIGHTS_PX = (14, 200)
SMALLEST_PX = (3, 8)
# A region shows an object from the first IoU up, and nothing below the second.
OBJECT_IOU = 0.45
NOTHING_IOU = 0.2


def region_targets(crop: Picture, size: tuple[int, int], rng: np.random.Generator) -> dict[str, Array]:
    """`size` is the crop's width and height."""
    limits = np.tile(size, 2)
    boxes = crop.boxes.clip(0, limits)
    shown = (boxes[:, 2:] - boxes[:, :2] >= SMALLEST_PX).all(axis=1) & (areas(boxes) > 0.25 * areas(crop.boxes))
    unsure = np.vstack([crop.dont_care, boxes[~shown]])
    boxes = boxes[shown]
    labels = crop.labels[shown]

    lowest, highest = np.log(HEIGHTS_PX)
    heights = np.exp(rng.uniform(lowest, highest, ON_OBJECTS + BESIDE_OBJECTS + ANYWHERE))
    sides = np.column_stack([heights * rng.choice(ASPECTS, len(heights)), heights])
    middles = rng.uniform(0, size, sides.shape)
    if len(boxes):
        chosen = rng.integers(len(boxes), size=ON_OBJECTS + BESIDE_OBJECTS)
        spread = np.repeat([0.09, 0.6], [ON_OBJECTS, BESIDE_OBJECTS])[:, None]
        own = boxes[chosen, 2:] - boxes[chosen, :2]
        middles[: len(own)] = boxes[chosen, :2] + own * rng.normal(0.5, spread, own.shape)
        # The outline of a 3D box is wider than the person in it.
        own[:, 0] *= 1 + np.isin(labels[chosen], PEOPLE) * rng.uniform(0, 0.6, len(own))
        sides[: len(own)] = own * np.exp(rng.normal(0.03, spread, own.shape))
    regions = np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, limits)

    iou = np.column_stack([iou_2d(regions, boxes), np.full(len(regions), OBJECT_IOU)])
    label = np.append(labels, NOTHING)[iou.argmax(axis=1)]
    doubtful = iou[:, :-1].max(axis=1, initial=0) > NOTHING_IOU
    doubtful |= shared_areas(regions, unsure).sum(axis=1) > NOTHING_IOU * areas(regions)
    label[(label == NOTHING) & doubtful] = UNSURE
    label[(regions[:, 2:] - regions[:, :2] < SMALLEST_PX).any(axis=1)] = UNSURE
    return {"parts": part_rows(regions / STRIDE, (size[1] // STRIDE, size[0] // STRIDE)), "shows": label}
