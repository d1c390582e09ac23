"""The bird's-eye fusion network: a centre heat map, and a small box network that runs at its peaks."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from fusion_perception.geometry.boxes import CLASSES
from fusion_perception.inference.birdseye import CODE, PEAKS
from fusion_perception.inference.networks.layers import Residual, at_cells, conv, doubled, heat_head, pick_peaks
from fusion_perception.inference.pillars import CHANNELS


class FusionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(CHANNELS, 32, 3, 2), Residual(32, 32))
        self.middle = nn.Sequential(conv(32, 64, 3, 2), Residual(64, 64), Residual(64, 64))
        self.coarse = nn.Sequential(conv(64, 96, 3, 2), Residual(96, 96), Residual(96, 96), conv(96, 64, 1))
        self.mix_middle, self.narrow, self.mix_fine = conv(64, 64), conv(64, 32, 1), conv(32, 32)
        self.heat = heat_head(32, len(CLASSES))
        self.box = nn.Sequential(nn.Linear(128, 192), nn.ReLU(), nn.Linear(192, 192), nn.ReLU(), nn.Linear(192, CODE))

    def maps(self, grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.fine(grid)
        middle = self.middle(fine)
        middle = self.mix_middle(middle + doubled(self.coarse(middle)))
        return fine, middle, self.mix_fine(fine + doubled(self.narrow(middle)))

    def codes(self, maps: tuple[Tensor, Tensor, Tensor], cells: Tensor) -> Tensor:
        fine, middle, mixed = maps
        columns = fine.shape[3]
        row = cells // columns
        coarser = row // 2 * (columns // 2) + (cells - row * columns) // 2
        features = torch.cat([at_cells(fine, cells), at_cells(middle, coarser), at_cells(mixed, cells)], dim=1)
        with torch.autocast(cells.device.type, enabled=False):  # bf16 is too coarse for centimetres
            return torch.as_tensor(self.box(features.float()))

    def forward(self, grid: Tensor) -> Tensor:
        """One (1, X, Y, channels) grid to rows of: cell index, peak height, class scores, and the box code."""
        maps = self.maps(grid.permute(0, 3, 1, 2))
        heat = self.heat(maps[2]).sigmoid()
        peaks, cells = pick_peaks(heat, PEAKS)
        return torch.cat(
            [cells[:, None].float(), peaks[:, None], at_cells(heat, cells), self.codes(maps, cells)], dim=1
        )
