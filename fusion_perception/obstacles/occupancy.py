"""A ray-traced grid of free, occupied and unseen cells, fixed to the ground and kept over time.

A cell is cleared only by a beam that passes below the top of what stood there. So a low obstacle stays when the
vehicle has come so near that every beam passes over it.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numba import njit

from fusion_perception.frames import CalibratedFrame, Occupancy
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.obstacles.polar_grid import BIN_M, ray_of
from fusion_perception.obstacles.solid_points import SolidPoints

CELL_M = 0.2
SIDE = 320
ANGLES = 2048
FREE_BELOW_M = 0.5  # a beam that passes higher says too little about a cell
CLEARING_M = 0.05
MEMORY_S = 2.0
# The blind zone lies round the vehicle, under the lowest beam.
BLIND_MEMORY_S = 30.0
MAX_BLIND_M = 8.0
MIN_HELD_HITS = 3  # what was hit in fewer sweeps may have been moving
OVERRUN_M = 0.6  # what comes this near the LiDAR has been driven over
FREE = Occupancy.FREE
OCCUPIED = Occupancy.OCCUPIED
UNSEEN = Occupancy.UNSEEN
_DIRECTIONS = np.exp(2j * np.pi * np.arange(ANGLES) / ANGLES)


class OccupancyMapper:
    def __init__(self) -> None:
        self._before: tuple[CalibratedFrame, Transform] | None = None
        self._forget()

    def _forget(self) -> None:
        self._state = np.full((SIDE, SIDE), UNSEEN, np.int8)  # by y and x
        self._top_m = np.zeros((SIDE, SIDE), np.float32)
        self._hits = np.zeros((SIDE, SIDE), np.uint8)
        self._unseen_s = np.zeros((SIDE, SIDE), np.float32)
        # The level frame's pose from the grid's middle, as complex numbers.
        self._place_m = 0j
        self._heading = 1 + 0j

    def update(self, frame: CalibratedFrame, level_from_base: Transform, solid: SolidPoints) -> tuple[Occupancy, Array]:
        """The grid, and (N, 3) the tops of the obstacles that it holds in the blind zone, in the frame's axes."""
        seconds = self._follow(frame, level_from_base)
        layers = self._state, self._top_m, self._hits, self._unseen_s
        grid_from_level = np.array(
            [
                [self._heading.real, -self._heading.imag, self._place_m.real],
                [self._heading.imag, self._heading.real, self._place_m.imag],
            ]
        )
        grid_from_level[:, 2] += SIDE * CELL_M / 2
        cells_from_base = grid_from_level @ level_from_base.matrix[[0, 1, 3]] / CELL_M
        tops_m = _tops(solid.points, solid.height_m, cells_from_base.astype(np.float32))
        rays = _rays(_DIRECTIONS / self._heading)
        held = _trace(*layers, tops_m, solid.beams_m, solid.first_bins, rays, *_polar_cells(), seconds)

        places = (_cell_places().ravel()[held] - self._place_m) / self._heading
        base_from_level = level_from_base.inverse()
        remembered = base_from_level.apply(np.column_stack([places.real, places.imag, self._top_m.ravel()[held]]))
        grid = Occupancy(self._state.copy(), CELL_M, grid_from_level, base_from_level)
        return grid, remembered.astype(np.float32)

    def _follow(self, frame: CalibratedFrame, level_from_base: Transform) -> float:
        """Moves the grid along by whole cells. Returns the time since the last frame."""
        before = self._before
        self._before = frame, level_from_base
        step = _step(before[0], frame) if before else None
        if before is None or step is None:
            self._forget()
            return 0.0
        then_from_now = before[1] @ step @ level_from_base.inverse()
        self._place_m += self._heading * complex(*then_from_now.translation_m[:2])
        self._heading *= complex(*then_from_now.rotation[:2, 0])
        self._heading /= abs(self._heading)
        columns = round(self._place_m.real / CELL_M)
        rows = round(self._place_m.imag / CELL_M)
        self._place_m -= CELL_M * complex(columns, rows)
        self._state = _shifted(self._state, rows, columns, UNSEEN)
        self._top_m = _shifted(self._top_m, rows, columns, 0)
        self._hits = _shifted(self._hits, rows, columns, 0)
        self._unseen_s = _shifted(self._unseen_s, rows, columns, 0)
        return (frame.stamp_ns - before[0].stamp_ns) / 1e9


