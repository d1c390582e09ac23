"""The tracker's state as it is told to others."""

from __future__ import annotations

import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import Doppler, Tracks
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.columns import rows
from fusion_perception.tracking.motion import STANDING
from fusion_perception.tracking.state import FADING_S, State

DOPPLER_NOISE_MPS = 0.3
DOPPLER_CHI2 = 12.0
VAGUEST_MPS = 3.0  # Doppler alone says too little about what crosses the line of sight
# What the filters cannot see: the part of a box's error that lasts, and the errors of the vehicle's own motion.
LASTING_M = 0.08
EGO_ERROR_MPS = 0.12
EGO_ERROR_RPS = 0.004
STATIONARY_ODDS = 0.8
STATIONARY_MPS = 0.4
SURE_SIGMAS = 2.0
# A speed over this is told only once boxes or Doppler have borne it out. Until then it is unknown.
MAX_UNPROVEN_MPS = 3.0
MIN_SPEED_SUPPORT = 1.0


def report(state: State, grounded: bool, doppler: Doppler | None) -> Tracks:
    """Also turns each track's front to where it is going."""
    motion = state.motion
    known = (state.fixes > 1) & grounded
    label = state.label
    heard = np.zeros(len(known), bool)
    if doppler and grounded:
        # On a copy: a ghost return then spoils one frame's speed, and never the next frame's matching.
        motion = rows(motion, np.arange(len(known)))
        heard[motion.hear(doppler.rows, doppler.direction, doppler.speed_mps, DOPPLER_NOISE_MPS, DOPPLER_CHI2)] = True
    mean, covariance = motion.blended()
    unseen = EGO_ERROR_MPS**2 + EGO_ERROR_RPS**2 * (mean[:, :2] ** 2).sum(axis=1)
    covariance[:, 2:, 2:] += unseen[:, None, None] * np.eye(2)
    covariance[:, :2, :2] += LASTING_M**2 * np.eye(2)
    spread_mps = np.sqrt(covariance[:, 2, 2] + covariance[:, 3, 3])
    known &= (np.hypot(*mean[:, 2:].T) <= MAX_UNPROVEN_MPS) | (state.speed_support >= MIN_SPEED_SUPPORT)
    known |= heard & (spread_mps < VAGUEST_MPS)
    state.heading.follow(mean[:, 2:] * known[:, None], state.priors.max_reverse_mps[label] + SURE_SIGMAS * spread_mps)

    turning = known & (label != UNKNOWN) & (state.fixes > 1)
    mean[~known, 2:] = covariance[~known, 2:] = covariance[~known, :, 2:] = np.nan
    score = state.belief * np.exp(-state.unseen_s / FADING_S)
    return Tracks(
        Boxes(
            np.column_stack([mean[:, :2], state.z_m]),
            state.size,
            state.heading.yaw,
            label,
            score,
            classes=state.priors.classes,
        ),
        state.ids,
        velocity=mean[:, 2:],
        covariance=covariance,
        yaw_variance=state.heading.covariance[:, 0, 0],
        yaw_rate=np.where(turning, state.turn_rps, np.nan),
        yaw_rate_variance=np.where(turning, state.heading.covariance[:, 1, 1], np.nan),
        stationary=known & (motion.odds[:, STANDING] > STATIONARY_ODDS) & (np.hypot(*mean[:, 2:].T) < STATIONARY_MPS),
        heading_known=state.heading.resolved,
        unseen_s=state.unseen_s,
        outline=state.outline,
        age_s=state.age_s,
        confirmed=state.confirmed,
    )
