"""Building blocks that both networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAT_BIAS = -4.0  # nearly every cell is background at the start


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def heat_head(inputs: int, classes: int) -> nn.Conv2d:
    head = nn.Conv2d(inputs, classes, 1)
    assert head.bias is not None
    nn.init.constant_(head.bias, HEAT_BIAS)
    return head


class Residual(nn.Module):
    """ResNet's basic block, under the parameter names of published ResNet-18 weights."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1, _ = conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2, _ = conv(outputs, outputs)
        self.downsample = conv(inputs, outputs, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def pick_peaks(heat: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest local maxima, over all classes, of each of (B, classes, H, W) maps: values and flat cell indices."""
    best = heat.amax(dim=1, keepdim=True)
    peaks = torch.where(best >= functional.max_pool2d(best, 3, 1, 1), best, torch.zeros_like(best))
    values, cells = peaks.flatten(1).topk(count)
    first_cells = torch.arange(heat.shape[0], device=heat.device) * (heat.shape[2] * heat.shape[3])
    return values.flatten(), (cells + first_cells[:, None]).flatten()


def at_cells(features: Tensor, cells: Tensor) -> Tensor:
    """Rows of channels from a (B, C, H, W) map, at indices into its flattened (B, H, W)."""
    return features.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cells)
