"""The finest cue: how well the LiDARs' outlines lie on the images' edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.calibration.edge_images import PAINT, SIDES, TOPS, EdgeImage
from fusion_perception.calibration.keyframes import Calibrations, Keyframe, SensorCalibration, Shot
from fusion_perception.geometry.arrays import Array

# A twist holds no longer than this between a sweep and its image.
MAX_GAP_S = 0.25
MAX_AZIMUTH_RAD = 1.0
# The rows of a table of outline points, after x, y and z.
_VELOCITY = 3
_AZIMUTH = 6
_WEIGHT = 7
_GOLDEN_RATIO = 0.618


def camera_from_keyframe(keyframe: Keyframe, shot: Shot, late_s: float, calibration: SensorCalibration) -> Array:
    """4 x 4, from the vehicle at a keyframe to the camera's optical axes, `late_s` later by the camera's clock."""
    return np.asarray(shot.rectified_from_sensor @ keyframe.to_base(calibration, late_s).inverse().matrix)


def static_velocities(keyframe: Keyframe, points: Array, camera_from_base: Array) -> Array:
    """The velocities, in the camera's axes, at which static points of the base frame pass it."""
    if keyframe.twist is None:
        return np.zeros_like(points)
    x, y, z = keyframe.twist[3:]
    by_turning = points @ [[0, z, -y], [-z, 0, x], [y, -x, 0]]  # the cross product, several times faster
    return np.asarray(-(keyframe.twist[:3] + by_turning) @ camera_from_base[:3, :3].T)


@dataclass(frozen=True, eq=False)
class _Pair:
    """One sweep's outline points, and the image that they are laid on."""

    table: Array  # (8, N) float32: position, velocity, azimuth and signed weight. The weightiest come first.
    channel: Array  # (N,) which of the image's edges each point is held against
    edge_image: EdgeImage


