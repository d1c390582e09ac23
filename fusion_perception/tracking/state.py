"""All that is kept of the tracks. It is fixed to the ground, and written in the vehicle's newest axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.tracking.heading import Heading
from fusion_perception.tracking.motion import MOVING, Motion, ellipses
from fusion_perception.tracking.priors import EGO_AGILITY_MPS, EGO_SPEED_MPS, Priors, noise_factor, priors_of

MEMORY_S = 3.0  # of size and label
# Belief follows the scores within the first time, and without a box it fades within the second.
BELIEF_S = 0.6
FADING_S = 1.0
HEIGHT_GAIN = 0.5
# Errors of boxes closer in time than this are not independent.
CORRELATION_S = 0.1
# A box is evidence by what its score has over that of clutter.
CLUTTER_SCORE = 0.25
MIN_BOX_EVIDENCE = 0.05
MIN_CONFIRMING_HITS = 3
MIN_EVIDENCE = 0.8
# A box bears out a speed over this if it follows the last one at once, and lies where that speed predicts it.
FAST_MPS = 2.0
PREDICTED_CHI2 = 6.0


@dataclass(eq=False)
class State:
    ids: Array  # 0 until one is given
    motion: Motion
    heading: Heading
    z_m: Array
    size: Array  # (N, 3)
    size_weight: Array
    evidence: Array  # (N, labels)
    priors: Priors  # the same for all
    belief: Array  # a running mean of the scores
    age_s: Array
    support: Array  # the evidence of all its boxes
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
            size=boxes.size.copy(),
            size_weight=factor**-2,
            evidence=np.eye(len(boxes.classes))[label] * boxes.score[:, None],
            priors=priors,
            belief=boxes.score.copy(),
            age_s=np.zeros(count),
            support=_evidence_of(boxes),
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

    def see(self, tracks: Array, boxes: Boxes, noise: Array, seconds: float) -> None:
        factor = noise_factor(boxes)
        repeats = max(CORRELATION_S / seconds, 1)
        chi2 = self.motion.see(tracks, boxes.center[:, :2], noise * repeats)
        evidence = _evidence_of(boxes)
        borne_out = (chi2[:, MOVING] < PREDICTED_CHI2) & (self.unseen_s[tracks] <= seconds)
        fast = np.hypot(*self.motion.blended()[0][tracks, 2:].T) > FAST_MPS
        self.support[tracks] += evidence
        self.speed_support[tracks] = (self.speed_support[tracks] + evidence * borne_out) * fast
        self.heading.see(tracks, boxes.yaw, self.priors.yaw_noise_rad[boxes.label] * factor * repeats**0.5, boxes.score)
        self.z_m[tracks] += HEIGHT_GAIN * (boxes.center[:, 2] - self.z_m[tracks])
        self.size_weight[tracks] += factor**-2
        self.size[tracks] += (boxes.size - self.size[tracks]) * (factor**-2 / self.size_weight[tracks])[:, None]
        self.evidence[tracks, boxes.label] += boxes.score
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


def _evidence_of(boxes: Boxes) -> Array:
    return np.asarray(np.maximum(boxes.score - CLUTTER_SCORE, MIN_BOX_EVIDENCE))
