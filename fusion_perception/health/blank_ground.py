"""Smooth asphalt and deep shadow give a stereo pair nothing to match, and yet the images show that they are ground.

Whatever stands there has an outline. So where a row runs on from measured ground with no edge in either image, it is
ground still. This only spares a stop: the occupancy grid leaves such a place unseen.
"""

from __future__ import annotations

import cv2
import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage, pixel_rays

MAX_GRADIENT = 1.0  # grey levels a pixel, along the rows
EDGE_WINDOW_PX = (1, 5)  # columns and rows. An outline outlasts this mean, and noise does not.
EXPOSED = (8, 247)  # grey levels. Black and glare hide an outline.
MAX_HEIGHT_M = 0.15
MIN_GROUND_PX = 8  # in a row, to go on from


def blank_ground(depth: DepthImage, measured: Array) -> Array:
    """(H, W) which of the pixels that are not `measured` are such ground."""
    assert depth.stereo is not None and depth.ground_plane is not None
    pinhole = depth.intrinsics
    camera_height_m = np.float32(depth.ground_plane[3])
    of_ground = -cv2.transform(pixel_rays(pinhole), depth.ground_plane[None, :3]) / camera_height_m  # inverse depth
    on_ground = abs(depth.inverse_depth - of_ground) * camera_height_m < MAX_HEIGHT_M * depth.inverse_depth

    size = pinhole.width, pinhole.height
    images = depth.stereo.left, depth.stereo.right
    left, right = (_is_blank(cv2.resize(image, size, interpolation=cv2.INTER_AREA)) for image in images)
    rows, columns = np.indices(measured.shape)
    in_right = (columns - of_ground * pinhole.fx * depth.stereo.baseline_m).round().astype(int)
    blank = left & right[rows, in_right.clip(0, pinhole.width - 1)] & ~measured

    ground = measured & on_ground
    return np.asarray(_reached(ground, blank) | _reached(ground[:, ::-1].copy(), blank[:, ::-1].copy())[:, ::-1])


def _is_blank(grey: Array) -> Array:
    gradient = cv2.blur(cv2.Sobel(grey, cv2.CV_32F, 1, 0, scale=1 / 8), EDGE_WINDOW_PX)
    return np.asarray((abs(gradient) < MAX_GRADIENT) & (grey >= EXPOSED[0]) & (grey <= EXPOSED[1]))


@njit(cache=True, nogil=True)
def _reached(ground: Array, blank: Array) -> Array:
    """The blank pixels that follow on ground, from left to right."""
    reached = np.zeros(ground.shape, np.bool_)
    for row in range(ground.shape[0]):
        run = 0
        for column in range(ground.shape[1]):
            if ground[row, column]:
                run += 1
            elif blank[row, column] and run >= MIN_GROUND_PX:
                reached[row, column] = True
            else:
                run = 0
    return reached
