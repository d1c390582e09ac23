"""The vehicle's motion from its LiDAR, by KISS-ICP, and no answer where the scene cannot give one."""

from __future__ import annotations

import cv2
import numpy as np
from kiss_icp.mapping import VoxelHashMap
from kiss_icp.registration import Registration
from kiss_icp.voxelization import voxel_down_sample
from scipy.spatial import cKDTree

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

RANGE_M = (3.0, 70.0)  # nearer points may be the vehicle's own
MAX_POINTS = 40_000
VOXEL_M = 0.8
CELL_M = 0.5
UPRIGHT_M = (0.25, 3.5)  # above the lowest point there
KERNEL_M = 0.15
REACH_M = 1.0
CONVERGED = 2e-3  # a step of the ICP in metres and radians. A quarter of it fits no better, in twice the time.
MIN_POINTS = 60
MAX_SPEED_MPS = 45.0
MAX_YAW_RATE_RPS = 0.8
TURN_STEP_RAD = 0.025
# A fit counts if so many points then lie on the sweep before, and clearly fewer once it is slid any way.
ON_M = 0.35
MIN_SHARE = 0.25
SLIDE_M = 1.5
MIN_CONTRAST = 0.12
NEIGHBOURS = 6
MIN_GRIP = 0.04
_SLIDES = SLIDE_M * np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])

PlacedSweep = tuple[Array, Transform]  # points in the LiDAR's frame, and base_from_sensor


class LidarOdometry:
    def __init__(self) -> None:
        self._icp = Registration(max_num_iterations=60, convergence_criterion=CONVERGED, max_num_threads=1)
        self._map = VoxelHashMap(VOXEL_M, RANGE_M[1], max_points_per_voxel=12)
        self._pose = np.eye(4)  # of the newest sweep in the map
        self._newest: tuple[PlacedSweep, Array] | None = None  # that sweep, and what is upright in it

    def step(self, before: PlacedSweep, sweep: PlacedSweep, seconds: float, guess: Array | None) -> Array | None:
        """`before_from_now` as 4 x 4. The map is kept while each follows on the last."""
        repeated, share = _overlap(before[0], sweep[0])
        if not repeated:
            return self._register(before, sweep, seconds, guess)
        # The rest of this sweep comes a whole revolution after the same directions of the one before.
        guess = None if guess is None else _scaled(guess, 1 / (1 - share))
        step = self._register(before, (sweep[0][repeated:], sweep[1]), seconds / (1 - share), guess)
        return None if step is None else _scaled(step, 1 - share)

    def _register(self, before: PlacedSweep, sweep: PlacedSweep, seconds: float, guess: Array | None) -> Array | None:
        if self._newest is None or self._newest[0] is not before:
            self._map.clear()
            self._keep(before, _upright(before), np.eye(4))
        assert self._newest is not None
        target = self._newest[1]
        source = _upright(sweep)
        if min(len(target), len(source)) < MIN_POINTS:
            return None
        sparse = voxel_down_sample(source, VOXEL_M)
        tree = cKDTree(target, balanced_tree=False)
        for start in ([] if guess is None else [guess]) + [None]:
            start = _search(target, sparse, seconds) if start is None else start
            pose = self._icp.align_points_to_map(sparse, self._map, self._pose @ start, REACH_M, KERNEL_M)
            step = np.linalg.inv(self._pose) @ pose
            if np.isfinite(step).all() and _is_distinct(tree, sparse @ step[:3, :3].T + step[:3, 3]):
                self._keep(sweep, source, pose)
                return np.asarray(step)
        return None

    def _keep(self, sweep: PlacedSweep, upright: Array, pose: Array) -> None:
        if len(upright):
            self._map.update(upright, pose)
        self._newest = (sweep, upright)
        self._pose = pose


def _overlap(before: Array, sweep: Array) -> tuple[int, float]:
    """How many points at a sweep's start repeat the end of the one before, and their share of its directions.

    That happens where whole revolutions are cut out more often than the LiDAR turns, as at a camera's rate.
    """
    counts = len(before) - np.flatnonzero(before[:, 0] == sweep[0, 0])
    counts = counts[(counts > 0.05 * len(sweep)) & (counts < 0.8 * len(sweep)) & (counts < len(before))]
    # A wall can give thousands of points one x, so both ends are compared before all that lies between.
    ends_fit = (before[-counts, :3] == sweep[0, :3]) & (sweep[counts - 1, :3] == before[-1, :3])
    for count in counts[ends_fit.all(axis=1)].tolist():
        if np.array_equal(before[-count:, :3], sweep[:count, :3]):
            degree = (np.degrees(np.arctan2(sweep[:, 1], sweep[:, 0])) + 180).astype(int)
            every = np.bincount(degree)
            repeated = np.bincount(degree[:count], minlength=len(every))
            return count, float(np.mean(repeated[every > 0] / every[every > 0]))
    return 0, 0.0


