"""What a user has written into the rig file of an earlier `calibrate`, which the next run must not lose."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from fusion_perception.config.rig import Rig, SensorEntry, load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_text, validated

RIG = "rig.yaml"
JSON = "calibration.json"
# The rig file rounds extrinsics to less than this.
ROUNDING = 2e-4


class _WrittenSensor(BaseModel):
    topic: str
    base_from_sensor: list[list[float]]
    time_offset_ms: float
    doppler_sign: int = 1


class _Written(BaseModel):
    """The part of calibration.json that tells its own values in the rig file from a user's."""

    sensors: dict[str, _WrittenSensor]
    rig_sha256: str | None = None
    rig_edits: Rig | None = None  # those that it took over from the run before


@dataclass(frozen=True)
class Edits:
    rig: Rig  # the rig file without the values that were measured
    are_new: bool  # whether the file has been changed since the last run


def checksum(rig_file: Path) -> str:
    return hashlib.sha256(rig_file.read_bytes()).hexdigest()


def edits_in(out: Path) -> Edits | None:
    """None if `out` has no rig file, or one that was never edited."""
    if not (out / RIG).exists():
        return None
    if not (out / JSON).exists():
        raise PerceptionError(f"{out / RIG} was not written by calibrate, and would be lost. Choose another --out.")
    written = validated(_Written, _read_json(out / JSON), out / JSON)
    if written.rig_sha256 == checksum(out / RIG):
        return Edits(written.rig_edits, are_new=False) if written.rig_edits else None
    rig = load_rig(out / RIG)
    measured = {sensor.topic: sensor for sensor in written.sensors.values()}
    typed_before = {entry.topic: entry for entry in (written.rig_edits or Rig()).sensors.values()}
    sensors = {}
    for name, entry in rig.sensors.items():
        before = typed_before.get(entry.topic) or SensorEntry(kind=entry.kind, topic=entry.topic)
        sensors[name] = _without_measured(entry, measured[entry.topic], before) if entry.topic in measured else entry
    return Edits(rig.model_copy(update={"sensors": sensors}), are_new=True)


def with_edits(given: Rig, edited: Rig, topics: Collection[str]) -> Rig:
    """Where both set a key, `given` wins. Sensors whose topic the recording lacks are not taken over."""
    sensors = {name: _settings(entry) for name, entry in edited.sensors.items() if entry.topic in topics}
    by_topic = {settings["topic"]: settings for settings in sensors.values()}
    if given.sensors:
        sensors = {name: by_topic.get(entry.topic, {}) | _settings(entry) for name, entry in given.sensors.items()}
    return validated(Rig, _settings(edited) | _settings(given) | {"sensors": sensors}, f"{RIG} joined with --rig")


def keep_copy(out: Path) -> Path:
    """Of the edited rig file, under a name that is free. It keeps the comments, and whatever was not taken over."""
    copy = next(path for number in count(1) if not (path := out / f"rig.edited-{number}.yaml").exists())
    copy.write_bytes((out / RIG).read_bytes())
    return copy


def _read_json(path: Path) -> object:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise PerceptionError(f"{path} is not valid JSON ({error}). Choose another --out.") from None


def _without_measured(entry: SensorEntry, written: _WrittenSensor, before: SensorEntry) -> SensorEntry:
    """Each value that is still as it was measured goes back to what the user had typed before, if anything."""
    restored: dict[str, object] = {}
    if entry.mount:
        in_file = entry.mount.base_from_sensor("", "", entry.kind).matrix
        if np.allclose(in_file, written.base_from_sensor, rtol=0, atol=ROUNDING):
            restored["mount"] = before.mount
    if entry.time_offset_ms == written.time_offset_ms:
        restored["time_offset_ms"] = before.time_offset_ms
    if entry.doppler_sign == written.doppler_sign:
        restored["doppler_sign"] = before.doppler_sign
    return entry.model_copy(update=restored)


def _settings(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(exclude_defaults=True)
