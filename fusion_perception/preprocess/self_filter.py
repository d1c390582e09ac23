"""The vehicle's own body, as one LiDAR sees it: the rig file's outline, or else the parts that are known to be its own.

The body is there from the first sweeps on. What came later was seen approaching, and is never the body.
"""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.config.rig import Body
from fusion_perception.frames import Ego
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.body_parts import MIN_BODY_POINTS, Part, Vehicle

CELL_M = 0.1
HALF_CELLS = 40
SHAPE = (2 * HALF_CELLS, 2 * HALF_CELLS)  # by x and y, round the LiDAR
ABOVE_GROUND_M = 0.35
ABOVE_GROUND_SHARE = 0.4  # of a low LiDAR's height
ABOVE_LIDAR_M = 0.5
ABOVE_PART_M = 0.15
FIRST_SWEEPS = 4
# Each sweep counts for this share of a cell's statistics, which bridges a flicker.
SWEEP_SHARE = 0.5
MIN_CELL_POINTS = 0.2
# Ten sightings in a row, a stride apart, show that a cell travels with the vehicle.
STRIDE_M = 0.5
MIN_SPEED_MPS = 0.5
MEMORY = 0.85
SURE = 0.8
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class SelfFilter:
    def __init__(self, outline: Body | None, lidar_m: Array) -> None:
        self.lidar_m = lidar_m
        self.tops_m: Array = np.full(SHAPE, -np.inf, np.float32)  # in each cell, returns below this z are the body's
        self._sweeps = 0
        self.diagnostics: list[Diagnostic] = []
        self._outline = outline
        self._native = np.ones(SHAPE, bool)
        self._moments = np.zeros((3, *SHAPE))
        self._belief = np.zeros(SHAPE)
        self._at_m: Array | None = None
        self._ahead = np.array([1.0, 0.0]) if lidar_m.any() else None  # with no TF the axes are the LiDAR's own

    @property
    def is_new(self) -> bool:
        return not self._outline and not self._sweeps

    def bounds(self, ground_z_m: float | None, shift_m: Array) -> Array:
        """The outline's least and most x and y and its top; the cells' least and most z, and their corner."""
        body = self._outline
        box: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)
        if body:
            box = (*(body.x_m + shift_m[0]), *(body.y_m + shift_m[1]), (ground_z_m or 0) + body.height_m)
        floor_m = np.inf
        if ground_z_m is not None and not body:
            floor_m = ground_z_m + min(ABOVE_GROUND_M, ABOVE_GROUND_SHARE * (self.lidar_m[2] - ground_z_m))
        corner = self.lidar_m[:2] + shift_m[:2] - HALF_CELLS * CELL_M
        return np.array([*box, floor_m, self.lidar_m[2] + ABOVE_LIDAR_M, *corner], np.float32)

    def learn(self, moments: Array, ego: Ego, ground_z_m: float | None, lidars: Array) -> None:
        """`moments` holds for each cell the count of one sweep's returns, and the sums of their z and its square."""
        if self._outline or ground_z_m is None:
            return
        self._sweeps += 1
        seen = moments[0] > 0
        if self._sweeps <= FIRST_SWEEPS:
            self._native &= seen
        self._moments += max(SWEEP_SHARE, 1 / self._sweeps) * (moments - self._moments)
        self._note_travel(seen, ego)

        anchors = np.vstack([(0, 0), lidars[:, :2]]) - self.lidar_m[:2]
        vehicle = Vehicle(self.lidar_m[2] - ground_z_m, anchors, self._ahead)
        cells = self._clusters()
        parts = [self._part(each, ground_z_m) for each in cells]
        owned = vehicle.owns(parts)
        tops_m = np.full(SHAPE, -np.inf, np.float32)
        for (u, v), own in zip(cells, owned, strict=True):
            if own:
                mean_m, sigma_m = _mean_and_sigma(self._moments[:, u, v])
                tops_m[u, v] = mean_m + 2 * sigma_m + ABOVE_PART_M
        self.tops_m = cv2.dilate(tops_m, _NEIGHBOURS)
        self.diagnostics = self._advice(vehicle, parts, owned)

    def _note_travel(self, seen: Array, ego: Ego) -> None:
        if ego.twist is None or (speed := np.hypot(*ego.twist[:2])) < MIN_SPEED_MPS:
            return
        at_m = ego.odom_from_base.translation_m
        if self._at_m is not None and np.linalg.norm(at_m - self._at_m) < STRIDE_M:
            return
        self._at_m = at_m
        if self._ahead is None:
            self._ahead = ego.twist[:2] / speed
        self._belief += (1 - MEMORY) * (seen - self._belief)

    def _clusters(self) -> list[tuple[Array, Array]]:
        held = self._native & (self._moments[0] > MIN_CELL_POINTS)
        count, numbers = cv2.connectedComponents(cv2.dilate(held.view(np.uint8), _NEIGHBOURS))
        u, v = np.nonzero(held)
        number = numbers[u, v]
        return [(u[number == each], v[number == each]) for each in range(1, count)]

    def _part(self, cells: tuple[Array, Array], ground_z_m: float) -> Part:
        moments = self._moments[:, cells[0], cells[1]].sum(axis=1)
        mean_m, sigma_m = _mean_and_sigma(moments)
        xy = (np.column_stack(cells) + 0.5 - HALF_CELLS) * CELL_M
        travels = np.mean(self._belief[cells] > SURE) >= 0.5
        return Part(xy, moments[0], float(mean_m - ground_z_m), float(sigma_m), bool(travels))

    def _advice(self, vehicle: Vehicle, parts: list[Part], owned: list[bool]) -> list[Diagnostic]:
        """Only where the LiDAR sees much that is the vehicle, or may be."""
        own = [part for part, is_own in zip(parts, owned, strict=True) if is_own]
        others = [part for part, is_own in zip(parts, owned, strict=True) if not is_own]
        unsure = [part for part in others if vehicle.may_be_bonnet(part) or vehicle.keeps_pace(part)]
        if sum(part.points for part in own + unsure) < MIN_BODY_POINTS:
            return []
        xy = np.vstack([vehicle.anchors, *(part.xy for part in own + unsure)]) + self.lidar_m[:2]
        least = xy.min(axis=0) - 2 * CELL_M
        most = xy.max(axis=0) + 2 * CELL_M
        fate = "Some may be an obstacle, so they are reported as one" if unsure else "They are dropped"
        text = (
            f"The rig file has no `body`, and a LiDAR has returns that keep their place on the vehicle. {fate}. "
            "Check this outline round them against the vehicle, and add it to the rig file:  "
            f"body: {{x_m: [{least[0]:.1f}, {most[0]:.1f}], y_m: [{least[1]:.1f}, {most[1]:.1f}], "
            f"height_m: {vehicle.lidar_height_m + ABOVE_PART_M:.1f}}}"
        )
        return [Diagnostic("body", Code.NO_BODY, text)]


def _mean_and_sigma(moments: Array) -> tuple[Array, Array]:
    mean = moments[1] / moments[0]
    return mean, np.sqrt(np.maximum(moments[2] / moments[0] - mean**2, 0))
