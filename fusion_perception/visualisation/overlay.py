"""Boxes drawn on a camera's image, with its distortion."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.config.classes import STANDARD, UNKNOWN
from fusion_perception.frames import CameraImage, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import EDGES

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
    label = str(seen.boxes.names[row])
    speed = np.hypot(*seen.velocity[row])
    if speed > SHOWN_MPS:
        return f"{label} {seen.ids[row]}: {speed:.1f} m/s"
    return "" if label == "unknown" else f"{label} {seen.ids[row]}"


def edges_of(tracks: Tracks, row: int) -> Array:
    """An unknown obstacle has no front to mark."""
    return EDGES[: 12 if tracks.boxes.label[row] == UNKNOWN else None]


def draw_overlay(camera: CameraImage, seen: Tracks | None, size: tuple[int, int] | None = None) -> Array:
    intrinsics = camera.intrinsics.resized(*size) if size else camera.intrinsics
    image = cv2.resize(camera.image, size, interpolation=cv2.INTER_AREA) if size else camera.image.copy()
    if seen is None:
        return image
    scale = max(intrinsics.width / 1300, 1.0)
    for row, corners in reversed(list(enumerate(seen.boxes.corners()))):
        colour = colour_of(seen.boxes.label[row])
        start, end = corners[edges_of(seen, row).T, None]
        along_edges = (start + (end - start) * _ALONG_EDGE).reshape(-1, 3)
        pixels = intrinsics.project(camera.camera_from_base.apply(along_edges))
        shown = pixels[intrinsics.sees(pixels)]
        if not len(shown):
            continue
        edges = pixels.reshape(len(start), -1, 2)
        lines = [(edge[(abs(edge) < 1e5).all(axis=1)] * 2**_SUBPIXEL_BITS).astype(np.int32) for edge in edges]
        lines = [line for line in lines if len(line) > 1]
        cv2.polylines(image, lines, False, colour, round(scale), cv2.LINE_AA, _SUBPIXEL_BITS)
        left, top = shown.min(axis=0).astype(int).tolist()
        is_tall = np.ptp(shown[:, 1]) > MIN_CAPTIONED_PX * scale
        if is_tall and (text := caption(seen, row)):
            put_text(image, text, (left, max(top - 4, 12)), colour, 0.42 * scale)
    return image
