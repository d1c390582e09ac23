"""Finding the change at which the edges fit best, and how sure that is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from fusion_perception.calibration.belief import SIZE, TURN, TURN_AND_TIME, Belief, spread
from fusion_perception.calibration.edge_cue import EdgeCue
from fusion_perception.calibration.estimate import BLOCKS
from fusion_perception.geometry.arrays import Array

GRID = spread((0.5, 0.35, 0.9), 1, 30, 1)
PROBE = spread((0.12, 0.1, 0.25), 0.035, 8, 8)  # each moves an edge by most of a pixel
LEAN = 0.25  # of its width, by which a peak may lie aside however many frames there are
# Far from any peak: the scores there are what chance gives.
_CHANCE = np.zeros((32, SIZE))
_CHANCE[:, TURN] = np.radians(
    np.random.default_rng(0).uniform(1, 4, (32, 3))
    * np.tile([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], (8, 1))
)


@dataclass(frozen=True, eq=False)
class Peak:
    belief: Belief  # its information is that of the edges alone
    height: float  # in standard deviations of chance
    without: tuple[float, float] = (0.0, 0.0)  # the height with its rotation undone, and with its time undone


class Landscape:
    """The edge score in standard deviations of chance. Half its square serves as a log likelihood."""

    def __init__(self, cue: EdgeCue, centre: Array) -> None:
        self._cue = cue
        chance = cue.scores(centre + _CHANCE).sum(axis=0)
        self._level = float(chance.mean())
        self._unit = float(chance.std()) + 1e-6

    def heights(self, changes: Array) -> Array:
        return np.asarray((self._cue.scores(changes).sum(axis=0) - self._level) / self._unit)

    def search(self, prior: Belief, reach: Array, lookups: float, most: int) -> Array:
        """The best few changes on a grid, well apart. Fewer points are used the more there is to try."""
        counts = (np.minimum(reach, 3.5 * prior.sigma) / GRID).round().astype(int)[TURN_AND_TIME]
        grid = np.zeros((np.prod(2 * counts + 1), SIZE))
        grid[:, TURN_AND_TIME] = np.indices(2 * counts + 1).reshape(4, -1).T - counts
        grid = prior.mean + grid * GRID
        grid = grid[prior.surprise(grid) < 16]
        while True:
            share = lookups / len(grid) / max(self._cue.points, 1)
            scores = self._cue.scores(grid, True, share).sum(axis=0)
            chance = self._cue.scores(prior.mean + _CHANCE, True, share).sum(axis=0)
            odds = ((scores - chance.mean()).clip(0) / (chance.std() + 1e-6)) ** 2 - prior.surprise(grid)
            grid = grid[np.argsort(-odds)]
            if share >= 1 or len(grid) < 100:
                break
            grid = grid[: max(len(grid) // 12, 50)]
            lookups = lookups / 3
        best: list[Array] = []
        while len(grid) and len(best) < most:
            best.append(grid[0])
            grid = grid[(abs(grid - grid[0]) / GRID).max(axis=1) > 1.5]
        return np.array(best)

    def climb(self, start: Array, prior: Belief, axes: Sequence[int], widths: Sequence[float]) -> Peak:
        """Newton's method on parabolas through probes around the present best, one round for each width."""
        change = start
        shape = np.diag(PROBE)[list(axes)]
        probes, solver = _probes(len(axes))
        for width in widths:
            basis = shape * width
            scores = self._cue.scores(change + probes @ basis).astype(np.float64) / self._unit
            height = scores[:, 0].sum() - self._level / self._unit
            slopes, squares = np.split(scores @ solver.T * max(height, 1.0), [len(axes)], axis=1)
            bend = np.zeros((len(axes),) * 2)
            bend[np.triu_indices(len(axes))] = -squares.sum(axis=0)
            values, vectors = np.linalg.eigh(bend + bend.T)
            pull = slopes.sum(axis=0) + basis @ prior.information @ (prior.mean - change)
            move = np.linalg.solve(vectors * abs(values) @ vectors.T + basis @ prior.information @ basis.T, pull)
            trials = change + np.outer([0, 0.25, 0.5, 1, 1.5, 2.5], move / max(abs(move).max() / 2, 1) @ basis)
            heights = self.heights(trials)
            best = np.argmax(heights * abs(heights) - prior.surprise(trials))
            change, height = trials[best], heights[best]
            # Along a ridge, narrow probes would feel only its roughness.
            shape = ((np.median(abs(values)) / (abs(values) + 1e-9)) ** 0.25).clip(1, 1.4)[:, None] * vectors.T @ shape
        # The sandwich estimate, plus a share of the peak's width.
        bend = vectors * values.clip(0) @ vectors.T
        blocks = np.array([part.sum(axis=0) for part in np.array_split(slopes, min(BLOCKS, len(slopes)))])
        blocks -= blocks.mean(axis=0)
        scatter = blocks.T @ blocks * len(blocks) / max(len(blocks) - 2, 0.1) + 1e-6 * np.eye(len(axes))
        scatter += bend * max(1, (LEAN * height) ** 2)
        back = np.linalg.pinv(basis)
        return Peak(Belief(change, back @ bend @ np.linalg.solve(scatter, bend) @ back.T), float(height))


@cache
def _probes(size: int) -> tuple[Array, Array]:
    """Points around the origin, which comes first, and what turns scores there into a parabola's terms."""
    unit = np.eye(size)
    pairs = [(unit[a] + sign * unit[b]) * 0.75 for a, b in combinations(range(size), 2) for sign in (1, -1)]
    probes = np.vstack([np.zeros(size), unit, -unit, pairs, np.negative(pairs)])
    rows, columns = np.triu_indices(size)
    design = np.column_stack([np.ones(len(probes)), probes, probes[:, rows] * probes[:, columns]])
    return probes, np.linalg.pinv(design)[1:]
