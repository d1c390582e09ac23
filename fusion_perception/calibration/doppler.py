"""What a radar's Doppler says about its yaw, and whether it counts up or down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from fusion_perception.calibration.estimate import median_with_sigma
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.geometry.arrays import Array

MAX_RETURNS = 150
MIN_RETURNS = 8
MIN_FRAMES = 4
MIN_SPEED_MPS = 2.0
MAX_GAP_S = 0.25
DOPPLER_SIGMA_MPS = 0.3
MIN_STATIC_SHARE = 0.35
MIN_AGREEMENT = 0.85
# The odometry's own heading is no better than this.
YAW_BIAS_RAD = np.radians(0.3)
YAWS_RAD = np.radians(np.arange(-8, 8.1, 1))
SPEEDS_MPS = np.arange(-40, 40.01, 0.2)
SIGN_ADVICE = "Record an unbroken drive at over 3 m/s, or moving traffic, with a radar that gives Doppler."


class DopplerSign(NamedTuple):
    sign: int  # 1 if what recedes reads positive, else -1
    agreement: float  # the share of the frames that say so
    cue: str


class _StaticFit(NamedTuple):
    sign: int
    yaw_rad: float


@dataclass(frozen=True, eq=False)
class _Returns:
    """One scan's returns that have Doppler."""

    time_s: float
    points: Array  # in the base frame
    rays: Array
    doppler_mps: Array
    velocity: Array | None  # the radar's own
    wrap_mps: float  # the period at which Doppler may wrap

    def residuals(self, expected_mps: Array) -> Array:
        half_mps = self.wrap_mps / 2
        return np.asarray((self.doppler_mps - expected_mps + half_mps) % self.wrap_mps - half_mps)

    def share_near(self, expected_mps: Array) -> Array:
        nearness = np.exp(-0.5 * (self.residuals(expected_mps) / DOPPLER_SIGMA_MPS) ** 2)
        return np.asarray(nearness.mean(axis=-1))

    @property
    def share_at_zero(self) -> float:
        return float(self.share_near(np.zeros(1)))


