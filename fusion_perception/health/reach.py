"""Whether the LiDARs see the way that the vehicle is going, as far as it needs to stop.

A place counts as seen where a ray in its direction came back from at least as far. A view that ends on something
solid or over a crest is no blindness: what lies behind is hidden, as it is from a driver. Beams that only pass high
over the road show nothing of what stands on it.
"""

from __future__ import annotations

from typing import Literal

import cv2
import numpy as np
from numba import njit

from fusion_perception.files import Strict
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.lidar_place import cover_range_m

REACTION_S = 0.5
BRAKING_MPS2 = 5.0
MOVING_MPS = 0.5
CREEPING_MPS = 0.1  # forwards. A robot may back off slowly without a view, as its planner's recovery does.
MIN_RADIUS_M = 8.0
# The way is judged between these distances. Beyond them a clear road gives few returns even to a sound LiDAR.
MIN_AHEAD_M = 4.0
MAX_AHEAD_M = 30.0
ACROSS_M = np.linspace(-0.8, 0.8, 5)
# A ray that meets the road from under this part of its range grazes it, and may well not come back.
GRAZING = 1 / 15

BINS = 180  # of azimuth. A gap must be three of them wide, since a sparse LiDAR leaves narrower ones.
SAMPLED_POINTS = 40_000
CELL_M = 1.0
CELLS = int(MAX_AHEAD_M / CELL_M) + 10
STANDING_M = (0.3, 3.0)
# Rays also pass under a vehicle, so the solid thing may begin this far before the last return.
SOLID_DEPTH_CELLS = 6
SOLID_POINTS = 3
SOLID_SHARE = 0.05  # of the bin's points
GATHERED_SHARE = 0.6  # of the standing points there, within two cells. Rain and fog are spread out.
CREST_SHARE = 0.6  # of the LiDAR's height, which is left over the tangent of the last stretch of road


class Travel(Strict):
    """In a LiDAR's own axes, since a frame's axes change when TF comes."""

    lidar: str
    velocity_mps: tuple[float, float, float]
    turn_rps: float


class UnseenWay(Strict):
    format_version: Literal[1] = 1
    travel: Travel | None = None  # forwards, at which the way was lost. None once it is seen again.


class ReachCheck:
    def __init__(self) -> None:
        self.memory = UnseenWay()
        self._last: Travel | None = None  # if it was forwards

    def check(self, frame: CalibratedFrame) -> list[Diagnostic]:
        if frame.ground is None or not len(frame.points):
            return []
        twist = self._twist(frame)
        if twist is None:
            return []
        speed_mps = float(np.hypot(*twist[:2]))
        stopping_m = speed_mps * REACTION_S + speed_mps**2 / (2 * BRAKING_MPS2)
        ahead_m = np.linspace(MIN_AHEAD_M, np.clip(stopping_m, MIN_AHEAD_M, MAX_AHEAD_M), 14)
        seen = _seen(frame, frame.ground, _way(frame, twist, ahead_m)).all(axis=1)
        travel = None if seen.all() else self._last
        if (travel is None) != (self.memory.travel is None):
            self.memory = UnseenWay(travel=travel)
        if seen.all():
            return []
        bearing_deg = np.degrees(np.arctan2(twist[1], twist[0]))
        text = (
            f"No LiDAR sees the way from {ahead_m[seen.argmin()]:.0f} m on, towards {round(bearing_deg)} degrees "
            f"left of x in {frame.frame_id!r}, where {speed_mps:.1f} m/s need {ahead_m[-1]:.0f} m, "
            "so the planner topics have stopped. Check that a LiDAR looks that way and is clean. "
            "In fog or spray, drive more slowly."
        )
        return [Diagnostic("coverage", Code.WAY_UNSEEN, text)]

    def _twist(self, frame: CalibratedFrame) -> Array | None:
        """The motion to judge, if any."""
        lidars = {pose.sensor: pose.base_from_sensor.rotation for pose in frame.sensor_poses if pose.kind == "lidar"}
        twist = frame.ego.twist if frame.ego else None
        if frame.ego and twist is not None and _is_moving(twist, frame.ego.source):
            name = min(lidars)
            velocity = tuple(np.append(twist[:2], 0) @ lidars[name])
            self._last = Travel(lidar=name, velocity_mps=velocity, turn_rps=twist[5]) if twist[0] > 0 else None
            return twist
        # A vehicle that was stopped on its way forwards must not creep on, so that way is still judged at rest.
        # Where the motion is unknown, as after a restart or a jump in time, the vehicle may be driving as before.
        self._last = self.memory.travel if twist is not None else self._last or self.memory.travel
        if self._last is None or self._last.lidar not in lidars:
            return None
        x, y, _ = lidars[self._last.lidar] @ self._last.velocity_mps
        speed_mps = np.hypot(x, y)
        if not speed_mps:
            return None
        if twist is None:
            return np.array([x, y, 0, 0, 0, self._last.turn_rps])
        return np.asarray(np.array([x, y, 0, 0, 0, 0]) * MOVING_MPS / speed_mps)


