"""A starter rig file: the sensors that were found, and the mounts that would mend what was wrong."""

from __future__ import annotations

from contextlib import suppress

from pydantic import ValidationError

from fusion_perception.config.rig import Mount, Rig, SensorEntry
from fusion_perception.health.codes import Code
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.doctor.report import Report

_MISPLACED = {Code.NO_TRANSFORM, Code.NO_BASE_FRAME, Code.BAD_EXTRINSICS, Code.NOT_OPTICAL}


def starter_rig(rig: Rig, pipeline: OfflineRunner, report: Report) -> tuple[Rig, str]:
    """And the comment to put above it."""
    notes = [
        "A starter rig file. Use it with --rig, or rig:= in a launch file.",
        "Add the vehicle's outline, as in  body: {x_m: [-1.0, 3.7], y_m: [-1.0, 1.0], height_m: 2.0}",
    ]
    sensors = {}
    verdicts = pipeline.preprocessor.extrinsics_checks.verdicts
    for name, found in pipeline.synchroniser.sensors.items():
        values = found.model_dump() | ({} if rig.sensors else {"required": found.kind == "lidar"})
        pose = verdict.suggested if (verdict := verdicts.get(name)) else None
        faults = {f.code for f in report.findings if f.source == name}
        with suppress(ValidationError):
            if pose and (pose.dst == rig.base_frame or found.kind == "lidar"):
                values["mount"] = Mount.of(pose, found.kind)
                notes.append(f"{name}: the mount below is what would explain its fault. Check it.")
        if faults & _MISPLACED and not values["mount"]:
            notes.append(f"{name}: add  mount: {{xyz_m: [X, Y, Z], rpy_deg: [ROLL, PITCH, YAW]}}")
        if Code.NO_INTRINSICS in faults:
            notes.append(f"{name}: add  lens: {{width: W, height: H, fx: FX, fy: FY, cx: CX, cy: CY}}")
        try:
            sensors[name] = SensorEntry.model_validate(values)
        except ValidationError:
            notes.append(f"{found.topic!r} is left out, since that is no valid name of a ROS 2 topic.")
    return rig.model_copy(update={"sensors": sensors}), "\n".join(notes)
