"""What reading anyone's model files has in common."""

from __future__ import annotations

import re
from pathlib import Path

from fusion_perception.config.autoware_classes import AUTOWARE_CLASSES
from fusion_perception.config.classes import NAME_PATTERN, STANDARD, ObjectClass
from fusion_perception.detectors.pack import own_class
from fusion_perception.errors import PerceptionError
from fusion_perception.runtime import Shape

_SYNONYMS = {"vehicle": "car", "person": "pedestrian", "motorbike": "motorcyclist", "cone": "traffic_cone"}
_LIKES = {"van": "car", "tram": "truck", "construction_vehicle": "truck"}


def check_shape(file: Path, tensor: str, found: Shape, expected: Shape) -> None:
    if found != expected:
        raise PerceptionError(
            f"{file}: the tensor {tensor} has the shape {found}, where {expected} is expected. "
            "Give the weights and the config of one model."
        )


def class_of(kind: str) -> ObjectClass:
    """Our row for a known name. Any other keeps its name, and nothing is assumed of how it moves."""
    name = re.sub(r"[^a-z0-9]+", "_", kind.lower()).strip("_")
    if not re.fullmatch(NAME_PATTERN, name):
        raise PerceptionError(f"The class {kind!r} needs a name of 1 to 32 letters and digits. Edit the config.")
    name = _SYNONYMS.get(name, name)
    if name in STANDARD.names:
        return STANDARD[name]
    if name in _LIKES:
        return own_class(name, _LIKES[name])
    return AUTOWARE_CLASSES.get(name.upper(), ObjectClass(name))
