"""The classifier: a small convolutional network on a window of voxels, whose slices of depth are its channels."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion.classifier import COLUMNS
from fusion_perception.detectors.pillar_fusion.networks.layers import conv
from fusion_perception.detectors.pillar_fusion.windows import DESCRIBING, SIDE, SLICES

FINE = 32
MIDDLE = 64
COARSE = 96
HEAD = 192


class ClassifierNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Sequential(nn.Conv2d(SLICES, FINE, 4, 2, 1, bias=False), nn.BatchNorm2d(FINE), nn.ReLU(True)),
            conv(FINE, FINE),
            conv(FINE, MIDDLE, 3, 2),
            conv(MIDDLE, MIDDLE),
            conv(MIDDLE, COARSE, 3, 2),
            conv(COARSE, COARSE),
        )
        self.seen = nn.Sequential(nn.Dropout(0.1), nn.Linear(COARSE * (SIDE // 8) ** 2, HEAD, bias=False))
        self.described = nn.Linear(DESCRIBING, HEAD)
        self.head = nn.Sequential(
            nn.BatchNorm1d(HEAD), nn.ReLU(), nn.Linear(HEAD, HEAD), nn.ReLU(), nn.Linear(HEAD, COLUMNS)
        )

    def forward(self, windows: Tensor) -> Tensor:
        features = self.trunk(windows[:, :, :SIDE]).flatten(1)
        with torch.autocast(windows.device.type, enabled=False):  # bf16 is too coarse for centimetres
            hidden = self.seen(features.float()) + self.described(windows[:, 0, SIDE, :DESCRIBING].float())
            return torch.as_tensor(self.head(hidden))
