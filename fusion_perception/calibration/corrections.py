"""What the calibration monitor has found, as the value that the next frames are given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fusion_perception.frames import PlacedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Diagnostic


@dataclass(frozen=True, eq=False)
class Corrections:
    extrinsics: Mapping[str, Array] = field(default_factory=dict)  # by sensor: 4 x 4, applied in its own frame
    clocks_ns: Mapping[str, int] = field(default_factory=dict)  # by sensor: added to its stamps
    diagnostics: tuple[Diagnostic, ...] = ()

    def apply(self, placed: PlacedFrame) -> PlacedFrame:
        readings = []
        for reading, pose in placed.readings:
            if reading.sensor in self.extrinsics:
                pose = Transform(pose.dst, pose.src, pose.matrix @ self.extrinsics[reading.sensor])
            readings.append((reading, pose))
        return replace(placed, readings=tuple(readings))


NO_CORRECTIONS = Corrections()
