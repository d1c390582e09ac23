"""An image into the camera network, and its output back to 2D boxes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.frames import ImageBoxes, View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground

FOCAL_PX = 480.0  # images are resampled to this focal length, so that size tells distance on any lens
STRIDE = 8
MULTIPLE = 32
SIDE_PX = (64, 1024)  # smallest and largest input side
NARROWEST_PX = 512  # a long lens is not shrunk below this, or it would lose the reach it was bought for
# The network's columns after the cell's index and its peak. A network without a monocular head ends before the last.
SCORES, REACH, SOLID = slice(2, 6), slice(6, 10), slice(10, None)
MIN_SCORE = 0.1
MOST_OVERLAP = 0.6
PADDING = 114.0
# The top of a truck, all round and from near to far. Nearer ones may lose their roofs.
_SKYLINE = np.array(
    [(r * math.cos(a), r * math.sin(a), 3.0) for r in (12, 25, 45, 70) for a in np.radians(np.arange(0, 360, 5))]
)

Network = Callable[..., Array]


@dataclass(frozen=True)
class Framing:
    """How an image becomes the network's input: resampled, cut off above, and padded to the right and below."""

    original: tuple[int, int]  # width and height, as are the next two
    resampled: tuple[int, int]
    padded: tuple[int, int]
    skipped: int  # resampled rows

    @staticmethod
    def of(image: Array, focal_px: float, top_px: float = 0.0) -> Framing:
        """`top_px` is about the first row of the image that matters."""
        height, width = image.shape[:2]
        scale = min(max(FOCAL_PX / focal_px, NARROWEST_PX / max(width, height)), SIDE_PX[1] / max(width, height))
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        columns, rows = (max(math.ceil(side / MULTIPLE) * MULTIPLE, SIDE_PX[0]) for side in size)
        if top_px > 0:
            rows = min(rows, max(round((height - top_px) * scale / MULTIPLE) * MULTIPLE, SIDE_PX[0]))
        return Framing((width, height), size, (columns, rows), max(size[1] - rows, 0))

    def fill(self, image: Array) -> Array:
        (width, height), (columns, rows) = self.resampled, self.padded
        while min(image.shape[1] / width, image.shape[0] / height) >= 2:  # linear resampling alone would alias
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        padded = np.full((1, 3, rows, columns), PADDING, np.float32)
        for plane, colour in zip(padded[0], cv2.split(cv2.resize(image, self.resampled)[self.skipped :]), strict=True):
            plane[: height - self.skipped, :width] = colour
        return padded

    def read(self, found: Array) -> ImageBoxes:
        """The network's rows as boxes in the original's pixels."""
        found = found[found[:, 1] >= MIN_SCORE]
        row, column = np.divmod(found[:, 0], self.padded[0] // STRIDE)
        centre = (np.column_stack([column, row]) + 0.5) * STRIDE
        corners = np.column_stack([centre - found[:, REACH][:, :2], centre + found[:, REACH][:, 2:]])
        if self.skipped:  # a box that reaches the cut may go on above it, like one at the image's edge
            corners[:, 1] = np.where(corners[:, 1] < STRIDE / 2, 0, corners[:, 1] + self.skipped)
            corners[:, 3] += self.skipped
        corners = np.clip(corners * np.tile(np.divide(self.original, self.resampled), 2), 0, self.original * 2)
        rectangles = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        kept = np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), found[:, 1].tolist(), 0, MOST_OVERLAP), int)
        return ImageBoxes(corners[kept], found[kept, SCORES], found[kept, SOLID])


def below_the_sky(view: View, ground: Ground) -> Framing:
    """Leaves out the rows that show nothing near the ground, which follows the road uphill."""
    points = (view.camera_from_base @ ground.level_from_cloud.inverse()).apply(ground.lift(_SKYLINE))
    u, v = view.lens.project(points).T
    shown = v[(u >= 0) & (u < view.lens.width)]
    return Framing.of(view.image, view.lens.fy, float(shown.min()) if len(shown) else 0.0)


def find_image_boxes(network: Network, image: Array, framing: Framing) -> ImageBoxes:
    """2D boxes in the pixels of this RGB image."""
    return framing.read(network(framing.fill(image)))
