"""The networks and the work between them: from points, their ground and images to boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fusion_perception.detectors.pillar_fusion.bev import RADAR_FORMS, Form, propose
from fusion_perception.detectors.pillar_fusion.camera import Framing, find_image_boxes
from fusion_perception.detectors.pillar_fusion.pack import Role
from fusion_perception.detectors.pillar_fusion.painting import RETURN_HEIGHT_M, Detections2D, paint_points
from fusion_perception.detectors.pillar_fusion.refiner import refine
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.frames import CameraImage, ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.geometry.ground import Ground
from fusion_perception.runtime import Network
from fusion_perception.timer import Timer


@dataclass(frozen=True, eq=False)
class Measurements:
    """All in one frame, which is centred on the sensors. Any part may be empty."""

    points: Array  # (N, 3) float32, from LiDARs
    returns: Array  # (M, 3) float32, from radars
    ground: Ground
    cameras: Sequence[CameraImage]
    painted: int | None = None  # so many of the first cameras paint, or else all. The others only give 2D boxes.
    image_boxes: tuple[ImageBoxes, ...] | None = None  # one for each camera, where they are known already
    roi_rows: tuple[range, ...] | None = None  # and the rows of the images that those were found in
    depths: Sequence[DepthImage] = ()  # they give the range of what only a camera finds


@dataclass(frozen=True, eq=False)
class Findings:
    boxes: Boxes  # in the ground's level frame, with z as height above the ground. They may overlap.
    proposals: Boxes  # row by row, as they were before the refiner
    support: Array  # row by row, how many voxels of LiDAR points lie on the proposal
    image_boxes: tuple[ImageBoxes, ...]  # one for each view
    flat: Array | None = None  # the LiDARs' points in the boxes' frame, where the host has them


class Finder(Protocol):
    @property
    def name(self) -> str: ...

    def find(self, given: Measurements, timer: Timer) -> Findings: ...

    def read_windows(self, points: Array, windows: Windows) -> Array:
        """The classifier's rows."""


@dataclass(frozen=True)
class HostFinder:
    """Prepares each network's input in the computer's own memory."""

    name: str
    networks: dict[Role, Network]
    form: Form
    side: int  # of the grid, in pillars

    def find(self, given: Measurements, timer: Timer) -> Findings:
        ground = given.ground
        cameras = given.cameras
        points = given.points
        found = self.image_boxes(cameras, timer) if given.image_boxes is None else given.image_boxes
        returns = len(given.returns) if self.form in RADAR_FORMS else 0
        flat = ground.flatten(points := np.vstack([points, given.returns]) if returns else points)
        if returns:
            up = ground.level_from_cloud.rotation[2].astype(np.float32)
            points[-returns:] += (RETURN_HEIGHT_M - flat[-returns:, 2:]) * up
        all_detections_2d = [
            Detections2D(v.intrinsics, v.camera_from_base, boxes) for v, boxes in zip(cameras, found, strict=True)
        ]
        paint = paint_points(points, all_detections_2d[: given.painted], returns)
        timer("painting")
        proposals = propose(self.networks["fusion"], self.form, flat, paint, self.side, returns)
        timer("fusion network")
        boxes, support = refine(self.networks["refiner"], flat[: len(given.points)], proposals)
        timer("refiner")
        return Findings(boxes, proposals.facing(), support, found, flat[: len(given.points)])

    def read_windows(self, points: Array, windows: Windows) -> Array:
        return self.networks["classifier"](windows.encode(points))

    def image_boxes(self, cameras: Sequence[CameraImage], timer: Timer) -> tuple[ImageBoxes, ...]:
        found = tuple(map(self._image_boxes, cameras))
        timer("camera network")
        return found

    def _image_boxes(self, camera: CameraImage) -> ImageBoxes:
        framing = Framing.of(camera.image, camera.intrinsics.fy, camera.zoom)
        return find_image_boxes(self.networks["camera"], camera.image, framing)
