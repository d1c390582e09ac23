"""Each box's speed over ground along a radar's line of sight.

No message says whether Doppler counts up or down, or whether the vehicle's own motion is already taken out. So each
radar is used only once its returns have shown that: those of the standing world, or else those of known tracks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fusion_perception.frames import CalibratedFrame, Doppler, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

# The four conventions: speed over ground = sign * Doppler + share * the radar's own speed along the ray.
SIGN = np.array([[1], [-1], [1], [-1]])
SHARE = np.array([[1], [1], [0], [0]])
AGREES_MPS = 0.6
SURE_MPS = 1.0
# The best convention must explain so many more returns than the next, and this part of all.
LEAD_RETURNS = 10
MIN_SHARE = 0.5
REMEMBERED = 0.98  # of the votes, each frame
MARGIN_M = 0.4


class DopplerEstimator:
    def __init__(self) -> None:
        self._votes: dict[str, Array] = defaultdict(lambda: np.zeros(len(SIGN) + 1))  # the last counts all returns

    def measure(self, frame: CalibratedFrame, boxes: Boxes) -> Doppler | None:
        heard = []
        for name, points, rays, speeds in _returns(frame):
            inside = _inside(boxes, points)
            self._votes[name] *= REMEMBERED
            self._vote(name, speeds[:, ~inside.any(axis=0)])
            if (convention := self._convention(name)) is not None:
                heard.append((inside, rays.T, speeds[convention]))
        if not heard:
            return None
        inside, rays, speeds = (np.concatenate(part, axis=-1) for part in zip(*heard, strict=True))
        rows = np.flatnonzero(inside.any(axis=1))
        # The median return: wheels and ghosts lie to either side of it.
        order = np.argsort(speeds)
        ranks = inside[rows][:, order].cumsum(axis=1)
        middle = order[(ranks * 2 < ranks[:, -1:]).sum(axis=1)]
        return Doppler(rows, rays.T[middle], speeds[middle])

    def learn(self, frame: CalibratedFrame, seen: Tracks) -> None:
        """From moving tracks, for a radar that stands still or takes out its own motion."""
        sure = (seen.covariance[:, 2, 2] + seen.covariance[:, 3, 3] < SURE_MPS**2) & ~seen.stationary
        for name, points, rays, speeds in _returns(frame):
            if self._convention(name) is None:
                boxes, returns = np.nonzero(_inside(seen.boxes[sure], points))
                self._vote(name, speeds[:, returns] - (seen.velocity[sure][boxes] * rays[returns]).sum(axis=1))

    def _vote(self, name: str, errors: Array) -> None:
        self._votes[name] += [*(abs(errors) < AGREES_MPS).sum(axis=1), errors.shape[1]]

    def _convention(self, name: str) -> int | None:
        *votes, every = self._votes[name]
        second, best = np.argsort(votes)[-2:]
        return int(best) if votes[best] >= max(votes[second] + LEAD_RETURNS, MIN_SHARE * every) else None


def _returns(frame: CalibratedFrame) -> Iterator[tuple[str, Array, Array, Array]]:
    """For each radar: its name, its points, their unit rays (N, 2), and their speeds (4, N) by convention."""
    if frame.ego is None or frame.ego.twist is None:
        return
    for index, placed in enumerate(frame.sensor_poses):
        points = frame.radar[(frame.radar[:, 4] == index) & np.isfinite(frame.radar[:, 3])]
        if len(points):
            origin = placed.base_from_sensor.translation_m
            rays = points[:, :3] - origin
            rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-6)
            own_mps = frame.ego.twist[:3] + np.cross(frame.ego.twist[3:], origin)
            yield placed.sensor, points, rays[:, :2], SIGN * points[:, 3] + SHARE * (rays @ own_mps)


def _inside(boxes: Boxes, points: Array) -> Array:
    """Seen from above, since most radars measure height badly or not at all."""
    return replace(boxes, size=boxes.size + np.array([0, 0, 100])).contains(points, MARGIN_M)
