"""Corrections on disk, a file for each sensor. One holds only while the rig's own values are those it was made for."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ValidationError

from fusion_perception.calibration.keyframes import SAME_MOUNT, SensorCalibration
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, staged
from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic


class _Stored(Strict):
    version: Literal[1] = 1
    sensor: str
    rig_values: list[float]  # its mount, the leading LiDAR's, its time offset and its lens
    change: Annotated[list[Annotated[float, Field(ge=-2, le=2)]], Field(min_length=7, max_length=7)]


class CorrectionStore:
    def __init__(self, folder: Path, rig: Rig) -> None:
        self.diagnostics: dict[str, Diagnostic] = {}
        self._folder = folder
        self._rig = rig
        self._known: dict[str, tuple[Path, SensorCalibration, list[float]]] = {}

    def restore(self, reading: Reading, seat: SensorCalibration, leader: Transform) -> SensorCalibration | None:
        name = reading.sensor
        mount = seat.base_from_sensor
        intrinsics = reading.intrinsics
        entry = self._rig.sensors.get(name)
        values = [*mount.matrix[:3].ravel(), *leader.matrix[:3].ravel(), entry.time_offset_ms if entry else 0]
        if intrinsics:  # relative, since an image may be decoded at another size
            values += [
                intrinsics.fx / intrinsics.width,
                (intrinsics.cx + 0.5) / intrinsics.width,
                (intrinsics.cy + 0.5) / intrinsics.width,
                *intrinsics.distortion,
            ]
        identity = ascii((name, entry and entry.topic, mount.dst, mount.src, leader.src))
        path = self._folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        self._known[name] = path, seat, values
        try:
            stored = _Stored.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError):
            text = f"{path} is no stored correction of version 1, so the rig's values are used. Delete that file."
            self.diagnostics = self.diagnostics | {name: Diagnostic(name, Code.STATE_FILE, text)}
            return None
        if len(values) == len(stored.rig_values) and abs(np.subtract(values, stored.rig_values)).max() < SAME_MOUNT:
            return seat.changed(np.array(stored.change))
        self.keep(name, None)
        return None

    def keep(self, name: str, used: SensorCalibration | None) -> None:
        path, seat, values = self._known[name]
        try:
            if used is None:
                path.unlink(missing_ok=True)
            else:
                stored = _Stored(sensor=name, rig_values=values, change=seat.change_to(used).tolist())
                with staged(self._folder) as scratch:
                    (scratch / path.name).write_text(stored.model_dump_json(indent=2) + "\n", encoding="utf-8")
            self.diagnostics = {other: diagnostic for other, diagnostic in self.diagnostics.items() if other != name}
        except (OSError, PerceptionError) as error:
            text = f"Its correction will not outlast a restart: {error}. Set ROS_HOME to a folder that can be written."
            self.diagnostics = self.diagnostics | {name: Diagnostic(name, Code.STATE_FILE, text)}
