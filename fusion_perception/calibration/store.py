"""Corrections on disk, a file for each sensor. One holds only while the rig's own values are those it was made for."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ValidationError

from fusion_perception.calibration.keyframes import EXTRINSICS_TOLERANCE, SensorCalibration
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, staged
from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic


class _Stored(Strict):
    version: Literal[1] = 1
    sensor: str
    rig_values: list[float]  # its extrinsics, the leading LiDAR's, its time offset and its intrinsics
    change: Annotated[list[Annotated[float, Field(ge=-2, le=2)]], Field(min_length=7, max_length=7)]


@dataclass(frozen=True, eq=False)
class _Slot:
    path: Path
    stated: SensorCalibration
    rig_values: list[float]


class CorrectionStore:
    def __init__(self, folder: Path, rig: Rig) -> None:
        self.diagnostics: dict[str, Diagnostic] = {}  # It is replaced and never changed, since other threads read it.
        self._folder = folder
        self._rig = rig
        self._slots: dict[str, _Slot] = {}

    def restore(
        self, reading: Reading, stated: SensorCalibration, base_from_leader: Transform
    ) -> SensorCalibration | None:
        """The corrected calibration, if one is stored. It must be called for a sensor before `keep`."""
        name = reading.sensor
        slot = self._slots[name] = self._slot(reading, stated, base_from_leader)
        try:
            stored = _Stored.model_validate_json(slot.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError):
            text = f"{slot.path} is no stored correction of version 1, so the rig's values are used. Delete that file."
            self._report(name, text)
            return None
        if _same_values(slot.rig_values, stored.rig_values):
            return stated.changed(np.array(stored.change))
        self.keep(name, None)
        return None

    def keep(self, name: str, corrected: SensorCalibration | None) -> None:
        """None removes the sensor's correction."""
        slot = self._slots[name]
        try:
            if corrected is None:
                slot.path.unlink(missing_ok=True)
            else:
                stored = _Stored(
                    sensor=name, rig_values=slot.rig_values, change=slot.stated.change_to(corrected).tolist()
                )
                with staged(self._folder) as scratch:
                    (scratch / slot.path.name).write_text(stored.model_dump_json(indent=2) + "\n", encoding="utf-8")
            self.diagnostics = {other: diagnostic for other, diagnostic in self.diagnostics.items() if other != name}
        except (OSError, PerceptionError) as error:
            text = f"Its correction will not outlast a restart: {error}. Set ROS_HOME to a folder that can be written."
            self._report(name, text)

    def _report(self, name: str, text: str) -> None:
        self.diagnostics = self.diagnostics | {name: Diagnostic(name, Code.STATE_FILE, text)}

    def _slot(self, reading: Reading, stated: SensorCalibration, base_from_leader: Transform) -> _Slot:
        """The file's name and the order of the values are part of the stored format."""
        extrinsics = stated.base_from_sensor
        entry = self._rig.sensors.get(reading.sensor)
        offset_ms = entry.time_offset_ms if entry else 0
        values = [*extrinsics.matrix[:3].ravel(), *base_from_leader.matrix[:3].ravel(), offset_ms]
        if intrinsics := reading.intrinsics:
            # They are relative to the width, since an image may be decoded at another size.
            in_pixels = intrinsics.fx, intrinsics.cx + 0.5, intrinsics.cy + 0.5
            values += [value / intrinsics.width for value in in_pixels]
            values += intrinsics.distortion
        identity = ascii((reading.sensor, entry and entry.topic, extrinsics.dst, extrinsics.src, base_from_leader.src))
        digest = hashlib.sha256(identity.encode()).hexdigest()
        return _Slot(self._folder / f"{digest[:16]}.json", stated, values)


def _same_values(one: list[float], other: list[float]) -> bool:
    return len(one) == len(other) and bool(abs(np.subtract(one, other)).max() < EXTRINSICS_TOLERANCE)
