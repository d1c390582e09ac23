"""A LiDAR against the leading one: point-to-plane ICP of its flat patches, over many keyframes at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from kiss_icp.voxelization import voxel_down_sample
from scipy.spatial import cKDTree

from fusion_perception.calibration.estimate import (
    LATE,
    PITCH,
    ROLL,
    ROTATION,
    SIGMAS,
    TRANSLATION,
    UNITS,
    YAW,
    Estimate,
    X,
    Y,
    Z,
)
from fusion_perception.calibration.keyframes import Calibrations, Keyframe, SensorCalibration
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

MIN_RANGE_M = 2.5
MAX_RANGE_M = 60.0
# Only large patches span the rings on the far road.
VOXELS_M = (0.25, 1.0)
NEIGHBOURS = 10
MAX_THICKNESS_M = 0.04
MIN_FRAMES = 3
# A larger shift along the way is more likely a clock's error.
MAX_SHIFT_M = 0.35
# The robust kernel's width in each round.
KERNELS_M = (0.8, 0.8, 0.5, 0.3, 0.2, 0.1, 0.06, 0.04, 0.04, 0.04)
OVERRELAXATION = 1.4
# A registration counts only if enough of the patches within reach end this near a surface.
INLIER_M = 0.06
MIN_INLIER_SHARE = 0.4
MIN_INLIERS = 100
# The normals' noise alone gives this share of the information in every direction.
NOISE_SHARE = 0.001
# Beyond this, the point cloud has slid onto other surfaces.
MAX_CHANGE = np.array([8, 8, 8, 0.75, 0.75, 0.75, 250]) / UNITS
PRIOR_SIGMA = np.array([5, 5, 5, 0.5, 0.5, 0.5, 100]) / UNITS
BIAS = np.array([0.02, 0.02, 0.02, 0.007, 0.007, 0.007, 2]) / UNITS
# Without a shared view, the leader's sweeps within this time are joined by its odometry, which multiplies the bias.
MAP_SPAN_S = 1.5
MAP_BIAS_FACTOR = 7.0
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, YAW, X, Y, Z), "Record a slow drive past buildings that both LiDARs see."),
    LATE: "Record an unbroken drive with turns and changes of speed.",
}


@dataclass(frozen=True, eq=False)
class _Patches:
    keyframe: Keyframe
    late_s: float
    voxel_m: float
    centres: Array  # (N, 3) in the sensor's frame
    normals: Array


# One sweep's patches, and the leader's points in the base frame.
_Overlap = tuple[_Patches, cKDTree]


def estimate_lidar(
    keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, frames: int = 16, patches: int = 1000
) -> Estimate:
    leader = next(iter(calibrations))
    shared = [keyframe for keyframe in keyframes if keyframe.has_cloud(name) and keyframe.has_cloud(leader)]
    if len(shared) < MIN_FRAMES:
        return Estimate(advice=ADVICE)
    chosen = shared[:: math.ceil(len(shared) / frames)]
    patch_sets = [_flat_patches(keyframe, name, voxel_m, patches) for keyframe in chosen for voxel_m in VOXELS_M]

    def registered(span_s: float, bias: Array, cue: str) -> Estimate:
        maps = [_leader_map(keyframes, each.keyframe, calibrations, span_s, each.voxel_m) for each in patch_sets]
        change, sigma = _register(list(zip(patch_sets, maps, strict=True)), calibrations[name], bias)
        return Estimate(change, sigma, calibrations[name].base_from_sensor.rotation.T, (cue,), ADVICE)

    estimate = registered(0.0, BIAS, "surfaces")
    if estimate.shown[ROTATION].all() or not any(keyframe.lidar_step_s for keyframe in keyframes):
        return estimate
    return registered(MAP_SPAN_S, BIAS * MAP_BIAS_FACTOR, "surfaces, joined by motion")


def _thinned(points: Array, voxel_m: float) -> Array:
    range_m = np.hypot(points[:, 0], points[:, 1])
    points = points[(range_m > MIN_RANGE_M) & (range_m < MAX_RANGE_M)].astype(np.float64)
    return np.asarray(voxel_down_sample(points, voxel_m)) if len(points) else points


def _flat_patches(keyframe: Keyframe, name: str, voxel_m: float, count: int) -> _Patches:
    scan = keyframe.scans[name]
    points = _thinned(scan.points[:, :3], voxel_m)
    if len(points) < NEIGHBOURS:
        return _Patches(keyframe, scan.late_s, voxel_m, points[:0], points[:0])
    seeds = points[:: len(points) // (2 * count) + 1]  # About half of them turn out flat.
    _, rows = cKDTree(points, balanced_tree=False).query(seeds, NEIGHBOURS)
    centres = points[rows].mean(axis=1)
    offsets = points[rows] - centres[:, None]
    variances, axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets / NEIGHBOURS)
    flat = (variances[:, 0] < MAX_THICKNESS_M**2) & (variances[:, 1] > (0.4 * voxel_m) ** 2)
    return _Patches(keyframe, scan.late_s, voxel_m, centres[flat], axes[flat, :, 0])


def _leader_map(
    keyframes: Sequence[Keyframe], at: Keyframe, calibrations: Calibrations, span_s: float, voxel_m: float
) -> cKDTree:
    """The leader's points within `span_s` of a keyframe, as far as its odometry runs without a gap."""
    leader = next(iter(calibrations))
    parts = [at.cloud(leader, calibrations)]
    index = keyframes.index(at)
    for direction, others in ((1, keyframes[index + 1 :]), (-1, keyframes[:index][::-1])):
        at_from_other = Transform.identity("base")
        previous = at
        for other in others:
            later = other if direction > 0 else previous
            gap_s = direction * (other.time_s - previous.time_s)
            if later.twist is None or not 0 < gap_s < 1.5 * later.lidar_step_s:
                break
            if abs(other.time_s - at.time_s) >= span_s:
                break
            at_from_other = at_from_other @ Transform.from_twist("base", later.twist, direction * later.lidar_step_s)
            if other.has_cloud(leader):
                parts.append(at_from_other.apply(other.cloud(leader, calibrations)))
            previous = other
    return cKDTree(_thinned(np.vstack(parts), voxel_m), balanced_tree=False)


