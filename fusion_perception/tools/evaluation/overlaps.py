"""Intersection over union, of upright boxes and of image rectangles, pair by pair."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tools.evaluation.pool import Pool


def touching_pairs(pool: Pool, found: Boxes, truth: Boxes) -> tuple[Array, Array]:
    """The indices of the found and labelled boxes that may overlap, in the order of the labelled ones."""
    found_reach, truth_reach = (np.hypot(*boxes.size[:, :2].T) / 2 for boxes in (found, truth))
    i, j, distance = pool.pairs(found.center, truth.center, found_reach.max(initial=0) + truth_reach.max(initial=0))
    keep = (distance < found_reach[i] + truth_reach[j]) & (found.size[i] > 0).all(axis=1)
    return i[keep], j[keep]


def box_ious(a: Boxes, b: Boxes) -> tuple[Array, Array]:
    """From above, and in 3D."""
    area = _shared_area(a, b)
    tops, bottoms = ([boxes.center[:, 2] + sign * boxes.size[:, 2] / 2 for boxes in (a, b)] for sign in (1, -1))
    volume = area * (np.minimum(*tops) - np.maximum(*bottoms)).clip(0)
    return (
        area / (a.size[:, :2].prod(axis=1) + b.size[:, :2].prod(axis=1) - area).clip(1e-9),
        volume / (a.size.prod(axis=1) + b.size.prod(axis=1) - volume).clip(1e-9),
    )


def _shared_area(a: Boxes, b: Boxes) -> Array:
    """In b's axes, a's outline is pressed into b. What it then encloses is the overlap.

    Edges that coincide are no special case here, as they are for OpenCV's polygon intersection.
    """
    offset = a.corners()[:, :4, :2] - b.center[:, None, :2]
    turned = (offset[..., 0] + 1j * offset[..., 1]) * np.exp(-1j * b.yaw)[:, None]
    start = np.stack([turned.real, turned.imag], axis=2)[:, :, None]
    edge = np.roll(start, -1, axis=1) - start
    half = b.size[:, None, None, :2] / 2
    # Pressing bends an edge only where it crosses the line of one of b's sides.
    with np.errstate(all="ignore"):
        bends = np.concatenate([(half - start) / edge, (-half - start) / edge, np.zeros_like(start[..., :1])], axis=3)
    along = np.sort(np.nan_to_num(bends).clip(0, 1), axis=3).transpose(0, 1, 3, 2)
    x, y = np.clip(start + along * edge, -half, half).reshape(len(a), 20, 2).transpose(2, 0, 1)
    return np.asarray(np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2)


def image_overlap(a: Array, b: Array, of_first: bool = False) -> Array:
    """Of (N, 4) rectangles: the shared area as a part of their union, or of the first."""
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    first, second = ((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (a, b))
    return np.asarray(shared / (first if of_first else first + second - shared).clip(1e-9))
