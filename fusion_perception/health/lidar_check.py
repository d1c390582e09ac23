"""Checks a LiDAR's extrinsics against the ground that it sees, now and then."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fusion_perception.frames import Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform, rpy_deg
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.ground_agreement import (
    BASE_HEIGHT_M,
    BUMPY_DEG,
    LEVEL_DEG,
    MUCH_GROUND,
    SOME_GROUND,
    explain,
    fits,
    is_far,
    tilt_between,
)
from fusion_perception.health.ground_view import GroundView, surfaces, view_ground, view_ground_any_way, view_lane
from fusion_perception.health.pose_check import Verdict
from fusion_perception.health.slips import described
from fusion_perception.health.suspects import Suspect, suspects
from fusion_perception.preprocess.extrinsics import Extrinsics

EVERY_NS = 2_000_000_000
FIRST_CHECKS = 3
SEARCH_EVERY = 10  # checks, since a search fits the ground in 26 directions
MOVED = 0.03  # in any element of the pose's matrix
# One place may lean by more than the middle of several, and a verge by more than a road.
HASTY_DEG = 3.6
FEW_CHECKS = 5
ONE_SIDED_DEG = 8.0
# Where no extrinsics are given, only this much over a clear ground is worth a word.
LEANING_DEG = 10.0
RAISED_M = 0.4
OUTWEIGHS = 4  # times the ground that the pose has, another plane must be to refute it
_MOVE_TOGETHER = (
    "The sensors that agree with it must move with it, so take the rig file that `fusion-perception doctor` writes."
)


class Standing(Enum):
    OPEN = auto()  # too little ground has been seen to tell
    CONFIRMED = auto()  # from then on no wall or ramp can refute the pose
    SLIP = auto()  # the ground fits only if one link is read otherwise
    TURNED = auto()  # the ground lies in another direction, and no slip explains that


@dataclass(frozen=True, eq=False)
class SlipVerdict(Verdict):
    child_frame: str | None = None  # of the link in TF that has the slip; None if it is the rig file's `mount`


class LidarCheck:
    """For one pose of one LiDAR. Another pose takes a new check."""

    def __init__(self, pose: Transform, stamp_ns: int) -> None:
        self.verdict: Verdict | None = None
        self.ground: GroundView | None = None  # the middle one of the last few
        self._pose = pose
        self._standing = Standing.OPEN
        self._grounds: deque[GroundView] = deque(maxlen=9)
        self._checks = 0
        self._began_ns = stamp_ns
        self._checked_ns = stamp_ns

    def is_for(self, pose: Transform, stamp_ns: int) -> bool:
        """Some LiDARs never rest, so a moving one is checked anew only now and then, unless it was refuted."""
        if self._pose.dst != pose.dst:
            return False
        resting = abs(pose.matrix - self._pose.matrix).max() <= MOVED
        refuted = self._standing in (Standing.SLIP, Standing.TURNED)
        return bool(resting or (not refuted and abs(stamp_ns - self._began_ns) < EVERY_NS))

    def update(self, reading: Reading, pose: Transform, extrinsics: Extrinsics, others_agree: float | None) -> None:
        """`others_agree` is the height of the base by the other LiDARs."""
        if self._checks >= FIRST_CHECKS and 0 <= reading.stamp_ns - self._checked_ns < EVERY_NS:
            return
        self._checks += 1
        self._checked_ns = reading.stamp_ns
        sample = surfaces(reading.data)
        given = extrinsics.is_given(reading)
        found = view_ground(sample, pose)
        share = found.share if found else 0.0

        if self._standing is not Standing.CONFIRMED:
            possible = suspects(extrinsics, reading, pose) if given else ()
            if explained := explain(sample, pose, found, possible, others_agree):
                self._set(Standing.SLIP, _slip(reading.sensor, *explained))
            elif found and share >= MUCH_GROUND and fits(found):
                self._set(Standing.CONFIRMED)
            elif found and share >= MUCH_GROUND and found.tilt_deg < LEANING_DEG:
                self._set(Standing.OPEN)
            elif self._standing is not Standing.SLIP and (self._checks == 1 or self._checks % SEARCH_EVERY == 0):
                turned = _turned(reading.sensor, sample, pose, share)
                self._set(Standing.TURNED if turned else Standing.OPEN, turned)

        if self._standing in (Standing.OPEN, Standing.CONFIRMED) and found and share >= SOME_GROUND:
            self._grounds.append(view_lane(reading.data, found) if given else found)
            views = [view for view in self._grounds if view.on_lane] or list(self._grounds)
            self.ground = sorted(views, key=lambda view: view.tilt_deg)[(len(views) - 1) // 2]
            self.verdict = _mismatch(reading.sensor, self.ground, given, len(views))

    def _set(self, standing: Standing, verdict: Verdict | None = None) -> None:
        self._standing = standing
        self.verdict = verdict
        if verdict:
            self.ground = None
            self._grounds.clear()


def _slip(sensor: str, suspect: Suspect, found: GroundView) -> Verdict:
    heading = "" if suspect.slip.whole else " Check its yaw too, which the ground cannot show."
    text = (
        f"{suspect.text}: read so, the ground is level within {found.tilt_deg:.1f} degrees and "
        f"{found.base_height_m:.2f} m below {found.pose.dst!r}, so this LiDAR is not used as it is. "
        f"Correct it to {described(suspect.slip.meant)}.{heading}"
    )
    child_frame = None if suspect.rig_sensor else suspect.link.src
    return SlipVerdict(Diagnostic(sensor, Code.BAD_EXTRINSICS, text), found.pose, child_frame)


def _turned(sensor: str, sample: Array, pose: Transform, share: float) -> Verdict | None:
    found = view_ground_any_way(sample, pose)
    if not found or found.share < max(MUCH_GROUND, OUTWEIGHS * share) or found.height_m <= RAISED_M:
        return None
    levelled = found.levelled()
    text = (
        f"The ground is turned by {tilt_between(levelled, pose):.0f} degrees from level in {pose.dst!r}, so this LiDAR "
        f"is not used. Give its mount {_angles(levelled)} and its own heading, in TF or in a rig file; "
        "the base frame's z must point up."
    )
    return Verdict(Diagnostic(sensor, Code.BAD_EXTRINSICS, text), levelled)


def _mismatch(sensor: str, found: GroundView, given: bool, checks: int) -> Verdict | None:
    base = found.pose.dst
    clearly_leans = found.tilt_deg > LEANING_DEG and found.height_m > RAISED_M
    if clearly_leans or (given and found.tilt_deg > _max_tilt_deg(found, checks)):
        text = (
            f"The ground leans by {found.tilt_deg:.1f} degrees in {base!r}, where {'TF' if given else 'z'} "
            f"should make it level. This LiDAR would be level with {_angles(found.levelled())}. {_MOVE_TOGETHER}"
        )
        return Verdict(Diagnostic(sensor, Code.GROUND_MISMATCH if given else Code.GROUND_LEANS, text), found.levelled())
    if not given:
        return None
    evidence = (
        f"The LiDAR is {found.height_m:.2f} m above the ground, but its mount in {base!r} is {described(found.pose)}."
    )
    if is_far(found.pose):
        return Verdict(Diagnostic(sensor, Code.BAD_EXTRINSICS, f"{evidence} Correct its position, in metres."))
    if found.base_height_m < BASE_HEIGHT_M[0]:
        lowered = Transform.from_parts(base, base, np.eye(3), (0, 0, found.base_height_m)) @ found.pose
        text = f"{evidence} Correct its position, in metres. {_MOVE_TOGETHER}"
        return Verdict(Diagnostic(sensor, Code.GROUND_MISMATCH, text), lowered)
    return None


def _max_tilt_deg(found: GroundView, checks: int) -> float:
    """The vehicle stands level on its own lane. The rest of a cambered road, and a verge, may slope away from that."""
    if found.on_lane:
        return HASTY_DEG if checks < FEW_CHECKS else LEVEL_DEG
    return ONE_SIDED_DEG if found.one_sided else BUMPY_DEG


def _angles(pose: Transform) -> str:
    return f"the rpy {(rpy_deg(pose.rotation).round(1) + 0.0).tolist()} degrees"
