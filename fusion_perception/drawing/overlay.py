"""Boxes drawn on a camera's image, bent by its lens."""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.frames import View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import EDGES, LABELS, Boxes

COLOURS = ((60, 220, 110), (255, 170, 40), (255, 80, 110), (70, 190, 255), (200, 200, 200))  # RGB, by label
_ALONG_EDGE = np.linspace(0, 1, 9)[:, None]
_SUBPIXEL_BITS = 3


def put_text(image: Array, text: str, at: tuple[int, int], colour: tuple[int, int, int], scale: float = 0.42) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    image[max(at[1] - height - 2, 0) : max(at[1] + below, 0), max(at[0] - 2, 0) : max(at[0] + width + 2, 0)] //= 3
    cv2.putText(image, text, at, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def draw_overlay(view: View, boxes: Boxes | None, size: tuple[int, int] | None = None) -> Array:
    lens = view.lens.resized(*size) if size else view.lens
    image = cv2.resize(view.image, size, interpolation=cv2.INTER_AREA) if size else view.image.copy()
    if boxes is None:
        return image
    scale = max(lens.width / 1300, 1.0)
    for corners, label, score in zip(boxes.corners()[::-1], boxes.label[::-1], boxes.score[::-1], strict=True):
        start, end = corners[EDGES[:, 0], None], corners[EDGES[:, 1], None]
        pixels = lens.project(view.camera_from_base.apply((start + (end - start) * _ALONG_EDGE).reshape(-1, 3)))
        seen = pixels[lens.sees(pixels)]
        if not len(seen):
            continue
        edges = pixels.reshape(len(EDGES), -1, 2)
        lines = [(edge[(abs(edge) < 1e5).all(axis=1)] * 2**_SUBPIXEL_BITS).astype(np.int32) for edge in edges]
        lines = [line for line in lines if len(line) > 1]
        cv2.polylines(image, lines, False, COLOURS[label], round(scale), cv2.LINE_AA, _SUBPIXEL_BITS)
        left, top = seen.min(axis=0).astype(int).tolist()
        if np.ptp(seen[:, 1]) > 32 * scale:  # labels of far boxes would bury each other
            put_text(image, f"{LABELS[label]} {score:.2f}", (left, max(top - 4, 12)), COLOURS[label], 0.42 * scale)
    return image
