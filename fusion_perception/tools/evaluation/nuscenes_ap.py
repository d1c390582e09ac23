"""nuScenes' detection benchmark: mAP by centre distance, five errors of the matches, and NDS."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.nuscenes_classes import BENCHMARK_CLASS, BICYCLE_RACK, NUSCENES, T4
from fusion_perception.tools.evaluation.pool import Pool, Side, moved, turn_between
from fusion_perception.tools.evaluation.scores import RECALLS, Row, Scores, ScoringProtocol

RANGES_M = (
    dict.fromkeys(("car", "truck", "bus", "trailer", "construction_vehicle"), 50)
    | dict.fromkeys(("pedestrian", "motorcycle", "bicycle"), 40)
    | dict.fromkeys(("traffic_cone", "barrier"), 30)
)
MATCHES_M = (0.5, 1.0, 2.0, 4.0)
ERROR_MATCH_M = 2.0
# recall and precision up to 10% earn nothing
FIRST_STEP = 11
MIN_PRECISION = 0.1
ERRORS = ("translation_m", "scale", "orientation_rad", "velocity_mps", "attribute")
UNDEFINED = {"traffic_cone": ERRORS[2:], "barrier": ERRORS[3:]}
_BY_LABEL = ("car", "truck", "pedestrian", "bicycle", "")  # for class names that are not nuScenes' own


@dataclass(frozen=True, eq=False)
class _Mapped:
    """One side's objects in the map's frame, where the benchmark measures."""

    boxes: Boxes
    velocity: Array
    attributes: Array
    names: Array  # "" for one that is left out

    @staticmethod
    def of(pool: Pool, side: Side) -> _Mapped:
        poses = [sample.odom_from_cloud or sample.base_from_cloud for sample in pool.samples]
        map_from_cloud = np.stack([pose.matrix for pose in poses])[side.frame]
        vehicles = np.stack(
            [(p @ s.base_from_cloud.inverse()).translation_m for p, s in zip(poses, pool.samples, strict=True)]
        )
        # Headings and velocities are level in the map, so this undoes their projection into a tilted cloud's axes.
        level = np.linalg.inv(map_from_cloud[:, :2, :2].transpose(0, 2, 1))
        heading, velocity = (
            np.einsum("nij,nj->ni", level, vectors)
            for vectors in (np.column_stack([np.cos(side.boxes.yaw), np.sin(side.boxes.yaw)]), side.objects.velocity)
        )
        center = moved(map_from_cloud, side.boxes.center)
        names = [
            BENCHMARK_CLASS.get(k, _BY_LABEL[i]) for k, i in zip(side.objects.kinds, side.boxes.label, strict=True)
        ]
        near = np.hypot(*(center - vehicles[side.frame])[:, :2].T) < [RANGES_M.get(name, 0) for name in names]
        boxes = replace(side.boxes, center=center, yaw=np.arctan2(heading[:, 1], heading[:, 0]))
        return _Mapped(boxes, velocity, side.objects.attributes, np.where(near, np.array(names, str), ""))


def _score(pool: Pool) -> Scores:
    found = _Mapped.of(pool, pool.found)
    truth = _Mapped.of(pool, pool.truth)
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
        scores.rows[name] = {"objects": total, "ap": 100 * float(ap) / (1 - MIN_PRECISION)} | {
            key: None if key in UNDEFINED.get(name, ()) else _over_recall(error, found.boxes.score[right], confidence)
            for key, error in zip(ERRORS, errors, strict=True)
        }
    scores.rows["all"] = _summary(list(scores.rows.values()))
    return scores


def _curves(score: Array, right: Array, total: int) -> tuple[Array, Array]:
    """Precision and score at each step of recall."""
    if not right.any():
        return np.zeros(len(RECALLS)), np.zeros(len(RECALLS))
    recall = np.cumsum(right) / total
    precision = np.cumsum(right) / np.arange(1, len(right) + 1)
    return np.interp(RECALLS, recall, precision, right=0), np.interp(RECALLS, recall, score, right=0)


def _errors(name: str, found: _Mapped, i: Array, truth: _Mapped, j: Array) -> list[Array]:
    a, b = found.boxes[i], truth.boxes[j]
    shared = np.minimum(a.size, b.size).prod(axis=1)
    return [
        np.linalg.norm((a.center - b.center)[:, :2], axis=1),
        1 - shared / (a.size.prod(axis=1) + b.size.prod(axis=1) - shared),
        turn_between(a.yaw, b.yaw, np.pi if name == "barrier" else 2 * np.pi),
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
