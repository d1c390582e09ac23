"""Boxes drawn on a camera's image, with its distortion."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.config.classes import STANDARD, UNKNOWN
from fusion_perception.frames import CameraImage, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import EDGES
from fusion_perception.geometry.resampling import resampled

# RGB, by label. The colours after the standard classes' are shared in turn by all further classes.
_COLOURS = (
    (60, 220, 110),
    (255, 170, 40),
    (255, 80, 110),
    (70, 190, 255),
    (255, 235, 90),
    (205, 120, 60),
    (130, 130, 255),
    (255, 130, 0),
    (230, 110, 230),
    (90, 230, 220),
    (190, 230, 150),
    (240, 190, 200),
)
SHOWN_MPS = 0.7  # what is slower gets no speed, arrow or path
MIN_CAPTIONED_PX = 32  # the captions of far boxes would bury each other
MAX_DRAWN_PX = 1e5
_ALONG_EDGE = np.linspace(0, 1, 9)[:, None]
_SUBPIXEL_BITS = 3


def colour_of(label: int) -> tuple[int, int, int]:
    own = _COLOURS[len(STANDARD) :]
    return _COLOURS[label] if label < len(STANDARD) else own[(label - len(STANDARD)) % len(own)]


def put_text(image: Array, text: str, at: tuple[int, int], colour: tuple[int, int, int], scale: float = 0.42) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    x, y = at
    rows = slice(max(y - height - 2, 0), max(y + below, 0))
    columns = slice(max(x - 2, 0), max(x + width + 2, 0))
    image[rows, columns] //= 3
    cv2.putText(image, text, at, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def caption(seen: Tracks, row: int) -> str:
    """Empty for an unknown obstacle that is not known to move: there are too many to name."""
    label = seen.boxes.classes.names[seen.boxes.label[row]]
    speed = np.hypot(*seen.velocity[row])
    if speed > SHOWN_MPS:
        return f"{label} {seen.ids[row]}: {speed:.1f} m/s"
    return "" if label == "unknown" else f"{label} {seen.ids[row]}"


def edges_of(tracks: Tracks, row: int) -> Array:
    """An unknown obstacle has no front to mark."""
    return EDGES[: 12 if tracks.boxes.label[row] == UNKNOWN else None]


def plain_image(height: int, width: int, colour: tuple[int, int, int]) -> Array:
    """By rows, which is ten times as fast as by pixels."""
    return np.tile(np.full((width, 3), colour, np.uint8), (height, 1, 1))


def draw_overlay(camera: CameraImage, seen: Tracks | None, size: tuple[int, int] | None = None) -> Array:
    intrinsics = camera.intrinsics.resized(*size) if size else camera.intrinsics
    image = resampled(camera.image, *size) if size else camera.image.copy()
    if seen is None:
        return image
    scale = max(intrinsics.width / 1300, 1.0)
    corners = seen.boxes.corners()
    start, end = (corners[:, ends, None] for ends in EDGES.T)
    along_edges = (start + (end - start) * _ALONG_EDGE).reshape(-1, 3)
    pixels = intrinsics.project(camera.camera_from_base.apply(along_edges))
    shape = len(corners), len(EDGES), len(_ALONG_EDGE)
    in_image = intrinsics.sees(pixels).reshape(shape)
    pixels = pixels.reshape(*shape, 2)
    drawable = np.asarray((abs(pixels) < MAX_DRAWN_PX).all(axis=3))
    subpixels = (np.where(drawable[..., None], pixels, 0) * 2**_SUBPIXEL_BITS).astype(np.int32)
    for row in np.flatnonzero(in_image.any(axis=(1, 2)))[::-1].tolist():
        colour = colour_of(seen.boxes.label[row])
        count = len(edges_of(seen, row))
        shown = pixels[row, :count][in_image[row, :count]]
        if not len(shown):
            continue
        lines = list(subpixels[row, :count])
        if not drawable[row].all():
            lines = [line[kept] for line, kept in zip(lines, drawable[row], strict=False) if kept.sum() > 1]
        cv2.polylines(image, lines, False, colour, round(scale), cv2.LINE_AA, _SUBPIXEL_BITS)
        left, top = shown.min(axis=0).astype(int).tolist()
        is_tall = np.ptp(shown[:, 1]) > MIN_CAPTIONED_PX * scale
        if is_tall and (text := caption(seen, row)):
            put_text(image, text, (left, max(top - 4, 12)), colour, 0.42 * scale)
    return image
