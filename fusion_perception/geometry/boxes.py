"""Upright 3D boxes: centre, length, width, height, and yaw counter-clockwise from +x."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

CLASSES = ("car", "truck", "pedestrian", "cyclist")
LABELS = (*CLASSES, "unknown")
TYPICAL_SIZE_M = np.array([[4.0, 1.7, 1.55], [9.0, 2.6, 3.2], [0.8, 0.65, 1.75], [1.75, 0.6, 1.75]], np.float32)

# Corners 0 to 3 go round the bottom from front left, and 4 to 7 lie above them.
_CORNERS = np.array([[x, y, z] for z in (-0.5, 0.5) for x, y in ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))])
# Twelve edges, then a cross on the front face to show the heading.
EDGES = np.array(
    [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7), (0, 7), (3, 4)]
)


@dataclass(frozen=True, eq=False)
class Boxes:
    center: Array  # (N, 3)
    size: Array  # (N, 3): length, width, height
    yaw: Array  # (N,)
    label: Array  # (N,) indices into LABELS
    score: Array  # (N,)

    @staticmethod
    def of(rows: ArrayLike, label: ArrayLike) -> Boxes:
        """Labelled boxes from rows of x, y, z, length, width, height, yaw."""
        table = np.asarray(rows, np.float64).reshape(-1, 7)
        return Boxes(table[:, :3], table[:, 3:6], table[:, 6], np.asarray(label, np.int64), np.ones(len(table)))

    @staticmethod
    def join(parts: Sequence[Boxes]) -> Boxes:
        parts = [Boxes.of([], []), *parts]
        return Boxes(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __len__(self) -> int:
        return len(self.yaw)

    def __getitem__(self, which: Array | slice | list[int]) -> Boxes:
        return Boxes(**{name: column[which] for name, column in vars(self).items()})

    def moved(self, dst_from_src: Transform) -> Boxes:
        """The boxes in another frame whose z also points roughly up."""
        heading = np.stack([np.cos(self.yaw), np.sin(self.yaw), np.zeros(len(self))], axis=1) @ dst_from_src.rotation.T
        return replace(self, center=dst_from_src.apply(self.center), yaw=np.arctan2(heading[:, 1], heading[:, 0]))

    def corners(self) -> Array:
        """(N, 8, 3)"""
        x, y, z = np.moveaxis(_CORNERS * self.size[:, None], 2, 0)
        cos, sin = np.cos(self.yaw)[:, None], np.sin(self.yaw)[:, None]
        return np.asarray(np.stack([x * cos - y * sin, x * sin + y * cos, z], axis=2) + self.center[:, None])

    def contains(self, points: Array, margin_m: float = 0.0) -> Array:
        """(boxes, points) booleans."""
        x, y, z = (points[None, :, axis] - self.center[:, axis, None].astype(points.dtype) for axis in range(3))
        cos, sin = np.cos(self.yaw)[:, None].astype(x.dtype), np.sin(self.yaw)[:, None].astype(x.dtype)
        length, width, height = (self.size / 2 + margin_m).T[:, :, None]
        return np.asarray((abs(x * cos + y * sin) <= length) & (abs(y * cos - x * sin) <= width) & (abs(z) <= height))


def suppress_overlaps(boxes: Boxes, most_overlap: float = 0.3) -> Array:
    """Indices, best first, of the boxes whose footprint no better box shares by more than a part of the smaller."""
    footprints = boxes.corners()[:, :4, :2].astype(np.float32)
    area = boxes.size[:, 0] * boxes.size[:, 1]
    reach = np.hypot(boxes.size[:, 0], boxes.size[:, 1]) / 2
    near = np.linalg.norm(boxes.center[:, None, :2] - boxes.center[None, :, :2], axis=2) < reach[:, None] + reach
    kept: list[int] = []
    for i in np.argsort(-boxes.score, kind="stable"):
        shared = (
            cv2.intersectConvexConvex(footprints[i], footprints[j])[0] / min(area[i], area[j])
            for j in kept
            if near[i, j]
        )
        if all(part <= most_overlap for part in shared):
            kept.append(int(i))
    return np.array(kept, np.int64)
