"""The networks and the work between them: from points, their ground and images to boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fusion_perception.frames import ImageBoxes, View
from fusion_perception.fusion.painting import Sighting, paint_points
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.inference.birdseye import Form, propose
from fusion_perception.inference.camera import Network, below_the_sky, find_image_boxes
from fusion_perception.inference.pack import Role
from fusion_perception.inference.refiner import refine

Lap = Callable[[str], None]  # told the name of each step as it ends, so that a benchmark can read its clock


@dataclass(frozen=True, eq=False)
class Findings:
    boxes: Boxes  # in the ground's level frame, with z as height above the ground. They may overlap.
    image_boxes: tuple[ImageBoxes, ...]  # one for each view


class Finder(Protocol):
    @property
    def name(self) -> str: ...

    def find(self, points: Array, ground: Ground, views: Sequence[View], lap: Lap) -> Findings:
        """Points are (N, 3) float32 around the LiDARs, and each view's `camera_from_base` starts from there too."""


@dataclass(frozen=True)
class HostFinder:
    """Prepares each network's input in the computer's own memory."""

    name: str
    networks: dict[Role, Network]
    form: Form
    side: int  # of the grid, in pillars

    def find(self, points: Array, ground: Ground, views: Sequence[View], lap: Lap) -> Findings:
        found = tuple(find_image_boxes(self.networks["camera"], v.image, below_the_sky(v, ground)) for v in views)
        lap("camera network")
        sightings = [Sighting(v.lens, v.camera_from_base, boxes) for v, boxes in zip(views, found, strict=True)]
        flat, paint = ground.flatten(points), paint_points(points, sightings)
        lap("painting")
        proposals = propose(self.networks["fusion"], self.form, flat, paint, self.side)
        lap("fusion network")
        boxes = refine(self.networks["refiner"], flat, proposals)
        lap("refiner")
        return Findings(boxes, found)
