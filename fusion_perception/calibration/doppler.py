"""What a radar's Doppler says about its yaw, and whether it counts up or down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import cKDTree

from fusion_perception.calibration.estimate import middle
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.geometry.arrays import Array

MAX_RETURNS = 150
MIN_RETURNS = 8
MIN_FRAMES = 4
SLOWEST_MPS = 2.0
AGREES_MPS = 0.3
MIN_SHARE = 0.35
YAWS_RAD = np.radians(np.arange(-8, 8.1, 1))
SPEEDS_MPS = np.arange(-40, 40.01, 0.2)
MAJORITY = 0.85
SIGN_ADVICE = "Record an unbroken drive at over 3 m/s, or moving traffic, with a radar that gives Doppler."


@dataclass(frozen=True, eq=False)
class _Echoes:
    keyframe: Keyframe
    points: Array  # in the base frame
    rays: Array
    doppler: Array
    velocity: Array | None  # the radar's own
    period: float  # at which Doppler may wrap

    def off(self, expected: Array) -> Array:
        return np.asarray((self.doppler - expected + self.period / 2) % self.period - self.period / 2)

    def share(self, expected: Array) -> Array:
        return np.asarray(np.exp(-0.5 * (self.off(expected) / AGREES_MPS) ** 2).mean(axis=-1))


def doppler_yaw(keyframes: Sequence[Keyframe], name: str, seats: Seats) -> tuple[float, float] | None:
    """The turn that makes the standing world approach from where the vehicle drives, and its standard deviation."""
    yaws = [found[1] for echoes in _echoes(keyframes, name, seats) if (found := _standing_world(echoes))]
    if len(yaws) < MIN_FRAMES:
        return None
    yaw, sigma = middle(np.array(yaws))
    return float(yaw), float(np.hypot(sigma, np.radians(0.3)))  # the odometry's own heading is no better


def doppler_sign(keyframes: Sequence[Keyframe], name: str, seats: Seats) -> tuple[int, float, str] | None:
    """1 if what recedes reads positive, else -1; the share of the frames that say so; and the cue."""
    every = list(_echoes(keyframes, name, seats))
    for cue, votes in (
        ("static returns", (found[0] for echoes in every if (found := _standing_world(echoes)))),
        ("matched objects", (_followed(*pair) for pair in pairwise(every))),
        ("static returns, if the vehicle drove forwards", (_forwards(e) for e in every if e.velocity is None)),
    ):
        signs = np.array([vote for vote in votes if vote])
        if len(signs) >= MIN_FRAMES and (share := (1 + abs(signs.mean())) / 2) >= MAJORITY:
            return int(np.sign(signs.sum())), float(share), cue
    return None


def _echoes(keyframes: Sequence[Keyframe], name: str, seats: Seats) -> Iterator[_Echoes]:
    heard = [(m, np.flatnonzero(np.isfinite(m.scans[name].points[:, 3]))) for m in keyframes if m.has_cloud(name)]
    heard = [(keyframe, rows) for keyframe, rows in heard if len(rows) >= MIN_RETURNS]
    # If it does not wrap, this period is too long to matter.
    period = 2 * max([float(abs(m.scans[name].points[rows, 3]).max()) for m, rows in heard], default=0)
    origin = seats[name].base_from_sensor.translation_m
    for keyframe, rows in heard if period > 2 * SLOWEST_MPS else ():
        rows = rows[:: len(rows) // MAX_RETURNS + 1]
        table = keyframe.scans[name].points
        points = seats[name].base_from_sensor.apply(table[rows, :3])
        rays = (points - origin) / np.linalg.norm(points - origin, axis=1, keepdims=True).clip(1e-6)
        velocity = None if keyframe.twist is None else keyframe.twist[:3] + np.cross(keyframe.twist[3:], origin)
        yield _Echoes(keyframe, points, rays, table[rows, 3], velocity, period)


def _standing_world(echoes: _Echoes) -> tuple[int, float] | None:
    """The sign and the yaw at which most returns stand still."""
    if echoes.velocity is None or np.linalg.norm(echoes.velocity) < SLOWEST_MPS:
        return None
    x, y, _ = echoes.velocity
    model = -np.stack([echoes.rays @ echoes.velocity, echoes.rays @ (y, -x, 0)])  # and its slope by yaw
    shares = np.array([echoes.share(sign * (model[0] + YAWS_RAD[:, None] * model[1])) for sign in (1, -1)])
    flipped, best = np.unravel_index(shares.argmax(), shares.shape)
    if shares.max() < max(MIN_SHARE, 1.5 * shares[1 - flipped].max(), echoes.share(np.zeros(1))):
        return None
    sign = 1 - 2 * int(flipped)
    fit = np.array([1.0, YAWS_RAD[best]])
    for _ in range(4):
        error = echoes.off(sign * fit @ model) * sign
        weighted = model / (1 + (error / AGREES_MPS) ** 2) ** 2
        fit += np.linalg.solve(weighted @ model.T + np.eye(2) * 1e-3, weighted @ error)
    return sign, float(np.arctan2(fit[1], fit[0]))


def _followed(before: _Echoes, after: _Echoes) -> int:
    """The sign by which moving returns lead to the next scan's, at rest or where the own motion is taken out."""
    seconds = after.keyframe.time_s - before.keyframe.time_s
    moving = abs(before.doppler) > SLOWEST_MPS
    if after.velocity is None or seconds > 0.25 or not moving.any():
        return 0
    if np.linalg.norm(after.velocity) > AGREES_MPS and after.share(np.zeros(1)) < MIN_SHARE:
        return 0
    tree = cKDTree(np.column_stack([after.points[:, :2], after.doppler]))
    step = before.rays * before.doppler[:, None]
    ahead, behind = (
        tree.query(
            np.column_stack([(before.points + (sign * step - after.velocity) * seconds)[:, :2], before.doppler])
        )[0]
        for sign in (1, -1)
    )
    lead = np.where(np.minimum(ahead, behind) < 1.0, behind - ahead, 0)[moving].sum()
    return int(np.sign(lead)) if abs(lead) > 0.5 else 0


def _forwards(echoes: _Echoes) -> int:
    """With no motion known: the sign of the speed along x at which most returns stand still."""
    shares = echoes.share(-SPEEDS_MPS[:, None] * echoes.rays[:, 0])
    speed = SPEEDS_MPS[shares.argmax()]
    clear = shares.max() > max(MIN_SHARE, 1.2 * shares[SPEEDS_MPS * speed <= 0].max())
    return int(np.sign(speed)) if clear and abs(speed) > SLOWEST_MPS else 0
