"""Whatever stands on the drivable ground and lies in no box, as `unknown` boxes with footprints."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import repeat

import cv2
import numpy as np
from numba import njit

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.config.rig import Rig
from fusion_perception.frames import CalibratedFrame, Detections, Obstacles
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.obstacles.ground_segmentation import RANGE_M, standing_points

CELL_M = 0.4  # points with up to two empty cells between them are one object
SIDE = 2 * int(RANGE_M / CELL_M) + 16
CLAIM_M = 0.4  # round a box
MIN_POINTS = 3
SURE_POINTS = 30
# What is longer than this is the road's edge: a wall or a hedge. Only what of it reaches into the lane is reported.
LONGEST_M = 5.0
PIECE_CELLS = 6
# the lane's half width, and the least radius that it bends to
LANE_M = 2.5
TIGHTEST_M = 15.0
TRAVELLING_MPS = 1.0
BESIDE_M = 30.0  # beyond this, kerbs lie between the beams, so only the lane counts as drivable
THINNEST_M = 0.1
SQUARE_SLACK = 1.5
# Without an outline of the vehicle: how far it may reach from a LiDAR, and how high it is.
OWN_REACH_M = 2.8
MIN_HEIGHT_M = 2.0
ABOVE_LIDAR_M = 0.2


@dataclass(frozen=True)
class Outline:
    """Of the vehicle, in the base frame."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]
    height_m: float


class ObstacleFinder:
    def __init__(self, rig: Rig) -> None:
        self._wanted = rig.unknown_obstacles
        self._body = Outline(**rig.body.model_dump()) if rig.body else None

    def find(self, detections: Detections) -> Obstacles:
        frame = detections.frame
        if not self._wanted or detections.boxes is None or frame.ground is None or not len(frame.points):
            return Obstacles(Boxes.of([], []))
        return Obstacles(*find_obstacles(frame, frame.ground, detections.boxes, self._body, detections.weak))


