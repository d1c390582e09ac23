"""Whether a camera's or a radar's pose can be true, and which slip explains one that cannot."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fusion_perception.frames import OPTICAL_KINDS, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.ground_view import GroundView
from fusion_perception.health.slips import LONGEST_M, described
from fusion_perception.health.suspects import suspects
from fusion_perception.preprocess.extrinsics import Extrinsics

# These are sines and cosines against the base frame's z.
MAX_PITCH = 0.866  # a camera that looks further up or down sees no road user
MAX_USUAL_RISE = 0.5  # of a camera's optical axis
MAX_USUAL_DIP = 0.75
MAX_USUAL_ROLL = 0.34
MIN_LIKELY_UPRIGHT = 0.75  # of a pose that is offered as what was meant
MAX_LIKELY_ROLL = 0.17
MIN_HEIGHT_M = -0.25


@dataclass(frozen=True, eq=False)
class Verdict:
    diagnostic: Diagnostic
    suggested: Transform | None = None  # the pose that was probably meant. Only `doctor` acts on it.
    # The same numbers describe a camera that truly hangs at a roll.
    may_be_rolled: bool = field(default=False, kw_only=True)


def check_pose(reading: Reading, pose: Transform, extrinsics: Extrinsics, ground: GroundView | None) -> Verdict | None:
    """None where nothing speaks against it."""
    camera = reading.kind == "camera"
    fault = _fault(reading, pose, ground)
    # Few cameras hang at a roll or look steeply up or down, so that counts where a slip explains it.
    rolled = camera and (_roll(reading, pose) > MAX_USUAL_ROLL or pose.rotation[2, 1] > 0)
    steep = camera and not -MAX_USUAL_DIP < pose.rotation[2, 2] < MAX_USUAL_RISE
    possible = [each for each in suspects(extrinsics, reading, pose) if fault or rolled or steep or each.slip.evident]
    fitting = [each for each in possible if each.slip.whole and _is_likely(reading, each.pose, ground)]
    best = min(fitting, key=lambda each: (not each.slip.evident, _roll(reading, each.pose)), default=None)
    evident = best is not None and best.slip.evident
    unused = f"so this {reading.kind} is not used"

    optical = _turned(pose, BODY_FROM_OPTICAL)
    if fault and reading.kind in OPTICAL_KINDS and not evident and _is_likely(reading, optical, ground):
        text = (
            f"Its images carry {reading.frame_id!r}, which is a body frame (x forward, z up), {unused}. "
            "Give them an optical frame (z forward, y down): from the body frame, turn by rpy -90, 0, -90 degrees."
        )
        return Verdict(Diagnostic(reading.sensor, Code.NOT_OPTICAL, text), optical)
    if best:
        text = f"{best.text}{f': {fault}' if fault else ''}, {unused}. Correct it to {described(best.slip.meant)}."
        may_be_rolled = rolled and not (fault or evident)
        return Verdict(Diagnostic(reading.sensor, Code.BAD_EXTRINSICS, text), best.pose, may_be_rolled=may_be_rolled)
    turned_twice = rolled and _is_likely(reading, _turned(pose, BODY_FROM_OPTICAL.T), ground)
    if fault or turned_twice:
        text = (
            f"With {described(pose)} in {pose.dst!r} {fault or 'it lies on its side'}, {unused}. Check that its links "
            "give the child's pose in the parent, in metres and radians, with quaternions as x, y, z, w. A camera's "
            "frame must be optical (z forward, y down); in a rig file, a mount that already has that turn needs "
            "`axes: optical`."
        )
        return Verdict(Diagnostic(reading.sensor, Code.BAD_EXTRINSICS, text), None, may_be_rolled=not fault)
    return None


def _turned(pose: Transform, rotation: Array) -> Transform:
    return Transform.from_parts(pose.dst, pose.src, pose.rotation @ rotation, pose.translation_m)


def _fault(reading: Reading, pose: Transform, ground: GroundView | None) -> str:
    if (distance_m := np.linalg.norm(pose.translation_m)) > LONGEST_M:
        return f"it is {distance_m:.0f} m from the vehicle"
    if reading.kind == "camera" and abs(pose.rotation[2, 2]) > MAX_PITCH:
        return f"it looks straight {'up' if pose.rotation[2, 2] > 0 else 'down'}"
    if reading.kind == "depth" and pose.rotation[2, 2] > MAX_PITCH:  # it may well look down at the floor
        return "it looks straight up"
    if ground and (height_m := ground.base_height_m + ground.up @ pose.translation_m) < MIN_HEIGHT_M:
        return f"it lies {-height_m:.1f} m under the ground"
    return ""


def _roll(reading: Reading, pose: Transform) -> float:
    return float(abs(pose.rotation[2, 0 if reading.kind in OPTICAL_KINDS else 1]))


def _is_likely(reading: Reading, pose: Transform, ground: GroundView | None) -> bool:
    up = -pose.rotation[2, 1] if reading.kind in OPTICAL_KINDS else abs(pose.rotation[2, 2])
    return not _fault(reading, pose, ground) and up > MIN_LIKELY_UPRIGHT and _roll(reading, pose) < MAX_LIKELY_ROLL
