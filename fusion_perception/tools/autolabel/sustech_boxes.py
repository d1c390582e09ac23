"""SUSTechPOINTS' label files. Its boxes are in the cloud's frame like ours, with x along their length."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from scipy.spatial.transform import Rotation

from fusion_perception.config.classes import NAME_PATTERN
from fusion_perception.errors import PerceptionError
from fusion_perception.files import brief, validated
from fusion_perception.recordings.labelled.label_files import UNSURE, Object, class_name

IGNORED = "DontCare"
_TYPES = {  # by our class. The first is the one written.
    "car": ("Car", "Van", "PoliceCar"),
    "truck": ("Truck", "Tram", "LongVehicle", "ConcreteTruck"),
    "pedestrian": ("Pedestrian", "Child", "RoadWorker"),
    "cyclist": ("BicycleRider", "ScooterRider"),
    "bus": ("Bus",),
    "motorcyclist": ("MotorcyleRider", "MotorcycleRider"),  # it has the first spelling
    "traffic_cone": ("Cone",),
    "unknown": ("Unknown", "Misc", IGNORED),
}
_CLASSES = {kind: label for label, kinds in _TYPES.items() for kind in kinds}
_NO_ID = ("", "undefined", "null", "None", "NaN")  # it saves whatever JavaScript makes of a missing one
MIN_UPRIGHT_COSINE = 0.7  # 45 degrees of tilt


class _Lenient(BaseModel):
    """The tool adds keys of its own."""

    model_config = ConfigDict(allow_inf_nan=False)


class _Xyz(_Lenient):
    x: float
    y: float
    z: float


class _Pose(_Lenient):
    position: _Xyz
    scale: _Xyz
    rotation: _Xyz


class _Box(_Lenient):
    psr: _Pose
    obj_type: str
    obj_id: int | str | None = None
    obj_attr: str | None = None


def write_boxes(objects: Iterable[Object], path: Path) -> None:
    boxes = []
    for each in objects:
        position, scale, rotation = (_Xyz(x=x, y=y, z=z) for x, y, z in (each.center, each.size, (0, 0, each.yaw)))
        box = _Box(
            psr=_Pose(position=position, scale=scale, rotation=rotation),
            obj_type=IGNORED if each.unsure else _type_of(each.label),
            obj_id="" if each.id is None else str(each.id),
            obj_attr=f"{UNSURE} {each.label}" if each.unsure else None,
        )
        boxes.append(box.model_dump(exclude_none=True))
    path.write_text(json.dumps(boxes, indent=1) + "\n", encoding="utf-8")


def read_boxes(path: Path) -> list[Object]:
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PerceptionError(f"{path} is not whole JSON ({error}).") from None
    if not isinstance(values, list):
        raise PerceptionError(f"{path} holds {brief(values)}, where a list of boxes is expected.")
    return [_object(value, f"{path}, box {number}") for number, value in enumerate(values, 1)]


def _object(value: object, where: str) -> Object:
    box = validated(_Box, value, where)
    center, size, angles = ((v.x, v.y, v.z) for v in (box.psr.position, box.psr.scale, box.psr.rotation))
    turn = Rotation.from_euler("XYZ", angles).as_matrix()  # Rx Ry Rz, as three.js has it
    if abs(turn[2, 2]) < MIN_UPRIGHT_COSINE:
        tilt_deg = math.degrees(math.acos(abs(turn[2, 2])))
        raise PerceptionError(f"{where} is tilted by {tilt_deg:.0f} degrees, and 45 is the most. Stand it upright.")
    kind = box.obj_type.strip(" \t.,")
    number = str(box.obj_id).strip()
    if not re.fullmatch(NAME_PATTERN, str(class_name(_class_of(kind)))):
        raise PerceptionError(f"{where} has the type {brief(kind)}. Give it one of 1 to 32 ASCII letters and digits.")
    guess = re.search(rf"{UNSURE} ([a-z0-9][a-z0-9_.-]*)", box.obj_attr or "") if kind == IGNORED else None
    fields = {
        "label": guess[1] if guess else _class_of(kind),
        "center": center,
        "size": size,
        "yaw": math.atan2(turn[1, 0], turn[0, 0]),
        "id": None if number in _NO_ID else number,
        "unsure": kind == IGNORED,
    }
    return validated(Object, fields, where)


def _class_of(kind: str) -> str:
    return _CLASSES.get(kind) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind).lower()


def _type_of(label: str) -> str:
    """In the tool's spelling, unless that would be read back as another class."""
    spelt = _TYPES[label][0] if label in _TYPES else label.title().replace("_", "")
    return spelt if _class_of(spelt) == label else label
