"""What a protocol is, and what it hands back. The terminal, the JSON file and the report show any of them alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.evaluation.pool import Pool

RECALLS = np.linspace(0, 1, 101)

Row = dict[str, float | None]  # None where there was nothing to measure


@dataclass(frozen=True, eq=False)
class Scores:
    rows: dict[str, Row]  # tables leave out a row whose "objects" is 0
    curves: dict[str, Array] = field(default_factory=dict)  # precision, at even steps of recall from 0 to 1


@dataclass(frozen=True)
class ScoringProtocol:
    name: str
    title: str
    score: Callable[[Pool], Scores]
    lacks: Callable[[Pool], str | None] = lambda _: None  # why it cannot be scored
    usual: Callable[[Pool], bool] = lambda _: True  # whether it is scored unasked


def lacks_points(pool: Pool) -> str | None:
    unknown = len(np.unique(pool.truth.frame[pool.points < 0]))
    return f"it counts the points in each box, and {unknown} frames have no cloud" if unknown else None


def average_precision(score: Array, right: Array, total: int, worth: Array | None = None) -> tuple[float | None, Array]:
    """The area under the precision envelope in percent, and the envelope. A right box may be worth less than 1."""
    order = np.argsort(-score, kind="stable")
    worth = (right if worth is None else right * worth)[order]
    score = score[order]
    right = right[order]
    # No threshold parts boxes of equal score, so they share one point of the curve.
    ends = np.flatnonzero(np.diff(score, append=-np.inf))
    precision = np.cumsum(worth)[ends] / (ends + 1)
    recall = np.cumsum(right)[ends] / max(total, 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    curve = np.append(envelope, 0)[np.searchsorted(recall, RECALLS - 1e-9)]
    area = float((envelope * np.diff(recall, prepend=0)).sum())
    return (100 * area if total else None), curve
