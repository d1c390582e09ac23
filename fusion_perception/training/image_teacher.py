"""Distillation for the camera network: a large 2D detector labels images, which are then model-labelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from fusion_perception.detectors.pillar_fusion.heads import VEHICLES
from fusion_perception.errors import require
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.iou import areas, shared_areas
from fusion_perception.training.loop import device
from fusion_perception.training.pictures import SOLID_TARGET, Picture
from fusion_perception.training.scenes import CYCLIST, PEDESTRIAN

TEACHER = "facebook/detr-resnet-50"
TEACHER_TERMS = f"{TEACHER} (Apache-2.0)"
INPUT_AREA_PX = 800 * 640
INPUT_MULTIPLE = 96  # few shapes, and so full batches
GPU_BATCH = 16
REPORT_EVERY = 1000
# The teacher's boxes are objects from the first score up, and background below the second.
SURE_SCORE = 0.75
DOUBTFUL_SCORE = 0.3
MAX_OVERLAP = 0.65
MIN_PERSON_ASPECT = 1.3  # a squatter box shows little but a head
LABELLED_SHARE = 0.5  # of a teacher's box: where a label covers this much, it is that object


def taught(pictures: Sequence[Picture], store: Path, report: Callable[[str], None]) -> list[Picture]:
    """With the teacher's boxes beside their own. Its answers are kept in `store`, for a run that resumes."""
    if not store.exists():
        found = _detect([picture.image for picture in pictures], report)
        partial = store.with_suffix(".partial.npy")
        np.save(partial, np.vstack([np.insert(rows, 0, number, axis=1) for number, rows in enumerate(found)]))
        partial.replace(store)
    rows = np.load(store)
    parts = np.split(rows[:, 1:], np.searchsorted(rows[:, 0], np.arange(1, len(pictures))))
    return [_with_boxes(picture, part) for picture, part in zip(pictures, parts, strict=True)]


def road_users(corners: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Boxes, their labels, and which are sure. The teacher's `cyclist` is a two-wheeler, ridden or not."""
    label = scores.argmax(axis=1)
    is_vehicle = np.isin(label, VEHICLES)
    score = np.where(is_vehicle, scores[:, VEHICLES].sum(axis=1), scores.max(axis=1))
    rectangles = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist()
    kinds = np.where(is_vehicle, 0, label).tolist()
    kept = np.array(cv2.dnn.NMSBoxesBatched(rectangles, score.tolist(), kinds, DOUBTFUL_SCORE, MAX_OVERLAP), int)
    corners, label, is_vehicle, sure = corners[kept], label[kept], is_vehicle[kept], score[kept] >= SURE_SCORE
    walks = label == PEDESTRIAN
    wanted = label != CYCLIST
    for wheels in np.flatnonzero(label == CYCLIST):
        if (riders := walks & _sits_on(corners, corners[wheels])).any():
            both = corners[[wheels, *np.flatnonzero(riders)]]
            corners[wheels] = *both[:, :2].min(axis=0), *both[:, 2:].max(axis=0)
            sure[wheels] &= sure[riders].any()
            wanted[wheels] = True
            wanted[riders] = walks[riders] = False
    vehicles = corners[is_vehicle & sure]
    inside = shared_areas(corners, vehicles) > 0.9 * areas(corners)[:, None]
    aboard = inside & (corners[:, 3:] < 0.75 * vehicles[:, 3] + 0.25 * vehicles[:, 1])
    width, height = (corners[:, 2:] - corners[:, :2]).T
    sure &= ~(walks & (aboard.any(axis=1) | (height < MIN_PERSON_ASPECT * width)))
    return corners[wanted], label[wanted], sure[wanted]


def _sits_on(people: Array, wheels: Array) -> Array:
    left, top, right, bottom = wheels
    middle = (people[:, 0] + people[:, 2]) / 2
    head, feet = ((people[:, [1, 3]] - top) / max(bottom - top, 1)).T
    return np.asarray((left < middle) & (middle < right) & (head > -1.5) & (head < -0.1) & (feet > 0.1) & (feet < 1.05))


def _with_boxes(picture: Picture, rows: Array) -> Picture:
    corners, label, sure = road_users(rows[:, :4].astype(np.float64), rows[:, 4:])
    new = ~(shared_areas(corners, picture.boxes) > LABELLED_SHARE * areas(corners)[:, None]).any(axis=1)
    new &= (corners[:, 2:] - corners[:, :2] > 1).all(axis=1)
    return replace(
        picture,
        boxes=np.vstack([picture.boxes, corners[new & sure]]),
        labels=np.concatenate([picture.labels, label[new & sure]]),
        dont_care=np.vstack([picture.dont_care, corners[new & ~sure]]),
        solids=np.vstack([picture.solids, np.full(((new & sure).sum(), SOLID_TARGET), np.nan)]),
    )


def _detect(images: Sequence[Array], report: Callable[[str], None]) -> list[Array]:
    """For each image, rows of corners and the scores of our classes."""
    require("hub", "transformers")
    from fusion_perception.training.hub_camera import HubCamera
    from fusion_perception.training.hub_detector import load_hub_detector

    place = device()
    camera = HubCamera(load_hub_detector(TEACHER)).to(place).eval()
    by_shape = defaultdict(list)
    for number, image in enumerate(images):
        sides = np.array(image.shape[:2]) * np.sqrt(INPUT_AREA_PX / image[..., 0].size)
        by_shape[tuple((INPUT_MULTIPLE * (sides / INPUT_MULTIPLE).round().clip(1, 20)).astype(int).tolist())].append(
            number
        )
    size = GPU_BATCH if place == "cuda" else 1
    found: dict[int, Array] = {}
    for shape, numbers in by_shape.items():
        for batch in (numbers[first : first + size] for first in range(0, len(numbers), size)):
            if len(found) % REPORT_EVERY < len(batch):
                report(f"{TEACHER} has labelled {len(found)} of {len(images)} images")
            pixels = (torch.from_numpy(images[i]).to(place).permute(2, 0, 1)[None].float() for i in batch)
            with torch.inference_mode(), torch.autocast(place, torch.float16, enabled=place == "cuda"):
                rows = camera.detect(torch.cat([camera.resized(image, shape) for image in pixels])).cpu().numpy()
            for number, own in zip(batch, rows, strict=True):
                own = own[own[:, 4:].sum(axis=1) >= DOUBTFUL_SCORE]
                own[:, :4] = own[:, :4].clip(0, 1) * (images[number].shape[1::-1] * 2)
                found[number] = own
    return [found[number] for number in range(len(images))]
