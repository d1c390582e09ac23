"""A radar's yaw: its returns against what the LiDARs see standing up, and its Doppler against the vehicle's motion."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from fusion_perception.calibration.doppler import doppler_yaw
from fusion_perception.calibration.estimate import BLOCKS, YAW, Estimate
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.geometry.arrays import Array

STEP_RAD = np.radians(0.25)
STEP_M = 0.5
RANGE_M = (4.0, 70.0)
REACH = 32  # steps to either side: 8 degrees
COLUMNS = round(2 * np.pi / STEP_RAD)
UPRIGHT_M = (0.35, 3.0)
OBJECT_WEIGHT = 2.0  # a detected vehicle is a surer echo than a hedge
CLEAR_PEAK = 4.0
MIN_FRAMES = 4
BIAS_RAD = np.radians(0.2)
ADVICE = {YAW: "Record an unbroken drive at over 3 m/s past parked cars and poles that the LiDAR sees too."}


def estimate_radar(keyframes: Sequence[Keyframe], name: str, seats: Seats) -> Estimate:
    found = {
        "matched objects": _matched_yaw(keyframes, name, seats),
        "static returns": doppler_yaw(keyframes, name, seats),
    }
    cues = {cue: value for cue, value in found.items() if value}
    change = np.zeros(7)
    sigma = np.full(7, np.inf)
    if cues:
        yaws, sigmas = np.array(list(cues.values())).T
        weights = np.hypot(sigmas, BIAS_RAD) ** -2
        change[YAW] = np.average(yaws, weights=weights)
        sigma[YAW] = np.sqrt(max(1, weights @ (yaws - change[YAW]) ** 2) / weights.sum())  # wider if they disagree
    return Estimate(change, sigma, seats[name].base_from_sensor.rotation.T, tuple(cues), ADVICE)


def _matched_yaw(keyframes: Sequence[Keyframe], name: str, seats: Seats) -> tuple[float, float] | None:
    profiles = [found for keyframe in keyframes if (found := _profile(keyframe, name, seats)) is not None]
    if len(profiles) < MIN_FRAMES:
        return None
    blocks = np.array([part.sum(axis=0) for part in np.array_split(np.array(profiles), min(BLOCKS, len(profiles)))])
    best = int(blocks.sum(axis=0).argmax())
    rise = blocks[:, best] - blocks.mean(axis=1)
    if not 2 < best < 2 * REACH - 2 or rise.mean() <= CLEAR_PEAK * rise.std(ddof=1) / np.sqrt(len(rise)):
        return None
    draws = np.random.default_rng(0).integers(len(blocks), size=(100, len(blocks)))
    return _summit(blocks.sum(axis=0)), float(1.5 * np.std([_summit(total) for total in blocks[draws].sum(axis=1)]))


def _summit(profile: Array) -> float:
    best = int(profile[1:-1].argmax()) + 1
    left, top, right = profile[best - 1 : best + 2]
    return float((best - REACH + np.clip((right - left) / (2 * (2 * top - left - right) + 1e-9), -1, 1)) * STEP_RAD)


def _profile(keyframe: Keyframe, name: str, seats: Seats) -> Array | None:
    """How well the returns meet the LiDARs' upright points, for each turn of the radar."""
    lidars = [lidar for lidar, seat in seats.items() if seat.kind == "lidar" and keyframe.has_cloud(lidar)]
    if not lidars or not keyframe.has_cloud(name) or keyframe.ground is None:
        return None
    points = np.vstack([keyframe.cloud(lidar, seats) for lidar in lidars])
    above = keyframe.ground.flatten(points)[:, 2]
    points = points[(above > UPRIGHT_M[0]) & (above < UPRIGHT_M[1])]
    origin = keyframe.to_base(seats[name], keyframe.scans[name].late_s).translation_m
    plan: Array = np.zeros((int(RANGE_M[1] / STEP_M) + 1, COLUMNS), np.float32)
    plan[_cells(points - origin)] = 1
    if keyframe.boxes:
        plan[_cells(points[keyframe.boxes.contains(points, 0.2).any(axis=0)] - origin)] = OBJECT_WEIGHT
    rows, columns = _cells(keyframe.cloud(name, seats) - origin)
    rows, columns = np.divmod(np.unique(rows * COLUMNS + columns), COLUMNS)
    if not len(rows):
        return None
    # Only the radar's own sector, with the plan wrapped round for one that looks back.
    plan = plan.take(np.arange(columns.min() - 2 * REACH, columns.max() + 2 * REACH + 1), axis=1, mode="wrap")
    plan = cv2.GaussianBlur(plan, (0, 0), 2.5, sigmaY=0.7)
    plan = np.subtract(
        plan, cv2.blur(plan, (2 * REACH + 1, 1))
    )  # so that the denser side of the scene does not attract
    profile = plan[rows[:, None], (columns - columns.min() + REACH)[:, None] + np.arange(2 * REACH + 1)].sum(axis=0)
    return np.asarray(profile / np.sqrt(len(rows)))


def _cells(offsets: Array) -> tuple[Array, Array]:
    distance = np.hypot(offsets[:, 0], offsets[:, 1])
    near = (distance > RANGE_M[0]) & (distance < RANGE_M[1])
    azimuth = np.arctan2(offsets[near, 1], offsets[near, 0])
    return (distance[near] / STEP_M).astype(int), ((azimuth + np.pi) / STEP_RAD).astype(int) % COLUMNS
