"""The inference stage: a calibrated frame in, and its boxes out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.backends import load_finder
from fusion_perception.detectors.pillar_fusion.bev import grid_side
from fusion_perception.detectors.pillar_fusion.classifier import Classifier
from fusion_perception.detectors.pillar_fusion.finder import Finder, HostFinder, Measurements
from fusion_perception.detectors.pillar_fusion.gathering import Gathered, gather
from fusion_perception.detectors.pillar_fusion.gpu.fallback import Fallback
from fusion_perception.detectors.pillar_fusion.own_class_head import OwnClassHead
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.detectors.pillar_fusion.refiner import encode
from fusion_perception.detectors.pillar_fusion.stages import CAMERA_STAGES, Stages, image_rois
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.detectors.protocol import RoiBoxes
from fusion_perception.detectors.settings import WEAK_SHARE, DetectorSettings
from fusion_perception.frames import CalibratedFrame, CameraImage, Detections, SensorPose
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.timer import Timer, untimed

LONGEST_RIDER_M = 2.5
# This close, even 16 beams put hundreds of points on a person.
ARMS_LENGTH_M = 2.5
MIN_NEAR_POINTS = 50
BEYOND_M = 2.0  # a centre may lie this far outside the grid
_DISAGREES = (
    "What it finds does not lie where the LiDAR's boxes are, so it is left out of this frame. If this lasts, check "
    "that its view is clear, and its extrinsics and clock with `doctor`."
)


class PillarFusionDetector:
    def __init__(
        self,
        pack: PillarFusionPack,
        settings: DetectorSettings,
        report: Callable[[str], None],
        timer: Timer = untimed,
        finder: Finder | None = None,
    ) -> None:
        self._settings = settings
        self._timer = timer
        self._classes = pack.classes
        side = grid_side(settings.range_m)
        self._finder = finder or load_finder(pack, settings.backend, settings.precision, side, report)
        names = set(settings.stages.split(","))
        weights = ("feature" in names and pack.card.feature) or ("late" in names and pack.card.late)
        late = np.array(weights) if weights else None
        if not pack.card.camera:
            names -= CAMERA_STAGES
            report(f"The pack {settings.model} has no camera network, so images add nothing to its boxes.")
        own = pack.card.own_classes
        self._own_class_head = OwnClassHead(OnnxNetwork(pack.graph(own.namer)), own.like, pack.classes) if own else None
        if isinstance(self._finder, HostFinder):
            refiner = self._finder.networks["refiner"]
        else:
            refiner = OnnxNetwork(pack.graph(pack.card.refiner))
        classifier = Classifier.of(self._finder.read_windows, pack.card.calibration)
        self._stages = Stages(self._finder, refiner, late, names, timer, pack.knows_radar, classifier)
        # Whether cameras or radars can find an object by themselves.
        self._finds = {"camera": "monocular" in names, "radar": pack.knows_radar}

    @property
    def backend(self) -> str:
        return self._finder.name

    def find_image_boxes(self, frame: CalibratedFrame) -> RoiBoxes | None:
        """A GPU takes the whole frame at once."""
        if not (isinstance(self._finder, HostFinder) and frame.cameras):
            return None
        gathered, _ = self._gather(frame)
        if gathered is None:
            return None
        rois = image_rois(gathered.given)
        boxes = self._finder.image_boxes([roi.camera for roi in rois], self._timer)
        return RoiBoxes(tuple(roi.rows for roi in rois), boxes)

    def _gather(self, frame: CalibratedFrame) -> tuple[Gathered | None, list[Diagnostic]]:
        names = self._stages.names
        return gather(frame, cameras=not CAMERA_STAGES.isdisjoint(names), radar="radar" in names)

    def detect(self, frame: CalibratedFrame, image_boxes: RoiBoxes | None = None) -> Detections:
        gathered, diagnostics = self._gather(frame)
        self._timer("centring")
        if gathered is None or not self._can_see(gathered.given):
            return Detections(frame, None, (), (*frame.diagnostics, *diagnostics))
        level_from_base = gathered.given.ground.level_from_cloud @ gathered.base_from_cloud.inverse()
        classes = self._classes
        external = frame.external_boxes
        if external is not None:
            classes = classes.with_rows(row for row in external.classes.rows if row.name not in classes.names)
            external = external.in_table(classes).moved(level_from_base)
        given = gathered.given
        if image_boxes:
            given = replace(given, image_boxes=image_boxes.boxes, roi_rows=image_boxes.rows)
        fused = self._stages.fuse(given, gathered.ground_sigma, external)
        least = self._settings.min_score

        boxes = fused.boxes[fused.boxes.score >= WEAK_SHARE * least]
        boxes = boxes[abs(boxes.center[:, :2]).max(axis=1) <= self._settings.range_m + BEYOND_M]
        boxes = replace(boxes, classes=classes, frame=level_from_base.dst)
        if self._own_class_head:
            boxes = self._own_class_head.name(boxes, gathered.given.points, gathered.given.ground)
        boxes = boxes.moved(level_from_base.inverse())
        if "lidar" in fused.sensors:
            boxes = boxes[~_own_vehicle(boxes, frame)]
        diagnostics += [Diagnostic(name, Code.DISAGREES, _DISAGREES) for name in fused.disagreeing]
        diagnostics += self._finder.diagnostics if isinstance(self._finder, Fallback) else ()
        strong = boxes.score >= least
        self._timer("boxes")
        return Detections(
            frame,
            boxes[strong],
            fused.sensors,
            (*frame.diagnostics, *diagnostics),
            boxes[~strong],
            least,
            fused.image_boxes,
        )

    def _can_see(self, given: Measurements) -> bool:
        return bool(
            len(given.points)
            or (self._finds["radar"] and len(given.returns))
            or (self._finds["camera"] and len(given.cameras))
        )

    def warm_up(self) -> None:
        """Compile the loops and allocate, so that the first real frame is no slower than the rest."""
        rng = np.random.default_rng(0)
        floor = rng.uniform((-20, -20, -2), (20, 20, -2), (500, 3))
        car = rng.uniform((6, 1, -2), (10, 2.7, -0.5), (500, 3))
        points = np.pad(np.vstack([floor, car]), ((0, 0), (0, 2))).astype(np.float32)
        camera_from_base = Transform.from_parts("camera", "base", BODY_FROM_OPTICAL.T, (0, 0, 0))
        intrinsics = CameraModel(64, 8, 64.0, 64.0, 32.0, 4.0)
        camera = CameraImage("camera", "camera", 0, np.zeros((8, 64, 3), np.uint8), intrinsics, camera_from_base)
        lidar = SensorPose("lidar", "lidar", 0, Transform.identity("base"))
        # The networks need not take that heap of points for a car, so the later steps are given one.
        xyz = np.ascontiguousarray(points[:, :3])
        boxes = Boxes.of([[8, 2, 0.8, 4, 1.7, 1.5, 0]], [0])
        encode(xyz, boxes)
        if classifier := self._stages.classifier:
            Windows.around(boxes).encode(xyz)
            classifier.review(xyz, boxes, np.full(1, MIN_NEAR_POINTS))
        if isinstance(self._finder, Fallback):
            self._finder.warm_up_cpu()
        self.detect(with_ground(CalibratedFrame(0, 0, "base", points, points[:0], (lidar,), (camera,), None, ())))


def _own_vehicle(boxes: Boxes, frame: CalibratedFrame) -> Array:
    """Boxes on our own body: a vehicle under one of our LiDARs, or a few stray returns right beside one.

    Their points stay, so whatever of them is solid still comes out as an unknown obstacle.
    """
    lidars = frame.lidars_m
    columns = replace(boxes, size=boxes.size * (1, 1, 100))
    own = columns.contains(lidars).any(axis=1) & (boxes.size[:, 0] > LONGEST_RIDER_M)
    near = np.linalg.norm(boxes.center[:, None, :2] - lidars[:, :2], axis=2).min(axis=1) < ARMS_LENGTH_M
    own[near] |= boxes[near].contains(frame.points, 0.1).sum(axis=1) < MIN_NEAR_POINTS
    return np.asarray(own)
