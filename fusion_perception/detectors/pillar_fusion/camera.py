"""An image into the camera network, and its output back to 2D boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.resampling import resampled
from fusion_perception.runtime import Network, each_output

FOCAL_PX = 480.0  # images are resampled to this focal length, so that size tells distance on any lens
STRIDE = 8
MULTIPLE = 32
SIDE_PX = (64, 1024)  # smallest and largest input side
NARROWEST_PX = 512  # a long lens is not shrunk below this, or it would lose the reach it was bought for
# The network's columns after the cell's index and its peak. A network without a monocular head ends before the last.
SCORES = slice(2, 6)
REACH = slice(6, 10)
SOLID = slice(10, None)
MIN_SCORE = 0.1
MAX_OVERLAP = 0.6
PADDING = 114.0


@dataclass(frozen=True)
class Framing:
    """How an image becomes the network's input: resampled, and padded to the right and below."""

    original: tuple[int, int]  # width and height, as are the next two
    resampled: tuple[int, int]
    padded: tuple[int, int]

    @staticmethod
    def of(image: Array, focal_px: float, zoom: float = 1.0) -> Framing:
        height, width = image.shape[:2]
        scale = min(zoom * max(FOCAL_PX / focal_px, NARROWEST_PX / max(width, height)), SIDE_PX[1] / max(width, height))
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        columns, rows = (max(math.ceil(side / MULTIPLE) * MULTIPLE, SIDE_PX[0]) for side in size)
        return Framing((width, height), size, (columns, rows))

    def fill(self, image: Array) -> Array:
        width, height = self.resampled
        columns, rows = self.padded
        padded = np.full((1, 3, rows, columns), PADDING, np.float32)
        for plane, colour in zip(padded[0], cv2.split(resampled(image, width, height)), strict=True):
            plane[:height, :width] = colour
        return padded

    def read(self, found: Array, parts: Array | None = None) -> ImageBoxes:
        """The network's rows as boxes in the original's pixels."""
        found = found[found[:, 1] >= MIN_SCORE]
        row, column = np.divmod(found[:, 0], self.padded[0] // STRIDE)
        centre = (np.column_stack([column, row]) + 0.5) * STRIDE
        corners = np.column_stack([centre - found[:, REACH][:, :2], centre + found[:, REACH][:, 2:]])
        corners = np.clip(corners * np.tile(np.divide(self.original, self.resampled), 2), 0, self.original * 2)
        rectangles = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        kept = np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), found[:, 1].tolist(), 0, MAX_OVERLAP), int)
        return self.with_parts(ImageBoxes(corners[kept], found[kept, SCORES], found[kept, SOLID]), parts)

    def with_parts(self, found: ImageBoxes, parts: Array | None) -> ImageBoxes:
        """`parts` is a batch of one, which may be larger than this image's own maps."""
        if parts is None:
            return found
        own = parts[0, : self.padded[1] // STRIDE, : self.padded[0] // STRIDE].copy()
        return replace(found, parts=own, cell_px=STRIDE * np.divide(self.original, self.resampled))


def find_image_boxes(network: Network, image: Array, framing: Framing) -> ImageBoxes:
    """2D boxes in the pixels of this RGB image."""
    return framing.read(*each_output(network(framing.fill(image))))
