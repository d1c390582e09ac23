"""Tracking scores: KITTI's own in the image, and by centre distance with velocities, for any sequence."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.iou import covered_share, iou_2d
from fusion_perception.tools.evaluation.centre_ap import FAR, MATCH_M, judge
from fusion_perception.tools.evaluation.hota import ROUNDING, Timestep, best_pairs, clear_matches, tracking_row
from fusion_perception.tools.evaluation.pool import Case, Pool
from fusion_perception.tools.evaluation.scores import Row, Scores, ScoringProtocol

# By class: the kind that counts, and the kind on which a box is neither right nor wrong.
KITTI_KINDS = {"car": ("Car", "Van"), "pedestrian": ("Pedestrian", "Person")}
MAX_OCCLUSION = 2
MIN_HEIGHT_PX = 25
MOVING_MPS = 1.0
WINDOW_NS = 350_000_000  # either side of a frame, for a labelled object's velocity


def _sequences(pool: Pool) -> list[list[int]]:
    """Indices of frames. A step back in time also parts two sequences, since names may repeat."""
    parts: list[list[int]] = []
    for index, sample in enumerate(pool.samples):
        before = pool.samples[index - 1]
        if not index or before.sequence != sample.sequence or before.stamp_ns >= sample.stamp_ns:
            parts.append([])
        parts[-1].append(index)
    return parts


def _kitti_timestep(case: Case, name: str) -> Timestep:
    assert case.sample.sight
    kind, neighbour = KITTI_KINDS[name]
    truth = case.truth[np.isin(case.truth.kinds, (kind, neighbour))]
    found = case.found[(case.found.boxes.names == name) & (case.found.ids >= 0)]
    image_boxes = np.where(np.isnan(found.image_boxes), case.sample.sight.image_boxes(found.boxes), found.image_boxes)
    shown = np.isfinite(image_boxes).all(axis=1)
    ids = found.ids[shown]
    image_boxes = image_boxes[shown]

    similarity = iou_2d(truth.image_boxes, image_boxes)
    counts = (np.array(truth.kinds, str) == kind) & (truth.occlusion <= MAX_OCCLUSION) & (truth.truncation <= 0)
    judged = image_boxes[:, 3] - image_boxes[:, 1] > MIN_HEIGHT_PX
    judged &= ~(covered_share(image_boxes[:, None], truth.dont_care) > 0.5 + ROUNDING).any(axis=1)
    i, j = best_pairs(similarity * (similarity >= 0.5 - ROUNDING))
    judged[j] = counts[i]
    return Timestep(truth.ids[counts], ids[judged], similarity[np.ix_(counts, judged)])


def _tracked(pool: Pool) -> Pool:
    return Pool(
        [replace(case, found=case.found[case.found.boxes.score >= case.min_track_score]) for case in pool.cases]
    )


def _in_image(pool: Pool) -> Scores:
    cases = _tracked(pool).cases
    rows = {}
    for name in KITTI_KINDS:
        sequences = [[_kitti_timestep(cases[k], name) for k in frames] for frames in _sequences(pool)]
        rows[name] = tracking_row(sequences)
    return Scores(rows)


def true_velocities(pool: Pool) -> Array:
    """Of the labelled objects, over ground and in their cloud's axes: as given, or else from their positions."""
    truth = pool.truth
    velocity = pool.truth.objects.velocity.copy()
    for frames in _sequences(pool):
        poses = {k: pose for k in frames if (pose := pool.samples[k].odom_from_cloud)}
        tracks = defaultdict(list)
        for row in np.flatnonzero(np.isin(truth.frame, list(poses)) & (truth.objects.ids >= 0)):
            tracks[truth.objects.ids[row]].append(row)
        for rows in tracks.values():
            stamps = np.array([pool.samples[truth.frame[row]].stamp_ns for row in rows])
            positions = np.array([poses[truth.frame[row]].apply(truth.boxes.center[row]) for row in rows])
            window_ns = max(WINDOW_NS, 1.5 * np.diff(stamps).min(initial=10**9))
            for row, stamp_ns in zip(rows, stamps, strict=True):
                near = abs(stamps - stamp_ns) <= window_ns
                if near.sum() > 1 and np.isnan(velocity[row]).any():
                    slope = np.polyfit((stamps[near] - stamp_ns) / 1e9, positions[near], 1)[0]
                    velocity[row] = (slope @ poses[truth.frame[row]].rotation)[:2]
    return velocity


