"""The class table: for each label number, a name, a usual size, a motion prior and an Autoware label."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from fusion_perception.geometry.arrays import Array

NAME_PATTERN = r"^[a-z0-9][a-z0-9_.-]{0,31}$"
MotionPrior = Literal["car", "truck", "pedestrian", "two_wheeler", "motorcycle", "static", "unknown"]
AutowareLabel = Literal[
    "UNKNOWN", "CAR", "TRUCK", "BUS", "TRAILER", "MOTORCYCLE", "BICYCLE", "PEDESTRIAN", "ANIMAL", "HAZARD"
]


@dataclass(frozen=True)
class ObjectClass:
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)  # length, width and height
    motion: MotionPrior = "unknown"
    autoware: AutowareLabel = "UNKNOWN"


@dataclass(frozen=True)
class ClassTable:
    """A box's label is its row here. The standard classes keep their numbers in every table, and others follow."""

    rows: tuple[ObjectClass, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> ObjectClass:
        return self.rows[self.label(name)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(row.name for row in self.rows)

    @cached_property
    def size_m(self) -> Array:
        return np.array([row.size_m for row in self.rows])

    def label(self, name: str) -> int:
        return self.names.index(name)

    def with_rows(self, rows: Iterable[ObjectClass]) -> ClassTable:
        """A row replaces the one of its name, or else is appended."""
        by_name = {row.name: row for row in (*self.rows, *rows)}
        return ClassTable(tuple(by_name.values()))

    def with_names(self, names: Iterable[str]) -> ClassTable:
        """For classes of which only the name is known, as in a label file."""
        return self.with_rows(ObjectClass(name) for name in sorted(set(names) - set(self.names)))


STANDARD = ClassTable(
    (
        ObjectClass("car", (4.0, 1.7, 1.55), "car", "CAR"),
        ObjectClass("truck", (9.0, 2.6, 3.2), "truck", "TRUCK"),
        ObjectClass("pedestrian", (0.8, 0.65, 1.75), "pedestrian", "PEDESTRIAN"),
        ObjectClass("cyclist", (1.75, 0.6, 1.75), "two_wheeler", "BICYCLE"),
        ObjectClass("unknown"),
        ObjectClass("bus", (11.5, 2.6, 3.3), "truck", "BUS"),
        ObjectClass("motorcyclist", (2.1, 0.8, 1.65), "motorcycle", "MOTORCYCLE"),
        ObjectClass("traffic_cone", (0.4, 0.4, 0.7), "static"),
    )
)
UNKNOWN = STANDARD.label("unknown")
# The data sets' readers map their own names to these.
ROAD_USERS = ("car", "truck", "pedestrian", "cyclist")
