"""nuScenes' detection benchmark: mAP by centre distance, five errors of the matches, and NDS."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.nuscenes_classes import BENCHMARK_CLASS, BICYCLE_RACK, NUSCENES, T4
from fusion_perception.tools.evaluation.pool import Pool, Side, moved, yaw_error
from fusion_perception.tools.evaluation.scores import RECALLS, Row, Scores, ScoringProtocol

RANGES_M = (
    dict.fromkeys(("car", "truck", "bus", "trailer", "construction_vehicle"), 50)
    | dict.fromkeys(("pedestrian", "motorcycle", "bicycle"), 40)
    | dict.fromkeys(("traffic_cone", "barrier"), 30)
)
MATCHES_M = (0.5, 1.0, 2.0, 4.0)
ERROR_MATCH_M = 2.0
# Recall and precision up to 10% earn nothing.
FIRST_STEP = 11
MIN_PRECISION = 0.1
ERRORS = ("translation_m", "scale", "orientation_rad", "velocity_mps", "attribute")
UNDEFINED = {"traffic_cone": ERRORS[2:], "barrier": ERRORS[3:]}
_RIDERS = {"cyclist": "bicycle", "motorcyclist": "motorcycle"}  # nuScenes names them by what they ride


@dataclass(frozen=True, eq=False)
class _MapObjects:
    """One side's objects in the map's frame, where the benchmark measures."""

    boxes: Boxes
    velocity: Array
    attributes: Array
    names: Array  # "" for one that is left out

    @staticmethod
    def of(pool: Pool, side: Side) -> _MapObjects:
        poses = [sample.odom_from_cloud or sample.base_from_cloud for sample in pool.samples]
        map_from_cloud = np.stack([pose.matrix for pose in poses])[side.frame]
        bases = [pose @ sample.base_from_cloud.inverse() for pose, sample in zip(poses, pool.samples, strict=True)]
        vehicles = np.stack([base.translation_m for base in bases])
        # Headings and velocities are level in the map, so this undoes their projection into a tilted cloud's axes.
        level = np.linalg.inv(map_from_cloud[:, :2, :2].transpose(0, 2, 1))
        heading = np.einsum("nij,nj->ni", level, np.column_stack([np.cos(side.boxes.yaw), np.sin(side.boxes.yaw)]))
        velocity = np.einsum("nij,nj->ni", level, side.objects.velocity)
        center = moved(map_from_cloud, side.boxes.center)
        names = _benchmark_classes(pool, side)
        range_m = np.hypot(*(center - vehicles[side.frame])[:, :2].T)
        near = range_m < [RANGES_M.get(name, 0) for name in names]
        boxes = replace(side.boxes, center=center, yaw=np.arctan2(heading[:, 1], heading[:, 0]))
        return _MapObjects(boxes, velocity, side.objects.attributes, np.where(near, np.array(names, str), ""))


def _benchmark_classes(pool: Pool, side: Side) -> list[str]:
    """Empty for an object of none of the ten classes."""
    names = []
    for kind, name, scored_as, frame in zip(side.kinds, side.boxes.names, side.names, side.frame, strict=True):
        if scored_as != name and pool.samples[frame].source not in (NUSCENES, T4):
            kind = name = scored_as
        names.append(BENCHMARK_CLASS.get(kind) or BENCHMARK_CLASS.get(name) or _RIDERS.get(name, ""))
    return names


def _score(pool: Pool) -> Scores:
    found = _MapObjects.of(pool, pool.found)
    truth = _MapObjects.of(pool, pool.truth)
    returns = pool.truth.objects.returns
    truth.names[np.where(returns >= 0, returns, pool.points) == 0] = ""
    for side, mapped in ((pool.found, found), (pool.truth, truth)):
        cycles = np.flatnonzero(np.isin(mapped.names, ("bicycle", "motorcycle")))
        for rack in np.flatnonzero(pool.truth.kinds == BICYCLE_RACK):
            beside = cycles[side.frame[cycles] == pool.truth.frame[rack]]
            mapped.names[beside[truth.boxes[rack : rack + 1].contains(mapped.boxes.center[beside])[0]]] = ""
    order = np.argsort(found.boxes.score, kind="stable")[::-1]  # of equal scores, the devkit takes the last first
    i, j, distance = pool.pairs(found.boxes.center, truth.boxes.center, max(MATCHES_M))
    alike = found.names[i] == truth.names[j]
    close = {m: alike & (distance < m) for m in MATCHES_M}
    matches = {m: pool.match(i[keep], j[keep], distance[keep], order.argsort()) for m, keep in close.items()}
    scores = Scores({})
    for name in RANGES_M:
        ours = order[found.names[order] == name]
        total = int((truth.names == name).sum())
        curves = {m: _curves(found.boxes.score[ours], matches[m][ours] >= 0, total) for m in MATCHES_M}
        ap = np.mean([(precision[FIRST_STEP:] - MIN_PRECISION).clip(0) for precision, _ in curves.values()])
        scores.curves[name], confidence = curves[ERROR_MATCH_M]
        right = ours[matches[ERROR_MATCH_M][ours] >= 0]
        errors = _errors(name, found, right, truth, matches[ERROR_MATCH_M][right])
        row: Row = {"objects": total, "ap": 100 * float(ap) / (1 - MIN_PRECISION)}
        for key, error in zip(ERRORS, errors, strict=True):
            defined = key not in UNDEFINED.get(name, ())
            row[key] = _over_recall(error, found.boxes.score[right], confidence) if defined else None
        scores.rows[name] = row
    scores.rows["all"] = _summary(list(scores.rows.values()))
    return scores


def _curves(score: Array, right: Array, total: int) -> tuple[Array, Array]:
    """Precision and score at each step of recall."""
    if not right.any():
        return np.zeros(len(RECALLS)), np.zeros(len(RECALLS))
    recall = np.cumsum(right) / total
    precision = np.cumsum(right) / np.arange(1, len(right) + 1)
    return np.interp(RECALLS, recall, precision, right=0), np.interp(RECALLS, recall, score, right=0)


def _errors(name: str, found: _MapObjects, i: Array, truth: _MapObjects, j: Array) -> list[Array]:
    a = found.boxes[i]
    b = truth.boxes[j]
    shared = np.minimum(a.size, b.size).prod(axis=1)
    return [
        np.linalg.norm((a.center - b.center)[:, :2], axis=1),
        1 - shared / (a.size.prod(axis=1) + b.size.prod(axis=1) - shared),
        yaw_error(a.yaw, b.yaw, np.pi if name == "barrier" else 2 * np.pi),
        np.linalg.norm(found.velocity[i] - truth.velocity[j], axis=1),
        np.where(truth.attributes[j] == "", np.nan, found.attributes[i] != truth.attributes[j]),
    ]


def _over_recall(error: Array, score: Array, confidence: Array) -> float:
    """The running mean of the known errors, averaged over the steps of recall that were reached. 1 if there is none."""
    last = np.flatnonzero(confidence).max(initial=0)
    if last < FIRST_STEP or np.isnan(error).all():
        return 1.0
    running = np.nancumsum(error) / np.cumsum(~np.isnan(error)).clip(1)
    return float(np.interp(confidence[FIRST_STEP : last + 1], score[::-1], running[::-1]).mean())


def _summary(rows: list[Row]) -> Row:
    """Over all ten classes, as the devkit does, even those that the frames lack."""
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    means = {key: float(np.mean(columns[key])) for key in ("ap", *ERRORS)}
    nds = (5 * means["ap"] + 100 * sum(max(1 - means[key], 0) for key in ERRORS)) / 10
    return {"objects": sum(columns["objects"]), **means, "nds": nds}


def _usual(pool: Pool) -> bool:
    return all(sample.source in (NUSCENES, T4) for sample in pool.samples)


NUSCENES_AP = ScoringProtocol("nuscenes", "nuScenes mAP, errors and NDS", _score, usual=_usual)
