"""An image into the camera network, and its output back to 2D boxes."""

from __future__ import annotations

import math
from collections.abc import Callable

import cv2
import numpy as np

from fusion_perception.frames import ImageBoxes
from fusion_perception.geometry.arrays import Array

FOCAL_PX = 480.0  # images are resampled to this focal length, so that size tells distance on any lens
STRIDE = 8
MULTIPLE = 32
SIDE_PX = (64, 1024)  # smallest and largest input side
NARROWEST_PX = 512  # a long lens is not shrunk below this, or it would lose the reach it was bought for
MIN_SCORE = 0.1
MOST_OVERLAP = 0.6
PADDING = 114.0

Network = Callable[[Array], Array]


def find_image_boxes(network: Network, image: Array, focal_px: float) -> ImageBoxes:
    """2D boxes in the pixels of this RGB image."""
    height, width = image.shape[:2]
    scale = min(max(FOCAL_PX / focal_px, NARROWEST_PX / max(width, height)), SIDE_PX[1] / max(width, height))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    while min(image.shape[1] / size[0], image.shape[0] / size[1]) >= 2:  # linear resampling alone would alias
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    columns, rows = (max(math.ceil(side / MULTIPLE) * MULTIPLE, SIDE_PX[0]) for side in size)
    padded = np.full((1, 3, rows, columns), PADDING, np.float32)
    padded[0, :, : size[1], : size[0]] = cv2.resize(image, size).transpose(2, 0, 1)

    found = network(padded)
    found = found[found[:, 1] >= MIN_SCORE]
    row, column = np.divmod(found[:, 0], columns // STRIDE)
    centre = (np.column_stack([column, row]) + 0.5) * STRIDE
    corners = np.column_stack([centre - found[:, -4:-2], centre + found[:, -2:]])
    corners = np.clip(corners * np.tile((width / size[0], height / size[1]), 2), 0, (width, height, width, height))
    rectangles = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    kept = np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), found[:, 1].tolist(), 0, MOST_OVERLAP), int)
    return ImageBoxes(corners[kept], found[kept, 2:-4])