def _centre_row(pool: Pool, name: str, true_velocity: Array) -> Row:
    outcome = judge(pool, name, FAR)
    truth = pool.truth
    found = pool.found
    has_id = found.objects.ids[outcome.judged] >= 0
    sequences = []
    switches = []
    for frames in _sequences(pool):
        wanted = [outcome.wanted[truth.frame[outcome.wanted] == k] for k in frames]
        given = [outcome.judged[has_id & (found.frame[outcome.judged] == k)] for k in frames]
        apart_m = (
            np.linalg.norm(truth.boxes.center[i, None, :2] - found.boxes.center[j, :2], axis=2)
            for i, j in zip(wanted, given, strict=True)
        )
        timesteps = [
            Timestep(truth.objects.ids[i], found.objects.ids[j], (1 - metres / (2 * MATCH_M)).clip(0))
            for i, j, metres in zip(wanted, given, apart_m, strict=True)
        ]
        sequences.append(timesteps)
        switches += [i[pairs[pairs[:, 2] > 0, 0]] for i, pairs in zip(wanted, clear_matches(timesteps), strict=True)]
    switched = truth.objects[np.concatenate(switches)]
    right = outcome.matches >= 0
    ours = found.objects.velocity[outcome.judged[right]]
    theirs = true_velocity[outcome.matches[right]]
    speed = np.hypot(*theirs.T)
    return tracking_row(sequences) | {
        "clear_switches": int(((switched.occlusion == 0) & (switched.truncation == 0)).sum()),
        "with_id_percent": 100 * float(has_id[right].mean()) if right.any() else None,
        "with_velocity_percent": 100 * float(np.isfinite(ours[:, 0]).mean()) if right.any() else None,
        "parked_speed_mps": _median_length(ours[speed < MOVING_MPS]),
        "moving_error_mps": _median_length((ours - theirs)[speed >= MOVING_MPS]),
    }


def _median_length(vectors: Array) -> float | None:
    known = vectors[np.isfinite(vectors).all(axis=1)]
    return float(np.median(np.hypot(*known.T))) if len(known) else None


def _by_centre(pool: Pool) -> Scores:
    velocity = true_velocities(pool)
    pool = _tracked(pool)
    return Scores({name: _centre_row(pool, name, velocity) for name in pool.classes})


def _lacks_tracks(pool: Pool) -> str | None:
    if not all(sample.sequence for sample in pool.samples) or (pool.truth.objects.ids < 0).any():
        return "it needs sequences whose labels have track ids"
    return None


def _lacks_image_boxes(pool: Pool) -> str | None:
    if not all(sample.sight for sample in pool.samples) or np.isnan(pool.truth.objects.image_boxes).any():
        return "it needs the 2D boxes of KITTI's tracking labels"
    return _lacks_tracks(pool)


def _has_tracks(pool: Pool) -> bool:
    return bool((pool.found.objects.ids >= 0).any()) and not _lacks_tracks(pool)


TRACKING = ScoringProtocol(
    "tracking", "Tracking by centre distance, within 70 m", _by_centre, _lacks_tracks, _has_tracks
)
KITTI_TRACKING = ScoringProtocol(
    "kitti-tracking",
    "KITTI tracking, by overlap in the image",
    _in_image,
    _lacks_image_boxes,
    lambda pool: _has_tracks(pool) and not _lacks_image_boxes(pool),
)
