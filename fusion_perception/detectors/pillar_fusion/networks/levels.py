"""One level of the BEV network, as a whole grid or as its active cells alone. Both give the same numbers."""

from __future__ import annotations

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion.cells import ABOVE, AROUND, BELOW
from fusion_perception.detectors.pillar_fusion.networks.layers import doubled


class Level(Protocol):
    def convolve(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
        """With a stride, the features are those of the finer level."""

    def from_above(self, features: Tensor) -> Tensor:
        """The coarser level's features, repeated over this one."""


class GridLevel:
    """Features are (1, channels, X, Y), and zero where a cell is not active."""

    def __init__(self, active: Tensor) -> None:
        self.active = active

    def coarser(self) -> GridLevel:
        return GridLevel(functional.max_pool2d(self.active, 2))

    def convolve(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
        return torch.as_tensor(norm(conv(features)) * self.active)

    def from_above(self, features: Tensor) -> Tensor:
        return doubled(features) * self.active


class CellLevel:
    """Features are (cells, channels)."""

    def __init__(self, table: Tensor) -> None:
        self.below = table[:, BELOW].flatten()
        self.around = table[:, AROUND].flatten()
        self.above = table[:, ABOVE]

    def convolve(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
        assert norm.running_mean is not None and norm.running_var is not None
        weight = conv.weight.permute(0, 2, 3, 1).flatten(1)
        strided = conv.stride[0] > 1
        if conv.training and conv.kernel_size[0] > 1 and not strided:
            sums = _Neighbourhood.apply(features, weight, self.around)  # type: ignore[no-untyped-call]
        else:
            if conv.kernel_size[0] > 1:
                features = neighbours(features, self.below if strided else self.around)
            if not conv.training:  # folded in, since no exporter does that for a matrix product
                scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
                return torch.addmm(norm.bias - norm.running_mean * scale, features, (weight * scale[:, None]).T)
            sums = functional.linear(features, weight)
        return functional.batch_norm(sums, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training)

    def from_above(self, features: Tensor) -> Tensor:
        return features.index_select(0, self.above)


def neighbours(features: Tensor, rows: Tensor) -> Tensor:
    """Each cell's 3 x 3 neighbours, side by side."""
    return functional.pad(features, (0, 0, 1, 0)).index_select(0, rows).view(-1, 9 * features.shape[1])


class _Neighbourhood(torch.autograd.Function):
    """Being neighbours is mutual, so the gradient is a look-up too. Autograd's own would be a slow scatter."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(features, weight, rows)
        return functional.linear(neighbours(features, rows), weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, rows = context.saved_tensors
        around = neighbours(gradient, rows)
        outputs, inputs = (len(weight), features.shape[1])
        mirrored = weight.view(outputs, 9, inputs).flip(1).transpose(0, 1).reshape(-1, inputs)
        of_weight = (features.to(around.dtype).T @ around).view(inputs, 9, outputs).flip(1).permute(2, 1, 0)
        return around @ mirrored.to(around.dtype), of_weight.flatten(1), None
