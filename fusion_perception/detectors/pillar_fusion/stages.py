"""The fusion stages in their order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fusion_perception.detectors.pillar_fusion.agreement import Agreement, compare
from fusion_perception.detectors.pillar_fusion.cascade import Cascade
from fusion_perception.detectors.pillar_fusion.classifier import Classifier
from fusion_perception.detectors.pillar_fusion.external import refine_external
from fusion_perception.detectors.pillar_fusion.finder import Finder, Findings, Measurements
from fusion_perception.detectors.pillar_fusion.heads import NO_CHANNEL, channels_of
from fusion_perception.detectors.pillar_fusion.image_roi import ImageRoi
from fusion_perception.detectors.pillar_fusion.late import rescore
from fusion_perception.detectors.pillar_fusion.monocular import GroundSigma
from fusion_perception.detectors.pillar_fusion.painting import Detections2D
from fusion_perception.detectors.pillar_fusion.radar import with_returns
from fusion_perception.detectors.pillar_fusion.refiner import SCORE_POWER
from fusion_perception.frames import ImageBoxes, Kind
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.runtime import Network
from fusion_perception.timer import Timer

CAMERA_STAGES = {"early", "cascade", "feature", "late", "monocular"}
WEAKEST = 0.03  # no camera lifts a box from below this


def image_rois(given: Measurements) -> list[ImageRoi]:
    if given.roi_rows is not None:
        return [ImageRoi.at(camera, rows) for camera, rows in zip(given.cameras, given.roi_rows, strict=True)]
    return [ImageRoi.of(camera, given.ground, lidar=len(given.points) > 0) for camera in given.cameras]


@dataclass(frozen=True, eq=False)
class Look:
    """The networks' boxes in the ground's level frame, and the cameras that are believed."""

    boxes: Boxes
    support: Array
    others: Boxes  # of classes that the camera network does not know
    all_detections_2d: list[Detections2D]
    agreements: list[Agreement]
    image_boxes: tuple[ImageBoxes, ...]  # of all cameras
    disagreeing: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Fused:
    boxes: Boxes  # in the ground's level frame
    sensors: tuple[Kind, ...]
    image_boxes: tuple[ImageBoxes, ...]
    disagreeing: tuple[str, ...]  # the cameras that were left out


@dataclass(frozen=True, eq=False)
class Stages:
    finder: Finder
    refiner: Network  # for the few boxes of the cascade, and for another detector's
    late_weights: Array | None  # of the late stage, or of the feature stage in its place
    names: Collection[str]
    timer: Timer
    knows_radar: bool = True
    classifier: Classifier | None = None

    def fuse(self, given: Measurements, ground_sigma: GroundSigma, external: Boxes | None = None) -> Fused:
        """`external` are another detector's boxes, in the ground's level frame. They stand in for the proposals."""
        if external is None:
            return self._fuse(self.look(given), given, ground_sigma)
        known = channels_of(external) != NO_CHANNEL  # the networks have no say on the other classes
        fused = self._fuse(self.look(given, external[known]), given, ground_sigma)
        return replace(fused, boxes=Boxes.join([fused.boxes, external[~known]]))

    def _fuse(self, look: Look, given: Measurements, ground_sigma: GroundSigma) -> Fused:
        boxes = look.boxes
        if self.late_weights is not None:
            boxes = replace(boxes, score=rescore(boxes, look.support, look.agreements, self.late_weights))
        self.timer("late fusion")
        if look.all_detections_2d and (len(given.returns) or {"cascade", "monocular"} & set(self.names)):
            cascade = Cascade(self.refiner, given, ground_sigma, self.names, self.knows_radar)
            boxes = cascade.add_boxes(boxes, look.all_detections_2d)
        self.timer("cascade")
        used: dict[Kind, int] = {
            "lidar": len(given.points),
            "camera": len(look.all_detections_2d),
            "radar": len(given.returns),
        }
        sensors = tuple(kind for kind, count in used.items() if count)
        return Fused(Boxes.join([boxes, look.others]), sensors, look.image_boxes, look.disagreeing)

    def look(self, given: Measurements, external: Boxes | None = None) -> Look:
        """Where the LiDAR's boxes show a camera that painted to be broken, they are found again without its paint."""
        rois = image_rois(given)
        given = replace(given, cameras=[roi.camera for roi in rois])
        paints = ["early" in self.names and camera.record != "refuted" and external is None for camera in given.cameras]
        known = given.image_boxes
        look = self._painted_by(paints, given, known) if external is None else self._proposed_by(external, given)
        believed = [not len(given.points) or agreement.believed for agreement in look.agreements]
        if not all(compress(believed, paints)):
            paints = [painted and agrees for painted, agrees in zip(paints, believed, strict=True)]
            look = self._painted_by(paints, given, look.image_boxes)
        return replace(
            look,
            all_detections_2d=list(compress(look.all_detections_2d, believed)),
            agreements=list(compress(look.agreements, believed)),
            image_boxes=tuple(map(ImageRoi.in_whole_image, rois, look.image_boxes)),
            disagreeing=tuple(c.sensor for c, agrees in zip(given.cameras, believed, strict=True) if not agrees),
        )

    def _painted_by(self, paints: list[bool], given: Measurements, known: tuple[ImageBoxes, ...] | None) -> Look:
        """A finder takes the cameras that paint first."""
        order = np.argsort(np.logical_not(paints), kind="stable")
        ordered = replace(
            given,
            cameras=[given.cameras[i] for i in order],
            painted=sum(paints),
            image_boxes=known and tuple(known[i] for i in order),
        )
        found = self.finder.find(ordered, self.timer)
        return self._compare(replace(found, image_boxes=tuple(found.image_boxes[i] for i in np.argsort(order))), given)

    def _proposed_by(self, external: Boxes, given: Measurements) -> Look:
        image_boxes: tuple[ImageBoxes, ...] = ()
        if given.cameras:
            cameras_alone = replace(given, points=given.points[:0], returns=given.returns[:0], painted=0)
            image_boxes = self.finder.find(cameras_alone, self.timer).image_boxes
        boxes, support = refine_external(self.refiner, given.points, given.ground, external, channels_of(external))
        self.timer("refiner")
        return _compared(boxes, support, image_boxes, given)

    def _compare(self, found: Findings, given: Measurements) -> Look:
        ground = given.ground
        boxes = found.boxes
        if len(given.returns):
            boxes = with_returns(boxes, found.proposals, found.support, ground.flatten(given.returns), SCORE_POWER)
        kept = np.flatnonzero(boxes.score >= WEAKEST)
        kept = kept[nms(boxes[kept])]
        boxes = boxes[kept]
        support = found.support[kept]
        if self.classifier and len(given.points):
            flat = ground.flatten(given.points) if found.flat is None else found.flat
            boxes, support = self.classifier.review(flat, boxes, support)
            self.timer("classifier")
        boxes = replace(boxes, center=ground.lift(boxes.center))
        return _compared(boxes, support, found.image_boxes, given)


def _compared(boxes: Boxes, support: Array, image_boxes: tuple[ImageBoxes, ...], given: Measurements) -> Look:
    known = channels_of(boxes) != NO_CHANNEL
    cloud_from_level = given.ground.level_from_cloud.inverse()
    all_detections_2d = [
        Detections2D(camera.intrinsics, camera.camera_from_base @ cloud_from_level, found)
        for camera, found in zip(given.cameras, image_boxes, strict=True)
    ]
    agreements = [
        compare(boxes[known], found_2d, camera.record == "sound")
        for found_2d, camera in zip(all_detections_2d, given.cameras, strict=True)
    ]
    return Look(boxes[known], support[known], boxes[~known], all_detections_2d, agreements, image_boxes)
