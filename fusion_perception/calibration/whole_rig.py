"""The whole rig from one survey: every sensor against the leading LiDAR, and that against the vehicle.

When the leader's extrinsics are corrected, another sensor either shared its error and goes along with it, or was
stated rightly and stays. Its own data decides which. A sensor whose data cannot tell does as the others do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from fusion_perception.calibration.camera import estimate_camera
from fusion_perception.calibration.doppler import doppler_sign
from fusion_perception.calibration.estimate import ROTATION, SIGMAS, Estimate
from fusion_perception.calibration.keyframes import Calibrations, Keyframe, SensorCalibration
from fusion_perception.calibration.lidar_pair import estimate_lidar
from fusion_perception.calibration.radar import estimate_radar
from fusion_perception.calibration.results import GROUND, VEHICLE, SensorResult
from fusion_perception.calibration.vehicle import estimate_vehicle
from fusion_perception.geometry.transform import Transform

# Sensors are often mounted this far from upright on purpose, so a smaller tilt does not tell which of them is wrong.
USUAL_TILT_RAD = np.radians(6.0)


class Choice(Enum):
    GOES_ALONG = auto()
    STAYS = auto()


class _Followers:
    """The sensors other than the leader. Their calibrations here are on the leader as the keyframes have it."""

    def __init__(self, keyframes: Sequence[Keyframe], stated: Calibrations, undo_shift: Transform) -> None:
        self.relative = dict(stated)
        self.choices: dict[str, Choice] = {}
        self._keyframes = keyframes
        self._stated = stated
        self._undo_shift = undo_shift
        self._estimates: dict[tuple[str, Choice], Estimate] = {}

    def candidate(self, name: str, choice: Choice) -> SensorCalibration:
        return self._stated[name] if choice is Choice.GOES_ALONG else self._stated[name].moved(self._undo_shift)

    def estimate(self, name: str, choice: Choice) -> Estimate:
        """Of what is left to correct after that choice. It is kept, since it takes seconds."""
        if (name, choice) not in self._estimates:
            calibrations = self.relative | {name: self.candidate(name, choice)}
            self._estimates[name, choice] = _estimate(self._keyframes, name, calibrations)
        return self._estimates[name, choice]

    def choice_by_data(self, name: str) -> Choice | None:
        """A second search is needed only where the two candidates lie too far apart for one."""
        for start in Choice:
            estimate = self.estimate(name, start)
            if estimate.shown[ROTATION].any():
                origin = self.candidate(name, start)
                misfit = {
                    choice: estimate.chi_square(origin.change_to(self.candidate(name, choice))) for choice in Choice
                }
                is_clear = abs(misfit[Choice.GOES_ALONG] - misfit[Choice.STAYS]) > SIGMAS**2
                return min(Choice, key=lambda choice: misfit[choice]) if is_clear else None
        return None

    def settle(self, name: str, choice: Choice) -> None:
        estimate = self.estimate(name, choice)
        self.choices[name] = choice
        self.relative[name] = self.candidate(name, choice).changed(estimate.own(estimate.sure))


def calibrate_rig(
    keyframes: Sequence[Keyframe],
    stated: Calibrations,
    base_height_m: float | None = None,
    earlier_shift: Transform | None = None,
) -> list[SensorResult]:
    """`earlier_shift` is a correction of the leader that `stated` already holds, with all others gone along."""
    leader, *others = stated
    first = _leader_result(keyframes, leader, stated[leader], base_height_m)
    shift = first.after.base_from_sensor @ first.before.base_from_sensor.inverse()
    undo_shift = shift.inverse() @ earlier_shift.inverse() if earlier_shift else shift.inverse()
    leader_moves = earlier_shift is not None or first.applied.any()

    # The LiDARs come first, since the others are held against their points.
    others.sort(key=lambda name: stated[name].kind != "lidar")
    followers = _Followers(keyframes, stated, undo_shift)
    for name in others:
        choice = followers.choice_by_data(name) if leader_moves else Choice.GOES_ALONG
        if choice:
            followers.settle(name, choice)
    by_data = list(followers.choices.values())
    for name in others:
        if name not in followers.choices:
            along = followers.candidate(name, Choice.GOES_ALONG).moved(shift)
            staying = followers.candidate(name, Choice.STAYS).moved(shift)
            followers.settle(name, _choice_without_data(by_data, along, staying))

    results = [first]
    for name in others:
        choice = followers.choices[name]
        estimate = followers.estimate(name, choice)
        relative = followers.relative[name]
        notes = []
        in_frames = any(name in keyframe.scans or name in keyframe.shots for keyframe in keyframes)
        if not in_frames:
            estimate = replace(estimate, advice={})  # Another drive would not help.
            is_depth = relative.kind == "depth"
            notes.append("Depth is not calibrated." if is_depth else "It was in no frame, and a warning says why.")
        if leader_moves and choice is Choice.GOES_ALONG:
            notes.append(f"It moves with {leader}, whose extrinsics were corrected.")
        result = SensorResult(name, leader, stated[name], relative.moved(shift), estimate, estimate.sure, relative)
        sign = doppler_sign(keyframes, name, followers.relative) if relative.kind == "radar" else None
        results.append(replace(result, doppler=sign, note=" ".join(notes), in_frames=in_frames))
    return results


def _choice_without_data(by_data: Sequence[Choice], along: SensorCalibration, staying: SensorCalibration) -> Choice:
    """Going along is the safe default, since it leaves the sensor on the leader's points as it was."""
    if by_data:
        most_stay = 2 * by_data.count(Choice.STAYS) > len(by_data)
        return Choice.STAYS if most_stay else Choice.GOES_ALONG
    return Choice.STAYS if _tilt_rad(along) > _tilt_rad(staying) + USUAL_TILT_RAD else Choice.GOES_ALONG


def _tilt_rad(calibration: SensorCalibration) -> float:
    """From the vertical to the nearest of the sensor's axes, so that one on its side or upside down has none."""
    return float(np.arccos(min(abs(calibration.base_from_sensor.rotation[2]).max(), 1)))


def _estimate(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> Estimate:
    match calibrations[name].kind:
        case "lidar":
            return estimate_lidar(keyframes, name, calibrations)
        case "depth":
            return Estimate()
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
