"""Images with their 2D boxes, for the camera network."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.projection import project_whole_boxes
from fusion_perception.recordings.sample import Camera, Sample

# A 3D target holds the centre's pixel, the size, the yaw from the ray, and the metres that a pixel spans there.
SOLID_TARGET = 7
MAX_SIDE_PX = 640  # of an unlabelled image, since thousands are held in memory


@dataclass(frozen=True)
class Picture:
    image: Array  # RGB
    focal_px: float | None
    boxes: Array  # (N, 4)
    labels: Array
    dont_care: Array  # (M, 4)
    solids: Array  # (N, SOLID_TARGET), NaN for an object that has no 3D box

    @staticmethod
    def of(sample: Sample) -> Picture:
        """The front image. A label with no 2D box gets its 3D box's outline, unless the LiDAR finds it hidden."""
        assert sample.labels is not None
        camera = sample.cameras[0]
        truth = sample.labels.boxes
        boxes = sample.labels.image_boxes.copy()
        known = truth.label < len(CLASSES)
        lacking = np.asarray(np.isnan(boxes).any(axis=1))
        if lacking.any():
            boxes[lacking] = project_whole_boxes(truth[lacking], camera.intrinsics, camera.camera_from_cloud)
            known &= ~lacking | (truth.contains(sample.cloud(), 0.1).sum(axis=1) >= 3)
        shown = (boxes[:, 2:] - boxes[:, :2] > 1).all(axis=1)
        dont_care = np.concatenate([sample.labels.dont_care, boxes[shown & ~known]])
        kept = shown & known & (camera.camera_from_cloud.apply(truth.center)[:, 2] > 1)
        solids = _solids(truth[kept], camera)
        return Picture(_rgb(camera.image), camera.intrinsics.fy, boxes[kept], truth.label[kept], dont_care, solids)

    @staticmethod
    def unlabelled(path: Path) -> Picture:
        image = _rgb(path)
        scale = min(MAX_SIDE_PX / max(image.shape), 1)
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        none = np.zeros((0, 4))
        return Picture(image, None, none, np.zeros(0, int), none, np.zeros((0, SOLID_TARGET)))


def _rgb(path: Path) -> Array:
    image = cv2.imread(str(path))
    if image is None:
        raise PerceptionError(f"{path} is no readable image. Restore it, or take it away.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _solids(truth: Boxes, camera: Camera) -> Array:
    optical = camera.camera_from_cloud.apply(truth.center)
    x, y, _ = (truth.center - camera.camera_from_cloud.inverse().translation_m).T
    pixels = camera.intrinsics.project(optical)
    lowered = camera.intrinsics.project(optical + np.array([0, 0.01, 0]))
    return np.column_stack([pixels, truth.size, truth.yaw - np.arctan2(y, x), 0.01 / (lowered - pixels)[:, 1]])
