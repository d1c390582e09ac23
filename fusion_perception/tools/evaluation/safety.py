"""What AP hides and a planner feels: missed obstacles, phantoms on the path, and stops. Classes do not matter here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.result_files import PlannerLabels
from fusion_perception.tools.evaluation.pool import NOTHING, Case, Pool
from fusion_perception.tools.evaluation.scores import Row, Scores, ScoringProtocol, lacks_points

ROW = "all"
MAX_RANGE_M = 30.0
MIN_POINTS = 30
TOUCHING_M = 0.3
# The path is where the vehicle then drove, so whatever stood there was not solid, or has moved away.
PATH_STEP_M = 0.2
MIN_PATH_M = 3.0
MAX_PATH_GAP_NS = 600_000_000
HALF_WIDTH_M = 0.9
LABELLED_M = 0.5  # a box this near a labelled object is of that object


def touching(first: Boxes, second: Boxes, margin_m: float) -> Array:
    """(first, second) whether the footprints come within the margin of each other, by separating axes."""
    return np.asarray(_reaches(first, second, margin_m) & _reaches(second, first, margin_m).T)


def _reaches(boxes: Boxes, others: Boxes, margin_m: float) -> Array:
    """Whether neither of each box's own axes parts it from each other box."""
    corners = others.corners()[:, :4, :2] @ (1, 1j)
    local = (corners - (boxes.center[:, :2] @ (1, 1j))[:, None, None]) * np.exp(-1j * boxes.yaw)[:, None, None]
    reaches = np.ones((len(boxes), len(others)), bool)
    for along, size in ((local.real, boxes.size[:, :1]), (local.imag, boxes.size[:, 1:2])):
        reaches &= (along.min(axis=2) < size / 2 + margin_m) & (along.max(axis=2) > -size / 2 - margin_m)
    return reaches


def on_path(boxes: Boxes, path: Array) -> Array:
    """Which footprints the vehicle drove through, along these (N, 3) places."""
    flat = replace(boxes, center=boxes.center * (1, 1, 0))
    return np.asarray(flat.contains(path * (1, 1, 0), HALF_WIDTH_M).any(axis=1))


def path_ahead(cases: Sequence[Case], first: int) -> Array:
    """(N, 3) in that frame's cloud: where the base frame went next, as far as its sequence and its poses tell."""
    start = cases[first].sample
    if start.odom_from_cloud is None:
        return np.zeros((0, 3))
    places = []
    along: list[float] = []
    before = start
    for case in cases[first:]:
        sample = case.sample
        follows = sample.sequence == start.sequence and 0 <= sample.stamp_ns - before.stamp_ns <= MAX_PATH_GAP_NS
        if not follows or sample.odom_from_cloud is None:
            break
        places.append((sample.odom_from_cloud @ sample.base_from_cloud.inverse()).translation_m)
        along.append(along[-1] + np.linalg.norm(places[-1] - places[-2]) if along else 0.0)
        if along[-1] > MAX_RANGE_M:
            break
        before = sample
    steps = np.arange(0, min(along[-1], MAX_RANGE_M), PATH_STEP_M)
    in_cloud = start.odom_from_cloud.inverse().apply(np.array(places))
    return np.column_stack([np.interp(steps, along, axis) for axis in in_cloud.T])


def _score(pool: Pool) -> Scores:
    truth = pool.truth
    counted = (truth.range_m <= MAX_RANGE_M) & (pool.points >= MIN_POINTS) & (truth.names != "unknown") & truth.in_view
    obstacles = 0
    missed = 0
    path_frames = 0
    phantom_frames = 0
    for index, case in enumerate(pool.cases):
        if _stopped(case):  # the planner was told nothing, and so nothing wrong
            continue
        found = _for_planner(case)
        wanted = truth.boxes[counted & (truth.frame == index)]
        obstacles += len(wanted)
        missed += int((~touching(wanted, found, TOUCHING_M).any(axis=1)).sum())
        path = path_ahead(pool.cases, index)
        if len(path) * PATH_STEP_M >= MIN_PATH_M:
            labelled = touching(found, case.truth.boxes, LABELLED_M).any(axis=1)
            path_frames += 1
            phantom_frames += bool((on_path(found, path) & ~labelled & case.sample.in_view(found.center)).any())
    row: Row = {
        "frames": len(pool.cases),
        "stopped_frames": sum(map(_stopped, pool.cases)),
        "obstacles": obstacles,
        "missed": missed,
        "found_percent": 100 * (1 - missed / obstacles) if obstacles else None,
        "path_frames": path_frames,
        "phantom_frames": phantom_frames if path_frames else None,
    }
    return Scores({ROW: row})


def _for_planner(case: Case) -> Boxes:
    if case.planned is not None:
        return case.planned.boxes
    boxes = case.found.boxes
    return boxes[(boxes.score >= case.min_track_score) | (boxes.label == UNKNOWN)]


def _stopped(case: Case) -> bool:
    """A blind frame has no result at all."""
    told = case.found if case.planned is None else case.planned
    return told is NOTHING or (isinstance(told, PlannerLabels) and told.stopped)


def _has_planner(pool: Pool) -> bool:
    return any(isinstance(case.found, PlannerLabels) for case in pool.cases)


SAFETY = ScoringProtocol(
    "safety",
    "Safety: road users within 30 m with 30 points that no track touches, tracks on the driven path, and stops",
    _score,
    lacks_points,
    _has_planner,
)
