"""Average precision by centre distance on the ground plane."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.evaluation.pool import Pool, turn_between
from fusion_perception.tools.evaluation.scores import Row, Scores, ScoringProtocol, average_precision, lacks_points

MATCH_M = 2.0
BANDS_M = (0, 15, 30, 50, 70)


@dataclass(frozen=True)
class Scope:
    """Which labelled objects count."""

    farthest_m: float
    fewest_points: int = 0
    nearest_m: float = 0


NEAR = Scope(50, 5)
FAR = Scope(70)


@dataclass(frozen=True, eq=False)
class Matches:
    """Indices into the pool's tables."""

    wanted: Array  # the labelled objects that count
    judged: Array  # the found boxes that are right or wrong
    matches: Array  # for each of those, its labelled object or -1


def _own_classes(pool: Pool) -> list[str]:
    return sorted(set(pool.truth.boxes.names.tolist()) - {*ROAD_USERS, "unknown"})


def judge(pool: Pool, name: str, scope: Scope) -> Matches:
    """A box outside the scope or the view, or on an object of its sort that does not count, is not judged."""
    truth = pool.truth
    own = _own_classes(pool)
    truth_inside, found_inside = (
        side.in_view & (side.range_m >= scope.nearest_m) & (side.range_m <= scope.farthest_m)
        for side in (truth, pool.found)
    )
    if name in own:
        allowed = truth.boxes.names == name
        ours = np.char.lower(pool.found.kinds) == name
    else:
        allowed, ours = (side.boxes.label == ROAD_USERS.index(name) for side in (truth, pool.found))
        ours &= ~np.isin(np.char.lower(pool.found.kinds), own)
    wanted = allowed & truth_inside & ~pool.uncounted & (pool.points.clip(0) >= scope.fewest_points)
    if name != "pedestrian":
        allowed = allowed | pool.other_vehicle
    if name in ("car", "truck"):
        allowed = allowed | np.isin(truth.boxes.label, [ROAD_USERS.index("car"), ROAD_USERS.index("truck")])
    ours &= found_inside
    i, j, distance = pool.pairs(pool.found.boxes.center, truth.boxes.center, MATCH_M)
    keep = ours[i] & allowed[j]
    matches = pool.match(i[keep], j[keep], (distance + 2 * MATCH_M * ~wanted[j])[keep])
    judged = np.flatnonzero(ours & np.append(wanted, True)[matches])
    return Matches(np.flatnonzero(wanted), judged, matches[judged])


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
        "backwards_percent": 100 * float((turn_between(found.yaw, truth.yaw) > np.pi / 2).mean()) if found else None,
    }, curve


def _by_class(scope: Scope, pool: Pool) -> Scores:
    rows = {name: _row(pool, name, scope) for name in (*ROAD_USERS, *_own_classes(pool))}
    return Scores({name: row for name, (row, _) in rows.items()}, {name: curve for name, (_, curve) in rows.items()})


def _by_range(pool: Pool) -> Scores:
    scopes = {f"{near}-{far} m": Scope(far, nearest_m=near) for near, far in pairwise(BANDS_M)}
    return Scores(
        {f"{name} {band}": _row(pool, name, scope)[0] for name in ROAD_USERS for band, scope in scopes.items()}
    )


CENTRE = ScoringProtocol("centre", "Centre AP: within 50 m, 5 points or more", partial(_by_class, NEAR), lacks_points)
FAR_CENTRE = ScoringProtocol("far", "Far centre AP: within 70 m, with or without points", partial(_by_class, FAR))
BY_RANGE = ScoringProtocol("range", "Far centre AP by range", _by_range)
