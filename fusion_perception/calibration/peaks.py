"""Finding the change at which the edges fit best, and how sure that is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from fusion_perception.calibration.belief import SIZE, TURN, TURN_AND_TIME, Belief, camera_change
from fusion_perception.calibration.edge_cue import EdgeCue
from fusion_perception.calibration.estimate import in_blocks
from fusion_perception.geometry.arrays import Array

GRID_STEP = camera_change((0.5, 0.35, 0.9), 1, 30, 1)
# Each of these moves an edge by most of a pixel.
PROBE_STEP = camera_change((0.12, 0.1, 0.25), 0.035, 8, 8)
# A change that lies 4 sigmas from a belief is taken to contradict it.
MAX_CHI_SQUARE = 16
# A peak may lie aside by this share of its width, however many frames there are.
PEAK_BIAS_SHARE = 0.25
_LINE_SEARCH = (0, 0.25, 0.5, 1, 1.5, 2.5)


def _far_changes() -> Array:
    """Rotations that lie far from any peak, so that the scores there are what chance gives."""
    signs = np.tile([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], (8, 1))
    changes = np.zeros((len(signs), SIZE))
    changes[:, TURN] = np.radians(np.random.default_rng(0).uniform(1, 4, signs.shape) * signs)
    return changes


_FAR_CHANGES = _far_changes()


@dataclass(frozen=True, eq=False)
class Peak:
    belief: Belief  # its information is that of the edges alone
    height: float  # in sigmas of chance
    height_without_rotation: float = 0.0
    height_without_time: float = 0.0


class Landscape:
    """The edge score in sigmas of chance. Half its square serves as a log likelihood."""

    def __init__(self, cue: EdgeCue, centre: Array) -> None:
        self._cue = cue
        chance = cue.scores(centre + _FAR_CHANGES).sum(axis=0)
        self._chance_mean = float(chance.mean())
        self._chance_sigma = float(chance.std()) + 1e-6

    def heights(self, changes: Array) -> Array:
        return np.asarray((self._cue.scores(changes).sum(axis=0) - self._chance_mean) / self._chance_sigma)

    def search(self, prior: Belief, reach: Array, lookups: float, count: int) -> Array:
        """The best few changes on a grid, well apart. Each round tries fewer changes, with more of the points."""
        grid = _grid(prior, reach)
        while True:
            share = lookups / len(grid) / max(self._cue.points, 1)
            scores = self._cue.scores(grid, coarse=True, share=share).sum(axis=0)
            chance = self._cue.scores(prior.mean + _FAR_CHANGES, coarse=True, share=share).sum(axis=0)
            heights = (scores - chance.mean()).clip(0) / (chance.std() + 1e-6)
            log_odds = heights**2 - prior.chi_square(grid)
            grid = grid[np.argsort(-log_odds)]
            if share >= 1 or len(grid) < 100:
                break
            grid = grid[: max(len(grid) // 12, 50)]
            lookups /= 3
        best: list[Array] = []
        while len(grid) and len(best) < count:
            best.append(grid[0])
            steps_away = (abs(grid - grid[0]) / GRID_STEP).max(axis=1)
            grid = grid[steps_away > 1.5]
        return np.array(best)

    def climb(self, start: Array, prior: Belief, axes: Sequence[int], widths: Sequence[float]) -> Peak:
        """Newton's method on parabolas through probes around the present best, one round for each width."""
        change = start
        directions = np.diag(PROBE_STEP)[list(axes)]
        for width in widths:
            basis = directions * width
            gradients, hessian = self._parabola(change, basis)
            curvatures, principal_axes = np.linalg.eigh(hessian)
            # Absolute curvatures make the step lead uphill even from a saddle.
            stiffness = principal_axes * abs(curvatures) @ principal_axes.T + basis @ prior.information @ basis.T
            uphill = gradients.sum(axis=0) + basis @ prior.information @ (prior.mean - change)
            step = np.linalg.solve(stiffness, uphill)
            step = step / max(abs(step).max() / 2, 1)
            trials = change + np.outer(_LINE_SEARCH, step @ basis)
            heights = self.heights(trials)
            best = np.argmax(heights * abs(heights) - prior.chi_square(trials))
            change = trials[best]
            # Along a ridge, narrow probes would feel only its roughness.
            flatness = np.median(abs(curvatures)) / (abs(curvatures) + 1e-9)
            directions = (flatness**0.25).clip(1, 1.4)[:, None] * principal_axes.T @ directions
        height = heights[best]
        hessian = principal_axes * curvatures.clip(0) @ principal_axes.T
        to_change = np.linalg.pinv(basis)
        information = to_change @ _sandwich_information(gradients, hessian, height) @ to_change.T
        return Peak(Belief(change, information), float(height))

    def _parabola(self, change: Array, basis: Array) -> tuple[Array, Array]:
        """Of the log likelihood, in units of `basis`: each frame's gradient, and the negated Hessian of their sum."""
        size = len(basis)
        probes, terms_from_scores = _probes(size)
        scores = self._cue.scores(change + probes @ basis).astype(np.float64) / self._chance_sigma
        height = scores[:, 0].sum() - self._chance_mean / self._chance_sigma
        terms = scores @ terms_from_scores.T * max(height, 1.0)
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = -terms[:, size:].sum(axis=0)
        return terms[:, :size], upper + upper.T


def _grid(prior: Belief, reach: Array) -> Array:
    """The rotations and clock offsets within reach that the prior allows."""
    steps = (np.minimum(reach, 3.5 * prior.sigma) / GRID_STEP).round().astype(int)[TURN_AND_TIME]
    shape = 2 * steps + 1
    cells = np.zeros((np.prod(shape), SIZE))
    cells[:, TURN_AND_TIME] = np.indices(shape).reshape(len(shape), -1).T - steps
    grid = prior.mean + cells * GRID_STEP
    return np.asarray(grid[prior.chi_square(grid) < MAX_CHI_SQUARE])


def _sandwich_information(gradients: Array, hessian: Array, height: float) -> Array:
    """By the sandwich estimator over stretches of the drive, with a share of the peak's width added."""
    blocks = np.array([block.sum(axis=0) for block in in_blocks(gradients)])
    blocks -= blocks.mean(axis=0)
    scatter = blocks.T @ blocks * len(blocks) / max(len(blocks) - 2, 0.1) + 1e-6 * np.eye(len(hessian))
    scatter += hessian * max(1, (PEAK_BIAS_SHARE * height) ** 2)
    return np.asarray(hessian @ np.linalg.solve(scatter, hessian))


@cache
def _probes(size: int) -> tuple[Array, Array]:
    """Points around the origin, which comes first, and the matrix that turns scores there into a parabola's terms."""
    unit = np.eye(size)
    diagonals = [(unit[a] + sign * unit[b]) * 0.75 for a, b in combinations(range(size), 2) for sign in (1, -1)]
    probes = np.vstack([np.zeros(size), unit, -unit, diagonals, np.negative(diagonals)])
    rows, columns = np.triu_indices(size)
    design = np.column_stack([np.ones(len(probes)), probes, probes[:, rows] * probes[:, columns]])
    return probes, np.linalg.pinv(design)[1:]
