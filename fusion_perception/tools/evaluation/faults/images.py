"""Faults of a camera's image."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings import messages
from fusion_perception.tools.evaluation.faults.clean_run import FaultContext

DARK_SHARE = 0.01
GAMMA = 2.2
NOISE_LEVELS = 4.0
BLUR_SHARE = 0.005  # the blur's sigma, as a share of the width
MUD_RGB = (38, 30, 22)


def with_pixels(message: Any, rgb: Array) -> Any:
    """Raw, whatever it was: compressing it again would cost time, and be a second fault."""
    return messages.image(message.header, rgb)


def veiled(rgb: Array, clear: Array, colour: tuple[float, float, float]) -> Array:
    """`clear` is a coarse map of the share of the light that gets through. The rest is of this colour."""
    clear = cv2.resize(clear.astype(np.float32), rgb.shape[1::-1])
    veil = cv2.merge([np.full(rgb.shape[:2], level, np.uint8) for level in colour])
    return cv2.blendLinear(rgb, veil, clear, 1 - clear)


def dark(message: Any, context: FaultContext) -> Any:
    rgb = decode_image(message)
    noise = context.rng.standard_normal(rgb.shape[:2], np.float32)
    dimmed = cv2.addWeighted(rgb, DARK_SHARE ** (1 / GAMMA), cv2.merge([noise] * 3), NOISE_LEVELS, 0, dtype=cv2.CV_8U)
    return with_pixels(message, dimmed)


def blurred(message: Any, _: FaultContext) -> Any:
    rgb = decode_image(message)
    return with_pixels(message, cv2.GaussianBlur(rgb, (0, 0), BLUR_SHARE * rgb.shape[1]))


def blocked(message: Any, _: FaultContext) -> Any:
    """Dirt on the glass is out of focus, so its edge is soft."""
    clear = np.ones((1, 32))
    clear[:, 8:24] = 0
    return with_pixels(message, veiled(decode_image(message), clear, MUD_RGB))
