"""How a frame becomes tracks. The offline runner, the nodes, `doctor` and the Python API all call these steps.

Nothing here imports ROS, reads a clock or starts a thread. Each of the first three classes is one node's work.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fusion_perception.calibration.corrections import NO_CORRECTIONS, Corrections
from fusion_perception.calibration.drift_estimator import DriftSample
from fusion_perception.calibration.monitor import CalibrationMonitor
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.depth_alone import with_depth_counted
from fusion_perception.detectors.protocol import CamerasFirst, Detector, RoiBoxes
from fusion_perception.frames import CalibratedFrame, Detections, SyncedFrame, TrackedFrame
from fusion_perception.health.camera_trust import CameraTrust
from fusion_perception.health.data_checks import DataChecks
from fusion_perception.health.deskew_check import DeskewCheck
from fusion_perception.health.extrinsics_checks import ExtrinsicsChecks
from fusion_perception.health.monitor import HealthMonitor
from fusion_perception.health.rules import screen, unusable
from fusion_perception.health.stuck_odometry import StuckOdometryCheck
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.obstacles.seen_through import seen_through
from fusion_perception.preprocess.depth import DepthPreprocessor
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.preprocess.merging import Merger
from fusion_perception.preprocess.placing import Placer
from fusion_perception.preprocess.sweep_accumulation import SweepAccumulator
from fusion_perception.preprocess.upright import with_upright_images
from fusion_perception.tracking.columns import rows
from fusion_perception.tracking.frame_tracker import FrameTracker


class Preprocessor:
    """From each sensor's data to one point cloud and its cameras, on the vehicle at one instant."""

    def __init__(self, rig: Rig) -> None:
        self.placer = Placer(rig)  # it is given TF and odometry as they come
        self.extrinsics_checks = ExtrinsicsChecks(self.placer.extrinsics)
        self.data_checks = DataChecks(self.placer.extrinsics)
        self._odometry_check = StuckOdometryCheck()
        self._deskew_check = DeskewCheck()
        self._merger = Merger(rig.body)
        self._accumulator = SweepAccumulator(rig.earlier_sweeps)
        self._depth = DepthPreprocessor(rig.body)

    def run(
        self, synced: SyncedFrame, corrections: Corrections = NO_CORRECTIONS
    ) -> tuple[CalibratedFrame, DriftSample]:
        """With the same frame for the calibration monitor, which must also see the sensors that it has ruled out."""
        stated = self.placer.place(synced)  # extrinsics, by TF or the rig file
        stated = screen(stated, self.extrinsics_checks.check(stated))  # without those that cannot be true
        stated = with_upright_images(stated)  # a camera may hang at any roll
        placed = corrections.apply(stated)
        placed = self._odometry_check.screen(placed)  # without odometry that is stuck
        placed = self.placer.with_ego_motion(placed)  # by TF, odometry or the LiDAR
        placed = screen(placed, self.data_checks.check(placed))  # without frozen and blank sensors
        placed = self._deskew_check.screen(placed)  # a driver may have deskewed its sweeps already
        merged = self._merger.merge(placed, self.extrinsics_checks.ground_z_m)  # self filter, deskew and merge
        frame = screen(merged, corrections.diagnostics)  # without drifted sensors
        frame = self._accumulator.accumulate(frame)  # earlier sweeps fill a sparse LiDAR's gaps
        frame = with_ground(frame)
        watched = stated.without(unusable(placed.diagnostics)).without_kind("depth")
        sample = DriftSample(replace(merged, ground=frame.ground, depths=()), watched.readings)
        return self._depth.run(frame, stated), sample  # stereo matching, and the ground in each depth image


class Inference:
    """From that frame to 3D boxes."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._trust = CameraTrust()

    def find_image_boxes(self, frame: CalibratedFrame) -> RoiBoxes | None:
        """The part of `run` that needs no earlier frame's result, for a caller that can overlap it."""
        return self._detector.find_image_boxes(frame) if isinstance(self._detector, CamerasFirst) else None

    def run(self, frame: CalibratedFrame, image_boxes: RoiBoxes | None = None) -> Detections:
        frame = self._trust.mark(frame)  # how each camera has lately agreed with the LiDAR
        if image_boxes and isinstance(self._detector, CamerasFirst):
            detections = self._detector.detect(frame, image_boxes)
        else:
            detections = self._detector.detect(frame)
        detections = with_depth_counted(detections)
        self._trust.update(detections)
        return detections


class Scene:
    """From boxes to tracks, and whether a planner may drive on them."""

    def __init__(self, rig: Rig) -> None:
        self.health = HealthMonitor(rig)
        self._obstacles = ObstacleFinder(rig)
        self._tracker = FrameTracker()

    def update(self, detections: Detections) -> TrackedFrame:
        health = self.health.judge(detections)  # one status for each sensor, and go or stop
        result = TrackedFrame(**vars(replace(detections, diagnostics=health.diagnostics)), health=health)
        if detections.boxes is None:  # blind is never clear
            return result
        used = replace(detections, frame=detections.frame.without(unusable(health.diagnostics)))
        used, obstacles = self._obstacles.find(used)  # solid points, the occupancy grid, and what lies in no box
        update = self._tracker.update(used, obstacles)  # ids and velocities, helped by Doppler
        result = replace(result, boxes=update.seen.boxes, weak=None, seen=update.seen)
        tracks = rows(
            update.tracks, ~seen_through(update.tracks, update.seen, used.frame, obstacles)
        )  # not in thin air
        return replace(result, tracks=tracks, obstacles=obstacles) if health.may_drive else result


class Pipeline:
    def __init__(self, rig: Rig, detector: Detector) -> None:
        self.preprocessor = Preprocessor(rig)
        self.calibration = CalibrationMonitor(rig.drift_watch)
        self.inference = Inference(detector)
        self.scene = Scene(rig)

    def step(self, synced: SyncedFrame) -> TrackedFrame:
        frame, sample = self.preprocessor.run(synced, self.calibration.corrections)
        self.calibration.observe(sample)  # what it finds corrects the next frames
        detections = self.inference.run(frame)
        self.calibration.add_boxes(detections)
        return self.scene.update(detections)


def perceive(recording: str | Path, rig: str | Path | None = None, **settings: object) -> Iterator[TrackedFrame]:
    """Every frame of a bag or a data set. The settings are those of `detect`, such as `range_m=50`."""
    from fusion_perception.runner import run_path  # which calls the steps above, and overlaps them

    return run_path(Path(recording), Path(rig) if rig else None, settings)