def doppler_yaw(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> tuple[float, float] | None:
    """The turn that makes the static world approach from where the vehicle drives, and its sigma."""
    yaws = [fit.yaw_rad for scan in _scans(keyframes, name, calibrations) if (fit := _fit_static_world(scan))]
    if len(yaws) < MIN_FRAMES:
        return None
    yaw, sigma = median_with_sigma(np.array(yaws))
    return float(yaw), float(np.hypot(sigma, YAW_BIAS_RAD))


def doppler_sign(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> DopplerSign | None:
    """By the first cue whose frames agree. A frame's vote is 1, -1, or 0 if it cannot tell."""
    scans = list(_scans(keyframes, name, calibrations))
    without_motion = [scan for scan in scans if scan.velocity is None]
    votes_by_cue = {
        "static returns": (fit.sign for scan in scans if (fit := _fit_static_world(scan))),
        "matched objects": (_sign_by_moving_objects(*pair) for pair in pairwise(scans)),
        "static returns, if the vehicle drove forwards": map(_sign_if_driving_forwards, without_motion),
    }
    for cue, votes in votes_by_cue.items():
        signs = np.array([vote for vote in votes if vote])
        if len(signs) >= MIN_FRAMES and (agreement := (1 + abs(signs.mean())) / 2) >= MIN_AGREEMENT:
            return DopplerSign(int(np.sign(signs.sum())), float(agreement), cue)
    return None


def _scans(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> Iterator[_Returns]:
    tables = {}
    for keyframe in keyframes:
        if keyframe.has_cloud(name):
            table = keyframe.scans[name].points
            table = table[np.isfinite(table[:, 3])]
            if len(table) >= MIN_RETURNS:
                tables[keyframe] = table
    fastest_mps = max((float(abs(table[:, 3]).max()) for table in tables.values()), default=0)
    if fastest_mps <= MIN_SPEED_MPS:
        return
    wrap_mps = 2 * fastest_mps  # If Doppler does not wrap, this is too long to matter.
    base_from_radar = calibrations[name].base_from_sensor
    origin = base_from_radar.translation_m
    for keyframe, table in tables.items():
        sampled = table[:: len(table) // MAX_RETURNS + 1]
        points = base_from_radar.apply(sampled[:, :3])
        rays = (points - origin) / np.linalg.norm(points - origin, axis=1, keepdims=True).clip(1e-6)
        velocity = None if keyframe.twist is None else keyframe.twist[:3] + np.cross(keyframe.twist[3:], origin)
        yield _Returns(keyframe.time_s, points, rays, sampled[:, 3], velocity, wrap_mps)


def _fit_static_world(scan: _Returns) -> _StaticFit | None:
    """The sign and the yaw at which most returns stand still."""
    if scan.velocity is None or np.linalg.norm(scan.velocity) < MIN_SPEED_MPS:
        return None
    x, y, _ = scan.velocity
    # The first row is a static return's Doppler, and the second is its slope by yaw.
    model = -np.stack([scan.rays @ scan.velocity, scan.rays @ (y, -x, 0)])
    expected_mps = model[0] + YAWS_RAD[:, None] * model[1]
    shares = {sign: scan.share_near(sign * expected_mps) for sign in (1, -1)}
    sign = max(shares, key=lambda each: shares[each].max())
    if shares[sign].max() < max(MIN_STATIC_SHARE, 1.5 * shares[-sign].max(), scan.share_at_zero):
        return None
    factors = np.array([1.0, YAWS_RAD[shares[sign].argmax()]])
    for _ in range(4):
        residuals = scan.residuals(sign * factors @ model) * sign
        weighted = model / (1 + (residuals / DOPPLER_SIGMA_MPS) ** 2) ** 2
        factors += np.linalg.solve(weighted @ model.T + np.eye(2) * 1e-3, weighted @ residuals)
    return _StaticFit(sign, float(np.arctan2(factors[1], factors[0])))


def _sign_by_moving_objects(before: _Returns, after: _Returns) -> int:
    """The sign by which moving returns lead to the next scan's, at rest or where the ego motion is taken out."""
    gap_s = after.time_s - before.time_s
    moving = abs(before.doppler_mps) > MIN_SPEED_MPS
    ego_velocity = after.velocity
    if ego_velocity is None or gap_s > MAX_GAP_S or not moving.any():
        return 0
    if np.linalg.norm(ego_velocity) > DOPPLER_SIGMA_MPS and after.share_at_zero < MIN_STATIC_SHARE:
        return 0
    tree = cKDTree(np.column_stack([after.points[:, :2], after.doppler_mps]))
    radial_velocity = before.rays * before.doppler_mps[:, None]
    misses = {}
    for sign in (1, -1):
        predicted = before.points + (sign * radial_velocity - ego_velocity) * gap_s
        misses[sign], _ = tree.query(np.column_stack([predicted[:, :2], before.doppler_mps]))
    followed = moving & (np.minimum(misses[1], misses[-1]) < 1.0)
    lead = (misses[-1] - misses[1])[followed].sum()
    return int(np.sign(lead)) if abs(lead) > 0.5 else 0


def _sign_if_driving_forwards(scan: _Returns) -> int:
    """With no motion known: the sign of the speed along x at which most returns stand still."""
    shares = scan.share_near(-SPEEDS_MPS[:, None] * scan.rays[:, 0])
    speed_mps = SPEEDS_MPS[shares.argmax()]
    best_other_way = shares[SPEEDS_MPS * speed_mps <= 0].max()
    clear = shares.max() > max(MIN_STATIC_SHARE, 1.2 * best_other_way)
    return int(np.sign(speed_mps)) if clear and abs(speed_mps) > MIN_SPEED_MPS else 0
