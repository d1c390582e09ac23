"""The cameras beside the BEV, in one picture of fixed size."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

from fusion_perception.frames import CameraImage, SensorStatus, TrackedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.visualisation.bev import ALARM, BACKGROUND, Viewport, draw_bev
from fusion_perception.visualisation.overlay import draw_overlay, plain_image, put_text

HEIGHT_PX = 720
CAMERAS_PX = 1120
LINE_PX = 18
CHARACTER_PX = 9  # a generous mean
MARGIN_PX = 8
_PLAIN = (230, 230, 230)
_WARNING = (255, 190, 70)


class Montage:
    """Each named camera keeps its place, also in a frame that lacks it."""

    def __init__(self, cameras: Sequence[str], range_m: float) -> None:
        self._cameras = cameras
        self._viewport = Viewport(range_m)

    def draw(self, result: TrackedFrame) -> Array:
        self._viewport.fit(result)
        bev = draw_bev(result, HEIGHT_PX, self._viewport)
        if not self._cameras:
            return bev
        count = len(self._cameras)
        columns = 1 if count <= 2 else math.ceil(math.sqrt(count))
        width = CAMERAS_PX // columns
        height = HEIGHT_PX // math.ceil(count / columns)
        picture = plain_image(HEIGHT_PX, CAMERAS_PX + HEIGHT_PX, BACKGROUND)
        picture[:, CAMERAS_PX:] = bev
        images = {camera.sensor: camera for camera in result.frame.cameras}
        for index, name in enumerate(self._cameras):
            top = index // columns * height
            left = index % columns * width
            tile = picture[top : top + height, left : left + width]
            if name in images:
                _draw_camera(tile, images[name], result)
            _write_status(tile, name, result.health.sensors.get(name), name in images)
        return picture


def status_text(name: str, status: SensorStatus | None, has_image: bool) -> str:
    if status and status.state != "ok":
        return f"{name}: {status.state} ({status.code}). {status.message}"
    return name if has_image else f"{name}: not in this frame"


def _draw_camera(tile: Array, camera: CameraImage, result: TrackedFrame) -> None:
    tile_height, tile_width, _ = tile.shape
    scale = min(tile_width / camera.intrinsics.width, tile_height / camera.intrinsics.height)
    width = max(int(camera.intrinsics.width * scale), 1)
    height = max(int(camera.intrinsics.height * scale), 1)
    top = (tile_height - height) // 2
    left = (tile_width - width) // 2
    tile[top : top + height, left : left + width] = draw_overlay(camera, result.seen, (width, height))


def _write_status(tile: Array, name: str, status: SensorStatus | None, has_image: bool) -> None:
    state = status.state if status else "ok"
    colour = {"ok": _PLAIN, "degraded": _WARNING}.get(state, ALARM)
    text = status_text(name, status, has_image).replace("°", " deg")  # OpenCV's fonts have only ASCII
    characters = (tile.shape[1] - 2 * MARGIN_PX) // CHARACTER_PX
    max_lines = 3 if has_image else max(tile.shape[0] // LINE_PX - 1, 1)
    for number, line in enumerate(textwrap.wrap(text, characters, max_lines=max_lines), 1):
        put_text(tile, line, (MARGIN_PX, number * LINE_PX), colour, 0.5)
