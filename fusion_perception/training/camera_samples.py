"""Augmented image crops with their targets, for the camera network."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import FOCAL_PX, STRIDE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.projection import project_whole_boxes
from fusion_perception.recordings.sample import Camera, Sample

HEIGHT = 160
WIDTH = 256
BATCH = 12
# A 3D target holds the centre's pixel, the size, the yaw from the ray, and the metres that a pixel spans there.
SOLID_TARGET = 7
CLASS_SHARES = (0.5, 0.12, 0.22, 0.16)


@dataclass(frozen=True)
class Picture:
    image: Array  # RGB
    focal_px: float
    boxes: Array  # (N, 4)
    labels: Array
    dont_care: Array  # (M, 4)
    solids: Array  # (N, SOLID_TARGET)

    @staticmethod
    def of(sample: Sample) -> Picture:
        """The front image. A label with no 2D box gets its 3D box's outline, unless the LiDAR finds it hidden."""
        assert sample.labels is not None
        camera = sample.cameras[0]
        truth = sample.labels.boxes
        boxes = sample.labels.image_boxes.copy()
        image = cv2.imread(str(camera.image))
        if image is None:
            raise PerceptionError(f"{camera.image} is no readable image. Restore it from the download.")
        known = truth.label < len(CLASSES)
        lacking = np.asarray(np.isnan(boxes).any(axis=1))
        if lacking.any():
            boxes[lacking] = project_whole_boxes(truth[lacking], camera.intrinsics, camera.camera_from_cloud)
            known &= ~lacking | (truth.contains(sample.cloud(), 0.1).sum(axis=1) >= 3)
        shown = (boxes[:, 2:] - boxes[:, :2] > 1).all(axis=1)
        dont_care = np.concatenate([sample.labels.dont_care, boxes[shown & ~known]])
        kept = shown & known & (camera.camera_from_cloud.apply(truth.center)[:, 2] > 1)
        solids = _solids(truth[kept], camera)
        rgb = image[:, :, ::-1].copy()
        return Picture(rgb, camera.intrinsics.fy, boxes[kept], truth.label[kept], dont_care, solids)


def _solids(truth: Boxes, camera: Camera) -> Array:
    optical = camera.camera_from_cloud.apply(truth.center)
    x, y, _ = (truth.center - camera.camera_from_cloud.inverse().translation_m).T
    pixels = camera.intrinsics.project(optical)
    lowered = camera.intrinsics.project(optical + np.array([0, 0.01, 0]))
    return np.column_stack([pixels, truth.size, truth.yaw - np.arctan2(y, x), 0.01 / (lowered - pixels)[:, 1]])


class CameraSamples:
    """Crops that favour rare classes, and frames that few others resemble."""

    def __init__(self, frames: list[Sample], weights: Array) -> None:
        self._pictures = [Picture.of(frame) for frame in frames]
        self._weights = weights / weights.sum()
        self._objects = np.array(
            [(i, j, label) for i, p in enumerate(self._pictures) for j, label in enumerate(p.labels)]
        )
        chances = weights[self._objects[:, 0]]
        labels = self._objects[:, 2]
        chances = chances * np.array(CLASS_SHARES)[labels] / np.bincount(labels, chances)[labels]
        self._chances = chances / chances.sum()

    def batch(self, rng: np.random.Generator, progress: float) -> dict[str, Array]:
        samples = [self._sample(rng) for _ in range(BATCH)]
        return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        if rng.random() < 0.7:
            index, row, _ = self._objects[rng.choice(len(self._objects), p=self._chances)]
            picture = self._pictures[index]
            middle = picture.boxes[row].reshape(2, 2).mean(axis=0)
        else:
            picture = self._pictures[rng.choice(len(self._pictures), p=self._weights)]
            middle = rng.uniform((0.05, 0.2), (0.95, 0.8)) * picture.image.shape[1::-1]
        scale = FOCAL_PX / picture.focal_px * np.exp(rng.uniform(-0.45, 0.4) + rng.uniform(-0.08, 0.08, 2))
        scale[0] *= rng.choice([-1, 1])
        shift = rng.uniform((0.1, 0.25), (0.9, 0.75)) * (WIDTH, HEIGHT) - middle * scale
        warp = np.column_stack([np.diag(scale), shift])
        image = cv2.warpAffine(picture.image, warp, (WIDTH, HEIGHT), borderValue=(114, 114, 114))

        def warped(boxes: Array) -> Array:
            return np.sort(boxes.reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4)

        solids = picture.solids * (*scale, 1, 1, 1, np.sign(scale[0]), 1 / scale[1])
        solids[:, :2] += shift
        targets = _targets(warped(picture.boxes), picture.labels, warped(picture.dont_care), solids)
        return {"image": _recoloured(image, rng).transpose(2, 0, 1), **targets}


def _recoloured(image: Array, rng: np.random.Generator) -> Array:
    """Other cameras and other light: colour mix, exposure, gamma, blur and noise."""
    saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.5, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.2:
        mix = mix[rng.permutation(3)]
    gain = np.exp(rng.uniform(-0.7, 0.35) + rng.uniform(-0.1, 0.1, (3, 1)))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.5, 0.4))
    image = cv2.LUT(cv2.transform(image, mix * gain), curve.astype(np.uint8))
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.25:
        image = np.clip(image + rng.integers(-10, 11, image.shape, np.int16), 0, 255).astype(np.uint8)
    return image


def _targets(boxes: Array, labels: Array, dont_care: Array, solids: Array) -> dict[str, Array]:
    v, u = (np.mgrid[: HEIGHT // STRIDE, : WIDTH // STRIDE] + 0.5) * STRIDE
    heat = np.zeros((len(CLASSES), *u.shape), np.float32)
    reach = np.zeros((4, *u.shape), np.float32)
    counted = np.ones((1, *u.shape), np.float32)
    weight = np.zeros(u.shape, np.float32)
    solid = np.zeros((*u.shape, SOLID_TARGET), np.float32)

    def ignore(box: Array) -> None:
        counted[0, (u > box[0] - 4) & (u < box[2] + 4) & (v > box[1] - 4) & (v < box[3] + 4)] = 0

    for box in dont_care:
        ignore(box)
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    for i in np.argsort(-areas):  # small boxes last, so that they keep their cells
        box = np.clip(boxes[i], 0, (WIDTH, HEIGHT, WIDTH, HEIGHT))
        width, height = box[2:] - box[:2]
        if width < 3 or height < 8 or width * height < 0.25 * areas[i]:
            ignore(box)
            continue
        x, y = ((box[:2] + box[2:]) / 2 // STRIDE + 0.5) * STRIDE
        bump = np.exp(-0.5 * (((u - x) / max(width / 8, 3)) ** 2 + ((v - y) / max(height / 8, 3)) ** 2))
        heat[labels[i]] = np.maximum(heat[labels[i]], bump)
        near = bump > 0.1
        reach[:, near] = np.maximum([u[near] - box[0], v[near] - box[1], box[2] - u[near], box[3] - v[near]], 0.5)
        weight[near] = bump[near] / bump[near].sum()
        solid[near] = solids[i]
    return {"heat": heat, "counted": counted, "reach": reach, "weight": weight, "solid": solid}
