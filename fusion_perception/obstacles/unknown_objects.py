"""Whatever stands on the drivable ground and lies in no box, as `unknown` boxes with footprints."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat

import cv2
import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.obstacles.footprints import MIN_POINTS, boxed
from fusion_perception.obstacles.polar_grid import RANGE_M

CELL_M = 0.4  # points with up to two empty cells between them are one object
SIDE = 2 * int(RANGE_M / CELL_M) + 16
CLAIM_M = 0.4  # round a box
MAX_LENGTH_M = 5.0  # what is longer comes in pieces
PIECE_M = 2.4
# The lane has this half width, and bends to no smaller radius than this.
LANE_M = 2.5
TIGHTEST_M = 15.0
TRAVELLING_MPS = 1.0
BESIDE_M = 30.0  # beyond this, kerbs lie between the beams, so only the lane counts as drivable


def unknown_objects(detections: Detections, ground: Ground, points: Array, drivable: Array) -> tuple[Boxes, Array]:
    """From the solid points: the boxes, and each one's convex footprint (K, 2) in its own axes, or None for the box.

    What lies in a weak box is boxed apart from its neighbours, since a track may yet claim it.
    """
    assert detections.boxes is not None
    frame = detections.frame
    weak = detections.weak
    corner = frame.viewpoint_m[:2] - SIDE * CELL_M / 2
    cell, occupied, reached = _plan(points, drivable, corner)
    plan = occupied.reshape(SIDE, SIDE)
    _fill(plan, corner, detections.boxes, repeat(0))
    under = np.zeros((SIDE, SIDE), np.int32)
    if weak:
        _fill(under, corner, weak[np.argsort(weak.score)], range(1, len(weak) + 1))  # the likeliest lies on top
    cells = np.flatnonzero(plan.view(bool))
    xy = (np.column_stack([cells % SIDE, cells // SIDE]) + 0.5) * CELL_M + corner

    joined = cv2.connectedComponents(cv2.dilate(plan, np.ones((3, 3), np.uint8)), connectivity=8)[1]
    number = _in_pieces(joined.ravel()[cells].astype(np.int64), xy, frame)
    # Behind a kerb, only what may be a road user counts.
    near = (reached[cells] | (under.ravel()[cells] > 0)) & (np.hypot(*xy.T) < BESIDE_M)
    wanted = np.bincount(number, near | _is_in_lane(xy, frame)) > 0
    groups = np.zeros(SIDE * SIDE, np.int32)
    groups[cells] = (number + 1) * wanted[number]

    group = groups.take(cell)
    if weak:
        kept = np.flatnonzero(group > 0)
        group[kept] = _parted(group[kept], under.ravel().take(cell[kept]))
    return boxed(points, group, ground)


def _in_pieces(number: Array, xy: Array, frame: CalibratedFrame) -> Array:
    """The cells' object numbers, with long objects cut up, so that no footprint spans the road between two walls.

    The cuts are fixed to the ground, or the pieces would seem to drive along with the vehicle.
    """
    reach = np.full((4, number.max(initial=0) + 1), -np.inf)
    for farthest, along in zip(reach, (*xy.T, *-xy.T), strict=True):
        np.maximum.at(farthest, number, along)
    long = np.hypot(reach[0] + reach[2], reach[1] + reach[3]) > MAX_LENGTH_M
    if frame.ego:
        xy = frame.ego.odom_from_base.apply(np.pad(xy, ((0, 0), (0, 1))))[:, :2]
    column, row = (np.floor(xy / PIECE_M).astype(np.int64) % SIDE).T
    piece = (1 + row * SIDE + column) * long[number]
    return np.asarray(np.unique(number * (SIDE * SIDE + 1) + piece, return_inverse=True)[1])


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
def _plan(points: Array, drivable: Array, corner: Array) -> tuple[Array, Array, Array]:
    """Each point's cell, and by cell whether it holds one, and one on the drivable ground."""
    cell = np.empty(len(points), np.int64)
    occupied = np.zeros(SIDE * SIDE, np.uint8)
    reached = np.zeros(SIDE * SIDE, np.bool_)
    for i in range(len(points)):
        u = int((points[i, 0] - corner[0]) * (1 / CELL_M))
        v = int((points[i, 1] - corner[1]) * (1 / CELL_M))
        cell[i] = min(max(v, 0), SIDE - 1) * SIDE + min(max(u, 0), SIDE - 1)
        occupied[cell[i]] = 1
        reached[cell[i]] |= drivable[i]
    return cell, occupied, reached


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
