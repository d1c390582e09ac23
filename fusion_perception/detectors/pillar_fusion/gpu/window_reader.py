"""The classifier on the device. Its candidates come from the host, so it makes a trip of its own."""

from __future__ import annotations

import math

import numpy as np

from fusion_perception.detectors.pillar_fusion.classifier import COLUMNS, MAX_CANDIDATES
from fusion_perception.detectors.pillar_fusion.gpu import layouts
from fusion_perception.detectors.pillar_fusion.windows import SHAPE, SIDE, Windows
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime.gpu.cuda import Gpu
from fusion_perception.runtime.gpu.cuda_graphs import GraphReplay
from fusion_perception.runtime.gpu.network import DeviceNetwork, expect_shape

INPUT_SHAPE = (MAX_CANDIDATES, *SHAPE)


class DeviceWindowReader:
    def __init__(self, gpu: Gpu, network: DeviceNetwork) -> None:
        self._gpu = gpu
        self._network = network
        self._replay = GraphReplay(gpu, "window step")
        self._shown = gpu.buffer("shown", layouts.Shown, 1, pinned=True)
        self._windows = gpu.buffer("windows", layouts.Window, MAX_CANDIDATES, pinned=True)
        self._inputs = gpu.buffer("classifier's input", np.float32, math.prod(INPUT_SHAPE))
        self._output = gpu.buffer("classifier's output", np.float32, MAX_CANDIDATES * COLUMNS, pinned=True)

    def __call__(self, points: Array, windows: Windows) -> Array:
        gpu = self._gpu
        gpu.enter()
        count = len(windows.center)
        flat = gpu.buffer("shown points", layouts.Point, layouts.room_for(len(points)), pinned=True)
        flat.host.view(np.float32).reshape(-1, 3)[: len(points)] = points
        self._shown.host[0] = len(points), count
        for field in ("center", "away", "across", "extent_m", "described"):
            self._windows.host[field][:count] = getattr(windows, field)
        self._windows.host["core_points"] = 0
        gpu.upload(flat, len(points))
        self._replay(
            (gpu.upload, self._shown, 1),
            (gpu.upload, self._windows, MAX_CANDIDATES),
            (gpu.fill, self._inputs, 0),
            (gpu.launch, "spread_points", flat.count, self._shown, flat, self._windows, self._inputs),
            (gpu.launch, "finish_windows", MAX_CANDIDATES * SIDE**2, self._shown, self._windows, self._inputs),
        )
        output, given = self._network(self._inputs, INPUT_SHAPE)
        expect_shape("classifier", given, (MAX_CANDIDATES, COLUMNS))
        gpu.download(self._output, output)
        gpu.wait()
        return self._output.host.reshape(-1, COLUMNS)[:count].copy()
