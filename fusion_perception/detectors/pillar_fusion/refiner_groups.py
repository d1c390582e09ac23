"""The refiner on a CPU, without most of the repeats that pad a sparse proposal."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.pillar_fusion.refiner import POINTS
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import Network

GROUP_POINTS = (16, 40, 80, POINTS)  # A proposal is cut to the first of these that holds all its points.
MAX_POINTS_AT_ONCE = 4096  # so that a layer's output stays in the cache for the next


def refine_in_groups(network: Network, inputs: Array) -> Array:
    """As in training. Half of all proposals have under 30 points, and their repeats would only weigh on a mean."""
    points = inputs[0]
    repeats_first = (points[:, 1:, :3] == points[:, :1, :3]).all(axis=2)
    counts = np.where(repeats_first.any(axis=1), repeats_first.argmax(axis=1) + 1, POINTS)
    groups = np.searchsorted(GROUP_POINTS, counts)
    outputs = []
    for group, count in enumerate(GROUP_POINTS):
        members = points[groups == group, :count]
        step = MAX_POINTS_AT_ONCE // count
        outputs += [network(members[None, first : first + step]) for first in range(0, len(members), step)]
    output = np.concatenate(outputs)
    return np.asarray(output[np.argsort(np.argsort(groups, kind="stable"))])
