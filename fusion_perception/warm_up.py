"""Runs a made-up frame through a step, so that its loops are compiled before the first real one comes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.frames import CalibratedFrame, Detections, Ego, Reading, SyncedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.pipeline import Preprocessor, Scene
from fusion_perception.preprocess import sweep_accumulation


def warm_up_preprocessor() -> None:
    _frame()
    sweep_accumulation.warm_up()


def warm_up_scene() -> None:
    frame = _frame()
    for kind in (np.float32, np.float64):
        optical = frame.sensor_poses[0].base_from_sensor.apply(frame.points.astype(kind)[:, :3])
        CameraModel(2, 2, 1.0, 1.0, 1.0, 1.0).project(optical)
    driving = Ego(Transform.identity("lidar"), 0, "tf", np.array([9.0, 0, 0, 0, 0, 0]))
    rain = np.random.default_rng(0).uniform((-6, -6, -1.5, 0, 0), (6, 6, 0, 0, 0), (300, 5)).astype(np.float32)
    frame = replace(frame, points=np.vstack([frame.points, rain]), ego=driving)
    cars = Boxes.of([[3, y, -1, 4, 2, 2, 0] for y in (-3, 3)], [0, 0])
    scene = Scene(Rig())
    for stamp_ns in (0, 10**8):  # tracks are predicted only from the second frame on
        scene.update(Detections(replace(frame, stamp_ns=stamp_ns), cars, ("lidar",), ()))


def _frame() -> CalibratedFrame:
    floor = np.random.default_rng(0).uniform((-20, -20, -2, 0), (20, 20, -2, 0), (500, 4)).astype(np.float32)
    return Preprocessor(Rig()).run(SyncedFrame(0, 0, (Reading("lidar", "lidar", "lidar", 0, floor),), ()))[0]
