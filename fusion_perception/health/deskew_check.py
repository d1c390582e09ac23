"""A driver may deskew its sweeps and still give each point's time. Deskewing them again would smear them.

A spinning LiDAR's beams keep their elevations, and deskewing blurs those. So a sweep has been deskewed if undoing
that makes them sharper. Other scan patterns, and merged point clouds, show nothing either way, and stay as they are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic

MIN_SKEW_M = 0.2  # that the vehicle drives within one sweep
SAMPLED_POINTS = 6_000
RANGE_M = (3.0, 30.0)
BIN_RAD = np.radians(0.04)
MIN_GAIN = 1.15  # in sharpness
MIN_PAIRS = 2_000  # is added to each sharpness, so that a few points cannot gain by chance
AGREEING = 2  # sweeps in a row
MAX_TRIES = 8


@dataclass
class _Lidar:
    tries: int = 0
    agreeing: int = 0
    share: float | None = None  # of the sweep, at which its driver's points hold. None is at its stamp.


class DeskewCheck:
    def __init__(self) -> None:
        self._lidars: dict[str, _Lidar] = {}

    def screen(self, placed: PlacedFrame) -> PlacedFrame:
        """The frame in which all points of such a sweep have one time."""
        twist = placed.ego.twist if placed.ego else None
        readings = []
        diagnostics = list(placed.diagnostics)
        for reading, pose in placed.readings:
            if reading.times_s is not None:
                lidar = self._lidars.setdefault(reading.sensor, _Lidar())
                if twist is not None and lidar.tries < MAX_TRIES and lidar.agreeing < AGREEING:
                    _try(lidar, reading.data, reading.times_s, pose, twist)
                if lidar.agreeing:
                    diagnostics.append(_note(reading))
                    instant_s = _instant_s(reading.times_s, lidar.share)
                    reading = replace(reading, times_s=np.full_like(reading.times_s, instant_s))
            readings.append((reading, pose))
        return replace(placed, readings=tuple(readings), diagnostics=tuple(diagnostics))


def _try(lidar: _Lidar, points: Array, times_s: Array, pose: Transform, twist: Array) -> None:
    stride = len(points) // SAMPLED_POINTS | 1
    if np.linalg.norm(twist[:3]) * np.ptp(times_s[::stride]) < MIN_SKEW_M:
        return
    xyz = points[::stride, :3].astype(np.float64)
    range_m = np.linalg.norm(xyz, axis=1)
    near = (range_m > RANGE_M[0]) & (range_m < RANGE_M[1])
    xyz = xyz[near]
    # How fast each point's place moves along with the vehicle, in the LiDAR's axes.
    velocity = (twist[:3] + np.cross(twist[3:], pose.apply(xyz))) @ pose.rotation
    sharpness = {
        share: _sharpness(xyz - velocity * (times_s[::stride][near, None] - _instant_s(times_s, share)))
        for share in (None, 0.0, 0.5, 1.0)
    }
    best = max(sharpness, key=lambda share: sharpness[share])
    lidar.tries += 1
    lidar.share = best
    lidar.agreeing = lidar.agreeing + 1 if sharpness[best] > MIN_GAIN * _sharpness(xyz) else 0


def _instant_s(times_s: Array, share: float | None) -> float:
    return 0.0 if share is None else float(times_s.min() + share * np.ptp(times_s))


def _sharpness(xyz: Array) -> float:
    """How many pairs of points share their elevation."""
    elevation = np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1]))
    counts = np.bincount(((elevation + np.pi / 2) / BIN_RAD).astype(int))
    return float((counts**2).sum() + MIN_PAIRS)


def _note(reading: Reading) -> Diagnostic:
    text = (
        "Its points have times, but its beams show that its driver has deskewed them already, so that is not done "
        "again. To settle this from the first sweep on, set deskew: false in a rig file."
    )
    return Diagnostic(reading.sensor, Code.ALREADY_DESKEWED, text)
