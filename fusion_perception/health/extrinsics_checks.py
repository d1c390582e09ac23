"""Whether each sensor's extrinsics can be true. A bad transform is diagnosed here, and never rewritten."""

from __future__ import annotations

from dataclasses import dataclass

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.ground_view import GroundView
from fusion_perception.health.lidar_check import LidarCheck
from fusion_perception.health.pose_check import Verdict, check_pose
from fusion_perception.health.roll_check import RollCheck
from fusion_perception.preprocess.extrinsics import Extrinsics

SAME_POSE = 0.01  # in any element of its matrix
MIN_NOTED_LEAN_DEG = 2.5


@dataclass(frozen=True, eq=False)
class _Checked:
    pose: Transform
    with_ground: bool
    verdict: Verdict | None
    roll: RollCheck


class ExtrinsicsChecks:
    def __init__(self, extrinsics: Extrinsics) -> None:
        self.verdicts: dict[str, Verdict | None] = {}  # the newest, by sensor
        self.poses: dict[str, Transform] = {}  # likewise, as stated
        self._extrinsics = extrinsics
        self._ground: GroundView | None = None  # by a LiDAR whose extrinsics agree with it
        self._lidars: dict[str, LidarCheck] = {}
        self._others: dict[str, _Checked] = {}

    @property
    def ground_z_m(self) -> float | None:
        """In the base frame."""
        return -self._ground.base_height_m if self._ground else None

    def ground_of(self, lidar: str) -> GroundView | None:
        return self._lidars[lidar].ground if lidar in self._lidars else None

    def check(self, placed: PlacedFrame) -> list[Diagnostic]:
        self.poses |= {reading.sensor: pose for reading, pose in placed.readings}
        self._ground = None
        lidars = placed.of_kind("lidar")
        for reading, pose in lidars:  # first, since they show the ground that the others are judged by
            self.verdicts[reading.sensor] = self._check_lidar(reading, pose)
        for reading, pose in placed.readings:
            if reading.kind != "lidar":
                self.verdicts[reading.sensor] = self._check_other(reading, pose)
        verdicts = (self.verdicts[reading.sensor] for reading, _ in placed.readings)
        notes = (self._lean(reading.sensor) for reading, _ in lidars if not self.verdicts[reading.sensor])
        return [*(verdict.diagnostic for verdict in verdicts if verdict), *filter(None, notes)]

    def _lean(self, lidar: str) -> Diagnostic | None:
        """Of a lean that is too small to blame on TF."""
        ground = self.ground_of(lidar)
        if ground is None or not ground.on_lane or ground.tilt_deg < MIN_NOTED_LEAN_DEG:
            return None
        text = (
            f"The lane leans by {ground.tilt_deg:.1f} degrees in {ground.pose.dst!r}, by the road's shape or by TF. "
            "Boxes follow TF. If it does so on a flat road too, run `doctor` on a longer drive."
        )
        return Diagnostic(lidar, Code.SLIGHT_LEAN, text)

    def _check_lidar(self, reading: Reading, pose: Transform) -> Verdict | None:
        check = self._lidars.get(reading.sensor)
        if check is None or not check.is_for(pose, reading.stamp_ns):
            check = self._lidars[reading.sensor] = LidarCheck(pose, reading.stamp_ns)
        check.update(reading, pose, self._extrinsics, self._ground.base_height_m if self._ground else None)
        if check.verdict is None or check.verdict.diagnostic.code is Code.GROUND_LEANS:
            self._ground = self._ground or check.ground
        return check.verdict

    def _check_other(self, reading: Reading, pose: Transform) -> Verdict | None:
        known = self._others.get(reading.sensor)
        with_ground = self._ground is not None
        if known is None or known.with_ground != with_ground or abs(known.pose.matrix - pose.matrix).max() > SAME_POSE:
            verdict = check_pose(reading, pose, self._extrinsics, self._ground)
            known = self._others[reading.sensor] = _Checked(pose, with_ground, verdict, RollCheck(pose))
        if known.verdict and known.verdict.may_be_rolled and known.roll.confirms(reading.data):
            return None
        return known.verdict
