"""The leading LiDAR against the vehicle: height, roll and pitch from the ground, and yaw from where it drives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.calibration.estimate import PITCH, ROLL, YAW, Estimate, Z, middle
from fusion_perception.calibration.keyframes import Keyframe, SensorCalibration
from fusion_perception.geometry.arrays import Array

# Load, tyres and the road's camber tilt a vehicle, and its wheels never point quite straight.
TILT_BIAS_RAD = np.radians(0.4)
YAW_BIAS_RAD = np.radians(0.3)
HEIGHT_BIAS_M = 0.03
SLOWEST_MPS = 2.0
FEWEST = 5
LEVER_M = 2.0  # how far the base frame may lie from the axle that does not steer
SHARPEST = 0.02  # radians for each metre
LOWEST_AXLE_M = 0.2
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, Z), "Record 20 s or more on an even road that the LiDAR sees."),
    YAW: "Record an unbroken drive at over 2 m/s, mostly straight, past buildings or poles.",
}


def estimate_vehicle(
    keyframes: Sequence[Keyframe], seat: SensorCalibration, base_height_m: float | None = None
) -> Estimate:
    """The change that levels the base frame and points it ahead. Its height is over the ground; 0 unless given."""
    change = np.zeros(7)
    sigma = np.full(7, np.inf)
    advice = dict(ADVICE)
    cues = []
    level = Rotation.identity()
    planes = np.array([keyframe.lane for keyframe in keyframes if keyframe.lane is not None and not _turning(keyframe)])
    if len(planes) >= FEWEST:
        cues.append("ground")
        mount = seat.base_from_sensor.translation_m
        (*up, height), scatter = middle(np.column_stack([planes[:, :3], planes @ (*mount, 1)]))
        level = Rotation.align_vectors([[0, 0, 1]], [up])[0]
        sigma[[PITCH, ROLL]] = np.hypot(scatter[:2], TILT_BIAS_RAD)
        change[Z] = height - mount[2] - (base_height_m or 0)
        sigma[Z] = np.hypot(scatter[3], HEIGHT_BIAS_M)
        if base_height_m is None and change[Z] > LOWEST_AXLE_M:
            sigma[Z] = np.inf
            advice[Z] = (
                f"{seat.base_from_sensor.dst!r} lies {change[Z]:.2f} m above the ground, which may be meant, as at an "
                "axle. Give its true height with --base-height-m; 0 puts it on the ground."
            )
    twists = np.array([m.twist for m in keyframes if m.lidar_step_s and m.twist is not None]).reshape(-1, 6)
    heading, sigma[YAW] = _heading(twists[:, :3] @ level.as_matrix().T, twists[:, 5])
    if np.isfinite(sigma[YAW]):
        cues.append("motion")
    change[:3] = (Rotation.from_rotvec([0, 0, -heading]) * level).as_rotvec()
    return Estimate(change, sigma, seat.base_from_sensor.rotation.T, tuple(cues), advice)


def _turning(keyframe: Keyframe) -> bool:
    """Then the body leans, and what lies straight ahead is not the lane."""
    twist = keyframe.twist
    return twist is not None and bool(abs(twist[5]) > SHARPEST * max(np.hypot(*twist[:2]), 1))


def _heading(velocity: Array, turning: Array) -> tuple[float, float]:
    """The direction of travel, forwards or in reverse, and its standard deviation."""
    fast = np.hypot(velocity[:, 0], velocity[:, 1]) > SLOWEST_MPS
    if fast.sum() < FEWEST:
        return 0.0, np.inf
    travel = velocity[fast, 0] + 1j * velocity[fast, 1]
    usual = np.angle((travel**2).sum()) / 2
    travel = travel * np.exp(-1j * usual)
    slip = np.angle(travel**2) / 2
    curvature = turning[fast] / np.copysign(abs(travel), travel.real)
    # In a turn, every point ahead of the fixed axle slips inwards, in proportion to the curvature.
    design = np.column_stack([np.ones(len(slip)), curvature])
    covariance = np.linalg.inv(design.T @ design / len(slip) + np.diag([0, (YAW_BIAS_RAD / LEVER_M) ** 2]))
    lever = (covariance @ design.T @ slip / len(slip))[1]
    offset, scatter = middle(slip - lever * curvature)
    return float(usual + offset), float(np.hypot(scatter, YAW_BIAS_RAD) * np.sqrt(covariance[0, 0]))
