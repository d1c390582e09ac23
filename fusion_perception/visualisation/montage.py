"""The cameras beside the BEV, in one picture of fixed size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fusion_perception.frames import TrackedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.visualisation.bev import BACKGROUND, draw_bev
from fusion_perception.visualisation.overlay import draw_overlay, put_text

HEIGHT_PX = 720
CAMERAS_PX = 1120


def draw_montage(detected: TrackedFrame, cameras: Sequence[str], range_m: float) -> Array:
    """Each named camera keeps its place, also in a frame that lacks it."""
    above = draw_bev(detected, HEIGHT_PX, range_m)
    if not cameras:
        return above
    columns = 1 if len(cameras) <= 2 else math.ceil(math.sqrt(len(cameras)))
    width = CAMERAS_PX // columns
    height = HEIGHT_PX // math.ceil(len(cameras) / columns)
    panel = np.full((HEIGHT_PX, CAMERAS_PX, 3), BACKGROUND, np.uint8)
    views = {camera.sensor: camera for camera in detected.frame.cameras}
    for index, name in enumerate(cameras):
        top = index // columns * height
        left = index % columns * width
        if camera := views.get(name):
            scale = min(width / camera.intrinsics.width, height / camera.intrinsics.height)
            w = max(int(camera.intrinsics.width * scale), 1)
            h = max(int(camera.intrinsics.height * scale), 1)
            y, x = top + (height - h) // 2, left + (width - w) // 2
            panel[y : y + h, x : x + w] = draw_overlay(camera, detected.seen, (w, h))
        put_text(panel, name if camera else f"{name}: not in this frame", (left + 8, top + 18), (230, 230, 230), 0.5)
    return np.hstack([panel, above])
