"""The inference stage: camera boxes, paint, ground, the fusion network and the refiner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fusion_perception.files import Strict
from fusion_perception.frames import CalibratedFrame, DetectedFrame, Kind, Placement, Problem, View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes, suppress_overlaps
from fusion_perception.geometry.ground import STEEPEST_DEG, find_ground
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.inference.backends import Backend, load_finder
from fusion_perception.inference.birdseye import DEFAULT_RANGE_M, RANGE_M, grid_side
from fusion_perception.inference.finder import Finder, Lap, Measurements
from fusion_perception.inference.gpu.fallback import Fallback
from fusion_perception.inference.pack import Precision, load_pack

WEAK_SHARE = 0.5  # boxes down to this part of min_score are handed to the tracker
LONGEST_RIDER_M = 2.5
# This close, even 16 beams put hundreds of points on a person.
ARMS_LENGTH_M, FEWEST_NEAR_POINTS = 2.5, 50


class DetectorSettings(Strict):
    model: str = "default"
    backend: Backend = "auto"
    precision: Precision = "auto"
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.4
    range_m: Annotated[float, Field(ge=RANGE_M[0], le=RANGE_M[1])] = DEFAULT_RANGE_M


class Detector:
    """No frame changes the boxes of another."""

    def __init__(
        self,
        settings: DetectorSettings,
        report: Callable[[str], None],
        lap: Lap = lambda _: None,
        finder: Finder | None = None,
    ) -> None:
        self._settings, self._lap = settings, lap
        pack, side = load_pack(settings.model), grid_side(settings.range_m)
        self._finder = finder or load_finder(pack, settings.backend, settings.precision, side, report)

    @property
    def backend(self) -> str:
        return self._finder.name

    def detect(self, frame: CalibratedFrame) -> DetectedFrame:
        lidars = [placed.base_from_sensor.translation_m for placed in frame.placements if placed.kind == "lidar"]
        if not lidars:
            return _blind(frame, "No LiDAR gave a usable sweep. See that sensor's own message.")
        # The network reads each pillar's direction from the sensor, so the grid is centred on the LiDARs.
        base_from_cloud = Transform.from_parts(frame.frame_id, "cloud", np.eye(3), np.mean(lidars, axis=0))
        points = frame.points[:, :3] if frame.earlier is None else np.vstack([frame.points[:, :3], frame.earlier])
        points = base_from_cloud.inverse().apply(points)
        ground = find_ground(points, "cloud")
        self._lap("ground")
        if ground is None:
            text = (
                f"No ground within {STEEPEST_DEG:g} degrees of level among {len(points)} points in {frame.frame_id!r}."
            )
            return _blind(frame, f"{text} Check that the LiDAR sees the road, in metres, and that its mount puts z up.")
        views = [replace(view, camera_from_base=view.camera_from_base @ base_from_cloud) for view in frame.views]
        found, least = (
            self._finder.find(Measurements(points, points[:0], ground, views), self._lap),
            self._settings.min_score,
        )

        boxes = found.boxes[found.boxes.score >= WEAK_SHARE * least]
        boxes = boxes[suppress_overlaps(boxes)]
        ground = replace(ground, level_from_cloud=ground.level_from_cloud @ base_from_cloud.inverse())
        boxes = replace(boxes, center=ground.lift(boxes.center)).moved(ground.level_from_cloud.inverse())
        boxes = boxes[~_own_vehicle(boxes, np.array(lidars), frame.points)]
        sensors: tuple[Kind, ...] = ("lidar", "camera") if views else ("lidar",)
        strong = boxes.score >= least
        problems = frame.problems + (self._finder.problems if isinstance(self._finder, Fallback) else ())
        self._lap("boxes")
        return DetectedFrame(frame, boxes[strong], sensors, problems, ground, boxes[~strong], least, found.image_boxes)

    def warm_up(self) -> None:
        """Compile the loops and allocate, so that the first real frame is no slower than the rest."""
        rng = np.random.default_rng(0)
        floor, car = (
            rng.uniform((-20, -20, -2), (20, 20, -2), (500, 3)),
            rng.uniform((6, 1, -2), (10, 2.7, -0.5), (500, 3)),
        )
        points = np.pad(np.vstack([floor, car]), ((0, 0), (0, 2))).astype(np.float32)
        camera_from_base = Transform.from_parts("camera", "base", BODY_FROM_OPTICAL.T, (0, 0, 0))
        lens = Lens(64, 8, 64.0, 64.0, 32.0, 4.0)
        view = View("camera", "camera", 0, np.zeros((8, 64, 3), np.uint8), lens, camera_from_base)
        lidar = Placement("lidar", "lidar", 0, Transform.identity("base"))
        if isinstance(self._finder, Fallback):
            self._finder.rehearse()
        self.detect(CalibratedFrame(0, 0, "base", points, points[:0], (lidar,), (view,), None, ()))


def _own_vehicle(boxes: Boxes, lidars: Array, points: Array) -> Array:
    """Boxes on our own body: a vehicle under one of our LiDARs, or a few stray returns right beside one."""
    columns = replace(boxes, size=boxes.size * (1, 1, 100))
    own = columns.contains(lidars).any(axis=1) & (boxes.size[:, 0] > LONGEST_RIDER_M)
    near = np.linalg.norm(boxes.center[:, None, :2] - lidars[:, :2], axis=2).min(axis=1) < ARMS_LENGTH_M
    own[near] |= boxes[near].contains(points, 0.1).sum(axis=1) < FEWEST_NEAR_POINTS
    return np.asarray(own)


def _blind(frame: CalibratedFrame, text: str) -> DetectedFrame:
    return DetectedFrame(frame, None, (), (*frame.problems, Problem("detector", "blind", text, error=True)))
