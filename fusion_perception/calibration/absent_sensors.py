"""The stated extrinsics of sensors that were in no frame, so that a correction does not leave them behind."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform
from fusion_perception.ingest.intrinsics_sources import IntrinsicsSources
from fusion_perception.preprocess.extrinsics import Extrinsics
from fusion_perception.recordings.recording import Recording


def absent_calibrations(
    recording: Recording, rig: Rig, sensors: Mapping[str, SensorEntry], known: Collection[str], extrinsics: Extrinsics
) -> dict[str, SensorCalibration]:
    """For the sensors that are not `known`, if the rig or static TF places them. `extrinsics` has seen a frame."""
    in_files = IntrinsicsSources(read_calibration(rig.calibration).cameras)
    in_files.expect({name: sensor for name, sensor in sensors.items() if sensor.kind == "camera"})
    found = {}
    for name, sensor in sensors.items():
        if name in known:
            continue
        first = next(recording.messages([sensor.topic]), None) if sensor.topic in recording.types else None
        frame_id = first.value.header.frame_id.lstrip("/") if first else ""
        frame_id = extrinsics.optical_frame(frame_id) if sensor.kind == "depth" else frame_id
        in_file = in_files.stated[name].pose if name in in_files.stated else None
        stated_pose = Transform(in_file.dst, frame_id, in_file.matrix) if in_file else None
        reading = Reading(name, sensor.kind, frame_id, 0, np.zeros(0), stated_pose=stated_pose)
        try:
            found[name] = SensorCalibration(sensor.kind, extrinsics.pose(reading))
        except NoTransform:
            continue
    return found
