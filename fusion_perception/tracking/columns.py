"""Dataclasses whose fields, but for the priors, have one row for each track."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.priors import Priors

Table = TypeVar("Table")


def rows(table: Table, which: Array) -> Table:
    """By indices or by a mask."""
    which = np.flatnonzero(which) if which.dtype == bool else which
    if isinstance(table, np.ndarray):
        return table.take(which, axis=0)  # type: ignore[return-value]
    if isinstance(table, Boxes):
        return table[which]  # type: ignore[return-value]
    if isinstance(table, Priors):
        return table
    return type(table)(**{name: rows(column, which) for name, column in vars(table).items()})


def joined(first: Table, second: Table) -> Table:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])  # type: ignore[return-value]
    if isinstance(first, Boxes) and isinstance(second, Boxes):
        return Boxes.join([first, second])  # type: ignore[return-value]
    if isinstance(first, Priors):
        return first
    return type(first)(**{name: joined(column, vars(second)[name]) for name, column in vars(first).items()})