def _register(overlaps: Sequence[_Overlap], calibration: SensorCalibration, bias: Array) -> tuple[Array, Array]:
    """At a steady speed a late clock looks like a shift, so the clock is let in only if it is clearly off."""
    clock_held = np.append(PRIOR_SIGMA[:LATE], 1e-9)
    change, sigma = _icp(overlaps, calibration, np.zeros(7), clock_held, KERNELS_M)
    sigma[LATE] = np.inf
    speeds_mps = [patches.keyframe.twist[0] for patches, _ in overlaps if patches.keyframe.twist is not None]
    if np.isfinite(sigma[ROLL]) and speeds_mps:
        timed, timed_sigma = _icp(overlaps, calibration, change, PRIOR_SIGMA, KERNELS_M[-7:])
        change[LATE] = timed[LATE]
        sigma[LATE] = timed_sigma[LATE]
        if abs(timed[LATE]) > SIGMAS * np.hypot(timed_sigma[LATE], bias[LATE]) or abs(change[X]) > MAX_SHIFT_M:
            # The clock can stand in for a shift along the way, so the stated x is believed at first.
            speed_mps = np.median(speeds_mps)
            if abs(speed_mps) > 1:
                timed[LATE] += timed[X] / speed_mps
                timed[X] = 0
            x_held = np.where(np.arange(7) == X, 0.01, PRIOR_SIGMA)
            change, sigma = _icp(overlaps, calibration, timed, x_held, KERNELS_M[-5:])
            sigma[X] = timed_sigma[X]
            free, free_sigma = _icp(overlaps, calibration, change, PRIOR_SIGMA, KERNELS_M[-4:])
            if abs(free[X]) > SIGMAS * np.hypot(free_sigma[X], bias[X]):
                change = free
                sigma = free_sigma
    if (abs(change) > MAX_CHANGE).any():
        return change, np.full(7, np.inf)
    return change, np.hypot(sigma, bias)


