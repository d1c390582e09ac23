"""Dense depth from a rectified pair, by OpenCV's semi-global matcher."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import StereoImages
from fusion_perception.preprocess.stereo_pairs import scaled

SIGMA_PX = 0.25
BLOCK_PX = 5
SUBPIXELS = 16  # of OpenCV's disparities, and the multiple in which it searches
UNIQUENESS_PERCENT = 10
SPECKLE_PIXELS = 60
NEAREST_M = 0.4
MIN_DISPARITY_PX = 0.05  # which stands for infinity, since 0 means that nothing was measured
# The matcher fills a blank surface from its surroundings. What it says there was not measured.
TEXTURE_WINDOW_PX = 11
MIN_TEXTURE = 0.2  # grey levels a pixel, along the rows
MIN_CORRELATION = 0.4  # of the two images' gradients. Their noise has none.
# Smooth asphalt matches only faintly, and so does a chance match. Those must not lie nearer than all sure ones around.
SURE_TEXTURE = 0.7
SURE_CORRELATION = 0.75
SURE_WINDOW_PX = (21, 121)  # rows and columns
SURE_MARGIN_PX = 2.0
MIN_AGREEMENT = 0.45  # sound pairs reach 0.9, and with rows 4 pixels apart 0.4


@dataclass(frozen=True)
class Effort:
    max_pixels: int
    max_disparities: int


WHOLE_VIEW = Effort(130_000, 96)
NEAR_FIELD = Effort(50_000, 64)


@dataclass(frozen=True, eq=False)
class Disparity:
    inverse_depth: Array
    intrinsics: CameraModel
    sigma_per_m: float
    agreement: float  # the share of the left image's textured pixels that have a sure match


def match_densely(images: StereoImages, effort: Effort) -> Disparity:
    small = scaled(images, min(math.sqrt(effort.max_pixels / images.left.size), 1))
    px_m = small.intrinsics.fx * small.baseline_m  # disparity times depth
    count = min(math.ceil(px_m / NEAREST_M / SUBPIXELS) * SUBPIXELS, effort.max_disparities)
    matcher = cv2.StereoSGBM.create(
        numDisparities=count,
        blockSize=BLOCK_PX,
        P1=8 * BLOCK_PX**2,
        P2=32 * BLOCK_PX**2,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=UNIQUENESS_PERCENT,
        speckleWindowSize=SPECKLE_PIXELS,
        speckleRange=1,
        mode=cv2.StereoSGBM_MODE_SGBM_3WAY,
    )
    # It answers only for the columns that have every disparity in the right image.
    left, right = (cv2.copyMakeBorder(each, 0, 0, count, 0, cv2.BORDER_REPLICATE) for each in (small.left, small.right))
    disparity_px = matcher.compute(left, right)[:, count:].astype(np.float32) / SUBPIXELS
    measured, agreement = _verified(small, disparity_px)
    # What is left of a chance match is a speck again.
    steps = np.where(measured, disparity_px * SUBPIXELS, -1).astype(np.int16)
    measured = cv2.filterSpeckles(steps, -1, SPECKLE_PIXELS, SUBPIXELS)[0] >= 0
    inverse_depth = np.maximum(disparity_px, np.float32(MIN_DISPARITY_PX)) * measured / np.float32(px_m)
    return Disparity(inverse_depth, small.intrinsics, SIGMA_PX / px_m, agreement)


def _verified(images: StereoImages, disparity_px: Array) -> tuple[Array, float]:
    """Where there is texture, and the right image shows the same at that disparity. With the pair's agreement."""
    rows, columns = np.indices(disparity_px.shape, np.float32)
    left, right = (cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / 8) for image in (images.left, images.right))
    shifted = columns - disparity_px
    answered = (disparity_px >= 0) & (shifted >= 0)
    window = TEXTURE_WINDOW_PX, TEXTURE_WINDOW_PX
    textured = cv2.blur(left * left, window) > SURE_TEXTURE**2
    right = cv2.remap(right, shifted, np.asarray(rows), cv2.INTER_LINEAR) * answered
    left = left * answered
    left_power, right_power, shared = (cv2.blur(each, window) for each in (left * left, right * right, left * right))
    correlation = shared / np.sqrt(abs(left_power * right_power) + np.float32(1e-9))
    matched = answered & (correlation > MIN_CORRELATION) & (left_power > MIN_TEXTURE**2)
    sure = matched & (correlation > SURE_CORRELATION) & (left_power > SURE_TEXTURE**2)
    # The median keeps a stray pixel from vouching for its neighbours.
    nearest_sure_px = cv2.dilate(cv2.medianBlur(disparity_px * sure, 5), np.ones(SURE_WINDOW_PX, np.uint8))
    agreement = int(sure.sum()) / max(int(textured.sum()), 1)
    return matched & (disparity_px < nearest_sure_px + SURE_MARGIN_PX), agreement
