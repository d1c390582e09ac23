"""Extrinsics that mend what `doctor` found, and that keep together the sensors which agree with each other."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from fusion_perception.calibration.absent_sensors import absent_calibrations
from fusion_perception.calibration.keyframes import Calibrations, SensorCalibration, same_extrinsics
from fusion_perception.calibration.survey import survey
from fusion_perception.calibration.whole_rig import calibrate_rig
from fusion_perception.config.rig import Mount, Rig, SensorEntry
from fusion_perception.detectors.protocol import Detector
from fusion_perception.frames import OPTICAL_KINDS, Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code
from fusion_perception.health.lidar_check import SlipVerdict
from fusion_perception.health.pose_check import Verdict
from fusion_perception.preprocess.extrinsics import Extrinsics
from fusion_perception.recordings.recording import Recording
from fusion_perception.runner import OfflineRunner

MAX_KEYFRAMES = 40
# These tell that extrinsics are off, but not exactly by how much, so the estimators of `calibrate` are run.
TO_MEASURE = (
    Code.GROUND_MISMATCH,
    Code.GROUND_LEANS,
    Code.TRAVEL_MISMATCH,
    Code.IMAGE_MISMATCH,
    Code.DISAGREES,
    Code.DRIFTED,
    Code.DRIFT_CORRECTED,
    Code.DRIFT_REPORTED,
)


@dataclass(frozen=True)
class Repair:
    base_frame: str
    mounts: dict[str, Mount]
    moved: tuple[str, ...] = ()  # the sensors whose mounts differ from their stated extrinsics


def find_repair(
    recording: Recording, rig: Rig, examined: OfflineRunner, codes: Collection[str], detector: Callable[[], Detector]
) -> Repair:
    """`examined` has been through the recording, and `codes` are those of its findings."""
    checks = examined.preprocessor.extrinsics_checks
    extrinsics = examined.preprocessor.placer.extrinsics
    sensors = examined.synchroniser.sensors
    ranked = [name for name in examined.synchroniser.by_rank() if name in checks.poses]
    if not ranked:
        return Repair(rig.base_frame, {})
    stated = {name: SensorCalibration(sensors[name].kind, checks.poses[name]) for name in ranked}
    stated |= absent_calibrations(recording, rig, sensors, stated, extrinsics)
    leader, *others = stated
    base = stated[leader].base_from_sensor.dst
    verdicts = {name: verdict for name, verdict in checks.verdicts.items() if verdict}
    suggested = {name: verdict.suggested for name, verdict in verdicts.items() if verdict.suggested}

    mended = dict(stated) | {name: SensorCalibration(sensors[name].kind, pose) for name, pose in suggested.items()}
    to_measure = sensors[leader].kind == "lidar" and any(code in TO_MEASURE for code in codes)
    tilt_shift = None
    if leader in suggested and sensors[leader].kind == "lidar":
        shift = suggested[leader] @ stated[leader].base_from_sensor.inverse()
        cause = verdicts[leader]
        if base == stated[leader].base_from_sensor.src:
            base = rig.base_frame  # Its own frame stood in for the base, and it now needs one to be level in.
        if cause.diagnostic.code in TO_MEASURE:
            # All go along for now, and the measurement takes back those that were right.
            tilt_shift = shift
            for name in others:
                has_own_slip = name in suggested and verdicts[name].diagnostic.code not in TO_MEASURE
                mended[name] = (mended if has_own_slip else stated)[name].moved(shift)
            to_measure = True
        else:
            for name in others:
                if _shares_the_fault(name, stated[name], shift, cause, extrinsics):
                    mended[name] = stated[name].moved(shift)
            to_measure = False  # With the leader unused, the other findings say little.

    base = base or rig.base_frame
    if to_measure:
        trial = with_repair(rig, sensors, Repair(base, _mounts(mended)))
        mended |= _measured(recording, trial, mended, tilt_shift, detector())
    moved = {name: each for name, each in mended.items() if not _same_place(each, stated[name])}
    if not moved:
        return Repair(rig.base_frame, {})
    # A sensor that stays needs a mount too, in case it is placed by way of the leader.
    pinned = mended if to_measure and leader in moved else moved
    return Repair(base, _mounts(pinned), tuple(moved))


def with_repair(rig: Rig, sensors: Mapping[str, SensorEntry], repair: Repair) -> Rig:
    mounted = {name: sensors[name].model_copy(update={"mount": mount}) for name, mount in repair.mounts.items()}
    return rig.model_copy(update={"base_frame": repair.base_frame, "sensors": {**sensors, **mounted}})


def _shares_the_fault(
    name: str, stated: SensorCalibration, shift: Transform, cause: Verdict, extrinsics: Extrinsics
) -> bool:
    """Of a leader that is far off: by the link that has the slip, or else by whether the shift stands it upright."""
    if not isinstance(cause, SlipVerdict):
        return _uprightness(stated.moved(shift)) > _uprightness(stated)
    reading = Reading(name, stated.kind, stated.base_from_sensor.src, 0, np.zeros(0))
    children = {link.src for link, _, _ in extrinsics.links(reading)}
    return cause.child_frame in children and not extrinsics.rig_mount(reading)


def _uprightness(calibration: SensorCalibration) -> float:
    """The cosine between the sensor's up and the vehicle's. In an optical frame, up is -y."""
    _, y, z = calibration.base_from_sensor.rotation[2]
    return float(-y if calibration.kind in OPTICAL_KINDS else z)


def _measured(
    recording: Recording, trial: Rig, mended: Calibrations, tilt_shift: Transform | None, detector: Detector
) -> dict[str, SensorCalibration]:
    runner = OfflineRunner(recording, trial)
    frames = ((frame, sample.mounted) for frame, sample in runner.preprocessed())
    seen = survey(frames, detector.detect, min(runner.sweeps, MAX_KEYFRAMES))
    if not seen.keyframes or next(iter(seen.calibrations)) != next(iter(mended)):
        return {}
    base = trial.base_frame
    calibrations = {
        name: SensorCalibration(each.kind, _in_frame(base, each.base_from_sensor)) for name, each in mended.items()
    }
    earlier_shift = Transform(base, base, tilt_shift.matrix) if tilt_shift else None
    return {result.name: result.after for result in calibrate_rig(seen.keyframes, calibrations, None, earlier_shift)}


def _in_frame(base: str, pose: Transform) -> Transform:
    return Transform(base, pose.src, pose.matrix)


def _same_place(one: SensorCalibration, other: SensorCalibration) -> bool:
    return same_extrinsics(_in_frame("", one.base_from_sensor), _in_frame("", other.base_from_sensor))


def _mounts(calibrations: Calibrations) -> dict[str, Mount]:
    mounts = {}
    for name, calibration in calibrations.items():
        try:
            mounts[name] = Mount.of(calibration.base_from_sensor, calibration.kind)
        except ValidationError:  # It lies further away than a rig file allows, and has a finding of its own.
            continue
    return mounts
