"""A sweep of the sample drive, on which a wrong convention shows: the boxes then miss the cars' points."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.iou import paired_box_iou
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.runner import OfflineRunner

TURN_RAD = np.radians(25)  # Along a street, a mirrored yaw would look right.
# This pack has learnt from the simulator that made the drive, so its confident boxes serve as labels.
REFERENCE = DetectorSettings(model="simulated", backend="onnxruntime", min_score=0.6, range_m=25)
MIN_POINTS = 50
MIN_SCORE = 0.3
MIN_IOU = 0.4
MAX_AXIS_ERROR_RAD = np.radians(20)


@dataclass(frozen=True, eq=False)
class KnownScene:
    frame: CalibratedFrame
    cars: Boxes  # those that are plain to see

    @staticmethod
    def load() -> KnownScene:
        detector = load_detector(REFERENCE, lambda _: None)
        frame = next(OfflineRunner(open_recording(SAMPLE_DRIVE), Rig(), ["lidar"]).calibrated())
        found = detector.detect(frame).boxes
        assert found is not None
        cars = found[(found.names == "car") & (found.contains(frame.points).sum(axis=1) >= MIN_POINTS)]
        turn = Transform.from_rpy(frame.frame_id, frame.frame_id, (0, 0, TURN_RAD), (0, 0, 0))
        points = np.column_stack([turn.apply(frame.points[:, :3]), frame.points[:, 3:]])
        poses = tuple(replace(pose, base_from_sensor=turn @ pose.base_from_sensor) for pose in frame.sensor_poses)
        return KnownScene(with_ground(replace(frame, points=points, sensor_poses=poses)), cars.moved(turn))

    def cars_fitted(self, boxes: Boxes) -> int:
        """How many of the cars have a box that covers them and lies along them."""
        boxes = boxes[boxes.score >= MIN_SCORE]
        car, box = np.indices((len(self.cars), len(boxes))).reshape(2, -1)
        covers = paired_box_iou(self.cars[car], boxes[box])[1] >= MIN_IOU
        along = abs(np.sin(self.cars.yaw[car] - boxes.yaw[box])) < np.sin(MAX_AXIS_ERROR_RAD)
        return len(np.unique(car[covers & along]))