def _step(then: CalibratedFrame, now: CalibratedFrame) -> Transform | None:
    """Where the vehicle is now, seen from where it was. None where that is unknown, or long ago."""
    if not (then.ego and now.ego) or then.ego.since_ns != now.ego.since_ns:
        return None
    if (then.epoch, then.frame_id) != (
        now.epoch,
        now.frame_id,
    ) or not 0 < now.stamp_ns - then.stamp_ns < MEMORY_S * 1e9:
        return None
    return then.ego.odom_from_base.inverse() @ now.ego.odom_from_base


def _shifted(layer: Array, rows: int, columns: int, fill: float) -> Array:
    shifted = np.full_like(layer, fill)
    if max(abs(rows), abs(columns)) < SIDE:
        source = tuple(slice(max(by, 0), SIDE + min(by, 0)) for by in (rows, columns))
        target = tuple(slice(max(-by, 0), SIDE + min(-by, 0)) for by in (rows, columns))
        shifted[target] = layer[source]
    return shifted


@cache
def _cell_places() -> Array:
    along = (np.arange(SIDE) + 0.5 - SIDE / 2) * CELL_M
    return np.asarray(along + 1j * along[:, None])


@cache
def _polar_cells() -> tuple[Array, Array]:
    """Each cell's angle and bin from the grid's middle, which is within half a cell of the LiDARs."""
    places = _cell_places()
    angles = np.round(np.angle(places) / (2 * np.pi) * ANGLES) % ANGLES
    return angles.astype(np.uint16), (abs(places) / BIN_M).astype(np.uint8)


@njit(cache=True, nogil=True)
def _rays(directions: Array) -> Array:
    return np.array([ray_of(np.float32(each.real), np.float32(each.imag)) for each in directions])


@njit(cache=True, nogil=True)
def _tops(points: Array, height: Array, cells_from_base: Array) -> Array:
    """The height of the highest solid point in each cell, or 0."""
    tops = np.zeros((SIDE, SIDE), np.float32)
    xx, xy, xz, x0 = cells_from_base[0]
    yx, yy, yz, y0 = cells_from_base[1]
    for i in range(len(points)):
        column = xx * points[i, 0] + xy * points[i, 1] + xz * points[i, 2] + x0
        row = yx * points[i, 0] + yy * points[i, 1] + yz * points[i, 2] + y0
        if 0 <= column < SIDE and 0 <= row < SIDE:
            tops[int(row), int(column)] = max(tops[int(row), int(column)], height[i], 2 * CLEARING_M)
    return tops


@njit(cache=True, nogil=True)
def _trace(
    state: Array,
    top: Array,
    hits: Array,
    unseen_s: Array,
    new_top: Array,
    beams: Array,
    first_bins: Array,
    rays: Array,
    angles: Array,
    bins: Array,
    seconds: float,
) -> Array:
    """Takes one sweep into the layers. Returns the cells that are held in the blind zone."""
    held = []
    for row in range(SIDE):
        for column in range(SIDE):
            at = row, column
            ray = rays[angles[at]]
            occupied = state[at] == OCCUPIED
            if new_top[at] > 0:
                hits[at] = min(hits[at] + 1, MIN_HELD_HITS) if occupied else 1
                state[at] = OCCUPIED
                top[at] = new_top[at]
                unseen_s[at] = 0
            elif beams[ray, bins[at]] < (top[at] - CLEARING_M if occupied else FREE_BELOW_M):
                state[at] = FREE
                unseen_s[at] = 0
            elif state[at] != UNSEEN:
                unseen_s[at] += seconds
                blind = bins[at] < min(first_bins[ray], MAX_BLIND_M / BIN_M)
                kept = blind and (not occupied or hits[at] == MIN_HELD_HITS)
                overrun = occupied and bins[at] < OVERRUN_M / BIN_M
                if overrun or unseen_s[at] > (BLIND_MEMORY_S if kept else MEMORY_S):
                    state[at] = UNSEEN
                elif kept and occupied:
                    held.append(row * SIDE + column)
    return np.array(held, np.int64)
