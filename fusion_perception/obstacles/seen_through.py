"""A track may coast into the open road, and a network may box thin air. The beams then pass through the box."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numba import njit

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import CalibratedFrame, Obstacles, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.obstacles.polar_grid import BIN_M, ray_of
from fusion_perception.obstacles.weather_boxes import count_inside, has_echo

MAX_RANGE_M = 30.0
MIN_HEIGHT_M = 1.0  # the returns of what is lower may have passed for ground
MAX_BOTTOM_M = 0.5
MIN_LIDAR_M = 0.15  # a merged cloud's origin may lie on the ground, and then tells nothing of its beams
INNER_SHARE = 0.7  # of the footprint
MARGIN_M = 0.3


def seen_through(tracks: Tracks, seen: Tracks, frame: CalibratedFrame, obstacles: Obstacles) -> Array:
    """Which tracks hold nothing solid, while beams cross their lower half everywhere.

    The LiDAR may miss a dark object. So a track stays if a camera or another detector has just placed it or a radar
    sees it, and so does a confirmed one that has a box.
    """
    empty = np.zeros(len(tracks.ids), bool)
    ground = frame.ground
    if ground is None or obstacles.beams_m is None or obstacles.points is None:
        return empty
    if ground.flatten(frame.lidars_m)[:, 2].max() < MIN_LIDAR_M:
        return empty
    boxes = tracks.boxes
    doubted = (boxes.label != UNKNOWN) & (boxes.size[:, 2] > MIN_HEIGHT_M) & ((tracks.unseen_s > 0) | ~tracks.confirmed)
    doubted &= ~np.isin(tracks.ids, seen.ids[(seen.boxes.range_sigma_m > 0) | (frame.external_boxes is not None)])
    rows = np.flatnonzero(doubted & (np.hypot(*boxes.center[:, :2].T) < MAX_RANGE_M))
    if len(rows):
        places = ground.flatten(_inner_places(boxes[rows])).reshape(len(rows), -1, 3)
        stands = places[:, 0, 2] - boxes.size[rows, 2] / 2 < MAX_BOTTOM_M
        rows = rows[stands & (_highest_beam_m(obstacles.beams_m, places.astype(np.float32)) < boxes.size[rows, 2] / 2)]
    if len(rows):
        columns = replace(boxes[rows], size=boxes.size[rows] + np.array([2 * MARGIN_M, 2 * MARGIN_M, np.inf]))
        empty[rows] = (count_inside(columns, obstacles.points) == 0) & ~has_echo(boxes[rows], frame.radar)
    return empty


def _inner_places(boxes: Boxes) -> Array:
    """(5 N, 3) for each box its centre, and four places towards its corners."""
    towards = (boxes.corners()[:, :4] - boxes.center[:, None]) * (INNER_SHARE, INNER_SHARE, 0)
    return np.asarray(boxes.center[:, None] + np.pad(towards, ((0, 0), (1, 0), (0, 0)))).reshape(-1, 3)


@njit(cache=True, nogil=True)
def _highest_beam_m(beams_m: Array, places: Array) -> Array:
    """For each box, the most that the lowest beam passes over one of its places."""
    highest = np.zeros(len(places))
    for k in range(len(places)):
        for x, y, _ in places[k]:
            here = int(np.hypot(x, y) / BIN_M)
            highest[k] = max(highest[k], beams_m[ray_of(x, y), here] if here < beams_m.shape[1] else np.inf)
    return highest