class EdgeCue:
    def __init__(
        self, keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, offset_s: float, max_points: int
    ) -> None:
        """Each image is paired with the sweep that is nearest once `offset_s` is added to its stamp."""
        usable = [keyframe for keyframe in keyframes if any(scan.outlines for scan in keyframe.scans.values())]
        if any(keyframe.twist is not None for keyframe in usable):
            usable = [keyframe for keyframe in usable if keyframe.twist is not None]
        times_s = np.array([keyframe.time_s for keyframe in usable])
        self._pairs = []
        for keyframe in usable:
            if (shot := keyframe.shots.get(name)) is None:
                continue
            stamp_s = keyframe.time_s + shot.late_s
            nearest = keyframe
            if keyframe.twist is not None:
                gaps_s = abs(stamp_s + calibrations[name].offset_s + offset_s - times_s)
                if gaps_s.min() >= MAX_GAP_S:
                    continue
                nearest = usable[int(gaps_s.argmin())]
            camera_from_base = camera_from_keyframe(nearest, shot, stamp_s - nearest.time_s, calibrations[name])
            self._pairs.append(
                _pair(nearest, camera_from_base, calibrations, shot.edge_image, max_points // len(usable))
            )
        self.frames = len(self._pairs)
        self.points = sum(len(pair.channel) for pair in self._pairs)

    def scores(self, changes: Array, coarse: bool = False, share: float = 1.0) -> Array:
        """(frames, changes), from that share of the points."""
        trials = np.ascontiguousarray(changes, np.float32)
        scores = np.zeros((self.frames, len(changes)), np.float32)
        scale = 0.5 if coarse else 1.0
        for row, pair in zip(scores, self._pairs, strict=True):
            intrinsics = pair.edge_image.pinhole
            count = min(int(len(pair.channel) * share) + 1, len(pair.channel))
            pinhole = np.array([intrinsics.fx, intrinsics.cx, intrinsics.cy], np.float32) * np.float32(scale)
            _score(pair.table, pair.channel[:count], pair.edge_image.edges[coarse], pinhole, trials, row)
        return scores


def warm_up() -> None:
    """Compiles the loop, so that no real frame waits for that."""
    no_rows = np.zeros((0, 8), np.float32)
    pinhole = np.ones(3, np.float32)
    _score(no_rows, np.zeros(0, np.int32), np.zeros((1, 2, 2), np.int8), pinhole, no_rows, np.zeros(0, np.float32))


def _pair(
    keyframe: Keyframe, camera_from_base: Array, calibrations: Calibrations, edge_image: EdgeImage, max_points: int
) -> _Pair:
    tables = []
    channels = []
    for lidar, scan in keyframe.scans.items():
        if (outlines := scan.outlines) is None:
            continue
        base_from_lidar = keyframe.to_base(calibrations[lidar], scan.late_s)
        points = base_from_lidar.apply(outlines.points)
        optical = points @ camera_from_base[:3, :3].T + camera_from_base[:3, 3]
        velocities = static_velocities(keyframe, points, camera_from_base)
        right, down, _ = (outlines.across @ (camera_from_base[:3, :3] @ base_from_lidar.rotation).T).T
        upright = abs(right) > abs(down)
        # A step in intensity has a sign, and the image's channel for it holds only upright edges.
        weight = outlines.weight * np.where(outlines.painted, np.sign(right) * upright, 1)
        azimuth = np.arctan2(optical[:, 0], optical[:, 2])
        ahead = abs(azimuth) < MAX_AZIMUTH_RAD
        tables.append(np.column_stack([optical, velocities, azimuth, weight])[ahead])
        channels.append(np.where(outlines.painted, PAINT, np.where(upright, SIDES, TOPS))[ahead])
    table = np.vstack(tables)
    channel = np.concatenate(channels)
    worth = abs(table[:, _WEIGHT]) * np.where(channel == PAINT, 0.7, 1)
    # Points of equal worth are shuffled, so that any leading part covers the whole image.
    shuffle = 0.5 + np.arange(len(table)) * _GOLDEN_RATIO % 1
    order = np.argsort(-worth * shuffle)[:max_points]
    return _Pair(np.ascontiguousarray(table[order].T, np.float32), channel[order].astype(np.int32), edge_image)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _score(table: Array, channel: Array, edges: Array, pinhole: Array, trials: Array, scores: Array) -> None:
    """For each trial change, projects the points and sums the edges under them, interpolated bilinearly."""
    u = np.empty(len(channel), np.float32)
    v = np.empty(len(channel), np.float32)
    focal = pinhole[0]
    cx = pinhole[1]
    cy = pinhole[2]
    min_depth_m = np.float32(0.5)
    for k in range(len(trials)):
        rx, ry, rz, dx, dy, dz, late, sweep = trials[k]
        # Rodrigues' formula by its series, which is exact enough for small turns. The sine and the versine
        # are divided by the angle and by its square.
        square = rx * rx + ry * ry + rz * rz
        sine = np.float32(1 - square / 6)
        versine = np.float32(0.5 - square / 24)
        cosine = np.float32(1) - versine * square
        xx = cosine + versine * rx * rx
        xy = versine * rx * ry - sine * rz
        xz = versine * rx * rz + sine * ry
        yx = versine * rx * ry + sine * rz
        yy = cosine + versine * ry * ry
        yz = versine * ry * rz - sine * rx
        zx = versine * rx * rz - sine * ry
        zy = versine * ry * rz + sine * rx
        zz = cosine + versine * rz * rz
        for i in range(len(channel)):
            seconds = late - sweep * table[_AZIMUTH, i]
            x = table[0, i] + table[_VELOCITY, i] * seconds - dx
            y = table[1, i] + table[_VELOCITY + 1, i] * seconds - dy
            z = table[2, i] + table[_VELOCITY + 2, i] * seconds - dz
            scale = focal / max(xz * x + yz * y + zz * z, min_depth_m)
            u[i] = (xx * x + yx * y + zx * z) * scale + cx
            v[i] = (xy * x + yy * y + zy * z) * scale + cy
        total = np.float32(0)
        for i in range(len(channel)):
            if 0 <= u[i] < edges.shape[2] - 1 and 0 <= v[i] < edges.shape[1] - 1:
                # Unsigned indices spare numba the check for negative ones.
                layer = np.uint32(channel[i])
                column = np.uint32(u[i])
                row = np.uint32(v[i])
                one = np.uint32(1)
                right = u[i] - np.float32(column)
                down = v[i] - np.float32(row)
                upper_left = np.float32(edges[layer, row, column])
                upper_right = np.float32(edges[layer, row, column + one])
                lower_left = np.float32(edges[layer, row + one, column])
                lower_right = np.float32(edges[layer, row + one, column + one])
                upper = upper_left + right * (upper_right - upper_left)
                lower = lower_left + right * (lower_right - lower_left)
                total += table[_WEIGHT, i] * (upper + down * (lower - upper))
        scores[k] = total
