"""Points into the pillars of the PointPillars paper, which both imported architectures take."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.imported.card import PillarGrid
from fusion_perception.geometry.arrays import Array


def make_pillars(points: Array, grid: PillarGrid) -> Array:
    """Each point's own columns, its offsets from its pillar's mean and centre, and its cell's number.

    A pillar keeps its first points, and the rest of its rows are zero. Of too many pillars, the nearest are kept.
    """
    least_m = np.array(grid.range_m[:3], np.float32)
    pillar_m = np.array(grid.pillar_m, np.float32)
    points = points.astype(np.float32)
    index = np.floor((points[:, :3] - least_m) / pillar_m)
    inside = ((index >= 0) & (index < (grid.columns, grid.rows, 1))).all(axis=1)
    cell = (index[inside, 1] * grid.columns + index[inside, 0]).astype(np.int64)
    order = np.argsort(cell, kind="stable")
    points = points[inside][order]
    cells, starts, pillar = np.unique(cell[order], return_index=True, return_inverse=True)
    slot = np.arange(len(points)) - starts[pillar]

    row, column = np.divmod(cells, grid.columns)
    centers = least_m + (np.column_stack([column, row, np.zeros(len(cells))]) + 0.5) * pillar_m
    nearest_first = np.argsort(np.hypot(centers[:, 0], centers[:, 1]))
    place = np.argsort(nearest_first)
    kept = (slot < grid.max_points) & (place[pillar] < grid.max_pillars)
    points = points[kept]
    pillar = pillar[kept]

    xyz = points[:, :3]
    sums = np.column_stack([np.bincount(pillar, axis, len(cells)) for axis in xyz.T])
    means = sums / np.bincount(pillar, minlength=len(cells)).clip(min=1)[:, None]
    features = np.column_stack([points, xyz - means[pillar], xyz - centers[pillar]])
    inputs = np.zeros(grid.input_shape(len(cells)), np.float32)
    inputs[:, 0, -1] = grid.rows * grid.columns  # The padding goes to a cell beyond the grid.
    inputs[place[pillar], 0, -1] = cells[pillar]
    inputs[place[pillar], slot[kept], :-1] = features[:, : grid.features]
    return inputs