def _icp(
    overlaps: Sequence[_Overlap],
    calibration: SensorCalibration,
    change: Array,
    prior_sigma: Array,
    kernels_m: Sequence[float],
) -> tuple[Array, Array]:
    """One Gauss-Newton step for each kernel, with Geman-McClure weights. Returns the change and its sigma."""
    base_axes = Estimate(sensor_from_axes=calibration.base_from_sensor.rotation.T)
    for kernel_m in kernels_m:
        moved = calibration.changed(base_axes.own(change))
        hessian = np.diag(prior_sigma**-2)
        gradients = []
        all_residuals_m = []
        for patches, leader_map in overlaps:
            residuals_m, jacobian = _linearised(patches, leader_map, moved, kernel_m)
            weighted = jacobian.T / (kernel_m + residuals_m**2 / kernel_m) ** 2
            hessian += weighted @ jacobian
            gradients.append(weighted @ residuals_m)
            all_residuals_m.append(residuals_m)
        if kernel_m > 0.2:
            # While the matches are loose, a free shift would pull the two point clouds into each other.
            hessian[TRANSLATION, TRANSLATION] += np.eye(3) * 0.2 * np.trace(hessian[TRANSLATION, TRANSLATION])
        covariance = np.linalg.inv(hessian)
        change = change - OVERRELAXATION * covariance @ (np.sum(gradients, axis=0) + change / prior_sigma**2)

    inliers = abs(np.concatenate(all_residuals_m)) < INLIER_M
    if inliers.sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(inliers)):
        return change, np.full(7, np.inf)
    # Reweighting hides half of the sigma that the scatter between keyframes gives.
    scatter = 4 * covariance @ np.cov(gradients, rowvar=False) @ covariance * len(gradients)
    factors = _degeneracy_factors(hessian[:LATE, :LATE])
    return change, np.sqrt(np.diag(covariance + scatter)) * np.append(factors, factors[X])


def _linearised(
    patches: _Patches, leader_map: cKDTree, calibration: SensorCalibration, kernel_m: float
) -> tuple[Array, Array]:
    """The point-to-plane distances of the patches within reach, and their Jacobian by the seven values."""
    base_from_sensor = patches.keyframe.to_base(calibration, patches.late_s)
    centres = base_from_sensor.apply(patches.centres)
    # The last rounds use the mean of several neighbours. The nearest alone would draw the rings onto each other.
    neighbours = NEIGHBOURS // 2 if kernel_m < 0.15 else 1
    reach_m = 2 * (patches.voxel_m + kernel_m)
    distances_m, rows = leader_map.query(centres, range(1, neighbours + 1), distance_upper_bound=reach_m)
    in_reach = np.isfinite(distances_m[:, -1])
    centres = centres[in_reach]
    normals = patches.normals[in_reach] @ base_from_sensor.rotation.T
    targets = leader_map.data[rows[in_reach]].mean(axis=1)

    twist = np.zeros(6) if patches.keyframe.twist is None else patches.keyframe.twist
    by_rotation = np.cross(centres - base_from_sensor.translation_m, normals)
    by_time = normals @ twist[:3] + np.cross(centres, normals) @ twist[3:]
    return ((centres - targets) * normals).sum(axis=1), np.column_stack([by_rotation, normals, by_time])


def _degeneracy_factors(hessian: Array) -> Array:
    """By how much each sigma grows without the normals' noise, which seems to grip even along a bare wall."""
    lever_m = [10, 10, 10, 1, 1, 1]  # roughly how far a point moves for one unit of each value
    scale = np.outer(lever_m, lever_m)
    strengths, directions = np.linalg.eigh(hessian / scale)
    noise = NOISE_SHARE * np.trace(hessian[TRANSLATION, TRANSLATION])
    denoised = directions * (strengths - noise).clip(0) @ directions.T * scale
    true_variance = np.diag(np.linalg.inv(denoised + np.diag(PRIOR_SIGMA[:LATE] ** -2)))
    return np.asarray(np.sqrt(true_variance / np.diag(np.linalg.inv(hessian))))
