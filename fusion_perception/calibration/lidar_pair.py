"""A LiDAR against the leading one: its flat patches are laid onto the leader's points, over many frames at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from kiss_icp.voxelization import voxel_down_sample
from scipy.spatial import cKDTree

from fusion_perception.calibration.estimate import LATE, PITCH, ROLL, SIGMAS, UNITS, YAW, Estimate, X, Y, Z
from fusion_perception.calibration.keyframes import Keyframe, Seats, SensorCalibration
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

RANGE_M = (2.5, 60.0)
VOXELS_M = (0.25, 1.0)  # only large patches span the rings on the far road
NEIGHBOURS = 10
THICKEST_M = 0.04
WIDEST_SHIFT_M = 0.35  # along the way, more is likelier a clock's error
KERNELS_M = (0.8, 0.8, 0.5, 0.3, 0.2, 0.1, 0.06, 0.04, 0.04, 0.04)
# of the patches within reach, so many must end on a surface
ON_M = 0.06
MIN_SHARE = 0.4
MIN_ON = 100
NOISE_SHARE = 0.001
FARTHEST = np.array([8, 8, 8, 0.75, 0.75, 0.75, 250]) / UNITS  # beyond this, it has slid onto other surfaces
PRIOR = np.array([5, 5, 5, 0.5, 0.5, 0.5, 100]) / UNITS
BIAS = np.array([0.02, 0.02, 0.02, 0.007, 0.007, 0.007, 2]) / UNITS
# without a shared view, the leader's sweeps so near in time are joined by its odometry
MAP_S = 1.5
MAP_BIAS = 7.0
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, YAW, X, Y, Z), "Record a slow drive past buildings that both LiDARs see."),
    LATE: "Record an unbroken drive with turns and changes of speed.",
}


@dataclass(frozen=True, eq=False)
class _Overlap:
    keyframe: Keyframe
    late_s: float
    patches: Array  # (N, 3) in the sensor's frame
    normals: Array
    leader: cKDTree  # in the base frame
    voxel_m: float


def estimate_lidar(
    keyframes: Sequence[Keyframe], name: str, seats: Seats, frames: int = 16, patches: int = 1000
) -> Estimate:
    leader = next(iter(seats))
    both = [m for m in keyframes if m.has_cloud(name) and m.has_cloud(leader)]
    both = both[:: -(-len(both) // frames) or 1]
    found = [(m, voxel, *_patches(m.scans[name].points[:, :3], voxel, patches)) for m in both for voxel in VOXELS_M]
    estimate = Estimate(advice=ADVICE)
    for span_s in (0.0, MAP_S) if len(both) >= 3 else ():
        overlaps = [
            _Overlap(m, m.scans[name].late_s, points, normals, _map(keyframes, m, seats, span_s, voxel), voxel)
            for m, voxel, points, normals in found
        ]
        estimate = _register(overlaps, seats[name], MAP_BIAS if span_s else 1.0)
        if estimate.shown[:X].all() or not any(keyframe.lidar_step_s for keyframe in keyframes):
            break
    return estimate


def _thinned(points: Array, voxel_m: float) -> Array:
    distance = np.hypot(points[:, 0], points[:, 1])
    points = points[(distance > RANGE_M[0]) & (distance < RANGE_M[1])].astype(np.float64)
    return np.asarray(voxel_down_sample(points, voxel_m)) if len(points) else points


def _patches(cloud: Array, voxel_m: float, most: int) -> tuple[Array, Array]:
    points = _thinned(cloud, voxel_m)
    if len(points) < NEIGHBOURS:
        return points[:0], points[:0]
    near = points[cKDTree(points, balanced_tree=False).query(points[:: len(points) // (2 * most) + 1], NEIGHBOURS)[1]]
    centres = near.mean(axis=1)
    near -= centres[:, None]
    values, vectors = np.linalg.eigh(near.swapaxes(1, 2) @ near / NEIGHBOURS)
    flat = (values[:, 0] < THICKEST_M**2) & (values[:, 1] > (0.4 * voxel_m) ** 2)
    return centres[flat], vectors[flat, :, 0]


def _map(keyframes: Sequence[Keyframe], at: Keyframe, seats: Seats, span_s: float, voxel_m: float) -> cKDTree:
    leader = next(iter(seats))
    parts = [at.cloud(leader, seats)]
    index = keyframes.index(at)
    for direction in (1, -1):
        pose = Transform.identity("base")
        here = index
        while 0 <= here + direction < len(keyframes) and abs(keyframes[here + direction].time_s - at.time_s) < span_s:
            earlier = keyframes[min(here, here + direction)]
            later = keyframes[max(here, here + direction)]
            if later.twist is None or not 0 < later.time_s - earlier.time_s < 1.5 * later.lidar_step_s:
                break
            pose = pose @ Transform.from_twist("base", later.twist, direction * later.lidar_step_s)
            here = here + direction
            if keyframes[here].has_cloud(leader):
                parts.append(pose.apply(keyframes[here].cloud(leader, seats)))
    return cKDTree(_thinned(np.vstack(parts), voxel_m), balanced_tree=False)


def _register(overlaps: Sequence[_Overlap], seat: SensorCalibration, bias: float) -> Estimate:
    """At a steady speed a late clock looks like a shift, so the clock is let in only if it is clearly off."""
    change, sigma = _descend(overlaps, seat, np.zeros(7), np.append(PRIOR[:LATE], 1e-9), KERNELS_M)
    sigma[LATE] = np.inf
    if np.isfinite(sigma[0]) and any(overlap.keyframe.twist is not None for overlap in overlaps):
        timed, wider = _descend(overlaps, seat, change, PRIOR, KERNELS_M[-7:])
        change[LATE] = timed[LATE]
        sigma[LATE] = wider[LATE]
        if abs(timed[LATE]) > SIGMAS * np.hypot(wider[LATE], BIAS[LATE] * bias) or abs(change[X]) > WIDEST_SHIFT_M:
            # Then the mount is believed along the way, since the clock can stand in for it.
            speed = np.median([o.keyframe.twist[0] for o in overlaps if o.keyframe.twist is not None])
            if abs(speed) > 1:
                timed[LATE] = timed[LATE] + timed[X] / speed
                timed[X] = 0
            change, sigma = _descend(overlaps, seat, timed, np.where(np.arange(7) == X, 0.01, PRIOR), KERNELS_M[-5:])
            sigma[X] = wider[X]
            both, wider = _descend(overlaps, seat, change, PRIOR, KERNELS_M[-4:])
            if abs(both[X]) > SIGMAS * np.hypot(wider[X], BIAS[X] * bias):
                change, sigma = both, wider
    sigma = np.where((abs(change) > FARTHEST).any(), np.inf, np.hypot(sigma, BIAS * bias))
    cue = "surfaces" if bias == 1 else "surfaces, joined by motion"
    return Estimate(change, sigma, seat.base_from_sensor.rotation.T, (cue,), ADVICE)


def _descend(
    overlaps: Sequence[_Overlap], seat: SensorCalibration, change: Array, prior: Array, kernels_m: Sequence[float]
) -> tuple[Array, Array]:
    axes = Estimate(sensor_from_axes=seat.base_from_sensor.rotation.T)
    for kernel_m in kernels_m:
        moved = seat.changed(axes.own(change))
        bend = np.diag(prior**-2)
        pulls = []
        errors = []
        for overlap in overlaps:
            pose = overlap.keyframe.to_base(moved, overlap.late_s)
            points = pose.apply(overlap.patches)
            normals = overlap.normals @ pose.rotation.T
            # In the end against the middle of several: the nearest alone would draw the rings onto each other.
            ranks = range(1, (NEIGHBOURS // 2 if kernel_m < 0.15 else 1) + 1)
            distance, nearest = overlap.leader.query(
                points, ranks, distance_upper_bound=2 * (overlap.voxel_m + kernel_m)
            )
            points, normals, nearest = (part[np.isfinite(distance[:, -1])] for part in (points, normals, nearest))
            errors.append(((points - overlap.leader.data[nearest].mean(axis=1)) * normals).sum(axis=1))
            twist = np.zeros(6) if overlap.keyframe.twist is None else overlap.keyframe.twist
            drift = normals @ twist[:3] + np.cross(points, normals) @ twist[3:]
            slopes = np.column_stack([np.cross(points - pose.translation_m, normals), normals, drift])
            weighted = slopes.T / (kernel_m + errors[-1] ** 2 / kernel_m) ** 2
            bend += weighted @ slopes
            pulls.append(weighted @ errors[-1])
        if kernel_m > 0.2:  # while the matches are loose, a free shift would pull the two clouds into each other
            bend[X:LATE, X:LATE] += np.eye(3) * 0.2 * np.trace(bend[X:LATE, X:LATE])
        covariance = np.linalg.inv(bend)
        change = change - 1.4 * covariance @ (np.sum(pulls, axis=0) + change / prior**2)
    on = abs(np.concatenate(errors)) < ON_M
    if on.sum() < max(MIN_ON, MIN_SHARE * len(on)):
        return change, np.full(7, np.inf)
    scatter = 4 * covariance @ np.cov(pulls, rowvar=False) @ covariance * len(pulls)  # reweighting hides half
    doubt = _doubt(bend[:LATE, :LATE])
    return change, np.sqrt(np.diag(covariance + scatter)) * np.append(doubt, doubt[X])


def _doubt(bend: Array) -> Array:
    """Noisy normals grip even along a bare wall. By how much each value's deviation grows without that."""
    metres = [10, 10, 10, 1, 1, 1]  # roughly, that a point moves by one unit of each
    lever = np.outer(metres, metres)
    values, vectors = np.linalg.eigh(bend / lever)
    true = vectors * (values - NOISE_SHARE * np.trace(bend[X:, X:])).clip(0) @ vectors.T * lever
    return np.asarray(
        np.sqrt(np.diag(np.linalg.inv(true + np.diag(PRIOR[:LATE] ** -2))) / np.diag(np.linalg.inv(bend)))
    )
