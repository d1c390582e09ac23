"""The finest cue: how well the LiDARs' outlines lie on the images' edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.calibration.edge_images import PAINT, SIDES, TOPS, EdgeImage
from fusion_perception.calibration.keyframes import Keyframe, Seats, Shot
from fusion_perception.geometry.arrays import Array

LONGEST_GAP_S = 0.25  # between a sweep and its image; a twist holds no longer


def to_camera(keyframe: Keyframe, shot: Shot, late_s: float, seats: Seats, name: str) -> Array:
    """4 x 4, from the vehicle at a moment to the camera's optical axes, `late_s` later by the camera's clock."""
    return np.asarray(shot.rectified_from_sensor @ keyframe.to_base(seats[name], late_s).inverse().matrix)


def streaming(keyframe: Keyframe, points: Array, camera_from_base: Array) -> Array:
    """The velocities, in the camera's axes, at which standing points of the base frame pass it."""
    if keyframe.twist is None:
        return np.zeros_like(points)
    x, y, z = keyframe.twist[3:]
    return np.asarray(
        -(keyframe.twist[:3] + points @ [[0, z, -y], [-z, 0, x], [y, -x, 0]]) @ camera_from_base[:3, :3].T
    )


@dataclass(frozen=True, eq=False)
class _Pair:
    table: Array  # (8, N) float32: position, velocity, azimuth, signed weight. The weightiest come first.
    channel: Array
    picture: EdgeImage


class EdgeCue:
    def __init__(
        self, keyframes: Sequence[Keyframe], name: str, seats: Seats, offset_s: float, most_points: int
    ) -> None:
        """Each image is paired with the sweep that is nearest once `offset_s` is added to its stamp."""
        swept = [m for m in keyframes if any(scan.outlines for scan in m.scans.values())]
        if any(m.twist is not None for m in swept):
            swept = [m for m in swept if m.twist is not None]
        times = np.array([m.time_s for m in swept])
        self._pairs = []
        for own in swept:
            if (shot := own.shots.get(name)) is None:
                continue
            gaps = abs(own.time_s + shot.late_s + seats[name].offset_s + offset_s - times)
            keyframe = own if own.twist is None else swept[int(gaps.argmin())]
            if own.twist is None or gaps.min() < LONGEST_GAP_S:
                camera = to_camera(keyframe, shot, own.time_s + shot.late_s - keyframe.time_s, seats, name)
                self._pairs.append(_pair(keyframe, camera, seats, shot.picture, most_points // len(swept)))
        self.frames = len(self._pairs)
        self.points = sum(len(pair.channel) for pair in self._pairs)

    def scores(self, changes: Array, coarse: bool = False, share: float = 1.0) -> Array:
        """(frames, changes), from that share of the points."""
        trials = np.ascontiguousarray(changes, np.float32)
        scores = np.zeros((self.frames, len(changes)), np.float32)
        scale = 0.5 if coarse else 1.0
        for row, pair in zip(scores, self._pairs, strict=True):
            intrinsics = pair.picture.pinhole
            count = min(int(len(pair.channel) * share) + 1, len(pair.channel))
            pinhole = np.array([intrinsics.fx, intrinsics.cx, intrinsics.cy], np.float32) * np.float32(scale)
            _score(pair.table, pair.channel[:count], pair.picture.edges[coarse], pinhole, trials, row)
        return scores


def _pair(keyframe: Keyframe, camera: Array, seats: Seats, picture: EdgeImage, most: int) -> _Pair:
    tables, channels = [], []
    for lidar, scan in keyframe.scans.items():
        if (outlines := scan.outlines) is None:
            continue
        pose = keyframe.to_base(seats[lidar], scan.late_s)
        points = pose.apply(outlines.points)
        optical = points @ camera[:3, :3].T + camera[:3, 3]
        right, down, _ = (outlines.across @ (camera[:3, :3] @ pose.rotation).T).T
        upright = abs(right) > abs(down)
        weight = outlines.weight * np.where(outlines.painted, np.sign(right) * upright, 1)
        azimuth = np.arctan2(optical[:, 0], optical[:, 2])
        ahead = abs(azimuth) < 1.0
        tables.append(np.column_stack([optical, streaming(keyframe, points, camera), azimuth, weight])[ahead])
        channels.append(np.where(outlines.painted, PAINT, np.where(upright, SIDES, TOPS))[ahead])
    table, channel = np.vstack(tables), np.concatenate(channels)
    # Shuffled within each weight, so that any leading part covers the whole image.
    order = np.argsort(
        -abs(table[:, 7]) * np.where(channel == PAINT, 0.7, 1) * (0.5 + np.arange(len(table)) * 0.618 % 1)
    )[:most]
    return _Pair(np.ascontiguousarray(table[order].T, np.float32), channel[order].astype(np.int32), picture)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _score(table: Array, channel: Array, edges: Array, pinhole: Array, trials: Array, scores: Array) -> None:
    u = np.empty(len(channel), np.float32)
    v = np.empty(len(channel), np.float32)
    focal = pinhole[0]
    cx = pinhole[1]
    cy = pinhole[2]
    nearest = np.float32(0.5)
    for k in range(len(trials)):
        rx, ry, rz, dx, dy, dz, late, sweep = trials[k]
        # Rodrigues' formula by its series, which is exact enough for small turns.
        square = rx * rx + ry * ry + rz * rz
        sine = np.float32(1 - square / 6)
        fall = np.float32(0.5 - square / 24)
        cosine = np.float32(1) - fall * square
        xx = cosine + fall * rx * rx
        xy = fall * rx * ry - sine * rz
        xz = fall * rx * rz + sine * ry
        yx = fall * rx * ry + sine * rz
        yy = cosine + fall * ry * ry
        yz = fall * ry * rz - sine * rx
        zx = fall * rx * rz - sine * ry
        zy = fall * ry * rz + sine * rx
        zz = cosine + fall * rz * rz
        for i in range(len(channel)):
            seconds = late - sweep * table[6, i]
            x = table[0, i] + table[3, i] * seconds - dx
            y = table[1, i] + table[4, i] * seconds - dy
            z = table[2, i] + table[5, i] * seconds - dz
            scale = focal / max(xz * x + yz * y + zz * z, nearest)
            u[i] = (xx * x + yx * y + zx * z) * scale + cx
            v[i] = (xy * x + yy * y + zy * z) * scale + cy
        total = np.float32(0)
        for i in range(len(channel)):
            if 0 <= u[i] < edges.shape[2] - 1 and 0 <= v[i] < edges.shape[1] - 1:
                c = np.uint32(channel[i])
                column = np.uint32(u[i])
                row = np.uint32(v[i])
                one = np.uint32(1)
                a, b = u[i] - np.float32(column), v[i] - np.float32(row)
                p = np.float32(edges[c, row, column])
                q = np.float32(edges[c, row, column + one])
                r = np.float32(edges[c, row + one, column])
                s = np.float32(edges[c, row + one, column + one])
                upper = p + a * (q - p)
                total += table[7, i] * (upper + b * (r + a * (s - r) - upper))
        scores[k] = total
