"""A dark, blinded or covered camera must not pass for one that sees a clear road."""

from __future__ import annotations

import cv2

from fusion_perception.frames import PlacedFrame
from fusion_perception.health.codes import Code, Diagnostic

BLOCKS = (24, 12)  # across and down. Their means hold the scene, and little of a dark sensor's noise.
SAMPLED_ROWS = 96
MIN_CONTRAST = 2.0  # the standard deviation of those means, in grey levels
MIN_MEASURED_SHARE = 0.02  # of a depth image's pixels


def check_images(placed: PlacedFrame) -> list[Diagnostic]:
    found = []
    for reading, _ in placed.of_kind("camera"):
        stride = len(reading.data) // SAMPLED_ROWS + 1
        grey = cv2.cvtColor(reading.data[::stride, ::stride], cv2.COLOR_RGB2GRAY)
        blocks = cv2.resize(grey, BLOCKS, interpolation=cv2.INTER_AREA)
        if (contrast := float(blocks.std())) < MIN_CONTRAST:
            text = (
                f"Its image is blank, with a grey level of {blocks.mean():.0f} and a contrast of {contrast:.1f} where "
                f"{MIN_CONTRAST:g} is the least, so it is not used. Check its cover and its exposure."
            )
            found.append(Diagnostic(reading.sensor, Code.BLANK_IMAGE, text))
    for reading, _ in placed.of_kind("depth"):
        if (share := cv2.countNonZero(reading.data) / reading.data.size) < MIN_MEASURED_SHARE:
            text = (
                f"Only {share:.1%} of its pixels have a depth, where {MIN_MEASURED_SHARE:.0%} is the least, so it is "
                "not used. Check its cover, that nothing stands right before it, and that 32FC1 is in metres."
            )
            found.append(Diagnostic(reading.sensor, Code.BLANK_IMAGE, text))
    return found
