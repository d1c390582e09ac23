"""Places the sensors of a frame, leaving out those whose mounts cannot be true."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from fusion_perception.frames import Diagnostic, Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform
from fusion_perception.health.footing import Footing
from fusion_perception.health.lidar_check import LidarCheck
from fusion_perception.health.sensor_check import check_sensor
from fusion_perception.preprocess.extrinsics import Extrinsics

Verdict = tuple[Diagnostic, Transform | None] | None


class MountChecks:
    def __init__(self, mounts: Extrinsics) -> None:
        self.suggested: dict[str, Transform] = {}  # by sensor: the pose that would mend its problem
        self.ground: Footing | None = None  # by a LiDAR whose mount agrees with it
        self._mounts = mounts
        self._lidars: dict[str, LidarCheck] = {}
        self._verdicts: dict[str, tuple[Transform, bool, Verdict]] = {}  # for a pose, with or without the ground

    def place(self, readings: Sequence[Reading], diagnostics: list[Diagnostic]) -> list[tuple[Reading, Transform]]:
        lidars = [reading for reading in readings if reading.kind == "lidar"]
        self.ground = None
        for lidar in lidars:  # first, since a link that is put right may carry other sensors too
            check = self._lidars.setdefault(lidar.sensor, LidarCheck())
            with suppress(NoTransform):
                check.update(lidar, self._mounts, self.ground.base_height_m if self.ground else None)
                self.ground = self.ground or (
                    None if check.diagnostic and check.diagnostic.check == "ground" else check.footing
                )
        placed = []
        for reading in readings:
            try:
                pose = self._mounts.pose(reading)
            except NoTransform as error:
                text = f"{error}, so this {reading.kind} is not used. Publish that link, or give mounts in a rig file."
                diagnostics.append(Diagnostic(reading.sensor, "transform", text))
                continue
            if reading.kind == "lidar":
                check = self._lidars[reading.sensor]
                diagnostic = check.diagnostic
                suggested = check.suggested
                usable = check.usable
            else:
                diagnostic, suggested = self._verdict(reading, pose) or (self._parted(reading, lidars), None)
                usable = diagnostic is None
            diagnostics += [diagnostic] if diagnostic else []
            self.suggested.pop(reading.sensor, None)
            self.suggested |= {reading.sensor: suggested} if suggested else {}
            placed += [(reading, pose)] if usable else []
        return placed

    def footing(self, lidar: str) -> Footing | None:
        return self._lidars[lidar].footing if lidar in self._lidars else None

    def _verdict(self, reading: Reading, pose: Transform) -> Verdict:
        known = self._verdicts.get(reading.sensor)
        grounded = self.ground is not None
        if known is None or known[1] != grounded or abs(known[0].matrix - pose.matrix).max() > 0.01:
            verdict = check_sensor(reading, pose, self._mounts, self.ground)
            self._verdicts[reading.sensor] = known = pose, grounded, verdict
        return known[2]

    def _parted(self, camera: Reading, lidars: Sequence[Reading]) -> Diagnostic | None:
        """Its scores would land on the wrong points."""
        if camera.kind != "camera" or not lidars or not self._lidars[lidars[0].sensor].tilted:
            return None
        if not self._mounts.hangs_from_base(camera, lidars[0]):
            return None
        text = f"The mount of {lidars[0].sensor} disagrees with the ground, so this camera is not used. Mend it."
        return Diagnostic(camera.sensor, "parted", text)
