"""A starter rig file: the sensors that were found, and the mounts that would mend what was wrong."""

from __future__ import annotations

from collections.abc import Mapping

from pydantic import ValidationError

from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.health.codes import Code
from fusion_perception.tools.doctor.repair import Repair, with_repair
from fusion_perception.tools.doctor.report import Report

_MISPLACED = {Code.NO_TRANSFORM, Code.NO_BASE_FRAME, Code.BAD_EXTRINSICS, Code.NOT_OPTICAL}


def starter_rig(rig: Rig, found: Mapping[str, SensorEntry], repair: Repair, report: Report) -> tuple[Rig, str]:
    """And the comment to put above it."""
    notes = [
        "A starter rig file. Use it with --rig, or rig:= in a launch file.",
        "Add the vehicle's outline, as in  body: {x_m: [-1.0, 3.7], y_m: [-1.0, 1.0], height_m: 2.0}",
    ]
    if repair.moved:
        notes.append(f"The mounts of {', '.join(repair.moved)} are repaired. They fit together, so take all or none.")
    repaired = with_repair(rig, found, repair)
    sensors = {}
    for name, entry in repaired.sensors.items():
        codes = {finding.code for finding in report.findings if finding.source == name}
        if codes & _MISPLACED and not entry.mount:
            notes.append(f"{name}: add  mount: {{xyz_m: [X, Y, Z], rpy_deg: [ROLL, PITCH, YAW]}}")
        if Code.NO_INTRINSICS in codes:
            notes.append(f"{name}: add  lens: {{width: W, height: H, fx: FX, fy: FY, cx: CX, cy: CY}}")
        values = entry.model_dump()
        if not rig.sensors:
            values["required"] = entry.kind == "lidar"
        try:
            sensors[name] = SensorEntry.model_validate(values)
        except ValidationError:
            notes.append(f"{entry.topic!r} is left out, since that is no valid name of a ROS 2 topic.")
    return repaired.model_copy(update={"sensors": sensors}), "\n".join(notes)
