"""The camera network: ResNet-18 to stride 16, with heads for 2D boxes, for 3D boxes at its peaks, and for regions."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion import monocular, regions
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
    parts: Tensor | None  # what is pooled over regions


class RegionHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = conv(64, 48, 1)[:2]
        self.coarse = conv(96, 48)[:2]
        self.parts = nn.Conv2d(48, regions.CHANNELS, 1)

    def forward(self, at8: Tensor, at16: Tensor) -> Tensor:
        return torch.as_tensor(self.parts(torch.relu(self.fine(at8) + doubled(self.coarse(at16)))))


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
        self.regions: RegionHead | None = RegionHead()
        self.register_load_state_dict_pre_hook(_fit_to_weights)  # type: ignore[no-untyped-call]
        # A few hundred images cannot improve the early layers, and skipping them speeds training up.
        for layer in (self.conv1, self.bn1, self.layer1):
            layer.requires_grad_(False)

    def load_backbone(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        backbone = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        self.load_state_dict(self.state_dict() | backbone, strict=False)

    @property
    def size(self) -> int:
        """Of the backbone's kernels, which pruning shrinks."""
        return sum(weight.numel() for name, weight in self.named_parameters() if name.startswith(("conv1", "layer")))

    def train(self, mode: bool = True) -> CameraNetwork:
        super().train(mode)
        if not self.conv1.weight.requires_grad:
            self.bn1.eval()
            self.layer1.eval()
        return self

    def maps(self, image: Tensor) -> Maps:
        at8 = self.layer2(self.layer1(self.pool(torch.relu(self.bn1(self.conv1((image - self.mean) / self.spread))))))
        deep = self.layer3(at8)
        at16 = self.side16(deep)
        at16 = at16 + doubled(self.context(at16))
        mixed = self.mix8(self.side8(at8) + doubled(self.mix16(at16)))
        parts = self.regions(mixed, at16) if self.regions else None
        return Maps(self.heat(mixed), self.reach(mixed), (at8, doubled(deep), mixed), parts)

    def at(self, maps: Maps, cells: Tensor) -> tuple[Tensor, Tensor]:
        """These cells' reach in pixels, and what the monocular head reads there."""
        log_reach = at_cells(maps.log_reach, cells)
        features = torch.cat([log_reach, *(at_cells(part, cells) for part in maps.features)], dim=1)
        return log_reach.exp() * TYPICAL_REACH_PX, features

    def forward(self, image: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """One RGB image in 0..255 to rows of: cell index, peak height, class scores, reach, and the monocular code.

        With a head for regions, its maps follow, with the channels last.
        """
        maps = self.maps(image)
        heat = maps.logits.sigmoid()
        peaks, cells = pick_peaks(heat, PEAKS)
        reach_px, features = self.at(maps, cells)
        solid = [self.monocular(features)] if self.monocular else []
        rows = torch.cat([cells[:, None].float(), peaks[:, None], at_cells(heat, cells), reach_px, *solid], dim=1)
        return rows if maps.parts is None else (rows, maps.parts.permute(0, 2, 3, 1))


def monocular_head() -> nn.Sequential:
    inputs = 4 + 128 + 256 + 64
    return nn.Sequential(
        nn.BatchNorm1d(inputs),
        nn.Dropout(0.15),
        *(nn.Linear(inputs, 192), nn.ReLU(), nn.Dropout(0.1)),
        *(nn.Linear(192, 128), nn.ReLU()),
        nn.Linear(128, monocular.CODE),
    )


def _fit_to_weights(network: CameraNetwork, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Weights may be pruned, and come with or without the monocular head and that for regions."""
    parts = {key.removeprefix(prefix).partition(".")[0] for key in state}
    network.monocular = monocular_head().train(network.training) if "monocular" in parts else None
    if "regions" not in parts:
        network.regions = None
    for name, own in network.state_dict(prefix=prefix, keep_vars=True).items():
        if name in state and state[name].numel() < own.numel():
            own.data = own.new_empty(state[name].shape)
