"""One frame's labels. A file whose objects no longer match its checksum is a correction."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from fusion_perception.config.classes import NAME_PATTERN
from fusion_perception.files import Strict, validated
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.dataset_files import read_json, reading
from fusion_perception.recordings.sample import Labels

UNSURE = "unsure"  # the kind of a region that is neither object nor background


def class_name(text: object) -> object:
    """`Traffic cone` and `traffic_cone` are one class."""
    return re.sub(r"\s+", "_", text.strip().lower()) if isinstance(text, str) else text


class Object(Strict):
    """In the frame of the stored cloud."""

    label: Annotated[str, BeforeValidator(class_name), Field(pattern=NAME_PATTERN)]
    center: tuple[float, float, float]
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    yaw: float
    id: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    score: float = 1.0
    unsure: bool = False


class LabelFile(Strict):
    format_version: Literal[1] = 1
    model_checksum: str | None = None  # of the objects as the teacher wrote them
    objects: tuple[Object, ...]

    @staticmethod
    def by_model(objects: list[Object]) -> LabelFile:
        return LabelFile(model_checksum=_checksum(tuple(objects)), objects=tuple(objects))

    @property
    def corrected(self) -> bool:
        return self.model_checksum != _checksum(self.objects)

    def labels(self) -> Labels:
        kinds = [UNSURE if each.unsure else each.label for each in self.objects]
        rows = [[*each.center, *each.size, each.yaw] for each in self.objects]
        names = ["unknown" if kind == UNSURE else kind for kind in kinds]
        boxes = Boxes.of(rows, []).named(names)
        return Labels.of(boxes, kinds, ids=np.array([-1 if o.id is None else o.id for o in self.objects], int))


def _checksum(objects: tuple[Object, ...]) -> str:
    rows = [[o.label, *map(float, (*o.center, *o.size, o.yaw, o.score)), o.id, o.unsure] for o in objects]
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def read_label_file(path: Path) -> LabelFile:
    with reading(path, "label file"):
        return validated(LabelFile, read_json(path), path)


def write_label_file(labels: LabelFile, path: Path) -> None:
    """Whole or not at all."""
    partial = path.with_suffix(".partial")
    partial.write_text(labels.model_dump_json(indent=1) + "\n", encoding="utf-8")
    partial.replace(path)
