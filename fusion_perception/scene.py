"""The last stage: a detector's boxes become tracks, joined by the obstacles that it has no class for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.frames import CalibratedFrame, Detections, SensorPose, TrackedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.ground import HALF_CELLS, Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.coverage import Coverage
from fusion_perception.health.image_check import ImageCheck
from fusion_perception.obstacles.unknown_objects import Outline, find_obstacles
from fusion_perception.tracking.doppler import DopplerEstimator
from fusion_perception.tracking.tracker import Tracker


class Scene:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._body = Outline(**rig.body.model_dump()) if rig.body else None
        self._epoch: int | None = None
        self._frame_id = ""

    def update(self, detected: Detections) -> TrackedFrame:
        frame = detected.frame
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._frame_id = ""
            self._tracker = Tracker()
            self._images = ImageCheck()
            self._coverage = Coverage([name for name, sensor in self._rig.sensors.items() if sensor.required])
        if detected.boxes is None:
            return TrackedFrame(**vars(detected))
        if frame.frame_id != self._frame_id:
            self._frame_id = frame.frame_id
            self._radars = DopplerEstimator()
            self._tracker.forget()

        unknown = Boxes.of([], [])
        outlines = None
        if self._rig.unknown_obstacles and detected.ground and len(frame.points):
            unknown, outlines = find_obstacles(frame, detected.ground, detected.boxes, self._body, detected.weak)
        boxes = Boxes.join([detected.boxes, *([detected.weak] if detected.weak else []), unknown])
        doppler = self._radars.measure(frame, boxes)
        update = self._tracker.update(frame.stamp_ns, frame.ego, boxes, detected.min_score, doppler, outlines)
        self._radars.learn(frame, update.seen)

        halts = self._coverage.check(frame)
        return replace(
            TrackedFrame(**vars(detected)),
            boxes=update.seen.boxes,
            weak=None,
            diagnostics=(*detected.diagnostics, *halts, *self._images.update(detected)),
            seen=update.seen,
            tracks=None if halts or any(diagnostic.error for diagnostic in detected.diagnostics) else update.tracks,
        )


def warm_up() -> None:
    """Compile the loops, so that the first real frame is no slower than the rest."""
    points = np.random.default_rng(0).uniform((-20, -20, 0, 0, 0), (20, 20, 0, 0, 0), (500, 5)).astype(np.float32)
    lidar = SensorPose("lidar", "lidar", 0, Transform.identity("base"))
    frame = CalibratedFrame(0, 0, "base", points, points[:0], (lidar,), (), None, ())
    ground = Ground(Transform.identity("base"), np.zeros((2 * HALF_CELLS, 2 * HALF_CELLS), np.float32))
    for kind in (np.float32, np.float64):
        CameraModel(2, 2, 1.0, 1.0, 1.0, 1.0).project(lidar.base_from_sensor.apply(points.astype(kind)[:, :3]))
    Scene(Rig()).update(Detections(frame, Boxes.of([], []), ("lidar",), (), ground))