def _scaled(step: Array, factor: float) -> Array:
    return Transform.from_twist("", Transform("", "", step).twist(1), factor).matrix


def _upright(sweep: PlacedSweep) -> Array:
    """Without the ground and any ceiling, whose rings move with the sensor and would hold the fit at standstill."""
    points = sweep[1].apply(sweep[0][:: len(sweep[0]) // MAX_POINTS + 1, :3])
    distance = np.hypot(points[:, 0], points[:, 1])
    points = points[(distance > RANGE_M[0]) & (distance < RANGE_M[1])].astype(np.float64)
    side = int(RANGE_M[1] / VOXEL_M) * 2 + 3
    cell = (points[:, :2] / VOXEL_M + side / 2).astype(np.int64) @ (side, 1)
    lowest = np.full(side * side, np.inf)
    np.minimum.at(lowest, cell, points[:, 2])
    above_m = points[:, 2] - lowest[cell]
    points = points[(above_m > UPRIGHT_M[0]) & (above_m < UPRIGHT_M[1])]
    return np.asarray(voxel_down_sample(points, VOXEL_M / 3)) if len(points) else points


def _search(target: Array, source: Array, seconds: float) -> Array:
    """A start for ICP, which reaches only a metre: the turn and shift at which the two plans overlap most."""
    reach = int(MAX_SPEED_MPS * seconds / CELL_M) + 1
    half = int(RANGE_M[1] / CELL_M) + 1
    plan = np.zeros((2 * (half + reach) + 1,) * 2, np.float32)
    plan[tuple(np.round(target[:, :2].T / CELL_M).astype(int) + half + reach)] = 1
    # Less its surroundings, so that a post counts for more than a thicket or a wall that fits anywhere.
    plan = cv2.GaussianBlur(plan, (0, 0), 0.8) - cv2.GaussianBlur(plan, (0, 0), 3)
    best = -np.inf
    start = np.eye(4)
    steps = int(MAX_YAW_RATE_RPS * seconds / TURN_STEP_RAD)
    for turn in np.arange(-steps, steps + 1) * TURN_STEP_RAD:
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        turned = np.zeros((2 * half + 1,) * 2, np.float32)
        turned[tuple(np.round(rotation @ source[:, :2].T / CELL_M).astype(int) + half)] = 1
        _, overlap, _, (y, x) = cv2.minMaxLoc(cv2.matchTemplate(plan, turned, cv2.TM_CCORR))
        if overlap > best:
            best = overlap
            start[:2, :2] = rotation
            start[:2, 3] = (np.array([x, y]) - reach) * CELL_M
    return start


def _is_distinct(target: cKDTree, placed: Array) -> bool:
    """False for another scene, and for a tunnel or an open field, where any speed fits."""

    def on(points: Array) -> Array:
        return np.asarray(np.isfinite(target.query(points, distance_upper_bound=ON_M)[0]))

    placed = placed[:: len(placed) // 800 + 1]
    fits = on(placed)
    slid = max(on(placed + slide).mean() for slide in _SLIDES)
    return bool(max(MIN_SHARE, slid / (1 - MIN_CONTRAST)) < fits.mean()) and _grip(placed[fits]) > MIN_GRIP


def _grip(points: Array) -> float:
    """The share of the plan that resists a slide in the easiest direction. A wall resists none along itself.

    Sliding alone would not show that, since the beams draw the same pattern on a wall from wherever they start.
    """
    plan = voxel_down_sample(points * (1, 1, 0), VOXEL_M)[:, :2]
    if len(plan) < 2 * NEIGHBOURS:
        return 0.0
    near = plan[cKDTree(plan).query(plan, NEIGHBOURS)[1]]
    near -= near.mean(axis=1, keepdims=True)
    spread = near.swapaxes(1, 2) @ near
    along = (spread / np.trace(spread, axis1=1, axis2=2)[:, None, None]).mean(axis=0)
    return float(1 - np.linalg.eigvalsh(along)[1])
