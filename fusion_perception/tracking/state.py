"""All that is kept of the tracks. It is fixed to the ground, and written in the vehicle's newest axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.tracking.heading import Heading
from fusion_perception.tracking.motion import MOVING, Motion, ellipses, mahalanobis2
from fusion_perception.tracking.priors import (
    EGO_AGILITY_MPS,
    EGO_SPEED_MPS,
    Priors,
    noise_factor,
    priors_of,
    resizing_noise,
)

MEMORY_S = 3.0  # of size and label
# Belief follows the scores within the first time, and without a box it fades within the second.
BELIEF_S = 0.6
FADING_S = 1.0
OTHER_CLASS_SHARE = 0.3  # what the size of a box of another class counts
TOO_FAST_SHARE = 0.5  # of a class's evidence is left by each box of a track that outruns that class
HEIGHT_GAIN = 0.5
# Errors of boxes closer in time than this are not independent.
CORRELATION_S = 0.1
# A box is evidence by what its score has over that of clutter.
CLUTTER_SCORE = 0.25
MIN_BOX_EVIDENCE = 0.05
MIN_CONFIRMING_HITS = 3
MIN_EVIDENCE = 0.8
MISSED_EVIDENCE_PER_S = 1.0  # until a track is confirmed, the frames without a box speak against it
# A box bears out a speed over this if it follows the last one at once, and lies where that speed predicts it.
FAST_MPS = 2.0
PREDICTED_CHI2 = 6.0
# It refutes the speed if standing explains its step from the last box better, by this much.
REFUTING_CHI2 = 2.0
# A speed that has long been borne out survives one such box.
REFUTED_SUPPORT = 3.0
MAX_SPEED_SUPPORT = 4.5
MAX_SLIP_RAD = 0.5  # a vehicle drives along its length


@dataclass(eq=False)
class State:
    ids: Array  # 0 until one is given
    motion: Motion
    heading: Heading
    z_m: Array
    last_centre: Array  # (N, 3) of its last box
    last_size: Array
    size: Array  # (N, 3)
    size_weight: Array
    evidence: Array  # (N, labels)
    priors: Priors  # the same for all
    belief: Array  # a running mean of the scores
    age_s: Array
    support: Array  # the evidence of all its boxes, of which far and vague ones count less
    speed_support: Array  # that of the boxes that bore out its speed, since it was last slow
    hits: Array
    fixes: Array  # the hits since the vehicle's own motion has been known
    unseen_s: Array
    vouched_s: Array  # since one of its boxes last came out
    outline: Array  # objects: the last footprint in the box's own axes, or None

    @staticmethod
    def begin(boxes: Boxes, noise: Array, grounded: bool) -> State:
        count = len(boxes)
        label = boxes.label
        factor = noise_factor(boxes)
        priors = priors_of(boxes.classes)
        speed = ellipses(boxes.yaw, np.hypot(priors.speed_mps[label], 0 if grounded else EGO_SPEED_MPS))
        return State(
            np.zeros(count, int),
            Motion.begin(boxes.center[:, :2], noise, speed, priors.standing_share[label] * grounded),
            Heading.begin(boxes.yaw, priors.yaw_noise_rad[label] * factor, boxes.score),
            z_m=boxes.center[:, 2].copy(),
            last_centre=boxes.center.copy(),
            last_size=boxes.size.copy(),
            size=boxes.size.copy(),
            size_weight=factor**-2,
            evidence=np.eye(len(boxes.classes))[label] * boxes.score[:, None],
            priors=priors,
            belief=boxes.score.copy(),
            age_s=np.zeros(count),
            support=_evidence_of(boxes) / np.sqrt(factor),
            speed_support=_evidence_of(boxes),
            hits=np.ones(count, int),
            fixes=np.ones(count, int),
            unseen_s=np.zeros(count),
            vouched_s=np.full(count, np.inf),
            outline=np.full(count, None),
        )

    @property
    def label(self) -> Array:
        return np.asarray(self.evidence.argmax(axis=1))

    @property
    def confirmed(self) -> Array:
        return np.asarray((self.hits >= MIN_CONFIRMING_HITS) & (self.support >= MIN_EVIDENCE))

    def predict(self, seconds: float, now_from_before: Transform | None) -> None:
        """Without the vehicle's own step, everything is tracked as if the vehicle stood still."""
        grounded = now_from_before is not None
        agility = np.hypot(self.priors.agility_mps[self.label], 0 if grounded else EGO_AGILITY_MPS)
        self.motion.predict(seconds, self.turn_rps * grounded, ellipses(self.heading.yaw, agility), grounded)
        self.heading.predict(seconds, self.motion.odds[:, MOVING])
        if now_from_before:
            at = now_from_before.apply(np.dstack([self.motion.mean[:, :, :2], np.tile(self.z_m[:, None], 2)]))
            angle = np.arctan2(now_from_before.rotation[1, 0], now_from_before.rotation[0, 0])
            self.motion.turn(angle)
            self.heading.mean[:, 0] += angle
            self.motion.mean[:, :, :2] = at[:, :, :2]
            self.z_m = at[:, MOVING, 2]
            self.last_centre = now_from_before.apply(self.last_centre)
        self.age_s += seconds
        self.unseen_s += seconds
        self.vouched_s += seconds
        self.size_weight *= np.exp(-seconds / MEMORY_S)
        self.evidence *= np.exp(-seconds / MEMORY_S)

    @property
    def turn_rps(self) -> Array:
        return np.asarray(self.heading.mean[:, 1] * self.motion.odds[:, MOVING] * (self.label != UNKNOWN))

    def rebase(self, added_mps: Array | None, grounded: bool) -> None:
        """Go between velocities over ground and relative ones, as the vehicle's own is found or lost."""
        mean, covariance = self.motion.blended()
        mean[:, 2:] += 0 if added_mps is None else added_mps
        covariance[:, 2:, 2:] += (EGO_SPEED_MPS if added_mps is None else EGO_AGILITY_MPS) ** 2 * np.eye(2)
        self.motion = Motion.begin(
            mean[:, :2], covariance[:, :2, :2], covariance[:, 2:, 2:], self.priors.standing_share[self.label] * grounded
        )
        self.motion.mean[:, MOVING] = mean
        self.fixes[:] = 1

    def see(self, tracks: Array, boxes: Boxes, noise: Array, seconds: float, grounded: bool) -> None:
        factor = noise_factor(boxes)
        repeats = max(CORRELATION_S / seconds, 1)
        resizing = resizing_noise(boxes, self.size[tracks])
        chi2 = self.motion.see(tracks, boxes.center[:, :2], (noise + resizing) * repeats)
        mean, covariance = self.motion.blended()
        velocity = mean[tracks, 2:]
        predicted = (chi2[:, MOVING] < PREDICTED_CHI2) & (self.unseen_s[tracks] <= seconds)
        self._weigh_speed(tracks, boxes, noise, velocity, predicted)
        missed_s = (self.unseen_s[tracks] - seconds) * ~self.confirmed[tracks]
        support = np.maximum(self.support[tracks] - MISSED_EVIDENCE_PER_S * missed_s, 0)
        self.support[tracks] = support + _evidence_of(boxes) / np.sqrt(factor)
        self.heading.see(tracks, boxes.yaw, self.priors.yaw_noise_rad[boxes.label] * factor * repeats**0.5, boxes.score)
        self.z_m[tracks] += HEIGHT_GAIN * (boxes.center[:, 2] - self.z_m[tracks])
        weight = factor**-2 * np.where(boxes.label == self.label[tracks], 1, OTHER_CLASS_SHARE)
        self.size_weight[tracks] += weight
        self.size[tracks] += (boxes.size - self.size[tracks]) * (weight / self.size_weight[tracks])[:, None]
        self.evidence[tracks, boxes.label] += boxes.score
        if grounded:
            spread_mps = np.sqrt(covariance[tracks, 2, 2] + covariance[tracks, 3, 3])
            too_fast = (np.hypot(*velocity.T) - spread_mps)[:, None] > self.priors.max_speed_mps
            self.evidence[tracks] *= np.where(too_fast, TOO_FAST_SHARE, 1)
        self.hits[tracks] += 1
        self.fixes[tracks] += 1
        faded = self.belief[tracks] * np.exp((seconds - self.unseen_s[tracks]) / FADING_S)
        gain = np.maximum(-np.expm1(-seconds / BELIEF_S), 1 / self.hits[tracks])
        self.belief[tracks] = faded + gain * (boxes.score - faded)
        self.unseen_s[tracks] = 0
        # What is in sight of an unknown object changes, and all of it must lie in its box.
        unknown = np.flatnonzero(boxes.label == UNKNOWN)
        raw = tracks[unknown]
        self.z_m[raw] = boxes.center[unknown, 2]
        self.size[raw] = boxes.size[unknown]
        self.heading.mean[raw, 0] = boxes.yaw[unknown]

    def _weigh_speed(self, tracks: Array, boxes: Boxes, noise: Array, velocity: Array, predicted: Array) -> None:
        """The filter keeps a speed long after a track has hopped to the next parked car. The boxes' steps do not."""
        step = boxes.center[:, :2] - self.last_centre[tracks, :2]
        noise = noise + resizing_noise(boxes, self.last_size[tracks])
        lead = _lead_of_moving(step, velocity * self.unseen_s[tracks, None], noise)
        slip = np.arctan2(velocity[:, 1], velocity[:, 0]) - boxes.yaw
        slips = self.priors.is_vehicle[boxes.label] & (abs(np.sin(slip)) > np.sin(MAX_SLIP_RAD))
        gained = _evidence_of(boxes) * (predicted & (lead > 0) & ~slips)
        support = self.speed_support[tracks] + gained - REFUTED_SUPPORT * (lead < -REFUTING_CHI2)
        self.speed_support[tracks] = support.clip(0, MAX_SPEED_SUPPORT) * (np.hypot(*velocity.T) > FAST_MPS)
        self.last_centre[tracks] = boxes.center
        self.last_size[tracks] = boxes.size


@njit(cache=True, nogil=True)
def _lead_of_moving(step: Array, expected: Array, noise: Array) -> Array:
    """By how much chi squared the expected step explains each step between two boxes better than standing does."""
    lead = np.empty(len(step))
    for k in range(len(step)):
        standing = mahalanobis2(step[k, 0], step[k, 1], noise[k], noise[k])[0]
        moving = mahalanobis2(step[k, 0] - expected[k, 0], step[k, 1] - expected[k, 1], noise[k], noise[k])[0]
        lead[k] = standing - moving
    return lead


def _evidence_of(boxes: Boxes) -> Array:
    return np.asarray(np.maximum(boxes.score - CLUTTER_SCORE, MIN_BOX_EVIDENCE))
