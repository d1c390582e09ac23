"""The camera network's features at labelled objects, for its monocular head.

The rest of that network stays as it is, so each image is run once and its objects are drawn many times.
"""

from __future__ import annotations

import numpy as np
import torch

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.geometry.arrays import Array
from fusion_perception.training.camera_samples import SOLID_TARGET, CameraSamples

BATCH = 256
STEPS_PER_IMAGE_BATCH = 6
MAX_KEPT = 100_000
CELLS_PER_OBJECT = 3


class MonocularSamples:
    def __init__(self, network: CameraNetwork, images: CameraSamples) -> None:
        self._network = network.eval()
        self._images = images
        self._rows: list[Array] = []
        self._steps = 0

    def batch(self, rng: np.random.Generator, progress: float) -> dict[str, Array]:
        while self._steps % STEPS_PER_IMAGE_BATCH == 0 or len(self._rows) < 2:
            self._rows = self._rows[-MAX_KEPT:] + list(self._new_rows(rng))
            self._steps = 1
        self._steps += 1
        rows = np.array([self._rows[i] for i in rng.integers(len(self._rows), size=BATCH)])
        return {"target": rows[:, :SOLID_TARGET], "features": rows[:, SOLID_TARGET:]}

    def _new_rows(self, rng: np.random.Generator) -> Array:
        """Targets are measured against the 2D box that the network gives, so that the head makes up for its bias."""
        batch = self._images.batch(rng, 1)
        weight = batch["weight"].ravel()
        solid = batch["solid"].reshape(-1, SOLID_TARGET)
        cells = np.flatnonzero(rng.random(len(weight)) < CELLS_PER_OBJECT * weight)
        with torch.no_grad():
            image = torch.from_numpy(batch["image"]).to(self._network.mean)
            maps = self._network.maps(image.contiguous(memory_format=torch.channels_last))
            at_cells = self._network.at(maps, torch.from_numpy(cells).to(image.device))
            reach, features = (part.cpu().numpy() for part in at_cells)
        _, row, column = np.unravel_index(cells, batch["weight"].shape)
        middle = (np.column_stack([column, row]) + 0.5) * STRIDE + (reach[:, 2:] - reach[:, :2]) / 2
        extent = reach[:, :2] + reach[:, 2:]
        target = solid[cells]
        target[:, :2] = ((target[:, :2] - middle) / extent).clip(-1, 1)
        target[:, -1] = np.log(target[:, -1] * extent[:, 1])
        return np.hstack([target, features])
