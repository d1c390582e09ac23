"""The class that a name stands for, in result files and ground truth from anywhere."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fusion_perception.config.classes import NAME_PATTERN, STANDARD
from fusion_perception.recordings.datasets import SOURCES
from fusion_perception.recordings.labelled.label_files import class_name

_DATASET_NAMES = {str(class_name(kind)): name for source in SOURCES for kind, name in source.labels.items()}
_NO_CLASS = ("misc", "dontcare")


def classes_of(kinds: Iterable[str]) -> list[str]:
    """A standard class keeps its name, a data set's word becomes our class for it, and any other is an own class."""
    return [_class_of(str(class_name(kind))) for kind in kinds]


def _class_of(name: str) -> str:
    if name in STANDARD.names:
        return name
    if name in _DATASET_NAMES:
        return _DATASET_NAMES[name]
    return name if re.fullmatch(NAME_PATTERN, name) and name not in _NO_CLASS else "unknown"
