"""Which pixels of a depth image show our own vehicle."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from fusion_perception.config.rig import Body
from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage

MAX_RANGE_M = 2.5
MIN_HEIGHT_M = 0.1  # a level floor keeps its depth too
TRAVELLED_M = 5.0
SAME_DEPTH = 0.05  # as a share
MIN_STEADY_SHARE = 0.8
OUTLINE_MARGIN_M = 0.05
EDGE_PX = 5


class DepthSelfFilter:
    """By the rig's `body`. Without one, it is what was in the first image and has since travelled with the vehicle."""

    def __init__(self, body: Body | None) -> None:
        self._body = body
        self._first: Array | None = None  # inverse depth, and 0 where it cannot be the body
        self._ego: Ego | None = None

    def marked(self, depth: DepthImage, ego: Ego) -> DepthImage:
        own = self._inside(depth, self._body) if self._body else self._learnt(depth, ego)
        if own is None or not own.any():
            return depth
        return replace(depth, own_body=cv2.dilate(own.astype(np.uint8), np.ones((EDGE_PX, EDGE_PX), np.uint8)))

    @staticmethod
    def _inside(depth: DepthImage, body: Body) -> Array:
        x, y, _ = np.moveaxis(depth.camera_from_base.inverse().apply(depth.points()), 2, 0)
        along = (x > body.x_m[0] - OUTLINE_MARGIN_M) & (x < body.x_m[1] + OUTLINE_MARGIN_M)
        return np.asarray(along & (y > body.y_m[0] - OUTLINE_MARGIN_M) & (y < body.y_m[1] + OUTLINE_MARGIN_M))

    def _learnt(self, depth: DepthImage, ego: Ego) -> Array | None:
        now = depth.inverse_depth
        if self._first is None or self._first.shape != now.shape:
            self._begin(depth)
        assert self._first is not None
        if not self._first.any():
            return None
        same = abs(now - self._first) < SAME_DEPTH * self._first
        if self._travelled_m >= TRAVELLED_M:
            return np.asarray(same)
        if self._ego and self._ego.since_ns == ego.since_ns:
            step_m = float(np.linalg.norm(ego.odom_from_base.translation_m - self._ego.odom_from_base.translation_m))
            self._travelled_m += step_m
            self._steady_m += np.float32(step_m) * same
        self._ego = ego
        if self._travelled_m >= TRAVELLED_M:
            self._first = self._first * _from_below(self._steady_m > MIN_STEADY_SHARE * self._travelled_m)
        return None

    def _begin(self, depth: DepthImage) -> None:
        near = depth.inverse_depth > 1 / MAX_RANGE_M
        if depth.ground_plane is not None:
            near &= depth.points() @ depth.ground_plane[:3] + depth.ground_plane[3] > MIN_HEIGHT_M
        self._first = depth.inverse_depth * near
        self._steady_m = np.zeros(near.shape, np.float32)
        self._travelled_m = 0.0


def _from_below(steady: Array) -> Array:
    """The parts that reach into the image from below, and end in its lower half.

    A wall that we drive along keeps its depth too, and so does a person whom we follow.
    """
    _, parts, stats, _ = cv2.connectedComponentsWithStats(steady.astype(np.uint8))
    top = stats[:, cv2.CC_STAT_TOP]
    bottom = top + stats[:, cv2.CC_STAT_HEIGHT]
    own = (top > len(steady) / 2) & (bottom >= len(steady) - EDGE_PX)
    return np.asarray(own[np.asarray(parts, int)] & steady)
