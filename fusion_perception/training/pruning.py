"""Channel pruning. The channels that go are first written as sums of those that stay, so little is left to relearn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.detectors.pillar_fusion.networks.layers import Residual

MULTIPLE = 16  # the INT8 kernels of CPUs and GPUs work on so many channels at once
RIDGE = 1e-6


@dataclass(frozen=True)
class Channels:
    """Those that some layers write and others read. Each layer is a convolution with its norm."""

    writers: list[tuple[Any, Any]]
    readers: list[tuple[Any, Any]]


def prune(network: CameraNetwork, share: float, images: Tensor) -> None:
    """Takes that share of the channels from the first stage and from inside each residual block."""
    network.eval()
    for channels in _prunable(network):
        count = len(channels.writers[0][0].weight)
        kept = max(round(count * (1 - share) / MULTIPLE), 1) * MULTIPLE
        if kept < count:
            _cut(network, channels, kept, images)


def _prunable(network: CameraNetwork) -> Iterator[Channels]:
    blocks: list[Any] = [*network.layer1]
    after: Any = network.layer2[0]
    yield Channels(
        [(network.conv1, network.bn1), *((block.conv2, block.bn2) for block in blocks)],
        [*((block.conv1, block.bn1) for block in (*blocks, after)), tuple(after.downsample)],
    )
    for block in network.modules():
        if isinstance(block, Residual):
            yield Channels([(block.conv1, block.bn1)], [(block.conv2, block.bn2)])


@torch.no_grad()
def _cut(network: CameraNetwork, channels: Channels, count: int, images: Tensor) -> None:
    grams = _input_grams(network, [conv for conv, _ in channels.readers], images)
    kept = _most_telling(grams, torch.stack([_effect(*reader) for reader in channels.readers]), count)
    for (conv, _), gram in zip(channels.readers, grams, strict=True):
        shares = torch.linalg.solve(gram[kept][:, kept], gram[kept]).float()
        conv.weight.data = torch.einsum("ochw,kc->okhw", conv.weight, shares).contiguous()
    for conv, norm in channels.writers:
        for tensor in (conv.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data = tensor[kept]


def _input_grams(network: CameraNetwork, convs: list[nn.Conv2d], images: Tensor) -> Tensor:
    """For each convolution, the products of its input channels with each other, summed over all cells."""
    size = convs[0].weight.shape[1]
    grams = torch.zeros(len(convs), size, size, dtype=torch.float64)

    def add(conv: nn.Module, given: tuple[Tensor]) -> None:
        rows = given[0].transpose(0, 1).flatten(1)
        grams[convs.index(conv)] += rows @ rows.T  # type: ignore[arg-type]

    with ExitStack() as hooks:
        for conv in convs:
            hooks.enter_context(conv.register_forward_pre_hook(add))
        network.maps(images)
    return grams + RIDGE * (grams.max() + 1) * torch.eye(size)


def _effect(conv: Any, norm: Any) -> Tensor:
    """The quadratic form that turns an error in the input channels into that of the normed output."""
    kernel = conv.weight * (norm.weight * (norm.running_var + norm.eps).rsqrt()).view(-1, 1, 1, 1)
    rows: Tensor = kernel.transpose(0, 1).flatten(1).double()
    return rows @ rows.T


def _most_telling(grams: Tensor, effects: Tensor, count: int) -> list[int]:
    """One by one, the channel that explains most of what the chosen ones leave unexplained."""
    left = grams.clone()
    chosen: list[int] = []
    for _ in range(count):
        gains = ((effects @ left * left).sum(dim=1) / left.diagonal(dim1=1, dim2=2)).sum(dim=0)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left -= left[:, :, best, None] * left[:, None, best] / left[:, best, best, None, None]
    return sorted(chosen)
