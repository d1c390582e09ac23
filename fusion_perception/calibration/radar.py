"""A radar's yaw: its returns against what the LiDARs see standing up, and its Doppler against the vehicle's motion."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from fusion_perception.calibration.doppler import doppler_yaw
from fusion_perception.calibration.estimate import YAW, Estimate, in_blocks
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.geometry.arrays import Array

# The cells of a polar BEV grid around the radar.
STEP_RAD = np.radians(0.25)
STEP_M = 0.5
MIN_RANGE_M = 4.0
MAX_RANGE_M = 70.0
ROWS = int(MAX_RANGE_M / STEP_M) + 1
COLUMNS = round(2 * np.pi / STEP_RAD)
# Yaws are tried this many columns to either side, which is 8 degrees.
REACH = 32
MIN_HEIGHT_M = 0.35
MAX_HEIGHT_M = 3.0
# A detected vehicle is a surer reflector than a hedge.
OBJECT_WEIGHT = 2.0
MIN_PEAK_SIGMAS = 4.0
MIN_FRAMES = 4
BOOTSTRAP_DRAWS = 100
BIAS_RAD = np.radians(0.2)
ADVICE = {YAW: "Record an unbroken drive at over 3 m/s past parked cars and poles that the LiDAR sees too."}


def estimate_radar(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> Estimate:
    found = {
        "matched objects": _matched_yaw(keyframes, name, calibrations),
        "static returns": doppler_yaw(keyframes, name, calibrations),
    }
    cues = {cue: value for cue, value in found.items() if value}
    change = np.zeros(7)
    sigma = np.full(7, np.inf)
    if cues:
        yaws, sigmas = np.array(list(cues.values())).T
        weights = np.hypot(sigmas, BIAS_RAD) ** -2
        change[YAW] = np.average(yaws, weights=weights)
        disagreement = weights @ (yaws - change[YAW]) ** 2
        sigma[YAW] = np.sqrt(max(1, disagreement) / weights.sum())
    return Estimate(change, sigma, calibrations[name].base_from_sensor.rotation.T, tuple(cues), ADVICE)


def _matched_yaw(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> tuple[float, float] | None:
    """The yaw at which the returns best meet the LiDARs' points, and its sigma by a bootstrap over the drive."""
    profiles = [found for keyframe in keyframes if (found := _profile(keyframe, name, calibrations)) is not None]
    if len(profiles) < MIN_FRAMES:
        return None
    blocks = np.array([block.sum(axis=0) for block in in_blocks(np.array(profiles))])
    best = int(blocks.sum(axis=0).argmax())
    at_the_edge = not 2 < best < 2 * REACH - 2
    rises = blocks[:, best] - blocks.mean(axis=1)
    rise_sigma = rises.std(ddof=1) / np.sqrt(len(rises))
    if at_the_edge or rises.mean() <= MIN_PEAK_SIGMAS * rise_sigma:
        return None
    draws = np.random.default_rng(0).integers(len(blocks), size=(BOOTSTRAP_DRAWS, len(blocks)))
    drawn_yaws = [_peak_yaw(profile) for profile in blocks[draws].sum(axis=1)]
    return _peak_yaw(blocks.sum(axis=0)), float(1.5 * np.std(drawn_yaws))


def _peak_yaw(profile: Array) -> float:
    """By a parabola through the best column and its neighbours."""
    best = int(profile[1:-1].argmax()) + 1
    left, top, right = profile[best - 1 : best + 2]
    vertex = (right - left) / (2 * (2 * top - left - right) + 1e-9)
    return float((best - REACH + np.clip(vertex, -1, 1)) * STEP_RAD)


def _profile(keyframe: Keyframe, name: str, calibrations: Calibrations) -> Array | None:
    """How well the returns meet the LiDARs' upright points, for each yaw that is tried."""
    lidars = [other for other in calibrations if calibrations[other].kind == "lidar" and keyframe.has_cloud(other)]
    if not lidars or not keyframe.has_cloud(name) or keyframe.ground is None:
        return None
    points = np.vstack([keyframe.cloud(lidar, calibrations) for lidar in lidars])
    height_m = keyframe.ground.flatten(points)[:, 2]
    points = points[(height_m > MIN_HEIGHT_M) & (height_m < MAX_HEIGHT_M)]
    origin = keyframe.to_base(calibrations[name], keyframe.scans[name].late_s).translation_m
    bev: Array = np.zeros((ROWS, COLUMNS), np.float32)
    bev[_cells(points - origin)] = 1
    if keyframe.boxes:
        on_objects = keyframe.boxes.contains(points, 0.2).any(axis=0)
        bev[_cells(points[on_objects] - origin)] = OBJECT_WEIGHT

    rows, columns = _cells(keyframe.cloud(name, calibrations) - origin)
    rows, columns = np.divmod(np.unique(rows * COLUMNS + columns), COLUMNS)  # Each cell counts once.
    if not len(rows):
        return None
    # Only the radar's own sector is needed. It wraps round for a radar that looks back.
    first_column = columns.min() - 2 * REACH
    sector = bev.take(np.arange(first_column, columns.max() + 2 * REACH + 1), axis=1, mode="wrap")
    blurred = cv2.GaussianBlur(sector, (0, 0), 2.5, sigmaY=0.7)
    # Without its local mean, the denser side of the scene does not attract.
    contrast = np.subtract(blurred, cv2.blur(blurred, (2 * REACH + 1, 1)))
    tried_columns = (columns - first_column)[:, None] + np.arange(-REACH, REACH + 1)
    return np.asarray(contrast[rows[:, None], tried_columns].sum(axis=0) / np.sqrt(len(rows)))


def _cells(offsets: Array) -> tuple[Array, Array]:
    """The rows and the columns of the points within range."""
    range_m = np.hypot(offsets[:, 0], offsets[:, 1])
    in_range = (range_m > MIN_RANGE_M) & (range_m < MAX_RANGE_M)
    azimuth = np.arctan2(offsets[in_range, 1], offsets[in_range, 0])
    rows = (range_m[in_range] / STEP_M).astype(int)
    columns = ((azimuth + np.pi) / STEP_RAD).astype(int) % COLUMNS
    return rows, columns
