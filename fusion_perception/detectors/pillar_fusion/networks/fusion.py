"""The BEV fusion network: a centre heat map, and a small box network that runs at its peaks."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion.bev import CODE, PEAKS
from fusion_perception.detectors.pillar_fusion.cells import ABOVE, PLACE, STRIDE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.networks.layers import Residual, at_cells, conv, heat_head, pick_peaks
from fusion_perception.detectors.pillar_fusion.networks.levels import CellLevel, GridLevel, Level, neighbours
from fusion_perception.detectors.pillar_fusion.pillars import CHANNELS, PAINT, SKIPPED

Maps = tuple[Tensor, Tensor, Tensor]


class FusionNetwork(nn.Module):
    """It trains on active cells alone, and a CPU runs it so. A GPU runs it on the whole grid, whose shape is fixed."""

    sparse: Tensor  # 1 once trained on active cells. Until then it needs every cell.

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        fine, middle, coarse, box = (8 * round(channels * width / 8) for channels in (32, 64, 96, 192))
        first = conv(CHANNELS, fine, 3, 2)
        first.get_parameter("0.weight").data[:, PAINT:] = 0  # a sensor that training never shows then has no say
        self.fine = nn.Sequential(first, Residual(fine, fine))
        self.middle = nn.Sequential(conv(fine, middle, 3, 2), Residual(middle, middle), Residual(middle, middle))
        self.coarse = nn.Sequential(
            conv(middle, coarse, 3, 2), Residual(coarse, coarse), Residual(coarse, coarse), conv(coarse, middle, 1)
        )
        self.mix_middle = conv(middle, middle)
        self.narrow = conv(middle, fine, 1)
        self.mix_fine = conv(fine, fine)
        self.heat = heat_head(fine, len(CLASSES))
        self.box = nn.Sequential(
            nn.Linear(2 * fine + middle, box), nn.ReLU(), nn.Linear(box, box), nn.ReLU(), nn.Linear(box, CODE)
        )
        self.register_buffer("sparse", torch.ones(()))

    def maps(self, pillars: Tensor, at_fine: Level, at_middle: Level, at_coarse: Level) -> Maps:
        fine = _run(self.fine, pillars, at_fine)
        middle = _run(self.middle, fine, at_middle)
        middle = _run(self.mix_middle, middle + at_middle.from_above(_run(self.coarse, middle, at_coarse)), at_middle)
        mixed = _run(self.mix_fine, fine + at_fine.from_above(_run(self.narrow, middle, at_middle)), at_fine)
        return fine, middle, mixed

    def codes(self, *features: Tensor) -> Tensor:
        with torch.autocast(features[0].device.type, enabled=False):  # bf16 is too coarse for centimetres
            return torch.as_tensor(self.box(torch.cat(features, dim=1).float()))

    def forward(self, grid: Tensor) -> Tensor:
        """One (1, X, Y, channels) grid to rows of: cell index, peak height, class scores, and the box code."""
        grid = grid.permute(0, 3, 1, 2)
        level = GridLevel(1 - grid[:, SKIPPED : SKIPPED + 1, ::STRIDE, ::STRIDE])
        fine, middle, mixed = self.maps(grid, level, level.coarser(), level.coarser().coarser())
        heat = self.heat(mixed).sigmoid() * level.active
        peaks, cells = pick_peaks(heat, PEAKS)
        columns = fine.shape[3]
        row = cells // columns
        coarser = row // 2 * (columns // 2) + (cells - row * columns) // 2
        codes = self.codes(at_cells(fine, cells), at_cells(middle, coarser), at_cells(mixed, cells))
        return torch.cat([cells[:, None].float(), peaks[:, None], at_cells(heat, cells), codes], dim=1)


class SparseFusion(nn.Module):
    """The same network on the arrays of `Cells`."""

    def __init__(self, network: FusionNetwork) -> None:
        super().__init__()
        self.network = network

    def maps(self, pillars: Tensor, *tables: Tensor) -> tuple[Maps, Tensor]:
        """With the heat map's logits."""
        maps = self.network.maps(pillars, *map(CellLevel, tables))
        heat = self.network.heat
        return maps, functional.linear(maps[2], heat.weight.flatten(1), heat.bias)

    def codes(self, maps: Maps, fine: Tensor, rows: Tensor) -> Tensor:
        above = fine[:, ABOVE].index_select(0, rows)
        return self.network.codes(
            *(part.index_select(0, at) for part, at in zip(maps, (rows, above, rows), strict=True))
        )

    def forward(self, pillars: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        maps, logits = self.maps(pillars, fine, middle, coarse)
        heat = logits.sigmoid()
        best = heat.amax(dim=1)
        tops = best * (best >= neighbours(best[:, None], CellLevel(fine).around).amax(dim=1))
        peaks, rows = functional.pad(tops, (PEAKS, 0)).topk(PEAKS)  # there may be fewer cells than peaks
        rows = (rows - PEAKS).clamp(min=0)
        places = fine[:, PLACE:].index_select(0, rows).float()
        return torch.cat([places, peaks[:, None], heat.index_select(0, rows), self.codes(maps, fine, rows)], dim=1)


def _run(layer: Any, features: Tensor, level: Level) -> Tensor:
    if isinstance(layer, Residual):
        inner = level.convolve(layer.conv1, layer.bn1, features).relu_()  # type: ignore[arg-type]
        return (level.convolve(layer.conv2, layer.bn2, inner) + features).relu_()  # type: ignore[arg-type]
    if isinstance(layer[0], nn.Conv2d):
        return level.convolve(layer[0], layer[1], features).relu_()
    for part in layer:
        features = _run(part, features, level)
    return features
