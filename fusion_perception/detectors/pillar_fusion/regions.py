"""Position-sensitive pooling (R-FCN): each ninth of a region is read from feature maps of its own."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array

BINS = 3  # along each side of a region
POINTS = 2  # along each side of a bin
PARTS = BINS**2
CHANNELS = PARTS * len(CLASSES)


def part_rows(corners: Array, shape: tuple[int, int]) -> Array:
    """For regions in cells of a map with so many rows and columns, the (regions, points) that are averaged.

    They index the map once it is reshaped to one row of classes for each part of each cell.
    """
    steps = np.arange(BINS * POINTS)
    places = corners[:, :2, None] + (corners[:, 2:] - corners[:, :2])[:, :, None] * (steps + 0.5) / len(steps)
    column = places[:, 0].astype(int).clip(0, shape[1] - 1)
    row = places[:, 1].astype(int).clip(0, shape[0] - 1)
    part = steps[:, None] // POINTS * BINS + steps // POINTS
    return np.asarray((row[:, :, None] * shape[1] + column[:, None]) * PARTS + part).reshape(-1, len(steps) ** 2)


def pooled_logits(found: ImageBoxes, corners_px: Array) -> Array:
    """For each region, the log odds of each class against nothing. They are 0 where the network gave no maps."""
    if found.parts is None or found.cell_px is None:
        return np.zeros((len(corners_px), len(CLASSES)))
    rows = part_rows(corners_px / np.tile(found.cell_px, 2), (len(found.parts), found.parts.shape[1]))
    return np.asarray(found.parts.reshape(-1, len(CLASSES))[rows].mean(axis=1))