def _is_moving(twist: Array, source: str) -> bool:
    """A LiDAR's own odometry is too rough to tell creeping from standing."""
    creeps = source != "lidar" and twist[0] > max(CREEPING_MPS, abs(twist[1]))
    return bool(creeps or np.hypot(*twist[:2]) > MOVING_MPS)


def _way(frame: CalibratedFrame, twist: Array, ahead_m: Array) -> Array:
    """(ahead, across) places on the arc being driven, as complex numbers, counted from the foremost LiDAR."""
    heading = complex(*twist[:2]) / np.hypot(*twist[:2])
    curvature = np.clip(twist[5] / np.hypot(*twist[:2]), -1 / MIN_RADIUS_M, 1 / MIN_RADIUS_M)
    start_m = (frame.lidars_m[:, :2] @ (heading.real, heading.imag)).max()
    turn = (curvature * ahead_m).clip(-np.pi / 6, np.pi / 6)  # a bend is not known to last longer
    middle = start_m + ahead_m * np.exp(0.5j * turn)
    return np.asarray(heading * (middle[:, None] + 1j * np.exp(1j * turn)[:, None] * ACROSS_M))


def _seen(frame: CalibratedFrame, ground: Ground, way: Array) -> Array:
    seen = np.zeros(way.shape, bool)
    for index, pose in enumerate(frame.sensor_poses):
        if pose.kind == "lidar":
            origin = pose.base_from_sensor.translation_m
            offset = way - complex(*origin[:2])
            directions = (np.angle(offset) / (2 * np.pi) % 1 * BINS).astype(int)
            beside = (directions[..., None] + (-1, 0, 1)) % BINS
            seen |= _reach_m(frame.points, ground, index, origin, beside)[beside].max(axis=2) >= abs(offset)
    return seen


def _reach_m(points: Array, ground: Ground, lidar: int, origin: Array, asked: Array) -> Array:
    """By azimuth, how far one LiDAR answers for. In those asked, infinity where its view ends for a good reason."""
    height_m = float(ground.flatten(origin[None])[0, 2])
    is_asked = np.zeros(BINS, bool)
    is_asked[asked] = True
    stride = len(points) // SAMPLED_POINTS | 1
    range_m, angle = cv2.cartToPolar(*_offsets(points, stride, lidar, origin))
    directions = (angle.ravel() * np.float32(BINS / (2 * np.pi))).astype(np.uint8)
    farthest_m, near = _farthest(range_m.ravel(), directions, is_asked, float(cover_range_m(height_m)))
    points = points.take(near * stride, axis=0)
    above_m = ground.flatten(points)[:, 2]
    looks_down, every, standing, road_z = _histograms(
        range_m.ravel()[near], directions[near], above_m, points[:, 2] - origin[2]
    )
    ended = _ends_well(farthest_m * is_asked, every, standing, road_z, height_m)
    # A low LiDAR loses the road early. Then what it sees elsewhere shows how far it reaches.
    grazing = (farthest_m * GRAZING >= height_m) & (height_m > STANDING_M[0])
    reach_m = np.where(ended, np.inf, np.where(grazing, np.sort(farthest_m)[-3], 0).clip(min=farthest_m))
    return np.where(looks_down, reach_m, 0)


