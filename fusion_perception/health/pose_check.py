"""Whether a camera's or a radar's pose can be true, and which slip explains one that cannot."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.ground_view import GroundView
from fusion_perception.health.slips import LONGEST_M, described
from fusion_perception.health.suspects import suspects
from fusion_perception.preprocess.extrinsics import UPRIGHT, Extrinsics

# a pose that explains a fault must be better than that
STRAIGHT = 0.75
MAX_ROLL = 0.17
BURIED_M = -0.25


@dataclass(frozen=True, eq=False)
class Verdict:
    diagnostic: Diagnostic
    suggested: Transform | None = None  # the pose that was probably meant. Only `doctor` acts on it.


def check_pose(reading: Reading, pose: Transform, extrinsics: Extrinsics, ground: GroundView | None) -> Verdict | None:
    """None where nothing speaks against it."""
    fault = _fault(reading, pose, ground)
    possible = list(suspects(extrinsics, reading, pose))
    # Few cameras lean or look steeply up or down, so that counts where a slip explains it.
    odd = reading.kind == "camera" and (
        _roll(reading, pose) > 2 * MAX_ROLL or not -STRAIGHT < pose.rotation[2, 2] < UPRIGHT
    )
    if not (fault or odd):
        possible = [suspect for suspect in possible if suspect.slip.evident]
    fitting = [s for s in possible if s.slip.whole and _is_likely(reading, s.pose, ground)]
    best = min(fitting, key=lambda s: (not s.slip.evident, _roll(reading, s.pose)), default=None)
    unused = f"so this {reading.kind} is not used"
    optical = Transform.from_parts(pose.dst, pose.src, pose.rotation @ BODY_FROM_OPTICAL, pose.translation_m)
    if fault and reading.kind == "camera" and not (best and best.slip.evident) and _is_likely(reading, optical, ground):
        text = (
            f"Its images carry {reading.frame_id!r}, which is a body frame (x forward, z up), {unused}. "
            "Give them an optical frame (z forward, y down): from the body frame, turn by rpy -90, 0, -90 degrees."
        )
        return Verdict(Diagnostic(reading.sensor, Code.NOT_OPTICAL, text), optical)
    if best:
        text = f"{best.text}{f': {fault}' if fault else ''}, {unused}. Correct it to {described(best.slip.meant)}."
        return Verdict(Diagnostic(reading.sensor, Code.BAD_EXTRINSICS, text), best.pose)
    if fault:
        text = (
            f"With {described(pose)} in {pose.dst!r} {fault}, {unused}. Check that its links give the child's pose in "
            "the parent, in metres and radians, with quaternions as x, y, z, w. A camera's frame must be optical "
            "(z forward, y down); in a rig file, a mount that already has that turn needs `axes: optical`."
        )
        return Verdict(Diagnostic(reading.sensor, Code.BAD_EXTRINSICS, text), None)
    return None


def _fault(reading: Reading, pose: Transform, ground: GroundView | None) -> str:
    if (distance_m := np.linalg.norm(pose.translation_m)) > LONGEST_M:
        return f"it is {distance_m:.0f} m from the vehicle"
    if reading.kind == "camera" and -pose.rotation[2, 1] < UPRIGHT:
        return "the image's down does not point down"
    if ground and (height_m := ground.base_height_m + ground.up @ pose.translation_m) < BURIED_M:
        return f"it lies {-height_m:.1f} m under the ground"
    return ""


def _roll(reading: Reading, pose: Transform) -> float:
    return float(abs(pose.rotation[2, 0 if reading.kind == "camera" else 1]))


def _is_likely(reading: Reading, pose: Transform, ground: GroundView | None) -> bool:
    up = -pose.rotation[2, 1] if reading.kind == "camera" else abs(pose.rotation[2, 2])
    return not _fault(reading, pose, ground) and up > STRAIGHT and _roll(reading, pose) < MAX_ROLL
