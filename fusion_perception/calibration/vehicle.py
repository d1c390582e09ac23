"""The leading LiDAR against the vehicle: height, roll and pitch from the lane, and yaw from where it drives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.calibration.estimate import PITCH, ROLL, ROTATION, YAW, Estimate, Z, median_with_sigma
from fusion_perception.calibration.keyframes import Keyframe, SensorCalibration
from fusion_perception.geometry.arrays import Array

# Load, tyres and the road's camber tilt a vehicle, and its wheels never point quite straight.
TILT_BIAS_RAD = np.radians(0.4)
YAW_BIAS_RAD = np.radians(0.3)
HEIGHT_BIAS_M = 0.03
MIN_SPEED_MPS = 2.0
MIN_FRAMES = 5
# The base frame may lie about this far from the axle that does not steer.
LEVER_SIGMA_M = 2.0
MAX_CURVATURE_PER_M = 0.02
MIN_AXLE_HEIGHT_M = 0.2
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, Z), "Record 20 s or more on an even road that the LiDAR sees."),
    YAW: "Record an unbroken drive at over 2 m/s, mostly straight, past buildings or poles.",
}


def estimate_vehicle(
    keyframes: Sequence[Keyframe], calibration: SensorCalibration, base_height_m: float | None = None
) -> Estimate:
    """The change that levels the base frame and points it ahead. Its height is over the ground; 0 unless given."""
    base_from_lidar = calibration.base_from_sensor
    change = np.zeros(7)
    sigma = np.full(7, np.inf)
    advice = dict(ADVICE)
    cues = []

    levelling = Rotation.identity()
    planes = np.array([each.lane for each in keyframes if each.lane is not None and not _is_turning(each)])
    if len(planes) >= MIN_FRAMES:
        cues.append("ground")
        up, up_sigma = median_with_sigma(planes[:, :3])
        levelling = Rotation.align_vectors([[0, 0, 1]], [up])[0]
        sigma[[PITCH, ROLL]] = np.hypot(up_sigma[:2], TILT_BIAS_RAD)
        height_m, height_sigma_m = median_with_sigma(planes @ (*base_from_lidar.translation_m, 1))
        change[Z] = height_m - base_from_lidar.translation_m[2] - (base_height_m or 0)
        sigma[Z] = np.hypot(height_sigma_m, HEIGHT_BIAS_M)
        if base_height_m is None and change[Z] > MIN_AXLE_HEIGHT_M:
            sigma[Z] = np.inf
            advice[Z] = (
                f"{base_from_lidar.dst!r} lies {change[Z]:.2f} m above the ground, which may be meant, as at an "
                "axle. Give its true height with --base-height-m; 0 puts it on the ground."
            )

    twists = np.array([each.twist for each in keyframes if each.lidar_step_s and each.twist is not None]).reshape(-1, 6)
    heading_rad, sigma[YAW] = _heading(twists[:, :3] @ levelling.as_matrix().T, twists[:, 5])
    if np.isfinite(sigma[YAW]):
        cues.append("motion")
    change[ROTATION] = (Rotation.from_rotvec([0, 0, -heading_rad]) * levelling).as_rotvec()
    return Estimate(change, sigma, base_from_lidar.rotation.T, tuple(cues), advice)


def _is_turning(keyframe: Keyframe) -> bool:
    """Then the body leans, and what lies straight ahead is not the lane."""
    if keyframe.twist is None:
        return False
    speed_mps = max(np.hypot(*keyframe.twist[:2]), 1)
    return bool(abs(keyframe.twist[5]) > MAX_CURVATURE_PER_M * speed_mps)


def _heading(velocity: Array, yaw_rate: Array) -> tuple[float, float]:
    """The direction of travel, forwards or in reverse, and its sigma."""
    fast = np.hypot(velocity[:, 0], velocity[:, 1]) > MIN_SPEED_MPS
    if fast.sum() < MIN_FRAMES:
        return 0.0, np.inf
    # Squaring a complex number doubles its angle, which makes forwards and reverse alike.
    travel = velocity[fast, 0] + 1j * velocity[fast, 1]
    usual_rad = np.angle((travel**2).sum()) / 2
    travel = travel * np.exp(-1j * usual_rad)
    slip_rad = np.angle(travel**2) / 2
    curvature = yaw_rate[fast] / np.copysign(abs(travel), travel.real)

    # In a turn, every point ahead of the fixed axle slips inwards, by its lever times the curvature.
    design = np.column_stack([np.ones(len(slip_rad)), curvature])
    prior = np.diag([0, (YAW_BIAS_RAD / LEVER_SIGMA_M) ** 2])
    covariance = np.linalg.inv(design.T @ design / len(slip_rad) + prior)
    _, lever_m = covariance @ design.T @ slip_rad / len(slip_rad)
    offset_rad, scatter_rad = median_with_sigma(slip_rad - lever_m * curvature)
    return float(usual_rad + offset_rad), float(np.hypot(scatter_rad, YAW_BIAS_RAD) * np.sqrt(covariance[0, 0]))
