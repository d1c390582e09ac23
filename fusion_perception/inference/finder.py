"""The networks and the work between them: from points, their ground and images to boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fusion_perception.frames import ImageBoxes, View
from fusion_perception.fusion.painting import RETURN_HEIGHT_M, Sighting, paint_points
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.inference.birdseye import RADAR_FORMS, Form, propose
from fusion_perception.inference.camera import Framing, Network, find_image_boxes
from fusion_perception.inference.pack import Role
from fusion_perception.inference.refiner import refine

Lap = Callable[[str], None]  # told the name of each step as it ends, so that a benchmark can read its clock


@dataclass(frozen=True, eq=False)
class Measurements:
    """All in one frame, which is centred on the sensors. Any part may be empty."""

    points: Array  # (N, 3) float32, from LiDARs
    returns: Array  # (M, 3) float32, from radars
    ground: Ground
    views: Sequence[View]
    painted: bool = True  # if not, the views give 2D boxes and no more


@dataclass(frozen=True, eq=False)
class Findings:
    boxes: Boxes  # in the ground's level frame, with z as height above the ground. They may overlap.
    proposals: Boxes  # row by row, as they were before the refiner
    support: Array  # row by row, how many voxels of LiDAR points lie on the proposal
    image_boxes: tuple[ImageBoxes, ...]  # one for each view


class Finder(Protocol):
    @property
    def name(self) -> str: ...

    def find(self, given: Measurements, lap: Lap) -> Findings: ...


@dataclass(frozen=True)
class HostFinder:
    """Prepares each network's input in the computer's own memory."""

    name: str
    networks: dict[Role, Network]
    form: Form
    side: int  # of the grid, in pillars

    def find(self, given: Measurements, lap: Lap) -> Findings:
        ground, views, points = given.ground, given.views, given.points
        found = tuple(
            find_image_boxes(self.networks["camera"], v.image, Framing.of(v.image, v.lens.fy, v.zoom)) for v in views
        )
        lap("camera network")
        returns = len(given.returns) if self.form in RADAR_FORMS else 0
        flat = ground.flatten(points := np.vstack([points, given.returns]) if returns else points)
        if returns:
            up = ground.level_from_cloud.rotation[2].astype(np.float32)
            points[-returns:] += (RETURN_HEIGHT_M - flat[-returns:, 2:]) * up
        sightings = [Sighting(v.lens, v.camera_from_base, boxes) for v, boxes in zip(views, found, strict=True)]
        paint = paint_points(points, sightings if given.painted else [], returns)
        lap("painting")
        proposals = propose(self.networks["fusion"], self.form, flat, paint, self.side, returns)
        lap("fusion network")
        boxes, support = refine(self.networks["refiner"], flat[: len(given.points)], proposals)
        lap("refiner")
        return Findings(boxes, proposals.facing(), support, found)
