"""Average precision by centre distance on the ground plane."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.evaluation.pool import Pool, Side, group_of, is_vehicle, yaw_error
from fusion_perception.tools.evaluation.scores import Row, Scores, ScoringProtocol, average_precision, lacks_points

MATCH_M = 2.0
BANDS_M = (0, 15, 30, 50, 70)


@dataclass(frozen=True)
class Scope:
    """Which labelled objects count."""

    max_range_m: float
    min_points: int = 0
    min_range_m: float = 0


NEAR = Scope(50, 5)
FAR = Scope(70)


@dataclass(frozen=True, eq=False)
class Matches:
    """Indices into the pool's tables."""

    wanted: Array  # the labelled objects that count
    judged: Array  # the found boxes that are right or wrong
    matches: Array  # for each of those, its labelled object or -1


def judge(pool: Pool, name: str, scope: Scope) -> Matches:
    """A box is not judged if it is out of scope or view, or lies on a similar object that does not count."""
    truth = pool.truth
    same_class = truth.names == name
    wanted = same_class & _in_scope(truth, scope) & ~pool.uncounted & (pool.points.clip(0) >= scope.min_points)
    allowed = np.isin(truth.names, [other for other in pool.classes if _similar(name, other)])
    if name != "pedestrian":
        allowed |= pool.other_vehicle
    ours = (pool.found.names == name) & _in_scope(pool.found, scope)
    i, j, distance = pool.pairs(pool.found.boxes.center, truth.boxes.center, MATCH_M)
    keep = ours[i] & allowed[j]
    cost = distance + 2 * MATCH_M * ~wanted[j]  # an object that counts is taken first
    matches = pool.match(i[keep], j[keep], cost[keep])
    unmatched_or_wanted = np.append(wanted, True)[matches]
    judged = np.flatnonzero(ours & unmatched_or_wanted)
    return Matches(np.flatnonzero(wanted), judged, matches[judged])


def _in_scope(side: Side, scope: Scope) -> Array:
    return np.asarray(side.in_view & (side.range_m >= scope.min_range_m) & (side.range_m <= scope.max_range_m))


def _similar(name: str, other: str) -> bool:
    return group_of(name) == group_of(other) or (is_vehicle(name) and is_vehicle(other))


def _row(pool: Pool, name: str, scope: Scope) -> tuple[Row, Array]:
    outcome = judge(pool, name, scope)
    right = outcome.matches >= 0
    ap, curve = average_precision(pool.found.boxes.score[outcome.judged], right, len(outcome.wanted))
    found = pool.found.boxes[outcome.judged[right]]
    truth = pool.truth.boxes[outcome.matches[right]]
    return {
        "objects": len(outcome.wanted),
        "matched": len(found),
        "ap": ap,
        "length_error_m": float(np.abs(found.size - truth.size)[:, 0].mean()) if found else None,
        "backwards_percent": 100 * float((yaw_error(found.yaw, truth.yaw) > np.pi / 2).mean()) if found else None,
    }, curve


def _by_class(scope: Scope, pool: Pool) -> Scores:
    rows = {name: _row(pool, name, scope) for name in pool.classes}
    return Scores({name: row for name, (row, _) in rows.items()}, {name: curve for name, (_, curve) in rows.items()})


def _by_range(pool: Pool) -> Scores:
    scopes = {f"{near}-{far} m": Scope(far, min_range_m=near) for near, far in pairwise(BANDS_M)}
    rows = {f"{name} {band}": _row(pool, name, scope)[0] for name in pool.classes for band, scope in scopes.items()}
    return Scores(rows)


CENTRE = ScoringProtocol("centre", "Centre AP: within 50 m, 5 points or more", partial(_by_class, NEAR), lacks_points)
FAR_CENTRE = ScoringProtocol("far", "Far centre AP: within 70 m, with or without points", partial(_by_class, FAR))
BY_RANGE = ScoringProtocol("range", "Far centre AP by range", _by_range)
