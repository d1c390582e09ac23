"""An imported pack: someone else's network as one ONNX graph, and a copy of the pack whose stages follow it."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from fusion_perception.config.classes import STANDARD, ObjectClass
from fusion_perception.detectors.pack import CARD, Card, Pack, PackFile
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionCard, PillarFusionPack
from fusion_perception.files import Strict, validated
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.runtime import Shape

MAX_CELLS = 2**22  # A cell's number travels as a float32.
USUAL_PILLARS = 12_000


class PillarGrid(Strict):
    range_m: tuple[float, float, float, float, float, float]  # the least x, y and z, and then the most
    pillar_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    max_pillars: Annotated[int, Field(ge=1, le=MAX_CELLS)]
    max_points: Annotated[int, Field(ge=1, le=256)]  # in a pillar
    features: PositiveInt  # of a point
    pillar_step: PositiveInt = 1024  # The count of pillars is padded to a multiple of this, so that shapes repeat.

    @model_validator(mode="after")
    def _is_one_layer(self) -> PillarGrid:
        counts = [self._count(axis) for axis in range(3)]
        if min(counts) < 1 or counts[2] != 1 or math.prod(counts) > MAX_CELLS:
            raise ValueError(f"range and voxel size give {counts} cells, where one layer up to {MAX_CELLS} is expected")
        return self

    @property
    def columns(self) -> int:
        return self._count(0)

    @property
    def rows(self) -> int:
        return self._count(1)

    def input_shape(self, pillars: int) -> Shape:
        """Each point has its features, and then its cell's number."""
        steps = math.ceil(min(max(pillars, 1), self.max_pillars) / self.pillar_step)
        return steps * self.pillar_step, self.max_points, self.features + 1

    @property
    def input_shapes(self) -> list[Shape]:
        """The smallest, the usual and the largest."""
        return [self.input_shape(pillars) for pillars in (1, USUAL_PILLARS, self.max_pillars)]

    def _count(self, axis: int) -> int:
        return round((self.range_m[axis + 3] - self.range_m[axis]) / self.pillar_m[axis])


class ImportedCard(Card):
    """An architecture adds how its network's input is made and its output read."""

    model_config = ConfigDict(extra="forbid")

    network: PackFile
    channels: tuple[str, ...]  # the class of each of its score channels
    grid: PillarGrid
    centred_on: Literal["base", "lidar"]  # what lay at x = y = 0 in its training data
    ground_z_m: float  # and where the ground lay
    fusion: PillarFusionCard

    @abstractmethod
    def encode(self, points: Array) -> Array:
        """The network's input, from (N, 4) x, y, z, and intensity from 0 to 1."""

    @abstractmethod
    def decode(self, output: Array) -> Boxes:
        """From the network's (channels, rows, columns), best first."""

    @model_validator(mode="after")
    def _knows_its_channels(self) -> ImportedCard:
        if missing := set(self.channels) - set(STANDARD.with_rows(self.classes).names):
            raise ValueError(f"channels names {min(missing)}, which classes must list too")
        return self

    def labelled(self, boxes: Boxes) -> Boxes:
        """From boxes whose labels are channels."""
        classes = STANDARD.with_rows(self.classes)
        names = [self.channels[channel] for channel in boxes.label]
        return replace(boxes, classes=classes).named(names)


@dataclass(frozen=True)
class Converted:
    """What an architecture makes of someone's files."""

    card_type: type[ImportedCard]
    values: dict[str, object]  # the card's keys that those files decide
    classes: list[ObjectClass]  # by channel
    graph: bytes
    licence: str | None  # where the files tell
    other_readings: tuple[dict[str, object], ...] = ()  # values that files of the same form may mean instead


def fusion_pack_of(pack: Pack) -> PillarFusionPack:
    """The pack with our refiner and camera network. That of an imported pack has the whole's classes and terms."""
    values = pack.card.model_dump()
    if "network" not in values:
        return PillarFusionPack.of(pack)
    fusion = validated(PillarFusionCard, values.get("fusion"), pack.folder / CARD)
    whole = {"classes": (*fusion.classes, *pack.card.classes), "origin": pack.card.origin}
    return PillarFusionPack(pack.folder, fusion.model_copy(update=whole))
