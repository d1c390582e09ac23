"""The fusion stages in their order. docs/fusion.md says what each adds."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fusion_perception.frames import ImageBoxes, Kind
from fusion_perception.fusion.agreement import Agreement, compare
from fusion_perception.fusion.late import rescore
from fusion_perception.fusion.monocular import GroundDoubt
from fusion_perception.fusion.painting import Sighting
from fusion_perception.fusion.radar import with_returns
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes, suppress_overlaps
from fusion_perception.inference.band import Band
from fusion_perception.inference.camera import Network
from fusion_perception.inference.cascade import Cascade
from fusion_perception.inference.finder import Finder, Lap, Measurements
from fusion_perception.inference.refiner import SCORE_POWER

STAGES = ("early", "cascade", "late", "radar", "monocular")
USUAL_STAGES = "early,late,radar,monocular"  # docs/fusion.md says why the cascade is off
CAMERA_STAGES = {"early", "cascade", "late", "monocular"}
WEAKEST = 0.03  # no camera lifts a box from below this


def parse_stages(text: str) -> str:
    """A list with commas, in a fixed order and spelling."""
    named = set(text.lower().replace(",", " ").split()) - {"none"}
    if unknown := named - set(STAGES):
        raise ValueError(f"{min(unknown)!r} is no stage. Choose from {', '.join(STAGES)}, or none")
    return ",".join(stage for stage in STAGES if stage in named) or "none"


@dataclass(frozen=True, eq=False)
class Look:
    """The networks' boxes in the ground's level frame, and the cameras that are believed."""

    boxes: Boxes
    support: Array
    sightings: list[Sighting]
    agreements: list[Agreement]
    image_boxes: tuple[ImageBoxes, ...]  # of all views


@dataclass(frozen=True, eq=False)
class Fused:
    boxes: Boxes  # in the ground's level frame
    sensors: tuple[Kind, ...]
    image_boxes: tuple[ImageBoxes, ...]


@dataclass(frozen=True, eq=False)
class Stages:
    finder: Finder
    refiner: Network  # for the few boxes of the cascade
    late_weights: Array | None
    names: Collection[str]
    lap: Lap
    knows_radar: bool = True

    def fuse(self, given: Measurements, ground_doubt: GroundDoubt) -> Fused:
        look = self.look(given)
        boxes = look.boxes
        if "late" in self.names and self.late_weights is not None:
            boxes = replace(boxes, score=rescore(boxes, look.support, look.agreements, self.late_weights))
        self.lap("late fusion")
        if look.sightings and (len(given.returns) or {"cascade", "monocular"} & set(self.names)):
            cascade = Cascade(self.refiner, given, ground_doubt, self.names, self.knows_radar)
            boxes = cascade.add_boxes(boxes, look.sightings)
        self.lap("cascade")
        used: dict[Kind, int] = {"lidar": len(given.points), "camera": len(look.sightings), "radar": len(given.returns)}
        return Fused(boxes, tuple(kind for kind, count in used.items() if count), look.image_boxes)

    def look(self, given: Measurements) -> Look:
        """Where the LiDAR's boxes show a camera to be broken, the frame is done again without its paint."""
        bands = [Band.of(view, given.ground, lidar=len(given.points) > 0) for view in given.views]
        given = replace(given, views=[band.view for band in bands], painted="early" in self.names)
        look = self._once(given)
        look = replace(look, image_boxes=tuple(map(Band.in_whole_image, bands, look.image_boxes)))
        believed = [not len(given.points) or agreement.believed for agreement in look.agreements]
        if all(believed):
            return look
        if given.painted:
            rest = self._once(replace(given, views=list(compress(given.views, believed))))
            return replace(rest, image_boxes=look.image_boxes)
        return replace(
            look,
            sightings=list(compress(look.sightings, believed)),
            agreements=list(compress(look.agreements, believed)),
        )

    def _once(self, given: Measurements) -> Look:
        found, ground = self.finder.find(given, self.lap), given.ground
        boxes = found.boxes
        if len(given.returns):
            boxes = with_returns(boxes, found.proposals, found.support, ground.flatten(given.returns), SCORE_POWER)
        kept = np.flatnonzero(boxes.score >= WEAKEST)
        kept = kept[suppress_overlaps(boxes[kept])]
        boxes = replace(boxes[kept], center=ground.lift(boxes.center[kept]))
        sightings = [
            Sighting(view.lens, view.camera_from_base @ ground.level_from_cloud.inverse(), image_boxes)
            for view, image_boxes in zip(given.views, found.image_boxes, strict=True)
        ]
        agreements = [compare(boxes, sighting) for sighting in sightings]
        return Look(boxes, found.support[kept], sightings, agreements, found.image_boxes)
