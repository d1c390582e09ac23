"""Augmented sweeps with their targets, for the fusion network.

Many data sets label only a camera's view, so four wedges, each with its own sampled objects, beam count and
camera, are joined into a full circle. A wedge serves in several, turned, mirrored and scaled anew.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numba import njit

from fusion_perception.detectors.pillar_fusion.bev import OUTPUT_CELL_M, Form, fusion_inputs, grid_side
from fusion_perception.detectors.pillar_fusion.cells import ABOVE, AROUND, BELOW, PLACE, STRIDE, Cells
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.painting import RETURN_HEIGHT_M, Detections2D, paint_points
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.projection import project_whole_boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.camera_errors import CameraErrors
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M
from fusion_perception.training.refiner_samples import box_weights
from fusion_perception.training.scenes import CLUTTER, IGNORED, PEDESTRIAN, RING, UNLABELLED, box_rows, in_channels
from fusion_perception.training.stock import Stock, concatenated

SIDE = grid_side(72.0)
RETURN = -1  # in place of a ring, for a point from a radar
MIN_WORTH = 0.15
WEDGE_USES = 4
PEAKS_APART_M = 2.2 * OUTPUT_CELL_M
CAMERA_SHARE = 0.55
FINAL_PART = 0.9  # from here on fewer objects are sampled, so that scores settle on real crowding
INTRINSICS = CameraModel(1242, 375, 720.0, 720.0, 620.0, 175.0)


class FusionSamples:
    def __init__(self, augmenter: Augmenter, errors: CameraErrors | None, wedge_uses: int = WEDGE_USES) -> None:
        self._augmenter = augmenter
        self._errors = errors
        self._stock = Stock[tuple[Array, Boxes]](wedge_uses)

    def circle(self, rng: np.random.Generator, progress: float) -> tuple[Array, Boxes]:
        """Rows of a training cloud's columns and the paint, with radars' returns last; and the boxes."""
        start = rng.uniform(0, 2 * np.pi)
        wedges = [self._stock.draw(partial(self._wedge, rng, progress), rng) for _ in range(4)]
        clouds, parts = zip(
            *(_turned(*wedge, start + i * np.pi / 2, rng) for i, wedge in enumerate(wedges)), strict=True
        )
        ends = [len(cloud) - (cloud[:, RING] == RETURN).sum() for cloud in clouds]
        lidar, radar = zip(*map(np.split, clouds, np.c_[ends]), strict=True)
        return np.concatenate(lidar + radar), Boxes.join(parts)

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        """The cells of so many circles, as those of one."""
        circles = [self._cells(rng, progress) for _ in range(multiple)]
        rows = np.array([[len(circle[name]) for name in Cells._fields] for circle in circles])
        for circle, before in zip(circles[1:], rows.cumsum(axis=0).tolist(), strict=False):
            for level, name in enumerate(Cells._fields[1:], 1):
                _renumber(circle[name], before[level - 1], before[level], [*before, 0][level + 1])
        return concatenated(circles)

    def _cells(self, rng: np.random.Generator, progress: float) -> dict[str, Array]:
        points, boxes = self.circle(rng, progress)
        boxes = in_channels(boxes)
        boxes = boxes[boxes.label != CLUTTER]
        ignored = points[points[:, IGNORED] > 0]
        # A box that can only be guessed at would drown the centimetres of the others.
        worth = np.sqrt(boxes.score).clip(MIN_WORTH) * box_weights(boxes)
        rows = np.column_stack([box_rows(boxes), worth, peak_places(boxes)])

        cells = Cells(*circle_inputs("cells", points, SIDE))
        places = cells.fine[:, PLACE]
        side = SIDE // STRIDE
        heat = np.zeros((side, side, len(CLASSES)), np.float32)
        box = np.zeros((side, side, 7), np.float32)
        counted = np.ones((side, side, 1), np.float32)
        weight = np.zeros((side, side, 1), np.float32)
        active = np.zeros((side, side), bool)
        active.flat[places] = True
        _fill_targets(heat, counted[..., 0], box, weight[..., 0], active, rows, boxes.label, ignored)
        targets = {"heat": heat, "box": box, "counted": counted, "weight": weight}
        return {**cells._asdict(), **{key: grid.reshape(side * side, -1)[places] for key, grid in targets.items()}}

    def _wedge(self, rng: np.random.Generator, progress: float) -> tuple[Array, Boxes]:
        crop_count = int(rng.integers(5, 19) if progress < FINAL_PART else rng.integers(2, 10))
        scene = self._augmenter.wedge(rng, crop_count, with_radar=True)
        returns = np.column_stack([scene.radar, np.tile((RETURN, 0), (len(scene.radar), 1))]).astype(np.float32)
        points = np.vstack([scene.points, returns])
        boxes = scene.boxes
        all_detections_2d = []
        if self._errors and rng.random() < CAMERA_SHARE:
            all_detections_2d.append(_simulated_detections(in_channels(boxes), self._errors, rng))
        shown = points[:, :3].copy()
        shown[len(scene.points) :, 2] = RETURN_HEIGHT_M
        return np.hstack([points, paint_points(shown, all_detections_2d, len(scene.radar))]), boxes


def _turned(points: Array, boxes: Boxes, azimuth: float, rng: np.random.Generator) -> tuple[Array, Boxes]:
    side = rng.choice([-1, 1])
    scale = rng.uniform(0.95, 1.06)
    move = scale * Transform.from_rpy("", "", [0, 0, azimuth], [0, 0, 0]).rotation * (1, side, 1)
    lift = np.array([0, 0, rng.normal(0, 0.03)])  # the ground is never found exactly
    moved = _moved(points, move.astype(np.float32), np.float32(lift[2]))
    center = boxes.center @ move.T + lift
    return moved, replace(boxes, center=center, size=boxes.size * scale, yaw=boxes.yaw * side + azimuth)


@njit(cache=True, fastmath=True)
def _moved(points: Array, move: Array, lift_m: np.float32) -> Array:
    moved = np.empty_like(points)
    for i in range(len(points)):
        for k in range(3, points.shape[1]):
            moved[i, k] = points[i, k]
        moved[i, 0] = move[0, 0] * points[i, 0] + move[0, 1] * points[i, 1]
        moved[i, 1] = move[1, 0] * points[i, 0] + move[1, 1] * points[i, 1]
        moved[i, 2] = move[2, 2] * points[i, 2] + lift_m
    return moved


def _renumber(table: Array, finer: int, own: int, coarser: int) -> None:
    """For a table whose level, and the levels next to it, now have so many rows before their own."""
    table[:, BELOW] += finer * (table[:, BELOW] > 0)
    table[:, AROUND] += own * (table[:, AROUND] > 0)
    table[:, ABOVE] += coarser


def peak_places(boxes: Boxes) -> Array:
    """Where the heat map is to peak for each box: at its centre, but pushed away from a person right beside it.

    Of two peaks in neighbouring cells only one is picked. The box code leads from the peak back to the centre.
    """
    places = boxes.center[:, :2].copy()
    people = boxes.label == PEDESTRIAN
    away = places[people, None] - places[people]
    gap_m = np.linalg.norm(away, axis=2, keepdims=True)
    pushes = away / gap_m.clip(1e-6) * (PEAKS_APART_M - gap_m).clip(0) / 2
    places[people] += pushes.sum(axis=1)
    return places


def circle_inputs(form: Form, circle: Array, side: int) -> tuple[Array, ...]:
    xyz = np.ascontiguousarray(circle[:, :3])
    paint = np.ascontiguousarray(circle[:, IGNORED + 1 :])
    return fusion_inputs(form, xyz, paint, side, int((circle[:, RING] == RETURN).sum()))


def _simulated_detections(boxes: Boxes, errors: CameraErrors, rng: np.random.Generator) -> Detections2D:
    """A camera near the LiDAR: sometimes nearly blind, sometimes badly calibrated."""
    position_m = np.array([0.2, 0, SENSOR_HEIGHT_M - 0.1]) + rng.normal(0, (0.4, 0.2, 0.15))
    optical = np.array([-np.pi / 2, 0, -np.pi / 2])
    true = Transform.from_rpy("level", "camera", optical, position_m).inverse()
    error = np.radians(rng.normal(0, 1.5 if rng.random() < 0.12 else 0.15, 3))
    believed = Transform.from_rpy("level", "camera", optical + error, position_m).inverse()

    corners = project_whole_boxes(boxes, INTRINSICS, true)
    is_object = (boxes.label != CLUTTER) & (boxes.label != UNLABELLED)
    chance = np.where(is_object, rng.uniform(0, 0.6) if rng.random() < 0.2 else 1.0, 0.03)
    shown = (corners[:, 2:] - corners[:, :2] > 4).all(axis=1) & (rng.random(len(boxes)) < chance)
    labels = np.where(is_object, boxes.label, rng.integers(len(CLASSES), size=len(boxes)))
    found = errors.replay(corners[shown], labels[shown], INTRINSICS.fy, (INTRINSICS.width, INTRINSICS.height), rng)
    return Detections2D(INTRINSICS, believed, found)


@njit(cache=True)
def _fill_targets(
    heat: Array, counted: Array, code: Array, weight: Array, active: Array, boxes: Array, labels: Array, ignored: Array
) -> None:
    """A row of `boxes` is a box, its worth in the box loss, and the x and y of its peak."""
    side = len(heat)
    corner_m = -len(heat) * OUTPUT_CELL_M / 2
    for point in ignored:
        x = int((point[0] - corner_m) // OUTPUT_CELL_M)
        y = int((point[1] - corner_m) // OUTPUT_CELL_M)
        counted[max(x - 4, 0) : max(x + 5, 0), max(y - 4, 0) : max(y + 5, 0)] = 0
    for j, box in enumerate(boxes):
        if labels[j] == UNLABELLED:  # its length may stand for the sigma of its range
            for along in np.arange(-box[3] / 2, box[3] / 2, OUTPUT_CELL_M):
                x = int((box[0] + along * math.cos(box[6]) - corner_m) // OUTPUT_CELL_M)
                y = int((box[1] + along * math.sin(box[6]) - corner_m) // OUTPUT_CELL_M)
                counted[max(x - 2, 0) : max(x + 3, 0), max(y - 2, 0) : max(y + 3, 0)] = 0
        sigma = max(0.75, 0.22 * math.sqrt(box[3] * box[4]) / OUTPUT_CELL_M)
        x, y, found = _peak(active, (box[8] - corner_m) / OUTPUT_CELL_M, (box[9] - corner_m) / OUTPUT_CELL_M, box[3])
        reach = int(3 * sigma)
        for row in range(max(x - reach, 0), min(x + reach + 1, side)):
            for column in range(max(y - reach, 0), min(y + reach + 1, side)):
                if labels[j] == UNLABELLED or not found:
                    counted[row, column] = 0
                    continue
                bump = math.exp(-((row - x) ** 2 + (column - y) ** 2) / (2 * sigma**2))
                heat[row, column, labels[j]] = max(heat[row, column, labels[j]], bump)
                share = box[7] * bump / (2 * math.pi * sigma**2)
                if bump > 0.3 and share > weight[row, column]:
                    weight[row, column] = share
                    code[row, column] = box[:7]
                    code[row, column, 0] -= corner_m + (row + 0.5) * OUTPUT_CELL_M
                    code[row, column, 1] -= corner_m + (column + 0.5) * OUTPUT_CELL_M


@njit(cache=True)
def _peak(active: Array, x: float, y: float, length_m: float) -> tuple[int, int, bool]:
    """The active cell nearest to a centre. A truck's centre can lie beyond them all."""
    best = (math.floor(x), math.floor(y), False)
    nearest = max(length_m / 2 / OUTPUT_CELL_M, 1.5)
    for row in range(max(int(x - nearest), 0), min(int(x + nearest) + 1, len(active))):
        for column in range(max(int(y - nearest), 0), min(int(y + nearest) + 1, len(active))):
            gap = math.hypot(row + 0.5 - x, column + 0.5 - y)
            if active[row, column] and gap < nearest:
                best = (row, column, True)
                nearest = gap
    return best
