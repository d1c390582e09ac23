"""The cameras beside the bird's-eye view, in one picture of fixed size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fusion_perception.drawing.birdseye import BACKGROUND, draw_birdseye
from fusion_perception.drawing.overlay import draw_overlay, put_text
from fusion_perception.frames import TrackedFrame
from fusion_perception.geometry.arrays import Array

HEIGHT_PX, CAMERAS_PX = 720, 1120


def draw_montage(detected: TrackedFrame, cameras: Sequence[str], range_m: float) -> Array:
    """Each named camera keeps its place, also in a frame that lacks it."""
    above = draw_birdseye(detected, HEIGHT_PX, range_m)
    if not cameras:
        return above
    columns = 1 if len(cameras) <= 2 else math.ceil(math.sqrt(len(cameras)))
    width, height = CAMERAS_PX // columns, HEIGHT_PX // math.ceil(len(cameras) / columns)
    panel = np.full((HEIGHT_PX, CAMERAS_PX, 3), BACKGROUND, np.uint8)
    views = {view.sensor: view for view in detected.frame.views}
    for index, name in enumerate(cameras):
        top, left = index // columns * height, index % columns * width
        if view := views.get(name):
            scale = min(width / view.lens.width, height / view.lens.height)
            w, h = max(int(view.lens.width * scale), 1), max(int(view.lens.height * scale), 1)
            y, x = top + (height - h) // 2, left + (width - w) // 2
            panel[y : y + h, x : x + w] = draw_overlay(view, detected.seen, (w, h))
        put_text(panel, name if view else f"{name}: not in this frame", (left + 8, top + 18), (230, 230, 230), 0.5)
    return np.hstack([panel, above])
