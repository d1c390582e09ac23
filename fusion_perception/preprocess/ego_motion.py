"""The vehicle's motion from frame to frame, by the best source that works: TF, a topic, or the LiDAR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusion_perception.frames import LONGEST_PERIOD_NS, Ego, PoseFix
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.lidar_odometry import LidarOdometry, PlacedSweep

ODOM_FRAME = "odom"
LOOK_BACK_NS = 100_000_000  # for a speed in the very first frame
BRIDGE_NS = 350_000_000  # the last twist stands in for so long when no source can be believed
MAX_SPEED_MPS = 90.0
# A step is a jump if it strays from the last twist by more than a slack, plus what an acceleration can add.
MAX_ACCELERATION_MPS2 = 8.0
MAX_YAW_ACCELERATION_RPS2 = 0.5
SLACK = {False: (0.6, 0.05), True: (0.1, 0.003)}  # metres and radians, by whether the source may jump


@dataclass(frozen=True, eq=False)
class _Before:
    stamp_ns: int
    ego: Ego
    sweep: PlacedSweep | None
    poses: dict[str, Transform]  # by source
    measured_ns: int


class EgoMotion:
    def __init__(self) -> None:
        self.lost = False  # whether the last frame followed closely on another, and yet its motion is unknown
        self._lidar = LidarOdometry()
        self._before: _Before | None = None

    def stamps_needed(self, stamp_ns: int) -> set[int]:
        return {stamp_ns - LOOK_BACK_NS, *([self._before.stamp_ns] if self._before else [])}

    def advance(
        self, stamp_ns: int, base: str, fixes: Sequence[PoseFix], sweep: PlacedSweep | None, world: Transform | None
    ) -> Ego:
        """Fixes come best first."""
        before = self._before
        if before and (before.stamp_ns >= stamp_ns or before.ego.odom_from_base.src != base):
            before = None
        found = before and self._step(before, stamp_ns, fixes, sweep)
        measured_ns = stamp_ns
        if before and found:
            source, step = found
            twist = step.twist((stamp_ns - before.stamp_ns) / 1e9)
            ego = Ego(before.ego.odom_from_base @ step, before.ego.since_ns, source, twist, world)
        elif before and before.ego.twist is not None and stamp_ns - before.measured_ns <= BRIDGE_NS:
            step = Transform.from_twist(base, before.ego.twist, (stamp_ns - before.stamp_ns) / 1e9)
            ego = Ego(before.ego.odom_from_base @ step, before.ego.since_ns, before.ego.source, before.ego.twist, world)
            measured_ns = before.measured_ns
        else:
            ego = Ego(Transform(ODOM_FRAME, base, np.eye(4)), stamp_ns, *_first_twist(stamp_ns, fixes), world)
        self.lost = bool(before and sweep and ego.twist is None and stamp_ns - before.stamp_ns <= LONGEST_PERIOD_NS)
        poses = {fix.source: fix.poses[stamp_ns] for fix in fixes}
        self._before = _Before(stamp_ns, ego, sweep, poses, measured_ns)
        return ego

    def _step(
        self, before: _Before, stamp_ns: int, fixes: Sequence[PoseFix], sweep: PlacedSweep | None
    ) -> tuple[str, Transform] | None:
        base = before.ego.odom_from_base.src
        seconds = (stamp_ns - before.stamp_ns) / 1e9
        expected = None if before.ego.twist is None else Transform.from_twist(base, before.ego.twist, seconds)
        for fix in fixes:
            # The pose as it was used then, so that errors of extrapolation do not add up.
            then = before.poses.get(fix.source) or fix.poses.get(before.stamp_ns)
            now = fix.poses[stamp_ns]
            if then and then.dst == now.dst:
                step = then.inverse() @ now
                if _is_smooth(step, expected, seconds, fix.may_jump):
                    return fix.source, step
        stood_still = expected is not None and np.allclose(expected.matrix, np.eye(4), atol=1e-3)
        if stood_still and not fixes and before.ego.source != "lidar":
            expected = None  # a source that stood still and has gone may have been stuck
        if before.sweep and sweep and stamp_ns - before.stamp_ns <= LONGEST_PERIOD_NS:
            matrix = self._lidar.step(before.sweep, sweep, seconds, expected.matrix if expected else None)
            if matrix is not None and _is_smooth(step := Transform(base, base, matrix), expected, seconds, False):
                return "lidar", step
        return None


def _is_smooth(step: Transform, expected: Transform | None, seconds: float, may_jump: bool) -> bool:
    if expected is None:
        return bool(np.linalg.norm(step.translation_m) < MAX_SPEED_MPS * seconds)
    stray = expected.inverse() @ step
    slack_m, slack_rad = SLACK[may_jump]
    stray_m = np.linalg.norm(stray.translation_m)
    stray_rad = abs(np.arctan2(stray.rotation[1, 0], stray.rotation[0, 0]))
    max_m = slack_m + MAX_ACCELERATION_MPS2 * seconds**2
    max_rad = slack_rad + MAX_YAW_ACCELERATION_RPS2 * seconds**2
    return bool(stray_m < max_m and stray_rad < max_rad)


def _first_twist(stamp_ns: int, fixes: Sequence[PoseFix]) -> tuple[str, Array | None]:
    for fix in fixes:
        then = fix.poses.get(stamp_ns - LOOK_BACK_NS)
        now = fix.poses[stamp_ns]
        if then:
            step = then.inverse() @ now
            if _is_smooth(step, None, LOOK_BACK_NS / 1e9, fix.may_jump):
                return fix.source, step.twist(LOOK_BACK_NS / 1e9)
    return "", None
