"""Frames and their boxes in an Open3D window."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError, require
from fusion_perception.frames import Detections
from fusion_perception.geometry.boxes import EDGES, Boxes
from fusion_perception.visualisation.bev import BACKGROUND
from fusion_perception.visualisation.overlay import colour_of

SIZE_PX = (1280, 720)
# The view is from behind and above the vehicle.
EYE_M = (-22.0, 0.0, 18.0)
PITCH_DEG = 32.0


def check_viewer() -> None:
    require("view", "open3d")
    try:
        import open3d  # noqa: F401
    except (ImportError, OSError) as error:
        raise PerceptionError(
            f"Open3D does not load ({error}). Run: apt install libgl1 libegl1 libgomp1 libidn2-0 libusb-1.0-0"
        ) from None
    # With no display, Open3D draws off screen, and would wait for a key for ever.
    if (
        sys.platform == "linux"
        and not os.environ.get("WAYLAND_DISPLAY")
        and not ctypes.CDLL("libX11.so.6").XOpenDisplay(None)
    ):
        raise PerceptionError(
            f"--view finds no display (DISPLAY is {os.environ.get('DISPLAY')!r}). Use --video instead."
        )


@contextmanager
def viewer(report: Callable[[str], None]) -> Iterator[Callable[[Detections], None]]:
    """Each frame stays until Space is pressed. Once the window is closed, the rest pass unseen."""
    import open3d

    window = open3d.visualization.VisualizerWithKeyCallback()
    if not window.create_window("fusion-perception", *SIZE_PX):
        raise PerceptionError("No 3D window could be opened. Use a desktop with OpenGL, or --video in place of --view.")
    window.get_render_option().background_color = np.array(BACKGROUND) / 255
    window.get_render_option().point_size = 2.0
    pressed: list[Any] = []
    window.register_key_callback(ord(" "), lambda _: pressed.append(None))
    is_open = True
    first = True
    report("In the window, Space goes to the next frame, and Q closes it and lets the run finish.")

    def show(detected: Detections) -> None:
        nonlocal is_open, first
        if not is_open:
            return
        window.clear_geometries()
        for shape in _shapes(open3d, detected):
            window.add_geometry(shape, reset_bounding_box=first)
        if first:
            _look_ahead(window.get_view_control())
        first = False
        pressed.clear()
        while not pressed and (is_open := window.poll_events()):
            window.update_renderer()
            time.sleep(0.02)
        if not is_open:
            window.destroy_window()

    try:
        yield show
    finally:
        if is_open:
            window.destroy_window()


def _shapes(open3d: Any, detected: Detections) -> Iterator[Any]:
    vectors = open3d.utility.Vector3dVector
    points = detected.frame.points[:, :3].astype(float)
    if len(points):
        cloud = open3d.geometry.PointCloud(vectors(points))
        height = (points[:, 2] - np.percentile(points[:, 2], 10)) / 2.5
        shade = cv2.applyColorMap((90 + 165 * height.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_BONE)
        cloud.colors = vectors(shade.reshape(-1, 3)[:, ::-1] / 255)
        yield cloud
    boxes = detected.boxes or Boxes.of([], [])
    for corners, label in zip(boxes.corners(), boxes.label, strict=True):
        lines = open3d.geometry.LineSet(vectors(corners), open3d.utility.Vector2iVector(EDGES))
        yield lines.paint_uniform_color(np.array(colour_of(label)) / 255)


def _look_ahead(control: Any) -> None:
    sin = np.sin(np.radians(PITCH_DEG))
    cos = np.cos(np.radians(PITCH_DEG))
    camera_from_base = np.eye(4)
    camera_from_base[:3, :3] = [[0, -1, 0], [-sin, 0, -cos], [cos, 0, -sin]]
    camera_from_base[:3, 3] = -camera_from_base[:3, :3] @ EYE_M
    camera = control.convert_to_pinhole_camera_parameters()
    camera.extrinsic = camera_from_base
    control.convert_from_pinhole_camera_parameters(camera, allow_arbitrary=True)
