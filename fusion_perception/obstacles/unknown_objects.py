"""Whatever stands on the drivable ground and lies in no box, as `unknown` boxes with footprints."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import Ground
from fusion_perception.obstacles.depth_smear import is_smear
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
    if frame.depths and not len(frame.points):
        apart = ~is_smear(points, detections.boxes, frame.depths)
        points, drivable = points[apart], drivable[apart]
    weak = detections.weak
    corner = frame.viewpoint_m[:2] - SIDE * CELL_M / 2
    cell, counts, reached = _plan(points, drivable, corner)
    claimed = _covering(corner, detections.boxes)
    under = _covering(corner, weak[np.argsort(weak.score)] if weak else detections.boxes[:0])  # the likeliest on top
    plan = (counts > 0) & (claimed == 0)
    cells = np.flatnonzero(plan)
    xy = (np.column_stack([cells % SIDE, cells // SIDE]) + 0.5) * CELL_M + corner
    under = under[cells]

    grown = cv2.dilate(plan.view(np.uint8).reshape(SIDE, SIDE), np.ones((3, 3), np.uint8))
    numbers = cv2.connectedComponents(grown, connectivity=8)[1].ravel()[cells]
    odom_from_base = frame.ego.odom_from_base.matrix if frame.ego else np.eye(4)
    pieces = _in_pieces(numbers, xy, np.ascontiguousarray(odom_from_base))
    # Behind a kerb, only what may be a road user counts.
    near = (reached[cells] | (under > 0)) & (np.hypot(*xy.T) < BESIDE_M)
    order = np.argsort(pieces * (under.max(initial=0) + 1) + under)
    groups = np.zeros(SIDE * SIDE, np.int32)
    groups[cells] = _grouped(order, pieces, under, counts[cells], near | _is_in_lane(xy, frame))
    return boxed(points, groups.take(cell), ground)


@njit(cache=True, nogil=True)
def _plan(points: Array, drivable: Array, corner: Array) -> tuple[Array, Array, Array]:
    """Each point's cell, and by cell how many it holds, and whether one is on the drivable ground."""
    cell = np.empty(len(points), np.int64)
    counts = np.zeros(SIDE * SIDE, np.int32)
    reached = np.zeros(SIDE * SIDE, np.bool_)
    for i in range(len(points)):
        u = int((points[i, 0] - corner[0]) * (1 / CELL_M))
        v = int((points[i, 1] - corner[1]) * (1 / CELL_M))
        cell[i] = min(max(v, 0), SIDE - 1) * SIDE + min(max(u, 0), SIDE - 1)
        counts[cell[i]] += 1
        reached[cell[i]] |= drivable[i]
    return cell, counts, reached


def _covering(corner: Array, boxes: Boxes) -> Array:
    """By cell, the number from 1 of the last box that claims it, or 0."""
    middles = (boxes.center[:, :2] - corner) / CELL_M - 0.5
    halves = (boxes.size[:, :2] / 2 + CLAIM_M) / CELL_M
    return np.asarray(_filled(middles, halves, np.cos(boxes.yaw, dtype=float), np.sin(boxes.yaw, dtype=float)))


@njit(cache=True, nogil=True)
def _filled(middles: Array, halves: Array, cos: Array, sin: Array) -> Array:
    """Lengths are in cells. A cell that a box's edge runs through is the box's."""
    numbers = np.zeros(SIDE * SIDE, np.int32)
    for k in range(len(middles)):
        edge = max(abs(cos[k]), abs(sin[k])) / 2
        length = halves[k, 0] + edge
        width = halves[k, 1] + edge
        x = middles[k, 0]
        y = middles[k, 1]
        radius = math.hypot(length, width)
        for v in range(int(max(y - radius, 0)), int(min(y + radius + 1, SIDE))):
            for u in range(int(max(x - radius, 0)), int(min(x + radius + 1, SIDE))):
                along = (u - x) * cos[k] + (v - y) * sin[k]
                across = (v - y) * cos[k] - (u - x) * sin[k]
                if abs(along) <= length and abs(across) <= width:
                    numbers[v * SIDE + u] = k + 1
    return numbers


@njit(cache=True, nogil=True)
def _in_pieces(numbers: Array, xy: Array, odom_from_base: Array) -> Array:
    """A key for each cell's object, with long objects cut up, so that no footprint spans the road between two walls.

    The cuts are fixed to the ground, or the pieces would seem to drive along with the vehicle.
    """
    count = numbers.max() + 1 if len(numbers) else 0
    least = np.full((count, 2), np.inf)
    most = np.full((count, 2), -np.inf)
    for k, number in enumerate(numbers):
        for axis in range(2):
            least[number, axis] = min(least[number, axis], xy[k, axis])
            most[number, axis] = max(most[number, axis], xy[k, axis])
    keys = np.empty(len(numbers), np.int64)
    for k, number in enumerate(numbers):
        keys[k] = number * (SIDE * SIDE + 1)
        diagonal2 = (most[number, 0] - least[number, 0]) ** 2 + (most[number, 1] - least[number, 1]) ** 2
        if diagonal2 > MAX_LENGTH_M**2:
            x = odom_from_base[0, 0] * xy[k, 0] + odom_from_base[0, 1] * xy[k, 1] + odom_from_base[0, 3]
            y = odom_from_base[1, 0] * xy[k, 0] + odom_from_base[1, 1] * xy[k, 1] + odom_from_base[1, 3]
            keys[k] += 1 + math.floor(y / PIECE_M) % SIDE * SIDE + math.floor(x / PIECE_M) % SIDE
    return keys


@njit(cache=True, nogil=True)
def _grouped(order: Array, pieces: Array, under: Array, counts: Array, wanted: Array) -> Array:
    """Each cell's group from 1, or 0 where no cell of its piece is wanted. `order` sorts by piece and then by `under`.

    A piece is parted by the boxes that it lies under. A part too small to come out joins the largest.
    """
    part_of = np.empty(len(order), np.int32)
    points = np.zeros(len(order) + 1, np.int64)  # by part
    groups = np.zeros(len(order), np.int32)
    part = 0
    start = 0
    while start < len(order):
        end = start
        largest = part + 1
        is_wanted = False
        while end < len(order) and pieces[order[end]] == pieces[order[start]]:
            cell = order[end]
            part += end == start or under[cell] != under[order[end - 1]]
            part_of[cell] = part
            points[part] += counts[cell]
            largest = part if points[part] >= points[largest] else largest
            is_wanted |= wanted[cell]
            end += 1
        if is_wanted:
            for cell in order[start:end]:
                groups[cell] = part_of[cell] if points[part_of[cell]] >= MIN_POINTS else largest
        start = end
    return groups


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
