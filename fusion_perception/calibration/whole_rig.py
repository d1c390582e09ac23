"""The whole rig from one survey: every sensor against the leading LiDAR, and that against the vehicle."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fusion_perception.calibration.camera import estimate_camera
from fusion_perception.calibration.doppler import doppler_sign
from fusion_perception.calibration.estimate import ROTATION, Estimate
from fusion_perception.calibration.keyframes import Calibrations, Keyframe, SensorCalibration
from fusion_perception.calibration.lidar_pair import estimate_lidar
from fusion_perception.calibration.radar import estimate_radar
from fusion_perception.calibration.results import GROUND, VEHICLE, SensorResult
from fusion_perception.calibration.vehicle import estimate_vehicle


def calibrate_rig(
    keyframes: Sequence[Keyframe], stated: Calibrations, base_height_m: float | None = None
) -> list[SensorResult]:
    leader, *others = stated
    first = _leader_result(keyframes, leader, stated[leader], base_height_m)
    shift = first.after.base_from_sensor @ first.before.base_from_sensor.inverse()
    relative = dict(stated)
    results = [first]
    # The LiDARs come first, since the others are held against their points.
    for name in sorted(others, key=lambda name: stated[name].kind != "lidar"):
        before = stated[name]
        note = ""
        estimate = _estimate(keyframes, name, relative)
        if first.applied.any():
            note = f"It moves with {leader}, whose extrinsics were corrected."
            if not estimate.shown[ROTATION].any():
                # Perhaps only the leader's extrinsics were wrong, and by much.
                staying = before.moved(shift.inverse())
                again = _estimate(keyframes, name, relative | {name: staying})
                if again.shown[ROTATION].any():
                    estimate = again
                    relative[name] = staying
                    note = ""
        relative[name] = relative[name].changed(estimate.own(estimate.sure))
        after = relative[name].moved(shift)
        sign = doppler_sign(keyframes, name, relative) if before.kind == "radar" else None
        results.append(SensorResult(name, leader, before, after, estimate, estimate.sure, relative[name], sign, note))
    return results


def _estimate(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> Estimate:
    match calibrations[name].kind:
        case "lidar":
            return estimate_lidar(keyframes, name, calibrations)
        case "radar":
            return estimate_radar(keyframes, name, calibrations)
        case "camera":
            estimate = estimate_camera(keyframes, name, calibrations)
            for keyframe in keyframes:
                if name in keyframe.shots:
                    keyframe.shots[name].edge_image.forget_edges()
            return estimate


def _leader_result(
    keyframes: Sequence[Keyframe], name: str, stated: SensorCalibration, base_height_m: float | None
) -> SensorResult:
    extrinsics = stated.base_from_sensor
    if extrinsics.dst != extrinsics.src:
        estimate = estimate_vehicle(keyframes, stated, base_height_m)
        after = stated.changed(estimate.own(estimate.sure))
        return SensorResult(name, VEHICLE, stated, after, estimate, estimate.sure, stated)
    note = (
        "Its points are in the base frame itself, so there are no extrinsics to correct. The values would put that "
        "frame level on the ground; to use them, give this LiDAR a `mount` in a rig file."
    )
    estimate = estimate_vehicle(keyframes, stated, base_height_m=0.0)
    return SensorResult(name, GROUND, stated, stated, estimate, np.zeros(7), stated, note=note)