@njit(cache=True, nogil=True)
def _offsets(points: Array, stride: int, lidar: int, origin: Array) -> tuple[Array, Array]:
    """Each sampled point's x and y from this LiDAR, or 0 for another's."""
    sample = points[::stride]
    x = np.zeros(len(sample), np.float32)
    y = np.zeros(len(sample), np.float32)
    for i in range(len(sample)):
        if sample[i, 4] == lidar:
            x[i] = sample[i, 0] - origin[0]
            y[i] = sample[i, 1] - origin[1]
    return x, y


@njit(cache=True, nogil=True)
def _farthest(range_m: Array, directions: Array, is_asked: Array, cover_m: float) -> tuple[Array, Array]:
    """The farthest return by azimuth, and the indices of the returns in the directions asked."""
    farthest_m = np.zeros(BINS)
    asked = np.empty(len(range_m), np.int64)
    count = 0
    for i in range(len(range_m)):
        if range_m[i] > cover_m:
            direction = min(directions[i], BINS - 1)
            farthest_m[direction] = max(farthest_m[direction], range_m[i])
            asked[count] = i
            count += is_asked[direction]
    return farthest_m, asked[:count]


@njit(cache=True, nogil=True)
def _histograms(range_m: Array, directions: Array, above_m: Array, over_lidar_m: Array) -> tuple[Array, ...]:
    """By azimuth, whether a low beam came back, and all returns. By range too, the standing ones and the road's z."""
    looks_down = np.zeros(BINS, np.bool_)
    every = np.zeros(BINS)
    standing = np.zeros((BINS, CELLS))
    road_z = np.full((BINS, CELLS), np.inf)
    for i in range(len(range_m)):
        direction = min(directions[i], BINS - 1)
        every[direction] += 1
        if range_m[i] < CELLS * CELL_M:
            cell = int(range_m[i] / CELL_M)
            looks_down[direction] |= above_m[i] <= STANDING_M[0] or over_lidar_m[i] < -GRAZING * range_m[i]
            if above_m[i] <= STANDING_M[0]:
                road_z[direction, cell] = min(road_z[direction, cell], over_lidar_m[i])
            elif above_m[i] < STANDING_M[1]:
                standing[direction, cell] += 1
    return looks_down, every, standing, road_z


@njit(cache=True, nogil=True)
def _ends_well(farthest_m: Array, every: Array, standing: Array, road_z: Array, height_m: float) -> Array:
    """By azimuth, whether the last returns lie on something solid, or on a road that falls away."""
    ended = np.zeros(BINS, np.bool_)
    for direction in range(BINS):
        last = int(farthest_m[direction] / CELL_M)
        if not 0 < farthest_m[direction] < CELLS * CELL_M:
            continue
        behind = standing[direction, max(last - SOLID_DEPTH_CELLS, 0) : last + 1]
        gathered = (behind[1:] + behind[:-1]).max() if last else behind[0]
        solid = gathered >= max(SOLID_POINTS, SOLID_SHARE * every[direction], GATHERED_SHARE * behind.sum())
        road = np.flatnonzero(np.isfinite(road_z[direction, : last * 3 // 4]))
        crest = False
        if len(road) and np.isfinite(road_z[direction, last]):
            slope = (road_z[direction, last] - road_z[direction, road[-1]]) / (last - road[-1])
            crest = slope * (last + 0.5) - road_z[direction, last] < CREST_SHARE * height_m
        ended[direction] = solid or crest
    return ended
