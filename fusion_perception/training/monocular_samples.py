"""The camera network's features at labelled objects, for its monocular head.

The rest of that network stays as it is, so each image is run once and its objects are drawn many times.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.geometry.arrays import Array
from fusion_perception.training.camera_samples import CameraSamples
from fusion_perception.training.pictures import SOLID_TARGET

BATCH = 256
STEPS_PER_IMAGE_BATCH = 6
MAX_KEPT = 100_000
CELLS_PER_OBJECT = 3


class MonocularSamples:
    """Loaders bring images for some of the steps, and the features are taken where the network is."""

    def __init__(self, network: CameraNetwork, images: CameraSamples) -> None:
        self._network = network.eval()
        self._images = images
        self._rows: list[Array] = []
        self._rng = np.random.default_rng(0)

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        return self._images.batch(rng, progress, multiple) if rng.random() * STEPS_PER_IMAGE_BATCH < 1 else {}

    def drawn(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Features and their targets, from these images and earlier ones."""
        if batch:
            self._rows = self._rows[-MAX_KEPT:] + list(self._new_rows(batch))
        while len(self._rows) < 2:
            images = self._images.batch(self._rng, 1)
            self._rows += list(self._new_rows({key: torch.from_numpy(part) for key, part in images.items()}))
        rows = torch.from_numpy(np.array([self._rows[i] for i in self._rng.integers(len(self._rows), size=BATCH)]))
        target, features = rows.to(self._network.mean).tensor_split([SOLID_TARGET], dim=1)
        return features, target

    def _new_rows(self, batch: dict[str, Tensor]) -> Array:
        """Targets are measured against the 2D box that the network gives, so that the head makes up for its bias."""
        weight = batch["weight"].cpu().numpy()
        solid = batch["solid"].cpu().numpy().reshape(-1, SOLID_TARGET)
        chosen = self._rng.random(weight.shape) < CELLS_PER_OBJECT * weight
        cells = np.flatnonzero(chosen.ravel() & np.isfinite(solid[:, 0]))
        image = batch["image"].to(self._network.mean)
        with torch.no_grad(), torch.autocast(image.device.type, enabled=False):
            maps = self._network.maps(image.contiguous(memory_format=torch.channels_last))
            at_cells = self._network.at(maps, torch.from_numpy(cells).to(image.device))
            reach, features = (part.cpu().numpy() for part in at_cells)
        _, row, column = np.unravel_index(cells, weight.shape)
        middle = (np.column_stack([column, row]) + 0.5) * STRIDE + (reach[:, 2:] - reach[:, :2]) / 2
        extent = reach[:, :2] + reach[:, 2:]
        target = solid[cells]
        target[:, :2] = ((target[:, :2] - middle) / extent).clip(-1, 1)
        target[:, -1] = np.log(target[:, -1] * extent[:, 1])
        return np.hstack([target, features])
