"""Checks a LiDAR's mount against the ground, now and then. A slip that the ground confirms is put right."""

from __future__ import annotations

from collections import deque

from fusion_perception.frames import Diagnostic, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform, rpy_deg
from fusion_perception.health.explaining import (
    BASE_HEIGHT_M,
    LEVEL_DEG,
    MUCH_GROUND,
    SOME_GROUND,
    explain,
    fits,
    is_far,
    tilt_between,
)
from fusion_perception.health.footing import Footing, any_footing, footing, surfaces
from fusion_perception.health.slips import described
from fusion_perception.preprocess.extrinsics import Extrinsics, Suspect

EVERY_NS = 2_000_000_000
FIRST_CHECKS = 3
SEARCH_EVERY = 10
# one place may lean by more than the middle of several
HASTY_DEG = 3.6
FEW_CHECKS = 5
ONE_SIDED_DEG = 8.0
# where no mount is given, only this much over a clear ground is worth a word
LEANING_DEG = 10.0
RAISED_M = 0.4
OUTWEIGHS = 4  # times the ground that the mount has, another plane must be to refute it


class LidarCheck:
    def __init__(self) -> None:
        self.footing: Footing | None = None  # the middle one of the last few
        self.diagnostic: Diagnostic | None = None
        self.usable = True
        self.tilted = False
        self.suggested: Transform | None = None
        self._footings: deque[Footing] = deque(maxlen=9)
        self._pose: Transform | None = None
        self._repair: tuple[Suspect, Transform] | None = None  # and the pose before it
        self._checks = 0
        self._at_ns = 0
        self._moved_ns = 0
        self._confirmed = False

    def update(self, reading: Reading, mounts: Extrinsics, others_agree: float | None) -> None:
        """`others_agree` is the height of the base by the other LiDARs."""
        pose = mounts.pose(reading)
        moved = self._pose is None or abs(pose.matrix - self._pose.matrix).max() > 0.03
        new_base = self._pose is None or self._pose.dst != pose.dst
        if new_base or (moved and abs(reading.stamp_ns - self._moved_ns) >= EVERY_NS):  # some mounts never rest
            self._pose = pose
            self._repair = None
            self._confirmed = False
            self._checks = 0
            self._moved_ns = reading.stamp_ns
            self.diagnostic = None
            self.footing = None
            self.tilted = False
            self._footings.clear()
        if self._checks >= FIRST_CHECKS and 0 <= reading.stamp_ns - self._at_ns < EVERY_NS:
            return
        self._checks = self._checks + 1
        self._at_ns = reading.stamp_ns
        sample = surfaces(reading.data)
        given = mounts.is_given(reading)
        found = footing(sample, pose)
        if self._repair:
            suspect, before = self._repair
            stated = footing(sample, before)
            if stated and fits(stated) and stated.share > max(2 * (found.share if found else 0), MUCH_GROUND):
                mounts.repair(suspect, undo=True)  # it was a wall that passed for the ground
                found = stated
                self._pose = before
                self._repair = None
        elif (
            given
            and not self._confirmed
            and (explained := explain(sample, pose, found, mounts.suspects(reading, pose), others_agree))
        ):
            mounts.repair(explained[0])
            found = explained[1]
            self._pose = explained[0].pose
            self._repair = (explained[0], pose)
            self._footings.clear()
        share = found.share if found else 0.0
        self._confirmed |= bool(found and fits(found) and share >= MUCH_GROUND)
        if self._confirmed or self._repair or (share >= MUCH_GROUND and found and found.tilt_deg < LEANING_DEG):
            self.usable = True
        elif self._checks == 1 or self._checks % SEARCH_EVERY == 0:
            self._search(reading.sensor, sample, pose, share)
        if self.usable and found and share >= SOME_GROUND:
            self._footings.append(found)
            self._judge(reading.sensor, given)

    def _judge(self, sensor: str, given: bool) -> None:
        self.footing = found = sorted(self._footings, key=lambda each: each.tilt_deg)[(len(self._footings) - 1) // 2]
        base = found.pose.dst
        self.diagnostic = None
        self.suggested = None
        most_deg = HASTY_DEG if len(self._footings) < FEW_CHECKS else LEVEL_DEG
        self.tilted = given and found.tilt_deg > (ONE_SIDED_DEG if found.one_sided else most_deg)
        if self._repair:
            suspect = self._repair[0]
            self.suggested = found.pose
            unsure = (
                "" if suspect.slip.whole else ", but its heading cannot be told, so the planner topics have stopped"
            )
            text = (
                f"{suspect.text}: read so, the ground is level within {found.tilt_deg:.1f} degrees and "
                f"{found.base_height_m:.2f} m below {base!r}, and it is used so{unsure}. "
                f"Correct it to {described(suspect.slip.meant)}."
            )
            self.diagnostic = Diagnostic(sensor, "mount", text, error=not suspect.slip.whole)
        elif self.tilted or (found.tilt_deg > LEANING_DEG and found.height_m > RAISED_M):
            self.suggested = found.levelled()
            text = (
                f"The ground leans by {found.tilt_deg:.1f} degrees in {base!r}, where {'TF' if given else 'z'} "
                f"should make it level. Give the LiDAR's mount {_angles(self.suggested)}, in TF or in a rig file."
            )
            self.diagnostic = Diagnostic(sensor, "ground" if given else "leaning", text)
        elif given and (found.base_height_m < BASE_HEIGHT_M[0] or is_far(found.pose)):
            text = (
                f"The LiDAR is {found.height_m:.2f} m above the ground, but its mount in {base!r} is "
                f"{described(found.pose)}. Correct its position, in metres."
            )
            self.diagnostic = Diagnostic(sensor, "ground", text)

    def _search(self, sensor: str, sample: Array, pose: Transform, share: float) -> None:
        found = any_footing(sample, pose)
        self.usable = True
        self.diagnostic = None
        self.suggested = None
        if found and found.share >= max(MUCH_GROUND, OUTWEIGHS * share) and found.height_m > RAISED_M:
            self.usable = False
            self.suggested = found.levelled()
            off_deg = tilt_between(self.suggested, pose)
            text = (
                f"The ground is turned by {off_deg:.0f} degrees from level in {pose.dst!r}, so this LiDAR is not used. "
                f"Give its mount {_angles(self.suggested)} and its own heading, in TF or in a rig file; "
                "the base frame's z must point up."
            )
            self.diagnostic = Diagnostic(sensor, "mount", text)


def _angles(pose: Transform) -> str:
    return f"the rpy {(rpy_deg(pose.rotation).round(1) + 0.0).tolist()} degrees"
