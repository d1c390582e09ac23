"""Model packs: a folder whose `model.yaml` names an architecture, the classes, the terms, and each file's hash."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from fusion_perception.config.classes import ROAD_USERS, STANDARD, AutowareLabel, ClassTable, ObjectClass
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml
from fusion_perception.shipped import shipped

CARD = "model.yaml"
UNKNOWN_LICENCE = "LicenseRef-unknown"
_AUTOWARE_BY_NAME: dict[str, AutowareLabel] = {
    "van": "CAR",
    "trailer": "TRAILER",
    "motorcycle": "MOTORCYCLE",
    "bicycle": "BICYCLE",
}


class PackFile(Strict):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    sha256: str


class TrainingRun(Strict):
    data: str
    command: str


class Origin(Strict):
    licence: str
    derived_from: tuple[str, ...]
    runs: tuple[TrainingRun, ...]  # oldest first: each started from the weights of the one before


class Card(Strict):
    """What every architecture states. Its own card checks the other keys."""

    model_config = ConfigDict(extra="allow")

    format_version: Literal[3]
    architecture: str
    classes: tuple[ObjectClass, ...]
    origin: Origin
    scores: dict[str, float] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, values: Any) -> Any:
        """It had one architecture, and told its classes by what each was like."""
        if not isinstance(values, dict) or values.get("format_version") != 2:
            return values
        try:
            likes = (values.get("own_classes") or {"like": {}})["like"]
            rows = [*(STANDARD[name] for name in ROAD_USERS), *(own_class(*pair) for pair in likes.items())]
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ValueError(f"own_classes.like must give each class one of {', '.join(ROAD_USERS)}") from None
        return values | {"format_version": 3, "architecture": "pillar_fusion", "classes": rows}

    @field_validator("classes")
    @classmethod
    def _each_once(cls, rows: tuple[ObjectClass, ...]) -> tuple[ObjectClass, ...]:
        names = [row.name for row in rows]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} is listed twice; keep one")
        return rows


@dataclass(frozen=True)
class Pack:
    folder: Path
    card: Card

    @property
    def classes(self) -> ClassTable:
        return STANDARD.with_rows(self.card.classes)

    def read(self, file: PackFile) -> bytes:
        path = self.folder / file.name
        if not path.is_file():
            raise PerceptionError(f"{path} is missing. Copy the whole model pack again.")
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise PerceptionError(f"{path} does not match its hash in {CARD}. Copy or export the model pack again.")
        return data

    def checked_path(self, file: PackFile) -> Path:
        """Links are resolved, since ONNX reads a graph's weights only from the folder that truly holds the graph."""
        self.read(file)
        return (self.folder / file.name).resolve()


def own_class(name: str, like: str) -> ObjectClass:
    """The row of a class of which only a similar standard class is known."""
    if name in STANDARD.names:
        return STANDARD[name]
    return replace(STANDARD[like], name=name, autoware=_AUTOWARE_BY_NAME.get(name, "UNKNOWN"))


def all_terms(*licences: str) -> str:
    parts = {part.lower(): part for licence in licences for part in licence.split(" AND ") if part}
    return " AND ".join(sorted(parts.values()))


def load_pack(name_or_folder: str) -> Pack:
    """A shipped pack's name wins over a folder of that name, which `./NAME` still reaches."""
    packs = {path.parent.name: path.parent for path in sorted(shipped("models").glob(f"*/{CARD}"))}
    folder = packs.get(name_or_folder, Path(name_or_folder).expanduser())
    if not (folder / CARD).is_file():
        raise PerceptionError(
            f"No model pack {name_or_folder!r}. Name a folder that holds {CARD}, or one of: {', '.join(packs)}."
        )
    return Pack(folder, read_yaml(Card, folder / CARD))
