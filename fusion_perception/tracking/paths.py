"""Where each track goes if it keeps its speed and its turn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.frames import Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.tracking.motion import rotations

STEP_S = 0.5
HORIZON_S = 8.0
# A turn has at least this radius, and at most this sideways acceleration.
TIGHTEST_M = 4.0
HARDEST_MPS2 = 4.0
WIDEST_TURN_RAD = np.pi / 2  # then a path goes straight on: few drive in circles


def moved(tracks: Tracks, dst_from_src: Transform) -> Tracks:
    """The tracks in another frame whose z also points roughly up."""
    turn = np.kron(np.eye(2), rotations(np.arctan2(dst_from_src.rotation[1, 0], dst_from_src.rotation[0, 0])))
    # An unknown velocity must not spill into the position.
    unknown = np.isnan(tracks.covariance)
    covariance = np.where(unknown, np.nan, turn @ np.nan_to_num(tracks.covariance) @ turn.T)
    boxes = tracks.boxes.moved(dst_from_src)
    velocity = tracks.velocity @ turn[:2, :2].T
    return replace(tracks, boxes=boxes, velocity=velocity, covariance=covariance)


def predict_paths(tracks: Tracks, horizon_s: float = HORIZON_S) -> Array:
    """(N, steps, 3) x, y and yaw, from the present on. What stands, or has no known velocity, stays."""
    times = np.arange(0, horizon_s + STEP_S / 2, STEP_S)
    velocity = np.nan_to_num(tracks.velocity) @ (1, 1j) * ~tracks.stationary
    speed, rate = abs(velocity), np.nan_to_num(tracks.yaw_rate)
    # A rate within its own error would only bend a straight path into the next lane.
    rate = rate * np.maximum(1 - np.nan_to_num(tracks.yaw_rate_variance) / np.maximum(rate**2, 1e-12), 0)
    most = np.minimum(speed / TIGHTEST_M, HARDEST_MPS2 / np.maximum(speed, 1e-6))
    turned = np.clip(np.clip(rate, -most, most)[:, None] * times, -WIDEST_TURN_RAD, WIDEST_TURN_RAD)
    chords = np.exp(0.5j * (turned[:, 1:] + turned[:, :-1])) * np.sinc(np.diff(turned) / (2 * np.pi)) * STEP_S
    gone = np.pad(np.cumsum(velocity[:, None] * chords, axis=1), ((0, 0), (1, 0)))
    boxes = tracks.boxes
    return np.dstack([boxes.center[:, :1] + gone.real, boxes.center[:, 1:2] + gone.imag, boxes.yaw[:, None] + turned])