def find_obstacles(
    frame: CalibratedFrame, ground: Ground, known: Boxes, body: Outline | None, weak: Boxes | None = None
) -> tuple[Boxes, Array]:
    """The boxes, and each one's convex footprint (K, 2) in its own axes, or None where that is the box.

    What lies in a `weak` box is boxed apart from its neighbours, since a track may yet claim it.
    """
    level = ground.level_from_cloud
    lidars = np.array(
        [placed.base_from_sensor.translation_m for placed in frame.sensor_poses if placed.kind == "lidar"]
    )
    clearance_m = body.height_m if body else max(level.apply(lidars)[:, 2].max() + ABOVE_LIDAR_M, MIN_HEIGHT_M)
    standing, drivable = standing_points(frame.points, ground, float(clearance_m))
    corner = lidars.mean(axis=0)[:2] - SIDE * CELL_M / 2
    cell, occupied, reached = _plan(frame.points, standing, drivable, corner)
    plan = occupied.reshape(SIDE, SIDE)
    _fill(plan, corner, known, repeat(0))
    cells = np.flatnonzero(occupied.view(bool))
    xy = (np.column_stack([cells % SIDE, cells // SIDE]) + 0.5) * CELL_M + corner
    own = _is_own(xy, lidars, body)
    occupied[cells[own]] = 0
    cells = cells[~own]
    xy = xy[~own]

    count, numbers = cv2.connectedComponents(cv2.dilate(plan, np.ones((3, 3), np.uint8)), connectivity=8)
    number = numbers.ravel()[cells].astype(np.int64)
    reach = np.full((4, count), -np.inf)
    for farthest, along in zip(reach, (*xy.T, *-xy.T), strict=True):
        np.maximum.at(farthest, number, along)
    short = np.hypot(reach[0] + reach[2], reach[1] + reach[3]) <= LONGEST_M
    in_lane = _is_in_lane(xy, frame)
    wanted = np.bincount(number, reached[cells] & (np.hypot(*xy.T) < BESIDE_M) | in_lane, count) > 0
    # In pieces, so that no footprint spans the road between two arms of a wall.
    piece = 1 + cells // SIDE // PIECE_CELLS * (SIDE // PIECE_CELLS + 1) + cells % SIDE // PIECE_CELLS
    groups = np.zeros(SIDE * SIDE, np.int32)
    groups[cells] = np.where(short[number], number * wanted[number], (number + count * piece) * in_lane)
    group = groups.take(cell)
    order = np.flatnonzero(group > 0)
    if weak:
        under = np.zeros((SIDE, SIDE), np.int32)
        _fill(under, corner, weak[np.argsort(weak.score)], range(1, len(weak) + 1))  # the likeliest lies on top
        group[order] = _parted(group[order], under.ravel().take(cell[order]))
    order = order[np.argsort(group[order], kind="stable")]
    return _boxed(frame.points.take(standing[order], axis=0), np.flatnonzero(np.diff(group[order], prepend=0)), ground)


def _fill(plan: Array, corner: Array, boxes: Boxes, values: Iterable[int]) -> None:
    claims = replace(boxes, size=boxes.size + 2 * CLAIM_M).corners()[:, :4, :2]
    for corners, value in zip(np.round(((claims - corner) / CELL_M - 0.5) * 16).astype(np.int32), values, strict=False):
        cv2.fillConvexPoly(plan, corners, value, shift=4)


def _parted(group: Array, under: Array) -> Array:
    """Points' groups, parted by the box that they lie under. A part too small to come out joins the largest."""
    _, first, part, points = np.unique(
        group * np.int64(under.max(initial=0) + 1) + under, return_index=True, return_inverse=True, return_counts=True
    )
    whole = group[first]
    by_size = np.lexsort((points, whole))
    largest = by_size[np.searchsorted(whole, whole, "right") - 1]
    return np.asarray(1 + np.where(points >= MIN_POINTS, np.arange(len(first)), largest)[part])


@njit(cache=True, nogil=True)
def _plan(points: Array, standing: Array, drivable: Array, corner: Array) -> tuple[Array, Array, Array]:
    """Each standing point's cell, and by cell whether it holds one, and one on the drivable ground."""
    cell = np.empty_like(standing)
    occupied = np.zeros(SIDE * SIDE, np.uint8)
    reached = np.zeros(SIDE * SIDE, np.bool_)
    for k, i in enumerate(standing):
        u = int((points[i, 0] - corner[0]) * (1 / CELL_M))
        v = int((points[i, 1] - corner[1]) * (1 / CELL_M))
        cell[k] = min(max(v, 0), SIDE - 1) * SIDE + min(max(u, 0), SIDE - 1)
        occupied[cell[k]] = 1
        reached[cell[k]] |= drivable[k]
    return cell, occupied, reached


def _is_own(xy: Array, lidars: Array, body: Outline | None) -> Array:
    if body is None:
        return np.asarray((np.hypot(xy[:, :1] - lidars[:, 0], xy[:, 1:] - lidars[:, 1]) < OWN_REACH_M).any(axis=1))
    least, most = np.transpose([body.x_m, body.y_m])
    return np.asarray(((xy > least - CELL_M / 2) & (xy < most + CELL_M / 2)).all(axis=1))


def _is_in_lane(xy: Array, frame: CalibratedFrame) -> Array:
    """Straight ahead and behind, or on the arc that the vehicle drives. It counts as drivable whatever its steps."""
    inside = abs(xy[:, 1]) < LANE_M
    twist = frame.ego.twist if frame.ego else None
    if twist is not None and (speed := np.hypot(*twist[:2])) > TRAVELLING_MPS:
        ahead = xy @ twist[:2] / speed
        aside = xy @ (-twist[1], twist[0]) / speed
        bend = np.clip(twist[5] / speed, -1 / TIGHTEST_M, 1 / TIGHTEST_M)
        inside |= (ahead > 0) & (abs(aside - bend * (ahead**2 + aside**2) / 2) < LANE_M)
    return np.asarray(inside)


def _boxed(points: Array, starts: Array, ground: Ground) -> tuple[Boxes, Array]:
    """From points in order of their group. Each box fits closely round its footprint, and rests on the ground."""
    counts = np.diff(starts, append=len(points))
    flat = np.ascontiguousarray(points[:, :2])
    tops = np.maximum.reduceat(points[:, 2], starts) if len(starts) else np.zeros(0)
    enough = counts >= MIN_POINTS
    rows = []
    outlines = np.full(enough.sum(), None)
    for i, (start, count, top) in enumerate(
        zip(*(each[enough].tolist() for each in (starts, counts, tops)), strict=True)
    ):
        hull = cv2.convexHull(flat[start : start + count])[:, 0]
        (x, y), (length, width), angle = cv2.minAreaRect(hull)
        us, vs = hull.T.tolist()
        # Most things lie along the road, and a slanted box round an L would reach out into it.
        if (max(us) - min(us)) * (max(vs) - min(vs)) < SQUARE_SLACK * length * width:
            x = (max(us) + min(us)) / 2
            y = (max(vs) + min(vs)) / 2
            angle = 0
            length, width = max(us) - min(us), max(vs) - min(vs)
        yaw = math.radians((angle + (90 if width > length else 0) + 90) % 180 - 90)
        length, width = max(length, width, THINNEST_M), max(min(length, width), THINNEST_M)
        if width > THINNEST_M:  # else the box is the footprint
            outlines[i] = (hull - (x, y)) @ ((math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw)))
        rows.append([x, y, top, length, width, 0, yaw])
    boxes = Boxes.of(rows, np.full(len(rows), UNKNOWN))
    if len(boxes):
        boxes.size[:, 2] = np.maximum(ground.flatten(boxes.center)[:, 2], THINNEST_M)
        boxes.center[:, 2] -= boxes.size[:, 2] / 2
    return replace(boxes, score=0.5 + 0.2 * np.minimum(counts[enough] / SURE_POINTS, 1)), outlines
