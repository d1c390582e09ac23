"""Runs a made-up frame through each step, so that its loops are compiled before the first real one comes.

`python -m fusion_perception.warm_up` does so for all steps, which an install can do ahead of the first start.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numba.core import event

from fusion_perception.calibration import edge_cue, range_image
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.frames import CalibratedFrame, Detections, Ego, Reading, SyncedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import DepthImage, StereoImages, pixel_rays
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.health.blank_ground import blank_ground
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.pipeline import Preprocessor, Scene
from fusion_perception.preprocess import sweep_accumulation


def warm_up_preprocessor() -> None:
    """With the drift watch, which shares its node."""
    frame = _frame()
    sweep_accumulation.warm_up()
    _warm_up_projection(frame)
    range_image.warm_up()
    edge_cue.warm_up()


def warm_up_detector() -> None:
    load_detector(DetectorSettings(backend="onnxruntime"), lambda _: None).warm_up()


def warm_up_scene() -> None:
    frame = _frame()
    _warm_up_projection(frame)
    driving = Ego(Transform.identity("lidar"), 0, "tf", np.array([9.0, 0, 0, 0, 0, 0]))
    rain = np.random.default_rng(0).uniform((-6, -6, -1.5, 0, 0), (6, 6, 0, 0, 0), (300, 5)).astype(np.float32)
    frame = replace(frame, points=np.vstack([frame.points, rain]), ego=driving)
    cars = Boxes.of([[3, y, -1, 4, 2, 2, 0] for y in (-3, 3, 25)], [0, 0, 0])  # the last is out of the rain
    scene = Scene(Rig())
    for stamp_ns in (0, 10**8):  # tracks are predicted only from the second frame on
        scene.update(Detections(replace(frame, stamp_ns=stamp_ns), cars, ("lidar",), ()))


def warm_up_depth() -> None:
    """A stereo pair may be needed only when the LiDAR dies, which is no time to compile."""
    intrinsics = CameraModel(32, 24, 20.0, 20.0, 16.0, 12.0)
    camera_from_base = Transform.from_parts("camera", "lidar", BODY_FROM_OPTICAL.T, (0, 0, 0))
    floor_and_wall = (pixel_rays(intrinsics)[:, :, 1] / 2).clip(min=0.2)
    grey = np.zeros(floor_and_wall.shape, np.uint8)
    depth = DepthImage(
        ("left", "right"),
        floor_and_wall,
        intrinsics,
        camera_from_base,
        ground_plane=np.array([0, -1, 0, 2.0]),
        stereo=StereoImages(grey, grey, intrinsics, 0.5),
    )
    blank_ground(depth, floor_and_wall > 0)
    frame = replace(_frame(), depths=(depth,))
    ObstacleFinder(Rig()).find(Detections(frame, Boxes.of([], []), ("lidar",), ()))


_LATER_STEPS = {"detector": warm_up_detector, "scene": warm_up_scene}


def compile_loops(report: Callable[[str], None]) -> None:
    """Warms the preprocessor up. If its loops are not cached, other processes compile the later steps' meanwhile."""
    with ExitStack() as stack:
        listener = _FirstCompilation(stack, report)
        with event.install_listener("numba:compile", listener):
            warm_up_preprocessor()
        for step, helper in listener.helpers.items():
            report(f"  waiting for the {step}'s loops")
            helper.wait()  # if it failed, they are compiled when they are first used
    if listener.began_s and listener.helpers:
        report(f"Compiled in {time.monotonic() - listener.began_s:.0f} s.")


class _FirstCompilation(event.Listener):
    """numba tells of a compilation only where its cache lacks the function."""

    def __init__(self, stack: ExitStack, report: Callable[[str], None]) -> None:
        self.began_s: float | None = None
        self.helpers: dict[str, subprocess.Popen[bytes]] = {}
        self._stack = stack
        self._report = report

    def on_start(self, _event: object) -> None:
        if self.began_s:
            return
        self.began_s = time.monotonic()
        self._report("Compiling the inner loops for this CPU. That happens once, and takes up to a minute.")
        if len(os.sched_getaffinity(0)) == 1:
            return
        # The helpers must import this very package, wherever it was found.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        for step in _LATER_STEPS:
            command = [sys.executable, "-m", __spec__.name, step]
            helper = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self.helpers[step] = self._stack.enter_context(helper)
            self._stack.callback(helper.kill)  # it still runs only if this process was interrupted

    def on_end(self, _event: object) -> None:
        """Only the first start counts."""


def _warm_up_projection(frame: CalibratedFrame) -> None:
    for kind in (np.float32, np.float64):
        optical = frame.sensor_poses[0].base_from_sensor.apply(frame.points.astype(kind)[:, :3])
        CameraModel(2, 2, 1.0, 1.0, 1.0, 1.0).project(optical)


def _frame() -> CalibratedFrame:
    floor = np.random.default_rng(0).uniform((-20, -20, -2, 0), (20, 20, -2, 0), (500, 4)).astype(np.float32)
    return Preprocessor(Rig()).run(SyncedFrame(0, 0, (Reading("lidar", "lidar", "lidar", 0, floor),), ()))[0]


def main() -> None:
    if sys.argv[1:]:
        _LATER_STEPS[sys.argv[1]]()
        return
    compile_loops(print)
    for step in (*_LATER_STEPS.values(), warm_up_depth):
        step()


if __name__ == "__main__":
    main()
