"""Resampling an image."""

import cv2

from fusion_perception.geometry.arrays import Array


def resampled(image: Array, width: int, height: int) -> Array:
    """Linear resampling alone would alias, and averaging is fast only by halves."""
    while min(image.shape[1] / width, image.shape[0] / height) >= 2:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height))
