"""Is it solid? Rain, snow, dust and stray returns are too sparse for their range, and other beams pass through them.

Returns in the air fall at random, so those that lie alone tell their density. A surface is where so many lie together
that chance cannot explain it. In clear air that takes three, so the test costs a thin obstacle nothing.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numba import njit
from scipy.special import gammaincinv

from fusion_perception.geometry.arrays import Array
from fusion_perception.obstacles.polar_grid import BIN_M, BINS, RAYS, SLICES, PolarCloud

WEATHER_RANGE_M = 20.0  # a drop is too faint to be seen further off
DEPTH = int(WEATHER_RANGE_M / BIN_M) * SLICES
BLOCK = 16  # rays and slices that share one density
WINDOW_CELLS = 9  # a return's neighbours lie within one ray and one slice of it
FALSE_ALARMS = 1e-7  # of the windows
DENSITY_MARGIN = 1.5
MAX_LONE_POINTS = 2
# Beyond this, a wall that the beams graze also gives lone returns. No beam passes through that.
GRAZING_RANGE_M = 8.0
GRAZING_STEPS = int(GRAZING_RANGE_M / BIN_M) * SLICES
PASSING_M = 0.05
# Beams that clip the vehicle's own edges leave a few stray returns. A surface this near takes far more of them.
STRAY_RANGE_M = 2.8
STRAY_SHARE = 0.016  # of the window's beams
_WITH_NEIGHBOURS = sum(np.roll(np.eye(RAYS // BLOCK), shift, axis=0) for shift in (-1, 0, 1))  # sums three blocks


def in_the_air(cloud: PolarCloud, standing: Array, beams_m: Array) -> Array:
    """Which of the standing points are on no surface. `beams_m` is the height of the lowest beam over each bin."""
    cells, counts = _count(cloud.slices, cloud.height_m, standing, beams_m)
    support = cv2.boxFilter(np.vstack([counts[-1:], counts, counts[:1]]), -1, (3, 3), normalize=False)[1:-1]
    density = _density(counts, support, cells, beams_m)
    needed = 1 + np.searchsorted(_max_expected(), DENSITY_MARGIN * WINDOW_CELLS * density)
    return np.asarray(_too_sparse(cloud.slices, standing, cells, support, needed))


@cache
def _max_expected() -> Array:
    """For 1, 2, 3 and more returns: the mean of a Poisson count that reaches them just often enough."""
    return np.asarray(gammaincinv(np.arange(1, 200), FALSE_ALARMS))


def _density(counts: Array, support: Array, cells: Array, beams_m: Array) -> Array:
    """Returns in the air for each cell, by block: the mean count of the cells whose neighbours are empty."""
    lone, quiet = _lone_returns(counts, support, cells, beams_m)
    all_round = lone.sum(axis=0) / np.maximum(quiet.sum(axis=0), BLOCK**2)
    lone = _WITH_NEIGHBOURS @ lone
    quiet = _WITH_NEIGHBOURS @ quiet
    density = np.maximum(lone / np.maximum(quiet, BLOCK**2 / 4), all_round)
    # Where the weather begins or ends within a block, its neighbour has the true density.
    return np.asarray(cv2.dilate(density, np.ones((1, 3), np.uint8)))


@njit(cache=True, nogil=True, inline="always")
def _ray_and_step(cell: int, steps: int) -> tuple[int, int]:
    """`divmod`, without its costly care for signs."""
    ray = np.int64(np.uint32(cell) // np.uint32(steps))
    return int(ray), int(cell - ray * steps)


@njit(cache=True, nogil=True)
def _count(slices: Array, height: Array, standing: Array, beams: Array) -> tuple[Array, Array]:
    """Each standing point's cell, or -1 where it is too far or blocks the view; and the points in each cell."""
    cells = np.full(len(standing), -1, np.int32)
    counts = np.zeros((RAYS, DEPTH), np.uint8)
    for k, i in enumerate(standing):
        ray, step = _ray_and_step(slices[i], BINS * SLICES)
        if step >= DEPTH:
            continue
        counts[ray, step] += counts[ray, step] < 255
        if step >= GRAZING_STEPS:
            behind = step // SLICES + 2
            passing = max(beams[ray - 1, behind], beams[ray + 1 - RAYS, behind])
            if passing >= height[i] + PASSING_M:
                continue
        cells[k] = ray * DEPTH + step
    return cells, counts


@njit(cache=True, nogil=True)
def _lone_returns(counts: Array, support: Array, cells: Array, beams: Array) -> tuple[Array, Array]:
    """By block: the returns that lie alone, and the cells in view whose neighbours are empty."""
    lone = np.zeros((RAYS // BLOCK, DEPTH // BLOCK))
    quiet = np.zeros((RAYS // BLOCK, DEPTH // BLOCK))
    for cell in cells:
        if cell >= 0:
            ray, step = _ray_and_step(cell, DEPTH)
            if support[ray, step] == counts[ray, step] <= MAX_LONE_POINTS:
                lone[ray // BLOCK, step // BLOCK] += 1
    for ray in range(RAYS):
        for block in range(DEPTH // BLOCK):
            first = block * BLOCK
            if beams[ray, first // SLICES] < np.inf:
                found = 0
                for step in range(first, first + BLOCK):
                    found += support[ray, step] == counts[ray, step]
                quiet[ray // BLOCK, block] += found
    return lone, quiet


@njit(cache=True, nogil=True)
def _too_sparse(slices: Array, standing: Array, cells: Array, support: Array, needed: Array) -> Array:
    stride = 4
    returns = np.zeros(RAYS)
    for i in range(0, len(slices), stride):
        if slices[i] >= 0:
            returns[slices[i] // (BINS * SLICES)] += stride
    sparse = np.zeros(len(standing), np.bool_)
    for k, cell in enumerate(cells):
        if cell < 0:
            continue
        ray, step = _ray_and_step(cell, DEPTH)
        least = float(needed[ray // BLOCK, step // BLOCK])
        if step < STRAY_RANGE_M / BIN_M * SLICES:
            window = returns[(ray - 1) % RAYS] + returns[ray] + returns[(ray + 1) % RAYS]
            least += STRAY_SHARE * window
        sparse[k] = support[ray, step] < least
    return sparse
