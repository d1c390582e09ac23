"""The camera network: ResNet-18 to stride 16, a centre-point head for 2D boxes, and a monocular head at its peaks."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion import monocular
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.networks.layers import (
    Residual,
    at_cells,
    conv,
    doubled,
    heat_head,
    pick_peaks,
)

BACKBONE = "timm/resnet18.a1_in1k"
PEAKS = 64
TYPICAL_REACH_PX = 20.0


class Maps(NamedTuple):
    logits: Tensor
    log_reach: Tensor  # from each cell to its box's left, top, right and bottom
    features: tuple[Tensor, ...]


class CameraNetwork(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([123.7, 116.3, 103.5]).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("spread", torch.tensor([58.4, 57.1, 57.4]).view(1, 3, 1, 1), persistent=False)
        self.conv1, self.bn1, _ = conv(3, 64, 7, 2)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128, 2), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256, 2), Residual(256, 256))
        self.side8 = conv(128, 64, 1)
        self.side16 = conv(256, 96, 1)
        self.context = nn.Sequential(conv(96, 96, 3, 2), Residual(96, 96))
        self.mix16 = conv(96, 64)
        self.mix8 = nn.Sequential(conv(64, 64), conv(64, 64))
        self.heat = heat_head(64, len(CLASSES))
        self.reach = nn.Conv2d(64, 4, 1)
        self.monocular: nn.Sequential | None = None
        self.register_load_state_dict_pre_hook(_fit_head)  # type: ignore[no-untyped-call]
        # A few hundred images cannot improve the early layers, and skipping them speeds training up.
        for layer in (self.conv1, self.bn1, self.layer1):
            layer.requires_grad_(False)

    def load_backbone(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        self.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")), strict=False)

    def train(self, mode: bool = True) -> CameraNetwork:
        super().train(mode)
        self.bn1.eval()
        self.layer1.eval()
        return self

    def maps(self, image: Tensor) -> Maps:
        at8 = self.layer2(self.layer1(self.pool(torch.relu(self.bn1(self.conv1((image - self.mean) / self.spread))))))
        deep = self.layer3(at8)
        at16 = self.side16(deep)
        mixed = self.mix8(self.side8(at8) + doubled(self.mix16(at16 + doubled(self.context(at16)))))
        return Maps(self.heat(mixed), self.reach(mixed), (at8, doubled(deep), mixed))

    def at(self, maps: Maps, cells: Tensor) -> tuple[Tensor, Tensor]:
        """These cells' reach in pixels, and what the monocular head reads there."""
        log_reach = at_cells(maps.log_reach, cells)
        features = torch.cat([log_reach, *(at_cells(part, cells) for part in maps.features)], dim=1)
        return log_reach.exp() * TYPICAL_REACH_PX, features

    def forward(self, image: Tensor) -> Tensor:
        """One RGB image in 0..255 to rows of: cell index, peak height, class scores, reach, and the monocular code."""
        maps = self.maps(image)
        heat = maps.logits.sigmoid()
        peaks, cells = pick_peaks(heat, PEAKS)
        reach_px, features = self.at(maps, cells)
        solid = [self.monocular(features)] if self.monocular else []
        return torch.cat([cells[:, None].float(), peaks[:, None], at_cells(heat, cells), reach_px, *solid], dim=1)


def monocular_head() -> nn.Sequential:
    inputs = 4 + 128 + 256 + 64
    return nn.Sequential(
        nn.BatchNorm1d(inputs),
        nn.Dropout(0.15),
        *(nn.Linear(inputs, 192), nn.ReLU(), nn.Dropout(0.1)),
        *(nn.Linear(192, 128), nn.ReLU()),
        nn.Linear(128, monocular.CODE),
    )


def _fit_head(network: CameraNetwork, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Weights come with or without a monocular head."""
    present = any(key.startswith(f"{prefix}monocular.") for key in state)
    network.monocular = monocular_head().train(network.training) if present else None
