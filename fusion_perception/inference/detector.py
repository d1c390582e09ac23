"""The inference stage: camera boxes, paint, ground, the fusion network and the refiner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fusion_perception.files import Strict
from fusion_perception.frames import CalibratedFrame, DetectedFrame, Kind, Problem
from fusion_perception.fusion.painting import Sighting, paint_points
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, Boxes, suppress_overlaps
from fusion_perception.geometry.ground import STEEPEST_DEG, Ground, find_ground
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.inference.backends import Backend, load_networks
from fusion_perception.inference.birdseye import DEFAULT_RANGE_M, RANGE_M, Proposals, grid_shape, propose
from fusion_perception.inference.camera import find_image_boxes
from fusion_perception.inference.pack import load_pack
from fusion_perception.inference.pillars import CELL_M
from fusion_perception.inference.refiner import refine

WEAK_SHARE = 0.5  # boxes down to this part of min_score are handed to the tracker
LONGEST_RIDER_M = 2.5
# This close, even 16 beams put hundreds of points on a person.
ARMS_LENGTH_M, FEWEST_NEAR_POINTS = 2.5, 50


class DetectorSettings(Strict):
    model: str = "default"
    backend: Backend = "auto"
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.4
    range_m: Annotated[float, Field(ge=RANGE_M[0], le=RANGE_M[1])] = DEFAULT_RANGE_M


class Detector:
    """Holds no state between frames."""

    def __init__(self, settings: DetectorSettings, report: Callable[[str], None]) -> None:
        self._settings = settings
        self.backend, self._networks = load_networks(load_pack(settings.model), settings.backend, report)

    def detect(self, frame: CalibratedFrame) -> DetectedFrame:
        lidars = [placed.base_from_sensor.translation_m for placed in frame.placements if placed.kind == "lidar"]
        if not lidars:
            return _blind(frame, "No LiDAR gave a usable sweep. See that sensor's own message.")
        # The network reads each pillar's direction from the sensor, so the grid is centred on the LiDARs.
        base_from_cloud = Transform.from_parts(frame.frame_id, "cloud", np.eye(3), np.mean(lidars, axis=0))
        points = frame.points[:, :3] if frame.earlier is None else np.vstack([frame.points[:, :3], frame.earlier])
        points = points - base_from_cloud.translation_m.astype(np.float32)
        sightings = [
            Sighting(
                view.lens,
                view.camera_from_base @ base_from_cloud,
                find_image_boxes(self._networks["camera"], view.image, view.lens.fy),
            )
            for view in frame.views
        ]
        ground = find_ground(points, "cloud")
        if ground is None:
            text = (
                f"No ground within {STEEPEST_DEG:g} degrees of level among {len(points)} points in {frame.frame_id!r}."
            )
            return _blind(frame, f"{text} Check that the LiDAR sees the road, in metres, and that its mount puts z up.")
        boxes = self._boxes(points, sightings, ground).moved(base_from_cloud)
        boxes = boxes[~_own_vehicle(boxes, np.array(lidars), frame.points)]
        sensors: tuple[Kind, ...] = ("lidar", "camera") if sightings else ("lidar",)
        ground = replace(ground, level_from_cloud=ground.level_from_cloud @ base_from_cloud.inverse())
        least = self._settings.min_score
        strong = boxes.score >= least
        seen = tuple(sighting.boxes for sighting in sightings)
        return DetectedFrame(frame, boxes[strong], sensors, frame.problems, ground, boxes[~strong], least, seen)

    def warm_up(self) -> None:
        """Compile the loops and allocate, so that the first real frame is no slower than the rest."""
        floor = np.random.default_rng(0).uniform((-20, -20, -2), (20, 20, -2), (500, 3)).astype(np.float32)
        found = find_image_boxes(self._networks["camera"], np.zeros((64, 64, 3), np.uint8), 64.0)
        camera_from_cloud = Transform.from_parts("camera", "cloud", BODY_FROM_OPTICAL.T, (0, 0, 0))
        ground = find_ground(floor, "cloud")
        assert ground is not None
        self._boxes(floor, [Sighting(Lens(64, 64, 64.0, 64.0, 32.0, 32.0), camera_from_cloud, found)], ground)
        car = Boxes.of([[10, 0, 1, 4, 2, 2, 0]], [0])  # the bare floor gives the refiner nothing to do
        refine(self._networks["refiner"], floor, Proposals(car, np.ones((1, len(CLASSES))), np.zeros((1, 2))))

    def _boxes(self, points: Array, sightings: list[Sighting], ground: Ground) -> Boxes:
        flat, shape = ground.flatten(points), grid_shape(self._settings.range_m)
        corner_m = np.full(2, -shape[1] * CELL_M / 2)
        proposals = propose(self._networks["fusion"], flat, paint_points(points, sightings), corner_m, shape)
        boxes = refine(self._networks["refiner"], flat, proposals)
        boxes = boxes[boxes.score >= WEAK_SHARE * self._settings.min_score]
        boxes = boxes[suppress_overlaps(boxes)]
        return replace(boxes, center=ground.lift(boxes.center)).moved(ground.level_from_cloud.inverse())


def _own_vehicle(boxes: Boxes, lidars: Array, points: Array) -> Array:
    """Boxes on our own body: a vehicle under one of our LiDARs, or a few stray returns right beside one."""
    columns = replace(boxes, size=boxes.size * (1, 1, 100))
    own = columns.contains(lidars).any(axis=1) & (boxes.size[:, 0] > LONGEST_RIDER_M)
    near = np.linalg.norm(boxes.center[:, None, :2] - lidars[:, :2], axis=2).min(axis=1) < ARMS_LENGTH_M
    own[near] |= boxes[near].contains(points, 0.1).sum(axis=1) < FEWEST_NEAR_POINTS
    return np.asarray(own)


def _blind(frame: CalibratedFrame, text: str) -> DetectedFrame:
    return DetectedFrame(frame, None, (), (*frame.problems, Problem("detector", "blind", text, error=True)))
