"""Follows boxes from frame to frame. Time and the vehicle's motion come in as arguments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import LONGEST_PERIOD_NS, Doppler, Ego, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.columns import joined, rows
from fusion_perception.tracking.heading import wrapped
from fusion_perception.tracking.matching import match, merge_doubles
from fusion_perception.tracking.priors import centre_noise, priors_of
from fusion_perception.tracking.report import report
from fusion_perception.tracking.state import State

PROVEN_HITS = 3
# Without a box, a proven track is reported for so long, and a road user keeps its id for longer.
COASTING_S = 1.0
KEPT_S = 2.5
UNPROVEN_S = 0.5  # a new track's speed is vague, so after longer it would reach for any stray box
VOUCHED_S = 2.0  # for so long, boxes under min_score keep it reported
UNCONFIRMED_S = 0.25  # and one that is not confirmed, whose speed might carry it anywhere
# History makes up so much of a lifted score. It never lifts a box past those that the detector is sure of.
HISTORY_SHARE = 0.8
LIFTED_TO = 0.4
CLAIM_M = 0.3
MAX_TURN_RAD = np.pi / 4  # no vehicle turns this far from its track between two frames


@dataclass(frozen=True, eq=False)
class Update:
    seen: Tracks  # one for each box that comes out, with that box's own place and size
    tracks: Tracks  # smoothed, and with those that coast


class Tracker:
    def __init__(self) -> None:
        self._ids = count(1)
        self.forget()

    def forget(self) -> None:
        """Drop every track. Ids go on counting."""
        self._state = State.begin(Boxes.join([]), np.zeros((0, 2, 2)), True)
        self._before: tuple[int, Ego | None] | None = None
        self._grounded = True  # whether the state's velocities are over ground

    def update(
        self,
        stamp_ns: int,
        ego: Ego | None,
        boxes: Boxes,
        min_score: float = 0.0,
        doppler: Doppler | None = None,
        outlines: Array | None = None,
    ) -> Update:
        """Every box comes out, but one under `min_score` only if it continues a track whose history lifts it.

        Outlines are those of the `unknown` boxes, in their order.
        """
        seconds = self._predict(stamp_ns, ego)
        if boxes.classes != self._state.priors.classes:  # another pack's labels mean other things
            self._state = State.begin(boxes[:0], np.zeros((0, 2, 2)), True)
        state = self._state
        noise = centre_noise(boxes)
        unknown = boxes.label == UNKNOWN
        weak = (boxes.score < min_score) & ~unknown  # what is solid is there, whatever the detector's threshold
        tracks, chosen = match(state, boxes, noise, weak)
        state.see(tracks, boxes[chosen], noise[chosen], seconds, self._grounded)
        track_of = np.full(len(boxes), -1)
        track_of[chosen] = tracks
        if len(new := np.flatnonzero((track_of < 0) & ~weak)):
            track_of[new] = len(state.ids) + np.arange(len(new))
            state = joined(state, State.begin(boxes[new], noise[new], self._grounded))
        followed = track_of >= 0
        if outlines is not None:
            state.outline[track_of[unknown & followed]] = outlines[followed[unknown]]
        doubles = merge_doubles(state)
        proven = state.hits >= PROVEN_HITS
        state.ids[track_of[new]] = [number or next(self._ids) for number in state.ids[track_of[new]]]

        lift = np.zeros(len(boxes))
        lift[chosen] = HISTORY_SHARE * np.maximum(state.belief[tracks] - boxes.score[chosen], 0) * proven[tracks]
        boxes = replace(boxes, score=np.minimum(boxes.score + lift, np.maximum(boxes.score, max(min_score, LIFTED_TO))))
        sure = (boxes.score >= min_score) | unknown
        if (lifted := sure & weak).any():  # they claim what was taken for an obstacle
            claimed = sure & unknown & boxes[lifted].contains(boxes.center, CLAIM_M).any(axis=0)
            sure[claimed] = False
            doubles[track_of[claimed]] = True
        out = np.flatnonzero(sure)[np.lexsort((-boxes.score[sure], unknown[sure]))]
        state.vouched_s[track_of[out]] = 0

        if doppler:
            doppler = rows(replace(doppler, rows=track_of[doppler.rows]), followed[doppler.rows])
        grounded = self._grounded and ego is not None and ego.twist is not None
        every = report(state, grounded, doppler)
        seen = _as_seen(every, track_of[out], boxes[out])
        vouched = state.vouched_s <= np.where(state.confirmed, VOUCHED_S, UNCONFIRMED_S)
        # A track that has hopped between pieces of roadside would coast into the lane, at a speed that is not told.
        adrift = grounded & (every.boxes.label == UNKNOWN) & np.isnan(every.velocity[:, 0])
        current = (state.vouched_s == 0) | (proven & vouched & (state.unseen_s <= COASTING_S) & ~adrift)
        road_user_s = np.where(proven, KEPT_S, UNPROVEN_S)
        kept_s = np.where(every.boxes.label == UNKNOWN, COASTING_S / 2 * proven, road_user_s)
        self._state = rows(state, ~doubles & (state.unseen_s <= np.maximum(kept_s, seconds)))
        return Update(seen, rows(every, current & ~doubles))

    def _predict(self, stamp_ns: int, ego: Ego | None) -> float:
        then_ns, then = self._before or (stamp_ns, None)
        self._before = (stamp_ns, ego)
        step = None
        if ego and then and ego.since_ns == then.since_ns:
            step = ego.odom_from_base.inverse() @ then.odom_from_base
        if not 0 < stamp_ns - then_ns <= (KEPT_S * 1e9 if step else LONGEST_PERIOD_NS):
            self._state = rows(self._state, np.zeros(0, int))
            self._grounded = True
            return 1e-3
        if self._grounded != (step is not None):
            self._grounded = step is not None
            sign, told = (1, ego) if step else (-1, then)
            self._state.rebase(sign * told.twist[:2] if told and told.twist is not None else None, self._grounded)
        self._state.predict((stamp_ns - then_ns) / 1e9, step)
        return (stamp_ns - then_ns) / 1e9


def _as_seen(every: Tracks, tracks: Array, boxes: Boxes) -> Tracks:
    """Those tracks with these boxes, each with its track's class and front. The tracks take the boxes' scores."""
    every.boxes.score[tracks] = boxes.score
    unknown = boxes.label == UNKNOWN
    every.boxes.center[tracks[unknown]] = boxes.center[unknown]  # a footprint is not smoothed
    seen = rows(every, tracks)
    backwards = np.cos(boxes.yaw - seen.boxes.yaw) < 0
    yaw = np.where(backwards, wrapped(boxes.yaw + np.pi), boxes.yaw)
    crosswise = abs(wrapped(yaw - seen.boxes.yaw)) > MAX_TURN_RAD
    settled = seen.confirmed & priors_of(boxes.classes).is_vehicle[seen.boxes.label]
    yaw = np.where(crosswise & settled, seen.boxes.yaw, yaw)
    label = np.where(unknown | (seen.boxes.label == UNKNOWN), boxes.label, seen.boxes.label)
    return replace(seen, boxes=replace(boxes, yaw=yaw, label=label))
