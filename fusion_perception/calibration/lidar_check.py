"""Checks a LiDAR's mount against the ground, now and then. A slip that the ground confirms is put right."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

import numpy as np

from fusion_perception.calibration.footing import Footing, any_footing, footing, surfaces
from fusion_perception.calibration.mounts import Mounts, Suspect
from fusion_perception.calibration.slips import LONGEST_M, described
from fusion_perception.frames import Problem, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform, rpy_deg

EVERY_NS, FIRST_CHECKS, SEARCH_EVERY = 2_000_000_000, 3, 10
LEVEL_DEG = 3.0  # braking and the camber of a road stay under this
LEANING_DEG = 10.0  # where no mount is given, only this much is worth a word
BASE_HEIGHT_M = (-0.5, 1.3)  # on the ground, at an axle, or at an IMU
SOME_GROUND, MUCH_GROUND = 0.08, 0.15


class LidarCheck:
    def __init__(self) -> None:
        self.footing: Footing | None = None  # the middle one of the last few
        self.problem: Problem | None = None
        self.usable, self.tilted = True, False
        self.suggested: Transform | None = None
        self._footings: deque[Footing] = deque(maxlen=9)
        self._pose: Transform | None = None
        self._repair: tuple[Suspect, Transform] | None = None  # and the pose before it
        self._checks, self._at_ns, self._confirmed = 0, 0, False

    def update(self, reading: Reading, mounts: Mounts, others_agree: float | None) -> None:
        """`others_agree` is the height of the base by the other LiDARs."""
        pose = mounts.pose(reading)
        if self._pose is None or abs(pose.matrix - self._pose.matrix).max() > 0.03:
            self._pose, self._repair, self._confirmed, self._checks = pose, None, False, min(self._checks, 1)
            self._footings.clear()
            self._at_ns -= EVERY_NS
        if self._checks >= FIRST_CHECKS and 0 <= reading.stamp_ns - self._at_ns < EVERY_NS:
            return
        self._checks, self._at_ns = self._checks + 1, reading.stamp_ns
        sample, given = surfaces(reading.data), mounts.is_given(reading)
        found = footing(sample, pose)
        if self._repair:
            suspect, before = self._repair
            stated = footing(sample, before)
            if stated and _fits(stated) and stated.share > max(2 * (found.share if found else 0), MUCH_GROUND):
                mounts.repair(suspect, undo=True)  # it was a wall that passed for the ground
                found, self._pose, self._repair = stated, before, None
        elif (
            given
            and not self._confirmed
            and (explained := _explain(sample, found, mounts.suspects(reading, pose), others_agree))
        ):
            mounts.repair(explained[0])
            found, self._pose, self._repair = explained[1], explained[0].pose, (explained[0], pose)
            self._footings.clear()
        if found and found.share >= SOME_GROUND:
            self._confirmed |= _fits(found) and found.share >= MUCH_GROUND
            self._footings.append(found)
        if self._footings:
            self._judge(reading.sensor, given)
        elif self._checks == 1 or self._checks % SEARCH_EVERY == 0:
            self._search(reading.sensor, sample, pose)

    def _judge(self, sensor: str, given: bool) -> None:
        self.footing = found = sorted(self._footings, key=lambda each: each.tilt_deg)[(len(self._footings) - 1) // 2]
        base, self.usable, self.problem, self.suggested = found.pose.dst, True, None, None
        self.tilted = given and found.tilt_deg > LEVEL_DEG
        if self._repair:
            suspect, self.suggested = self._repair[0], found.pose
            unsure = (
                "" if suspect.slip.whole else ", but its heading cannot be told, so the planner topics have stopped"
            )
            text = (
                f"{suspect.text}: read so, the ground is level within {found.tilt_deg:.1f} degrees and "
                f"{found.base_height_m:.2f} m below {base!r}, and it is used so{unsure}. "
                f"Correct it to {described(suspect.slip.meant)}."
            )
            self.problem = Problem(sensor, "mount", text, error=not suspect.slip.whole)
        elif self.tilted or found.tilt_deg > LEANING_DEG:
            self.suggested = found.levelled()
            text = (
                f"The ground leans by {found.tilt_deg:.1f} degrees in {base!r}, where {'TF' if given else 'z'} "
                f"should make it level. Give the LiDAR's mount {_angles(self.suggested)}, in TF or in a rig file."
            )
            self.problem = Problem(sensor, "ground", text)
        elif given and (found.base_height_m < BASE_HEIGHT_M[0] or _is_far(found.pose)):
            text = (
                f"The LiDAR is {found.height_m:.2f} m above the ground, but its mount in {base!r} is "
                f"{described(found.pose)}. Correct its position, in metres."
            )
            self.problem = Problem(sensor, "ground", text)

    def _search(self, sensor: str, sample: Array, pose: Transform) -> None:
        found = any_footing(sample, pose)
        self.usable, self.problem, self.suggested = True, None, None
        if found and found.share >= MUCH_GROUND:
            self.usable, self.suggested = False, found.levelled()
            off_deg = np.degrees(np.arccos(np.clip(self.suggested.rotation[2] @ pose.rotation[2], -1, 1)))
            text = (
                f"The ground is turned by {off_deg:.0f} degrees from level in {pose.dst!r}, so this LiDAR is not used. "
                f"Give its mount {_angles(self.suggested)} and its own heading, in TF or in a rig file; "
                "the base frame's z must point up."
            )
            self.problem = Problem(sensor, "mount", text)


def _angles(pose: Transform) -> str:
    return f"the rpy {(rpy_deg(pose.rotation).round(1) + 0.0).tolist()} degrees"


def _is_far(pose: Transform) -> bool:
    return bool(np.linalg.norm(pose.translation_m) > LONGEST_M and pose.src not in ("map", "odom"))


def _fits(found: Footing, strictly: bool = False) -> bool:
    """A base may be as high as its LiDAR, but hardly far above it."""
    sunk = (strictly or (found.pose.translation_m[2] < -0.2 and "base" in found.pose.dst)) and (
        found.base_height_m > BASE_HEIGHT_M[1] and abs(found.pose.translation_m[2]) > 0.2
    )
    return (
        found.tilt_deg < LEVEL_DEG and found.base_height_m > BASE_HEIGHT_M[0] and not sunk and not _is_far(found.pose)
    )


def _explain(
    sample: Array, stated: Footing | None, suspects: Iterable[Suspect], others_agree: float | None
) -> tuple[Suspect, Footing] | None:
    least = SOME_GROUND
    if stated:
        vouched = others_agree is not None and abs(stated.base_height_m - others_agree) < 0.3
        fits = _fits(stated) or (vouched and stated.tilt_deg < LEVEL_DEG)
        if fits and stated.share >= MUCH_GROUND:
            suspects = [suspect for suspect in suspects if suspect.slip.evident]
        least = max(least, stated.share * (2 if fits and stated.share < MUCH_GROUND else 0.8))
    tried = [(suspect, footing(sample, suspect.pose)) for suspect in suspects]
    fitting = [
        (suspect, found)
        for suspect, found in tried
        if found and _fits(found, strictly=True) and found.share >= (SOME_GROUND if suspect.slip.evident else least)
    ]

    def doubt(pair: tuple[Suspect, Footing]) -> tuple[bool, bool, float]:
        return not pair[0].slip.evident, not pair[0].slip.whole, pair[1].tilt_deg + abs(pair[1].base_height_m)

    return min(fitting, key=doubt, default=None)
