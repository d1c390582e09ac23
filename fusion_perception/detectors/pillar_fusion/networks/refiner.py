"""The point refiner: two rounds of per-point layers, the second knowing the first's summary of the whole."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion.bev import CODE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.refiner import FEATURES, SHARED

WIDTH = 64
SUMMARY = 128
HEAD = 256


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class RefinerNetwork(nn.Module):
    def __init__(self, classes: int = len(CLASSES) + 1) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Linear(FEATURES, WIDTH), nn.ReLU(True), nn.Linear(WIDTH, WIDTH))
        self.whole = nn.Sequential(nn.BatchNorm1d(WIDTH), _dense(WIDTH, SUMMARY), nn.Linear(SUMMARY, WIDTH))
        self.second = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(True))
        self.last = nn.Linear(WIDTH, SUMMARY, bias=False)
        joined = SUMMARY + 2 * WIDTH + FEATURES - SHARED.start
        self.neck = nn.Sequential(nn.BatchNorm1d(joined), _dense(joined, HEAD))
        self.classes = nn.Sequential(_dense(HEAD, SUMMARY), nn.Linear(SUMMARY, classes))
        self.box = nn.Sequential(_dense(HEAD, HEAD), nn.Linear(HEAD, CODE))

    def forward(self, inputs: Tensor) -> Tensor:
        """(1, proposals, points, features) to rows of: logits of each class and of none, and the box code."""
        return self.read([inputs[0]])

    def read(self, groups: Sequence[Tensor]) -> Tensor:
        """Groups may differ in their count of points, so that training skips the repeats that pad a sparse object."""
        firsts = [self.first(points.flatten(0, 1)).view(-1, points.shape[1], WIDTH) for points in groups]
        summary = torch.cat([first.max(dim=1).values for first in firsts])
        wholes = self.whole(summary).split([points.shape[0] for points in groups])
        pooled = []
        for points, first, whole in zip(groups, firsts, wholes, strict=True):
            second = self.second((first + whole[:, None]).relu_().flatten(0, 1)).view(first.shape)
            pooled.append(
                torch.cat([second.mean(dim=1), self.last(second).max(dim=1).values, points[:, 0, SHARED]], dim=1)
            )
        with torch.autocast(summary.device.type, enabled=False):  # bf16 is too coarse for centimetres
            hidden = self.neck(torch.cat([summary, torch.cat(pooled)], dim=1).float())
            return torch.cat([self.classes(hidden), 0.3 * self.box(hidden)], dim=1)
