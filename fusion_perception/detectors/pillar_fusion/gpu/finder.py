"""The finder on the device: points and images go up once, and only boxes and small feature maps come down."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fusion_perception.detectors.pillar_fusion.bev import PEAKS, RADAR_FORMS, Form, Proposals
from fusion_perception.detectors.pillar_fusion.finder import Findings, Measurements
from fusion_perception.detectors.pillar_fusion.gpu import layouts
from fusion_perception.detectors.pillar_fusion.gpu.cameras import DeviceDetections2D, sight
from fusion_perception.detectors.pillar_fusion.gpu.window_reader import DeviceWindowReader
from fusion_perception.detectors.pillar_fusion.pack import Role
from fusion_perception.detectors.pillar_fusion.painting import DEPTH_BINS
from fusion_perception.detectors.pillar_fusion.pillars import CHANNELS
from fusion_perception.detectors.pillar_fusion.refiner import FEATURES, POINTS
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.runtime.gpu.cuda import Buffer, Gpu
from fusion_perception.runtime.gpu.cuda_graphs import GraphReplay
from fusion_perception.runtime.gpu.network import DeviceNetwork, expect_shape
from fusion_perception.timer import Timer

REFINER_SHAPE = 1, PEAKS, POINTS, FEATURES


class DeviceFinder:
    """Counts of points and proposals stay on the device, so each frame queues the same steps and waits only once."""

    def __init__(self, name: str, gpu: Gpu, networks: Mapping[Role, DeviceNetwork], form: Form, side: int) -> None:
        self.name = name
        self._gpu = gpu
        self._networks = networks
        self._form = form
        self._side = side
        self._replays = {step: GraphReplay(gpu, f"{step} step") for step in ("pillar", "proposal", "box")}
        self._sweep = gpu.buffer("sweep", layouts.Sweep, 1, pinned=True)
        self._proposals = gpu.buffer("proposals", layouts.Proposal, PEAKS, pinned=True)
        self._around = gpu.buffer("around", layouts.Around, PEAKS)
        self._refined = gpu.buffer("boxes", layouts.Box, PEAKS, pinned=True)
        self._count = gpu.buffer("count of proposals", np.int32, 1, pinned=True)

    def find(self, given: Measurements, timer: Timer) -> Findings:
        gpu = self._gpu
        gpu.enter()
        seen = sight(gpu, self._networks["camera"], given.cameras) if given.cameras else DeviceDetections2D.room(gpu, 0)
        cloud = self._upload(given)
        timer("upload")
        flat = gpu.buffer("flat", layouts.Point, cloud.count)
        self._refine(self._encode(self._propose(cloud, flat, seen, len(given.cameras[: given.painted])), flat), seen)
        gpu.wait()
        timer("gpu")
        refined, proposed = (buffer.host[: self._count.host[0]].copy() for buffer in (self._refined, self._proposals))
        scores = proposed["class_scores"]
        proposals = Proposals(_boxes(proposed, scores.argmax(axis=1)), scores, proposed["forward"]).facing()
        return Findings(_boxes(refined, refined["label"]), proposals, refined["support"] * 1.0, seen.downloaded())

    def read_windows(self, points: Array, windows: Windows) -> Array:
        return self._window_reader(points, windows)

    @cached_property
    def _window_reader(self) -> DeviceWindowReader:
        return DeviceWindowReader(self._gpu, self._networks["classifier"])

    def _upload(self, given: Measurements) -> Buffer:
        gpu = self._gpu
        sweep = self._sweep.host
        count = len(given.points)
        returns = given.returns[: None if self._form in RADAR_FORMS else 0]
        total = count + len(returns)
        cloud = gpu.buffer("points", layouts.Point, layouts.room_for(total), pinned=True)
        rows = cloud.host.view(np.float32).reshape(-1, 3)
        rows[:count] = given.points
        rows[count:total] = returns
        sweep["count"] = count
        sweep["total"] = total
        sweep["surface_m"] = given.ground.surface_m
        sweep["level_from_cloud"] = given.ground.level_from_cloud.matrix[:3]
        gpu.upload(cloud, total)
        gpu.upload(self._sweep, 1)
        return cloud

    def _propose(self, cloud: Buffer, flat: Buffer, seen: DeviceDetections2D, painted: int) -> Buffer:
        """From points to the fusion network's peaks."""
        gpu, sweep, side = self._gpu, self._sweep, self._side
        grid = gpu.buffer("grid", np.float32, side * side * CHANNELS)
        depths = gpu.buffer("depths", np.int32, seen.boxes.count * DEPTH_BINS)
        paint = seen.cameras, painted, seen.boxes, seen.peaks
        marks = ("skip_all_cells", "activate_cells") if self._form == "marked grid" else ()
        self._replays["pillar"](
            *((gpu.fill, buffer, 0) for buffer in (grid, depths)),
            (gpu.launch, "flatten", flat.count, sweep, cloud, flat),
            (gpu.launch, "count_depths", flat.count, sweep, cloud, *paint, depths),
            (gpu.launch, "find_backs", seen.boxes.count, *paint, depths),
            (gpu.launch, "fill_pillars", flat.count, sweep, cloud, flat, *paint, side, CHANNELS, grid),
            (gpu.launch, "finish_pillars", side**2, side, CHANNELS, grid),
            *((gpu.launch, kernel, side**2, side, grid) for kernel in marks),
        )
        peaks, given = self._networks["fusion"](grid, (1, side, side, CHANNELS))
        expect_shape("fusion", given, (PEAKS, layouts.FUSION_COLUMNS))
        return peaks

    def _encode(self, peaks: Buffer, flat: Buffer) -> Buffer:
        """From peaks to proposals, and the refiner's input."""
        gpu = self._gpu
        sweep = self._sweep
        proposals = self._proposals
        count = self._count
        room = flat.count
        ranked = gpu.buffer("ranked peaks", layouts.Proposal, PEAKS)
        overlaps = gpu.buffer("overlaps", np.uint32, PEAKS * layouts.WORDS)
        voxels = gpu.buffer("voxels", np.uint64, 2 * room)
        firsts = gpu.buffer("firsts", np.uint32, 2 * room)
        slots = gpu.buffer("slots", np.int32, room)
        lots = gpu.buffer("lots", np.float32, room)
        around = self._around
        inputs = gpu.buffer("refiner's input", np.float32, math.prod(REFINER_SHAPE))
        self._replays["proposal"](
            *((gpu.fill, buffer, byte) for buffer, byte in ((overlaps, 0), (voxels, 0), (firsts, 255), (around, 0))),
            (gpu.launch, "read_peaks", PEAKS, peaks, self._side, ranked),
            (gpu.launch, "find_overlaps", PEAKS**2, ranked, overlaps),
            (gpu.launch, "keep_proposals", 1, ranked, overlaps, proposals, count),
            (gpu.launch, "hash_voxels", room, sweep, flat, voxels.count, voxels, firsts, slots),
            (gpu.launch, "draw_lots", room, sweep, voxels, firsts, slots, lots),
            (gpu.launch, "gather_points", room, sweep, flat, lots, proposals, count, 0, around),
            (gpu.launch, "find_last_bins", PEAKS, count, around),
            (gpu.launch, "gather_points", room, sweep, flat, lots, proposals, count, 1, around),
            (gpu.launch, "rank_candidates", PEAKS * layouts.MAX_CANDIDATES, count, around),
            (gpu.launch, "encode_points", PEAKS * POINTS, flat, proposals, count, around, inputs),
        )
        return inputs

    def _refine(self, inputs: Buffer, seen: DeviceDetections2D) -> None:
        """From the refiner's input to boxes on the host."""
        gpu = self._gpu
        results = (self._refined, self._proposals, self._count, seen.cameras, seen.boxes, seen.solids)
        output, given = self._networks["refiner"](inputs, REFINER_SHAPE)
        expect_shape("refiner", given, (PEAKS, layouts.REFINER_COLUMNS))
        self._replays["box"](
            (gpu.launch, "read_refined", PEAKS, output, self._proposals, self._count, self._around, self._refined),
            *((gpu.download, buffer) for buffer in results),
        )


def _boxes(rows: Array, label: Array) -> Boxes:
    center, size, yaw, score = (rows[field].astype(np.float64) for field in ("center", "size", "yaw", "score"))
    return Boxes(center, size, yaw, label.astype(np.int64), score)
