"""Upright 3D boxes: centre, length, width, height, and yaw counter-clockwise from +x."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.config.classes import STANDARD, ClassTable
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

# Corners 0 to 3 go round the bottom from front left, and 4 to 7 lie above them.
_CORNERS = np.array([[x, y, z] for z in (-0.5, 0.5) for x, y in ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))])
# Twelve edges, then a cross on the front face to show the heading.
EDGES = np.array(
    [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7), (0, 7), (3, 4)]
)
_COLUMNS = ("center", "size", "yaw", "label", "score", "range_sigma_m")


@dataclass(frozen=True, eq=False)
class Boxes:
    center: Array  # (N, 3)
    size: Array  # (N, 3): length, width, height
    yaw: Array  # (N,)
    label: Array  # (N,) rows of `classes`
    score: Array  # (N,)
    range_sigma_m: Array = field(default_factory=lambda: np.zeros(0))  # (N,) above 0 where a camera gave the range
    classes: ClassTable = STANDARD
    frame: str = ""  # empty where the boxes stay inside one step, which knows its axes

    def __post_init__(self) -> None:
        if len(self.range_sigma_m) != len(self.yaw):
            object.__setattr__(self, "range_sigma_m", np.zeros(len(self.yaw)))

    @staticmethod
    def of(rows: ArrayLike, label: ArrayLike) -> Boxes:
        """Labelled boxes from rows of x, y, z, length, width, height, yaw."""
        table = np.asarray(rows, np.float64).reshape(-1, 7)
        return Boxes(table[:, :3], table[:, 3:6], table[:, 6], np.asarray(label, np.int64), np.ones(len(table)))

    @staticmethod
    def join(parts: Sequence[Boxes]) -> Boxes:
        """The first table that is not the standard one leads, and gains the classes that only the others have.

        Boxes of several frames, as in a table of scores, name none.
        """
        classes = next((part.classes for part in parts if part.classes != STANDARD), STANDARD)
        for part in parts:
            if part.classes != classes:
                classes = classes.with_rows(row for row in part.classes.rows if row.name not in classes.names)
        frames = {part.frame for part in parts} - {""}
        parts = [Boxes.of([], []), *(part if part.classes == classes else part.in_table(classes) for part in parts)]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        return Boxes(**columns, classes=classes, frame=frames.pop() if len(frames) == 1 else "")

    def __len__(self) -> int:
        return len(self.yaw)

    def __getitem__(self, which: Array | slice | list[int]) -> Boxes:
        columns = {name: getattr(self, name)[which] for name in _COLUMNS}
        return Boxes(**columns, classes=self.classes, frame=self.frame)

    @property
    def names(self) -> Array:
        """(N,) each box's class, as a string."""
        return np.asarray(np.array(self.classes.names)[self.label])

    def named(self, names: Sequence[str]) -> Boxes:
        """The boxes with these classes. The table gains those that it lacks."""
        classes = self.classes.with_names(names)
        return replace(self, label=np.array([classes.label(name) for name in names], np.int64), classes=classes)

    def in_table(self, classes: ClassTable) -> Boxes:
        """The boxes, labelled by another table that holds all their classes."""
        if classes.names[: len(self.classes)] == self.classes.names:
            return replace(self, classes=classes)
        return replace(self, classes=classes).named(self.names.tolist())

    def moved(self, dst_from_src: Transform) -> Boxes:
        """The boxes in another frame whose z also points roughly up."""
        if self.frame and self.frame != dst_from_src.src:
            raise ValueError(f"cannot move boxes in {self.frame} by {dst_from_src.dst}<-{dst_from_src.src}")
        heading = np.stack([np.cos(self.yaw), np.sin(self.yaw), np.zeros(len(self))], axis=1) @ dst_from_src.rotation.T
        yaw = np.arctan2(heading[:, 1], heading[:, 0])
        return replace(self, center=dst_from_src.apply(self.center), yaw=yaw, frame=self.frame and dst_from_src.dst)

    def corners(self) -> Array:
        """(N, 8, 3)"""
        x, y, z = np.moveaxis(_CORNERS * self.size[:, None], 2, 0)
        cos = np.cos(self.yaw)[:, None]
        sin = np.sin(self.yaw)[:, None]
        return np.asarray(np.stack([x * cos - y * sin, x * sin + y * cos, z], axis=2) + self.center[:, None])

    def contains(self, points: Array, margin_m: float = 0.0) -> Array:
        """(boxes, points) booleans."""
        x, y, z = (points[None, :, axis] - self.center[:, axis, None].astype(points.dtype) for axis in range(3))
        cos = np.cos(self.yaw)[:, None].astype(x.dtype)
        sin = np.sin(self.yaw)[:, None].astype(x.dtype)
        length, width, height = (self.size / 2 + margin_m).T[:, :, None]
        return np.asarray((abs(x * cos + y * sin) <= length) & (abs(y * cos - x * sin) <= width) & (abs(z) <= height))
