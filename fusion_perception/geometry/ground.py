"""The ground under one sweep: a plane, plus a smooth surface for what the plane misses."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

CELL_M = 2.0
HALF_CELLS = 64
PLANE_RANGE_M = 35.0
PLANE_TOLERANCE_M = 0.12
STEEPEST_DEG = 25.0
MIN_CELLS = 6
# The vehicle stands on the plane that holds most of the cells nearest to it.
NEAREST_CELLS = 24
UNDERFOOT_SHARE = 0.6
# A ramp that begins inside a sparse LiDAR's first ring holds half of those too. Then the floor is the level plane.
LEVEL_DEG = 2.5
RAMP_DEG = 5.0
FLOOR_SHARE = 0.4  # of the weight of the ramp's cells. A level plane that only cuts a leaning ground holds far less.


@dataclass(frozen=True, eq=False)
class Ground:
    level_from_cloud: Transform  # the level frame has the plane at z = 0, under the cloud frame's origin
    surface_m: Array  # the ground's z in the level frame, by cell of x and y

    def z_m(self, xy: Array) -> Array:
        return np.asarray(_sample(self.surface_m, np.ascontiguousarray(xy, np.float32)))

    def flatten(self, points: Array) -> Array:
        """Points in the level frame, with z as height above the ground."""
        level = self.level_from_cloud.apply(points[:, :3])
        level[:, 2] -= self.z_m(level)
        return level

    def lift(self, flat: Array) -> Array:
        """Flattened points back in the level frame."""
        return np.asarray(flat + self.z_m(flat)[:, None] * (0, 0, 1))


def find_ground(points: Array, frame: str) -> Ground | None:
    """None where too few points lie on a roughly level surface. The same points give the same ground."""
    lowest = _lowest(points)
    plane = _fit_plane(lowest[np.hypot(lowest[:, 0], lowest[:, 1]) < PLANE_RANGE_M])
    if plane is None:
        return None
    level_from_cloud = level_over(plane, frame)
    return Ground(level_from_cloud, _fit_surface(level_from_cloud.apply(lowest)))


def level_over(plane: Array, frame: str) -> Transform:
    """The level frame of the plane z = ax + by + c."""
    normal = np.array([-plane[0], -plane[1], 1.0])
    rotation = Rotation.align_vectors([[0, 0, 1]], [normal])[0].as_matrix()
    return Transform.from_parts("level", frame, rotation, [0, 0, -plane[2] / np.linalg.norm(normal)])


def fit_surface(points: Array, level_from_cloud: Transform) -> Ground:
    """The ground over a plane that is already known."""
    return Ground(level_from_cloud, _fit_surface(level_from_cloud.apply(_lowest(points))))


def _lowest(points: Array) -> Array:
    return np.asarray(points[_lowest_per_cell(np.ascontiguousarray(points, np.float32)), :3], np.float64)


@njit(cache=True, nogil=True)
def _sample(surface: Array, xy: Array) -> Array:
    """Bilinear, and level beyond the edges."""
    heights = np.empty(len(xy), np.float32)
    last = 2 * HALF_CELLS - 1.001
    for i in range(len(xy)):
        x = xy[i, 0] / CELL_M + HALF_CELLS - 0.5
        y = xy[i, 1] / CELL_M + HALF_CELLS - 0.5
        # Written so that NaN, too, ends up inside the grid.
        x = min(x, last) if x > 0 else 0.0
        y = min(y, last) if y > 0 else 0.0
        row, column = int(x), int(y)
        near = surface[row, column] + (y - column) * (surface[row, column + 1] - surface[row, column])
        far = surface[row + 1, column] + (y - column) * (surface[row + 1, column + 1] - surface[row + 1, column])
        heights[i] = near + (x - row) * (far - near)
    return heights


@njit(cache=True, nogil=True)
def _lowest_per_cell(points: Array) -> Array:
    lowest = np.full(4 * HALF_CELLS * HALF_CELLS, -1)
    for i in range(len(points)):
        x = points[i, 0] / CELL_M + HALF_CELLS
        y = points[i, 1] / CELL_M + HALF_CELLS
        if 0 <= x < 2 * HALF_CELLS and 0 <= y < 2 * HALF_CELLS:
            cell = int(x) * 2 * HALF_CELLS + int(y)
            if lowest[cell] < 0 or points[i, 2] < points[lowest[cell], 2]:
                lowest[cell] = i
    return lowest[lowest >= 0]


def _fit_plane(lowest: Array) -> Array | None:
    """RANSAC for a, b, c of z = ax + by + c."""
    if len(lowest) < MIN_CELLS:
        return None
    xy1 = np.column_stack([lowest[:, :2], np.ones(len(lowest))])
    z = lowest[:, 2]
    triples = np.random.default_rng(0).integers(len(lowest), size=(256, 3))
    triples = triples[abs(np.linalg.det(xy1[triples])) > 1.0]
    planes = np.linalg.solve(xy1[triples], z[triples, None])[:, :, 0]
    planes = planes[np.hypot(planes[:, 0], planes[:, 1]) < np.tan(np.radians(STEEPEST_DEG))]
    if not len(planes):
        return None
    # Near cells count more: they are the road that the vehicle is on. Cells below a plane speak against it.
    weight = 1 / (10 + np.hypot(lowest[:, 0], lowest[:, 1]))
    above = z - planes @ xy1.T
    inliers = abs(above) < PLANE_TOLERANCE_M
    scores = (inliers - 0.5 * (above < -0.4)) @ weight
    best = np.argmax(scores)
    # A ramp ahead can take more beams than the floor does.
    underfoot = inliers[:, np.argsort(-weight, kind="stable")[:NEAREST_CELLS]].mean(axis=1)
    if underfoot[best] < 1 - UNDERFOOT_SHARE and underfoot.max() >= UNDERFOOT_SHARE:
        best = np.argmax(np.where(underfoot >= UNDERFOOT_SHARE, scores, -np.inf))
    slopes = np.hypot(planes[:, 0], planes[:, 1])
    if slopes[best] > np.tan(np.radians(RAMP_DEG)):
        held = inliers @ weight
        floors = (slopes < np.tan(np.radians(LEVEL_DEG))) & (held > FLOOR_SHARE * held[best])
        if (floors := floors & (underfoot >= (1 - UNDERFOOT_SHARE) / 2) & (scores > 0)).any():
            best = np.argmax(np.where(floors, scores, -np.inf))
    plane = planes[best]
    for _ in range(3):
        on = abs(z - xy1 @ plane) < PLANE_TOLERANCE_M
        if on.sum() < MIN_CELLS:
            return None
        plane = np.linalg.lstsq(xy1[on], z[on], rcond=None)[0]
    return np.asarray(plane)


def _fit_surface(lowest: Array) -> Array:
    """Smooth the cells' lowest points, coarse to fine, giving less weight to those that stand above the last fit."""
    x, y = np.clip(lowest[:, :2].T / CELL_M + HALF_CELLS, 0, 2 * HALF_CELLS - 1).astype(int)
    surface = np.zeros((2 * HALF_CELLS, 2 * HALF_CELLS), np.float32)
    for sigma_cells, tolerance_m in ((8.0, 0.5), (5.0, 0.35), (3.0, 0.25), (2.0, 0.15), (1.2, 0.1)):
        error = lowest[:, 2] - surface[x, y]
        weight = np.exp(-0.5 * (error / np.where(error > 0, tolerance_m, 2 * tolerance_m)) ** 2)
        sums = np.zeros((*surface.shape, 2), np.float32)
        sums[x, y] = np.where(weight[:, None] > 1e-4, np.column_stack([weight * error, weight]), 0)
        smooth = cv2.GaussianBlur(sums, (0, 0), sigma_cells)
        surface += smooth[:, :, 0] / (smooth[:, :, 1] + 0.02 / sigma_cells**2)
    return surface
