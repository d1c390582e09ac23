"""The camera network's misses, jitter and false alarms on held-out images, replayed to train the fusion network.

The fusion network sees only scores, so sampled objects need no image. Replaying also keeps it from learning to
trust the near-perfect boxes that the camera network gives on its own training images.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import Framing, find_image_boxes
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.iou import iou_2d
from fusion_perception.runtime import Network
from fusion_perception.training.pictures import Picture

MATCH_IOU = 0.4


@dataclass(frozen=True)
class CameraErrors:
    label: Array  # for each labelled object
    log_height: Array  # of its box, in focal lengths
    scores: Array  # (objects, classes); zero for a miss
    jitter: Array  # (objects, 4), in widths and heights of its box
    false_corners: Array  # (alarms, 4), in widths and heights of the image
    false_scores: Array
    images: int

    @staticmethod
    def measure(network: Network, pictures: list[Picture]) -> CameraErrors:
        objects = []
        alarms = [np.zeros((0, 4 + len(CLASSES)))]
        for picture in pictures:
            assert picture.focal_px
            found = find_image_boxes(network, picture.image, Framing.of(picture.image, picture.focal_px))
            iou = iou_2d(picture.boxes, found.corners_px)
            for box, label, row in zip(picture.boxes, picture.labels, iou, strict=True):
                scores = np.zeros(len(CLASSES))
                jitter = np.zeros(4)
                if row.max(initial=0) >= MATCH_IOU:
                    scores = found.scores[row.argmax()]
                    jitter = (found.corners_px[row.argmax()] - box) / np.tile(box[2:] - box[:2], 2)
                objects.append([label, np.log((box[3] - box[1]) / picture.focal_px), *scores, *jitter])
            false = iou.max(axis=0, initial=0) < MATCH_IOU
            false &= iou_2d(picture.dont_care, found.corners_px).max(axis=0, initial=0) < 0.2
            corners = found.corners_px[false] / np.tile(picture.image.shape[1::-1], 2)
            alarms.append(np.column_stack([corners, found.scores[false]]))
        table = np.array(objects)
        wrong = np.concatenate(alarms)
        return CameraErrors(
            label=table[:, 0].astype(int),
            log_height=table[:, 1],
            scores=table[:, 2:-4],
            jitter=table[:, -4:],
            false_corners=wrong[:, :4],
            false_scores=wrong[:, 4:],
            images=len(pictures),
        )

    def replay(
        self, corners_px: Array, labels: Array, focal_px: float, image_size: tuple[int, int], rng: np.random.Generator
    ) -> ImageBoxes:
        """What the network might report for these true boxes: each gets the errors of a held-out object like it."""
        size = corners_px[:, 2:] - corners_px[:, :2]
        unlike = abs(np.log(size[:, 1:] / focal_px) - self.log_height) + 0.7 * (labels[:, None] != self.label)
        twin = np.argmin(unlike - 0.25 * rng.gumbel(size=unlike.shape), axis=1)
        columns = (np.arange(len(CLASSES)) + (self.label[twin] - labels)[:, None]) % len(CLASSES)
        scores = np.take_along_axis(self.scores[twin], columns, axis=1)
        corners = corners_px + (self.jitter[twin] + rng.normal(0, 0.03, corners_px.shape)) * np.tile(size, 2)
        alarms = rng.random(len(self.false_scores)) < 1 / self.images
        wrong = self.false_corners[alarms] + rng.uniform(-0.2, 0.2, (alarms.sum(), 1)) * (1, 0, 1, 0)
        scores = np.concatenate([scores, self.false_scores[alarms]])
        return ImageBoxes(
            np.concatenate([corners, wrong * np.tile(image_size, 2)]),
            np.minimum(scores * rng.uniform(0.7, 1.2, (len(scores), 1)), 1),
        )
