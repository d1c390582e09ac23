"""Augmented image crops with their targets, for the camera network."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import FOCAL_PX, PADDING, STRIDE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.iou import areas, shared_areas
from fusion_perception.training.crop_pool import draw
from fusion_perception.training.pictures import SOLID_TARGET, Picture
from fusion_perception.training.region_samples import region_targets

HEIGHT = 224
WIDTH = 320
BATCH = 6
CLASS_SHARES = (0.38, 0.15, 0.3, 0.17)
ON_OBJECT_SHARE = 0.7
# Where the focal length is unknown, an image is scaled within the first range, so that its object is of the second.
SCALES = (0.2, 1.5)
OBJECT_HEIGHTS_PX = (20, 240)
MIN_PLAIN_SCALE = 0.45  # below it, an image is halved first, or it would alias
NIGHT_SHARE = 0.1


class CameraSamples:
    """Crops that favour rare classes, and pictures of high weight."""

    def __init__(self, pictures: list[Picture], weights: Array) -> None:
        self._pictures = pictures
        self._cumulative = np.cumsum(weights)
        self._objects = np.array([(i, j, label) for i, p in enumerate(pictures) for j, label in enumerate(p.labels)])
        odds = weights[self._objects[:, 0]]
        labels = self._objects[:, 2]
        self._cumulative_objects = np.cumsum(odds * np.array(CLASS_SHARES)[labels] / np.bincount(labels, odds)[labels])

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        samples = [self._sample(rng) for _ in range(BATCH * multiple)]
        return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        """A picture that was shrunk lies on another, which fills the crop."""
        image = np.full((HEIGHT, WIDTH, 3), PADDING, np.uint8)
        picture, warp = self._draw(rng)
        frame = _warped(np.array([[0, 0, *picture.image.shape[1::-1]]]), warp).clip(0, (WIDTH, HEIGHT) * 2)
        if picture.focal_px is None and areas(frame)[0] < WIDTH * HEIGHT:
            lower = _painted(image, *self._draw(rng))
            crop = _over(_painted(image, picture, warp), frame, lower)
        else:
            crop = _painted(image, picture, warp)
        targets = _targets(crop) | region_targets(crop, (WIDTH, HEIGHT), rng)
        return {"image": _recoloured(image, rng).transpose(2, 0, 1), **targets}

    def _draw(self, rng: np.random.Generator) -> tuple[Picture, Array]:
        """With the affine map from its pixels to the crop's."""
        if rng.random() < ON_OBJECT_SHARE:
            index, row, _ = self._objects[draw(self._cumulative_objects, 1, rng)[0]]
            picture = self._pictures[index]
            box = picture.boxes[row]
            middle = (box[:2] + box[2:]) / 2
            zoom = np.exp(rng.uniform(*np.log(OBJECT_HEIGHTS_PX))) / (box[3] - box[1])
        else:
            picture = self._pictures[draw(self._cumulative, 1, rng)[0]]
            middle = rng.uniform((0.05, 0.2), (0.95, 0.8)) * picture.image.shape[1::-1]
            zoom = rng.uniform(*SCALES)
        zoom = np.clip(zoom, *SCALES)
        if picture.focal_px:
            zoom = FOCAL_PX / picture.focal_px * np.exp(rng.uniform(-0.45, 0.55))
        scale = zoom * np.exp(rng.uniform(-0.08, 0.08, 2)) * (rng.choice([-1, 1]), 1)
        shift = rng.uniform((0.1, 0.25), (0.9, 0.75)) * (WIDTH, HEIGHT) - middle * scale
        return picture, np.column_stack([np.diag(scale), shift])


