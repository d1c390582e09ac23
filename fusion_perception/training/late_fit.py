"""Fits the late and feature stages on held-out frames, where neither network knows the answer by heart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fusion_perception.detectors.pillar_fusion.backends import cpu_finder
from fusion_perception.detectors.pillar_fusion.bev import grid_side
from fusion_perception.detectors.pillar_fusion.classifier import Classifier
from fusion_perception.detectors.pillar_fusion.finder import Measurements
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, channels_of
from fusion_perception.detectors.pillar_fusion.late import FEATURES, LATE_FEATURES, features
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.detectors.pillar_fusion.stages import Stages
from fusion_perception.detectors.settings import DEFAULT_RANGE_M, STAGES
from fusion_perception.frames import CameraImage
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.iou import areas, paired_box_iou, shared_areas
from fusion_perception.geometry.projection import project_boxes
from fusion_perception.recordings.sample import Sample
from fusion_perception.training.run_folder import LateFile

MAX_FRAMES = 200
MIN_OBJECTS = 100
MATCH_M = 2.0
LOOSE_WORTH = 0.5  # of a box on an object that fits it badly
RIDGE = 1.0
MANY_BEAMS = 48
THINNING = 4


def fit_late(pack: PillarFusionPack, samples: Sequence[Sample]) -> LateFile | None:
    """None where the frames show too few objects."""
    finder = cpu_finder(pack, "auto", grid_side(DEFAULT_RANGE_M))
    classifier = Classifier.of(finder.read_windows, pack.card.calibration)
    stages = Stages(finder, finder.networks["refiner"], None, STAGES, lambda _: None, classifier=classifier)
    chosen = samples[:: len(samples) // MAX_FRAMES + 1]
    rows = np.vstack([np.zeros((0, 2 + FEATURES)), *(part for sample in chosen for part in _rows(stages, sample))])
    if (rows[:, 0] > 0).sum() < MIN_OBJECTS:
        return None
    pools = (rows[:, 2 + LATE_FEATURES] > 0).any()  # a camera network without that head speaks for no box
    late = fit_weights(rows[:, : 2 + LATE_FEATURES])
    return LateFile(format_version=1, weights=late, feature=fit_weights(rows) if pools else None)


def fit_weights(rows: Array) -> tuple[float, ...]:
    """Logistic regression on rows of worth, score and features.

    The score's own gain and bias are fitted too and then left out, so that boxes that no camera sees keep their rank.
    """
    worth = rows[:, 0]
    inputs = np.column_stack([np.ones(len(rows)), logit(rows[:, 1]), rows[:, 2:]])
    ridge = RIDGE * (np.arange(inputs.shape[1]) >= 2)

    def loss(weights: Array) -> tuple[float, Array]:
        odds = inputs @ weights
        value = (np.logaddexp(0, odds) - worth * odds).sum() + ridge @ weights**2 / 2
        return value, inputs.T @ (expit(odds) - worth) + ridge * weights

    weights = minimize(loss, np.zeros(inputs.shape[1]), jac=True).x
    return tuple(np.round(weights[2:] / max(weights[1], 1), 3).tolist())


def measurements(sample: Sample, step: int = 1) -> Measurements | None:
    """With the front camera. None where the sweep shows no ground."""
    sweep = sample.read()
    camera = sample.cameras[0]
    thinned = sweep.points if sweep.beams is None else sweep.points[sweep.beams % step == 0]
    points = np.ascontiguousarray(thinned[:, :3])
    image = cv2.cvtColor(np.asarray(cv2.imread(str(camera.image))), cv2.COLOR_BGR2RGB)
    front = CameraImage("front", "front", 0, image, camera.intrinsics, replace(camera.camera_from_cloud, src="cloud"))
    returns = np.vstack([points[:0], *(radar.cloud_from_radar.apply(radar.read()[:, :3]) for radar in sample.radars)])
    ground = find_ground(points, "cloud")
    return Measurements(points, returns.astype(np.float32), ground, [front]) if ground else None


def _rows(stages: Stages, sample: Sample) -> Iterator[Array]:
    assert sample.labels is not None
    beams = sample.read().beams
    can_be_thinned = beams is not None and beams.max() >= MANY_BEAMS
    for step in (1, THINNING) if can_be_thinned else (1,):
        given = measurements(sample, step)
        if given is None:
            continue
        look = stages.look(given)
        if not look.agreements:
            continue
        boxes = look.boxes
        detections_2d = look.all_detections_2d[0]
        agreement = look.agreements[0]
        worth = _worth(
            replace(boxes, label=channels_of(boxes)), sample.labels.boxes.moved(given.ground.level_from_cloud)
        )
        drawn, shown = project_boxes(boxes, detections_2d.intrinsics, detections_2d.camera_from_cloud)
        unlabelled = shared_areas(drawn, sample.labels.dont_care).sum(axis=1) > 0.3 * areas(drawn)
        judged = (worth > 0) | (np.isfinite(worth) & (shown > 0.5) & ~unlabelled)
        yield np.column_stack([worth, boxes.score, features(boxes, agreement, look.support)])[judged]


def _worth(boxes: Boxes, truth: Boxes) -> Array:
    """0 for a false box, and up to 1 by its fit. NaN on an object of another class."""
    worth = np.zeros(len(boxes))
    free = np.ones(len(truth), bool)
    for i in np.argsort(-boxes.score):
        distance_m = np.linalg.norm(truth.center[:, :2] - boxes.center[i, :2], axis=1)
        if (fits := (distance_m < MATCH_M) & free & (truth.label == boxes.label[i])).any():
            j = int(np.where(fits, distance_m, np.inf).argmin())
            free[j] = False
            bev_iou, _ = paired_box_iou(boxes[[i]], truth[[j]])
            worth[i] = np.interp(bev_iou[0], (0.55, 0.8), (LOOSE_WORTH, 1))
        elif ((distance_m < MATCH_M) & (truth.label >= len(CLASSES))).any():
            worth[i] = np.nan
    return worth
