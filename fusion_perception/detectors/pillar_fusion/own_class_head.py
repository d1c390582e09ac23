"""A pack's own classes. The networks find each as the built-in class that it is like, and a point network names it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fusion_perception.config.classes import ClassTable
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, channels_of
from fusion_perception.detectors.pillar_fusion.refiner import encode
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.runtime import Network


class OwnClassHead:
    def __init__(self, network: Network, likes: Mapping[str, str], classes: ClassTable) -> None:
        self._network = network
        self._labels = np.array([classes.label(name) for name in likes])
        self._likes = np.array([CLASSES.index(like) for like in likes.values()])

    def name(self, boxes: Boxes, points: Array, ground: Ground) -> Boxes:
        """The boxes are in the ground's level frame. One whose range is a camera's guess has no points to go by."""
        rows = np.flatnonzero(np.isin(channels_of(boxes), self._likes) & (boxes.range_sigma_m == 0))
        if not len(rows) or not len(points):
            return boxes
        chosen = boxes[rows]
        label = boxes.label.copy()
        chosen.center[:, 2] -= ground.z_m(chosen.center)
        odds = self._network(encode(ground.flatten(points), chosen)[0])[:, : len(self._likes)]
        odds = np.where(channels_of(chosen)[:, None] == self._likes, odds, -np.inf)
        own = odds.max(axis=1) > 0  # the class that was proposed has odds of 0
        label[rows[own]] = self._labels[odds[own].argmax(axis=1)]
        return replace(boxes, label=label)