def _painted(image: Array, picture: Picture, warp: Array) -> Picture:
    """Paints the picture into the image, and gives it with its boxes there."""
    source = picture.image
    from_source = warp.copy()
    while from_source[1, 1] < MIN_PLAIN_SCALE and min(source.shape[:2]) > 1:
        source = cv2.resize(source, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        from_source[:, :2] *= 2
    from_source[:, 2] += (from_source.diagonal() - 1) / 2  # boxes count from a pixel's corner, OpenCV from its centre
    cv2.warpAffine(source, from_source, (WIDTH, HEIGHT), image, borderMode=cv2.BORDER_TRANSPARENT)
    scale = warp.diagonal()
    solids = picture.solids * (*scale, 1, 1, 1, np.sign(scale[0]), 1 / scale[1])
    solids[:, :2] += warp[:, 2]
    return Picture(image, None, _warped(picture.boxes, warp), picture.labels, _warped(picture.dont_care, warp), solids)


def _warped(boxes: Array, warp: Array) -> Array:
    return np.asarray(np.sort(boxes.reshape(-1, 2, 2) * warp.diagonal() + warp[:, 2], axis=1).reshape(-1, 4))


def _over(upper: Picture, frame: Array, lower: Picture) -> Picture:
    """The boxes of both. Those of the lower that the upper's frame cuts are neither right nor wrong."""
    in_crop = lower.boxes.clip(0, (WIDTH, HEIGHT) * 2)
    covered = shared_areas(in_crop, frame)[:, 0] / areas(in_crop).clip(1)
    free = covered < 0.2
    return replace(
        upper,
        boxes=np.vstack([upper.boxes, lower.boxes[free]]),
        labels=np.concatenate([upper.labels, lower.labels[free]]),
        dont_care=np.vstack([upper.dont_care, lower.dont_care, lower.boxes[~free & (covered < 0.9)]]),
        solids=np.vstack([upper.solids, lower.solids[free]]),
    )


def _recoloured(image: Array, rng: np.random.Generator) -> Array:
    """Other cameras and other light: colour mix, exposure, gamma, blur and noise."""
    saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.5, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.2:
        mix = mix[rng.permutation(3)]
    gain = np.exp(rng.uniform(-0.7, 0.35) + rng.uniform(-0.1, 0.1, (3, 1)))
    gamma = np.exp(rng.uniform(-0.5, 0.4) + 0.35 * (rng.random() < NIGHT_SHARE))
    curve = 255 * np.linspace(0, 1, 256) ** gamma
    image = cv2.LUT(cv2.transform(image, mix * gain), curve.astype(np.uint8))
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.25:
        image = np.clip(image + rng.integers(-10, 11, image.shape, np.int16), 0, 255).astype(np.uint8)
    return image


def _targets(crop: Picture) -> dict[str, Array]:
    boxes = crop.boxes
    v, u = (np.mgrid[: HEIGHT // STRIDE, : WIDTH // STRIDE] + 0.5) * STRIDE
    heat = np.zeros((len(CLASSES), *u.shape), np.float32)
    reach = np.zeros((4, *u.shape), np.float32)
    counted = np.ones((1, *u.shape), np.float32)
    weight = np.zeros(u.shape, np.float32)
    solid = np.zeros((*u.shape, SOLID_TARGET), np.float32)

    def ignore(box: Array) -> None:
        counted[0, (u > box[0] - 4) & (u < box[2] + 4) & (v > box[1] - 4) & (v < box[3] + 4)] = 0

    for box in crop.dont_care:
        ignore(box)
    whole = areas(boxes)
    for i in np.argsort(-whole):  # small boxes last, so that they keep their cells
        box = np.clip(boxes[i], 0, (WIDTH, HEIGHT, WIDTH, HEIGHT))
        width, height = box[2:] - box[:2]
        if width < 3 or height < 8 or width * height < 0.25 * whole[i]:
            ignore(box)
            continue
        x, y = ((box[:2] + box[2:]) / 2 // STRIDE + 0.5) * STRIDE
        bump = np.exp(-0.5 * (((u - x) / max(width / 8, 3)) ** 2 + ((v - y) / max(height / 8, 3)) ** 2))
        heat[crop.labels[i]] = np.maximum(heat[crop.labels[i]], bump)
        near = bump > 0.1
        reach[:, near] = np.maximum([u[near] - box[0], v[near] - box[1], box[2] - u[near], box[3] - v[near]], 0.5)
        weight[near] = bump[near] / bump[near].sum()
        solid[near] = crop.solids[i]
    return {"heat": heat, "counted": counted, "reach": reach, "weight": weight, "solid": solid}
